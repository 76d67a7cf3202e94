"""Which files of a folder are taken, zipped Zarr, and the formats that are named but not read."""

import bz2
import pickle
import shutil
import tarfile
import zipfile

import nibabel
import numpy as np
import pytest
import scipy.io
import xarray as xr
import zarr
from PIL import Image

import scitfds
from scitfds.errors import SourceError
from scitfds.planning.survey import find_sources
from tests.formats.reading import arrays_in, assert_any_ranges
from tests.formats.test_libraries import assert_converts_alike, described, opened
from tests.planning.helpers import numbers, write
from tests.support import assert_same_bits

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
ATOMS = "C 0.1 -0.2 0.3\nH 1.0 1.5 2.0\n"
DICOM = bytes(128) + b"DICM\2\0\0\0UL"


def taken(source):
    return [path.name for path in find_sources([str(source)]).paths]


def _tar(mode):
    def save(path):
        with tarfile.open(path, mode) as file:
            file.add(__file__, "0000.npy")

    return save


def _zip(member):
    def save(path):
        with zipfile.ZipFile(path, "w") as file:
            file.writestr(member, "1")

    return save


UNREAD = {
    "a.grib2": (b"GRIB\0\0\0\2" + bytes(99), "GRIB"),
    "b.GRB": (b"\1\r\r\nHTXA50 KWBC\r\r\nGRIB\0\1\2\1" + bytes(99), "GRIB"),
    "a.root": (b"root\0\0\xf3" + bytes(99), "ROOT"),
    "IM0001": (DICOM, "DICOM"),
    "a.xyz": (f"2\nwater\n{ATOMS}".encode() * 9, "XYZ"),
    "a.txt": (f'2\r\nLattice="{"0.0 " * 200}"\r\n{ATOMS}'.encode() * 9, "XYZ"),
    "b.XYZ": (b"1\n\n6 0.0 0.0 0.0\n" * 9, "XYZ"),
    "a.hdf": (b"\x0e\x03\x13\x01" + bytes(99), "HDF4"),
    "a.nc": (b"CDF\5" + bytes(99), "nccopy"),
    "a.mat": (lambda path: scipy.io.savemat(path, {"x": numbers(3, 2)}, format="4"), "MATLAB 4"),
    "a.pkl": (pickle.dumps({"x": [1]}, 0), "pickle"),
    "batch_1": (pickle.dumps({"x": [1]}, 2), "pickle"),
    "a.pt": (_zip("a/data.pkl"), "PyTorch"),
    "a.xlsx": (_zip("[Content_Types].xml"), "spreadsheet"),
    "a.zip": (_zip("0.npy"), "zip archive"),
    "a.FITS.bz2": (bz2.compress(b"SIMPLE  = T"), "compressed file of arrays"),
    "a.tar": (_tar("w"), "tar archive"),
    "a.tgz": (_tar("w:gz"), "tar archive"),
    "a.tar.xz": (_tar("w:xz"), "tar archive"),
}


@pytest.mark.parametrize("name", UNREAD)
def test_an_unread_format_is_named_alone_and_in_a_folder(tmp_path, name):
    content, what = UNREAD[name]
    content(tmp_path / name) if callable(content) else (tmp_path / name).write_bytes(content)
    (tmp_path / "README.txt").write_text("About these files\n")
    for source in (tmp_path / name, tmp_path):
        with pytest.raises(SourceError, match=what) as refusal:
            taken(source)
        assert name in str(refusal.value) and "download" not in str(refusal.value)


def test_text_that_only_shares_a_suffix_is_a_table(tmp_path):
    for name in ("cloud.xyz", "result.fit"):
        (tmp_path / name).write_text("0.1 0.2 0.3\n" * 9)
        assert find_sources([str(tmp_path / name)]).format.name == "CSV"


def pictures(folder, names):
    for name in names:
        Image.fromarray(numbers(20, 20, dtype="u1")).save(folder / name)
    return names


@pytest.mark.parametrize(
    "table",
    ["id,y\ncat_1,0\ncat_2,1\n", "file,y\n" + "im/cat_1.png,0\nim/cat_3.png,1\n" * 50, "0\n1\n1\n"],
)
def test_pictures_win_over_their_labels(tmp_path, table):
    (tmp_path / "labels.csv").write_text(table)
    names = pictures(tmp_path, ["cat_1.png", "cat_2.jpg", "cat_3.png"])
    assert taken(tmp_path) == names


