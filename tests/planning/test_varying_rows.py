"""Rows whose shape differs from file to file."""

import numpy as np
import pytest

import scitfds
from scitfds.errors import SourceError
from tests.planning.helpers import numbers, planned, texts, write


def scans(root, shapes, dtype="f4"):
    rows = []
    for n, shape in shapes.items():
        rows += list(values := numbers(*shape, dtype=dtype, seed=n))
        write(root / f"scan{n}.h5", {"k": values, "dose": numbers(shape[0])})
    return rows


def test_they_are_built_appended_to_verified_and_padded(tmp_path, convert, cli):
    rows = scans(tmp_path / "in", {1: (3, 4, 6), 2: (2, 4, 7)})
    assert convert(tmp_path / "in", name="k").info.features["k"].shape == (4, None)
    rows += scans(tmp_path / "in", {3: (2, 4, 5)})
    stored = convert(tmp_path / "in", name="k", append=True)
    stored.assert_holds("k", rows)
    verified = cli("verify", "k", "--data_dir", tmp_path / "data", "--manual_dir", tmp_path / "in")
    assert "every value matches" in verified.out
    padded = [np.pad(row, [(0, 0), (0, 7 - row.shape[1])]) for row in rows]
    for dataset in (stored.builder, scitfds.open(tmp_path / "in")):
        (batch,) = scitfds.batches(dataset, batch_size=7, padded=scitfds.Pad())
        np.testing.assert_array_equal(batch["k"], padded)
        assert batch["k_mask"].sum() == sum(row.size for row in rows)


@pytest.mark.parametrize("dtype, zlib", [("c8", False), (">u4", True)])
def test_several_axes_may_differ(dtype, zlib, tmp_path, convert):
    rows = scans(tmp_path / "in", {1: (3, 2, 4, 6), 2: (2, 3, 4, 5)}, dtype)
    stored = convert(tmp_path / "in", zlib=zlib, keep_order=False)
    assert sorted(row.tolist().__repr__() for row in stored["k"]) == sorted(
        repr(row.tolist()) for row in rows
    )
    assert any("(None, 4, None)" in line for line in planned(tmp_path / "in").notices)


@pytest.mark.parametrize("other", [numbers(2, 4), numbers(2, 4, 7, dtype="f8")])
def test_another_rank_or_type_is_refused(other, tmp_path):
    scans(tmp_path, {1: (3, 4, 6)})
    write(tmp_path / "scan2.h5", {"k": other, "dose": numbers(2)})
    with pytest.raises(SourceError, match="the schemas differ: 'k'"):
        planned(tmp_path)


def test_text_may_vary_along_one_axis(tmp_path):
    for n, shape in enumerate([(2, 1, 2), (2, 2, 1)]):
        write(tmp_path / f"{n}.h5", {"t": texts(*"abcd").reshape(shape)})
    with pytest.raises(SourceError, match="the schemas differ: 't'"):
        planned(tmp_path)


def test_files_of_other_names_and_one_length_are_asked_about(tmp_path):
    np.save(tmp_path / "spectra.npy", numbers(50, 3, 8))
    np.save(tmp_path / "colours.npy", numbers(50, 3, 2))
    with pytest.raises(SourceError, match=r"(?s)schemas differ.*--beside.*--per row"):
        planned(tmp_path)
    assert planned(tmp_path, per="row").fields["data",].shape == (3, None)
