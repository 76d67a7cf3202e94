"""Files that NumPy and SciPy wrote, against what they read."""

import os
import pickle
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from scitfds.errors import SourceError
from scitfds.formats.npy import extents, reader
from scitfds.formats.npy.format import Npy
from scitfds.planning.survey import find_sources
from tests.formats.reading import arrays_in
from tests.planning.conftest import convert  # noqa: F401
from tests.support import assert_same_bits

SAVERS = [np.savez, np.savez_compressed]


def described(path):
    return Npy().describe([path], {})[0]


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, "u1")


@settings(max_examples=150)
@given(
    npst.arrays(
        st.sampled_from(["?", "u1", ">i2", "<f4", ">f8", ">c8"]),
        npst.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=5),
    ),
    st.sampled_from("CF"),
    st.sampled_from([np.save, *SAVERS]),
    st.sampled_from([0, 24, 64]),
    st.data(),
)
def test_any_ranges_equal_numpys(tmp_path_factory, values, order, save, gap, data):
    path = tmp_path_factory.getbasetemp() / ("a.npy" if save is np.save else "a.npz")
    save(path, np.asarray(values, order=order))
    contents = described(path)
    with pytest.MonkeyPatch.context() as patch, contents.open() as file:
        patch.setattr(reader, "_GAP_BYTES", gap)
        patch.setattr(reader, "_PIECE_BYTES", 64)
        for _ in range(2):
            ends = st.lists(st.integers(0, 6), min_size=2, max_size=2).map(sorted)
            cuts = [slice(*pair) for pair in data.draw(st.lists(ends, max_size=values.ndim))]
            assert_same_bits(file.read(contents.arrays[0], *cuts)[0], values[(*cuts, ...)])


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_structured_text_and_times(tmp_path, version):
    name = "größe" if version < (3, 0) else "質量"
    inner = [("xy", ">f4", (2,)), ("tag", "S3")]
    fields = [("at", inner), (name, ">U2"), ("day", ">M8[D]"), ("dt", "m8[10ms]"), ("wide", "g")]
    values = np.zeros(2, np.dtype(fields, align=True))
    values[0] = (([1, 2], b"\xffa"), "é😀", "1969-12-31", 5, 1)
    values["day"][1] = "NaT"
    with open(tmp_path / "a.npy", "wb") as file:
        np.lib.format.write_array(file, values, version)
    contents = described(tmp_path / "a.npy")
    assert {key: some.tolist() for key, some in arrays_in(contents).items()} == {
        "data/at/xy": [[1, 2], [0, 0]],
        "data/at/tag": [b"\xffa", b""],
        f"data/{name}": ["é😀", ""],
        "data/day": [-1, -(2**63)],
        "data/dt": [5, 0],
    }
    (array,) = contents.arrays
    assert [element.units for element in array.elements[3:]] == ["D since 1970-01-01", "10 ms"]
    assert list(contents.skipped) == [("data", "wide")]
    with contents.open() as file:
        assert [x.tolist() for x in file.read(replace(array, elements=array.elements[4:]))] == [
            [5, 0]
        ]


@pytest.mark.parametrize("order", "CF")
def test_parts_of_a_compressed_member_do_not_inflate_it_again(tmp_path, monkeypatch, order):
    values, path, inflated = noise(40_000, 8).copy(order), tmp_path / "a.npz", []
    np.savez_compressed(path, x=values)
    contents, inflate = described(path), extents.ExtentReader._inflate

    def counted(*given):
        inflated.append(inflate(*given))
        return inflated[-1]

    monkeypatch.setattr(extents.ExtentReader, "_inflate", counted)
    for part in (n ^ 1 for n in range(20)):  # threads finish out of turn
        rows = slice(part * 2000, (part + 1) * 2000)
        with contents.open() as file:
            assert_same_bits(file.read(contents.arrays[0], rows)[0], values[rows])
    assert sum(map(len, inflated)) < 4 * values.nbytes


@pytest.mark.parametrize("save", SAVERS)
def test_a_wrong_byte_is_found_by_the_read_of_the_last_rows(tmp_path, save):
    path = tmp_path / "a.npz"
    save(path, x=noise(50_000))
    content = bytearray(path.read_bytes())
    content[20_000] ^= 1
    path.write_bytes(content)
    contents = described(path)
    with contents.open() as file, pytest.raises(SourceError, match=r"'x\.npy' is damaged .*CRC"):
        file.read(contents.arrays[0], slice(49_000, None))


def test_text_that_is_no_unicode_is_refused(tmp_path):
    np.save(path := tmp_path / "a.npy", np.array([0x110000], "u4").view("U1"))
    with pytest.raises(SourceError, match="the text in 'data' is damaged"):
        arrays_in(described(path))