def test_scans_beside_their_labels_are_refused(tmp_path):
    (tmp_path / "labels.csv").write_text("id,y\na,0\nb,1\n")
    for name in ("a.dcm", "b.dcm"):
        (tmp_path / name).write_bytes(DICOM)
    with pytest.raises(SourceError, match="DICOM"):
        taken(tmp_path)


def test_plots_and_models_leave_the_data_alone(tmp_path):
    (tmp_path / "a.csv").write_text("loss,lr\n" + "1,2\n" * 99)
    pictures(tmp_path, ["loss.png", "lr.png", "1.png", "2.png"])
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(numbers(999)))
    assert taken(tmp_path) == ["a.csv"]
    write(tmp_path / "a.h5", {"x": numbers(3)})
    pictures(tmp_path, [f"{n}.png" for n in range(40)])
    assert taken(tmp_path) == ["a.h5"]


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("top", [None, "a.zarr"])
def test_a_zipped_store_converts_as_its_folder_does(tmp_path, version, top):
    u = numbers(6, 4, 5)
    u[2:4] = np.nan
    more = {"name": ("time", np.array([*"abcdef"], object)), "g": ((), 1.5)}
    data = xr.Dataset({"u": (("time", "y", "x"), u, {"units": "m"}), **more}, {"y": np.arange(4.0)})
    chunks = {"chunks": (2, 2, 5), **({"shards": (4, 4, 5)} if version == 3 else {})}
    data.to_zarr(store := tmp_path / "a.zarr", zarr_format=version, encoding={"u": chunks})
    shutil.make_archive(store, "zip", tmp_path if top else store, top)
    zipped = tmp_path / "a.zarr.zip"
    assert assert_converts_alike(store, zipped) == {"u", "name"}
    assert_any_ranges(described(zipped), "u", u)
    assert_same_bits(opened(zipped)["u"], u)
    assert described(zipped).gaps.keys() == described(store).gaps.keys()
    assert taken(tmp_path) == ["a.zarr"]
    shutil.rmtree(store)
    assert taken(tmp_path) == ["a.zarr.zip"]


def test_a_zip_store_that_is_damaged_or_pickled_is_refused(tmp_path):
    path, x = tmp_path / "a.zarr.zip", numbers(40, 9)
    with zarr.storage.ZipStore(path, mode="w") as store:
        zarr.create_array(store, data=x, chunks=(20, 9), compressors=None)
    assert_same_bits(arrays_in(described(path))["data"], x)
    whole = path.read_bytes()
    path.write_bytes(whole.replace(x[30].tobytes(), bytes(36)))
    with pytest.raises(SourceError, match="damaged"):
        arrays_in(described(path))
    path.write_bytes(whole[:-30])
    with pytest.raises(SourceError, match="truncated"):
        described(path)
    with zipfile.ZipFile(path, "w") as file:
        file.writestr(".zarray", '{"filters": [{"id": "pickle"}]}')
    with pytest.raises(SourceError, match="pickled"):
        described(path)


@pytest.mark.parametrize(
    ("ending", "start", "what"),
    [
        ("grb", b"GRIB\0\0\0\2", "GRIB"),
        ("xyz", b"1\nneon\nNe 0.0 0.0 0.0\n", "XYZ"),
        ("dcm", b"II*\0T\x18\x08\0".ljust(128, b"\0") + b"DICM", "DICOM"),
    ],
)
def test_unread_files_are_named_beside_a_table_of_their_labels(tmp_path, ending, start, what):
    for name in "ab":
        (tmp_path / f"{name}.{ending}").write_bytes(start)
    (tmp_path / "labels.csv").write_text(f"file,y\na.{ending},0\nb.{ending},1\n")
    with pytest.raises(SourceError, match=f"{what}.* does not read"):
        scitfds.open(tmp_path)


@pytest.mark.parametrize("kind", [nibabel.Nifti1Pair, nibabel.Nifti2Pair, nibabel.MGHImage])
def test_other_volumes_of_nibabel_are_named(tmp_path, kind):
    path = tmp_path / ("a.mgz" if kind is nibabel.MGHImage else "a.img")
    kind(np.ones((2, 3, 4), "f4"), np.eye(4)).to_filename(path)
    for source in (path, tmp_path):
        with pytest.raises(SourceError, match="nib-convert"):
            scitfds.open(source)
