"""HDF5 fills in what it cannot find. A conversion has the real values, or refuses, or says so."""

import os

import h5py
import numpy as np
import pytest
from h5py import h5s

import scitfds
from scitfds import hdf5
from scitfds.errors import ScitfdsWarning, SourceError
from tests.planning.generated import map_sources, rows_slab
from tests.planning.helpers import Stored, numbers, write
from tests.support import run_python

X = numbers(6, 2) + 1


def master(path, *names, dtype="f4", rows=None, whole=False):
    layout = h5py.VirtualLayout((rows or len(X) * len(names), 2), dtype)
    for place, name in enumerate(names):
        source = h5py.VirtualSource(name, "x", X.shape)
        layout[place * len(X) : (place + 1) * len(X)] = source if whole else source[: len(X)]
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("x", layout)
    return path


@pytest.fixture
def values(tmp_path):
    def run(source):
        options = {"name": "v", "keep_order": True, "overwrite": True}
        return np.stack(Stored(scitfds.convert(source, data_dir=tmp_path / "data", **options))["x"])

    return run


def test_only_an_absolute_name_is_found_beside_its_master(tmp_path, values):
    write(tmp_path / "part.h5", {"x": X})
    np.testing.assert_array_equal(values(master(tmp_path / "a.h5", "/old/disk/part.h5")), X)
    with pytest.raises(SourceError, match=r"b\.h5: .* needs old/part\.h5, which is gone"):
        values(master(tmp_path / "b.h5", "old/part.h5"))


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize(
    ("source", "cause"),
    [(X[:4], "gives 8"), (X[:, :1], "gives 6"), (X.astype("f8"), "round or clip the float64")],
)
def test_a_source_that_does_not_fit_is_refused(tmp_path, values, source, cause, whole):
    write(tmp_path / "part.h5", {"x": source})
    with pytest.raises(SourceError, match=cause) as refusal:
        values(master(tmp_path / "a.h5", "part.h5", whole=whole))
    assert "part.h5" in str(refusal.value)


def test_a_source_may_have_grown_or_be_narrower_in_type(tmp_path, values):
    write(tmp_path / "part.h5", {"x": np.concatenate([X, X]).astype(">i2")})
    np.testing.assert_array_equal(values(master(tmp_path / "a.h5", "part.h5")), X)


def test_a_master_behind_a_link_finds_and_names_its_own_sources(tmp_path, values):
    part = write(tmp_path / "store" / "part.h5", {"x": X})
    real = master(tmp_path / "store" / "real.h5", "part.h5")
    (tmp_path / "soft.h5").symlink_to(real)
    write(tmp_path / "outer.h5", {"x": h5py.ExternalLink("store/real.h5", "x")})
    for name in ("soft.h5", "outer.h5"):
        np.testing.assert_array_equal(values(tmp_path / name), X)
    part.unlink()
    with pytest.raises(SourceError, match=r"real\.h5: .* needs part\.h5"):
        values(tmp_path / "outer.h5")


def test_a_numbered_series_may_not_have_a_hole(tmp_path, values):
    parts = [write(tmp_path / f"50%_{n}.h5", {"x": X + n}) for n in range(4)]
    there, here = rows_slab(X.shape, 0, block=6), rows_slab(X.shape, 0, h5s.UNLIMITED, 6, 6)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        map_sources(file, "x", X.shape, "f4", [("50%%_%b.h5", "x", there, here)], growing=True)
    whole = np.concatenate([X + n for n in range(4)])
    np.testing.assert_array_equal(values(tmp_path), whole)  # and no part is read twice
    parts[1].unlink()
    with pytest.raises(SourceError, match=r"needs 50%_1\.h5"):
        values(tmp_path / "a.h5")


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_source_that_the_program_holds_open_is_never_filled_in(tmp_path, values, mode):
    path = master(tmp_path / "a.h5", "part.h5")
    part = write(tmp_path / "part.h5", {"x": X})
    with h5py.File(part, mode), pytest.raises(SourceError, match="holds open"):
        values(path)
    np.testing.assert_array_equal(values(path), X)


READ = """
import resource, sys
from scitfds import ScitfdsError, hdf5
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
for path in sys.argv[1:]:
    try:
        with hdf5.open_file(path) as file:
            print(hdf5.read(hdf5.require(file, "x")).sum())
    except ScitfdsError as error:
        print(error)
"""


def test_prefixes_and_the_limit_on_open_files(tmp_path):
    names = [write(tmp_path / "raw" / f"{n}.h5", {"x": X}).name for n in range(80)]
    (tmp_path / "raw" / "x.bin").write_bytes(X.tobytes())
    with h5py.File(tmp_path / "bytes.h5", "w") as file:
        file.create_dataset("x", X.shape, X.dtype, external=[("x.bin", 0, X.nbytes)])
    paths = master(tmp_path / "few.h5", *names[:2]), master(tmp_path / "many.h5", *names)
    prefixes = dict.fromkeys(["HDF5_VDS_PREFIX", "HDF5_EXTFILE_PREFIX"], "${ORIGIN}/raw")
    done = run_python("-c", READ, *paths, tmp_path / "bytes.h5", env=os.environ | prefixes)
    few, many, raw = done.out.splitlines()
    assert (float(few), float(raw)) == (2 * X.sum(), X.sum())
    assert "many.h5" in many and "ulimit -n" in many


def test_a_list_of_prefixes_comes_before_the_masters_folder(tmp_path, values, monkeypatch):
    write(tmp_path / "part.h5", {"x": X[:1]})
    write(tmp_path / "far" / "part.h5", {"x": X})
    monkeypatch.setenv("HDF5_VDS_PREFIX", f"{tmp_path}/none:{tmp_path}/far")
    np.testing.assert_array_equal(values(master(tmp_path / "a.h5", "part.h5")), X)


def test_fill_values_are_counted_in_inspect_and_for_builders(tmp_path, cli):
    with h5py.File(tmp_path / "run.h5", "w") as file:
        file.create_dataset("x", (95, 4), "f4", chunks=(10, 2), compression="gzip")[20:40] = 1
        file.create_dataset("y", (95,), "i4")
        file.create_dataset("whole", data=numbers(95), chunks=(10,), compression="gzip")
    out = cli("inspect", tmp_path / "run.h5").out
    assert "16 of the 20 chunks of '/x' were never written, so 75 of its 95 rows" in out
    assert "'/y' was never written, so all 95" in out and out.count("never written") == 2
    assert "never written" not in cli("inspect", tmp_path / "run.h5", "--arrays", "whole").out
    with hdf5.open_file(tmp_path / "run.h5") as file, pytest.warns(ScitfdsWarning, match="75 of"):
        hdf5.require(file, "x")
    write(tmp_path / "part.h5", {"x": X})
    holed = master(tmp_path / "a.h5", "part.h5", rows=10)
    assert "8 of the 20 values of '/x' are mapped to no source" in cli("inspect", holed).out