def test_a_file_that_is_cut_while_it_is_read(tmp_path):
    np.save(path := tmp_path / "a.npy", noise(1000))
    contents = described(path)
    os.truncate(path, 500)
    with pytest.raises(SourceError, match="ends early"):
        arrays_in(contents)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda good: b"", "the file is empty"),
        (lambda good: b"<html>", "not a NumPy file"),
        (lambda good: pickle.dumps([1]), "it is a pickle"),
        (lambda good: b"PK\x03\x04" + good, "the zip is truncated"),
        (lambda good: good[:-3], "last 3 bytes are missing"),
        (lambda good: good * 2, "is followed by 138 more bytes"),
        (lambda good: good[:9], "damaged header"),
        (lambda good: good[:40], "damaged header"),
        (lambda good: good.replace(b"(10,)", b"(-1,)"), "damaged header"),
        (lambda good: good.replace(b"Y\x01", b"Y\x04"), r"version \(4, 0\)"),
        (lambda good: good.replace(b"Y\x01", b"Y\x02"), "longer than the limit"),
    ],
)
def test_bad_files_are_refused(tmp_path, change, cause):
    np.save(path := tmp_path / "a.npy", noise(10))
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(SourceError, match=rf"a\.npy: .*{cause}"):
        for problem in described(*find_sources([str(path)]).paths).problems.values():
            raise problem


def test_other_members_of_an_archive(tmp_path):
    np.savez(path := tmp_path / "a.npz", **{"run/x": [1]})
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("notes.txt", "text")
        archive.writestr("y.npy", archive.read("run/x.npy"), zipfile.ZIP_BZIP2)
    contents = described(path)
    assert [array.path for array in contents.arrays] == [("run", "x")]
    assert (list(contents.skipped), list(contents.problems)) == ([("notes.txt",)], [("y",)])
    with zipfile.ZipFile(path, "a") as archive, pytest.warns(UserWarning, match="Duplicate"):
        archive.writestr("run/x.npy", archive.read("run/x.npy"))
    with pytest.raises(SourceError, match="is in it twice"):
        described(path)


class Trap:
    def __init__(self, folder):
        self.folder = str(folder)

    def __reduce__(self):
        return os.mkdir, (self.folder,)


def test_an_archive_is_converted_past_its_pickle_and_verified(tmp_path, cli, convert):  # noqa: F811
    path, x, names = tmp_path / "a.npz", noise(9, 2, 3), np.array([*"abcdefghé"])
    arrays = {
        "x_train": x[:6].copy("F"),
        "x_test": x[6:],
        "y_train": names[:6],
        "y_test": names[6:],
    }
    np.savez_compressed(path, **arrays, scale=2.5, extra=np.array([Trap(tmp_path / "sprung")]))
    with pytest.raises(SourceError, match=r"'/extra' holds pickled objects.*--skip"):
        convert(path)
    stored = convert(path, name="toy", skip=["extra"])
    stored.assert_holds(("x", "train"), x[:6])
    stored.assert_holds(("y", "test"), [name.encode() for name in names[6:]])
    assert stored.metadata["arrays"] == {"scale": 2.5} and not (tmp_path / "sprung").exists()
    checked = cli("verify", "toy", "--manual_dir", path, "--data_dir", tmp_path / "data")
    assert "every value matches" in checked.out


def test_each_file_as_an_example_has_its_own_shape(tmp_path, convert):  # noqa: F811
    clouds = [noise(count, 3) for count in (4, 2)]
    (tmp_path / "in").mkdir()
    for number, cloud in enumerate(clouds):
        np.save(tmp_path / "in" / f"{number}.npy", cloud)
    convert(tmp_path / "in", per="file").assert_holds("data", clouds)


def test_a_sparse_matrix_gives_ragged_rows(tmp_path, cli, convert):  # noqa: F811
    matrix = scipy.sparse.csr_array(np.array([[0, 1.5, 0, 2, 7], [3, 0, 0, 0, 0]]))
    scipy.sparse.save_npz(path := tmp_path / "a.npz", matrix)
    assert "--ragged / /indptr bounds" in cli("inspect", path).out
    stored = convert(path, ragged=[["/", "/indptr", "bounds"]])
    stored.assert_holds("data", np.split(matrix.data, [3]))
    stored.assert_holds("indices", np.split(matrix.indices, [3]))
    assert stored.names == {"data", "indices"}
    assert stored.metadata["attributes"]["/"] == {"encoding-type": "csr_matrix", "shape": [2, 5]}
    scipy.sparse.save_npz(path, matrix.tocsc())
    assert described(path).attribute((), "encoding-type") == "csc_matrix"
