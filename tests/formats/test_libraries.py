"""NIfTI, FITS, netCDF-3, MATLAB 5, PNG and JPEG, against what their libraries read."""

import gzip
import json
import os
import struct
import sys

import h5py
import imagecodecs
import netCDF4
import nibabel
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from astropy.io import fits
from astropy.io.fits.scripts import fitscheck
from astropy.table import Table
from PIL import Image

import scitfds
from scitfds.errors import SourceError
from scitfds.formats import registry
from scitfds.formats.libraries import datasums, held
from scitfds.formats.npy import reader as npy
from scitfds.support import nests
from tests.formats.reading import arrays_in, assert_any_ranges, spelled
from tests.planning.conftest import convert  # noqa: F401
from tests.planning.helpers import column, commands_in, numbers, planned
from tests.support import assert_same_bits

AFFINE = np.array([[0, -2, 0, 90], [1.5, 0, 0, -126], [0, 0, 3, -72], [0, 0, 0, 1]])


def described(path):
    return registry.format_of(path).describe([path], {})[0]


def values(path, name="image", **options):
    return np.array(column(planned(path, **options), name))


def opened(path, **options):
    (batch,) = scitfds.batches(scitfds.open(path, **options), batch_size=99, shuffle=False)
    return batch


def assert_converts_alike(one, other, **options):
    first, second = planned(one, **options), planned(other, **options)
    assert first.fields == second.fields
    said = [json.dumps(found.metadata, sort_keys=True) for found in (first, second)]
    assert said[0] == said[1]
    for name in map(nests.joined, first.fields):
        assert repr(column(first, name)) == repr(column(second, name))
    return set(map(nests.joined, first.fields))


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "A.NII.GZ"])
@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("order", "<>")
def test_any_ranges_equal_nibabels(tmp_path, name, kind, order):
    volume = numbers(5, 6, 7, 2, dtype="i2")
    image = kind(volume, AFFINE, kind.header_class(endianness=order), dtype="i2")
    image.to_filename(path := tmp_path / name)
    assert_any_ranges(described(path), "image", volume)


def test_each_volume_has_its_own_scaling_and_affine(tmp_path, convert):  # noqa: F811
    (folder := tmp_path / "in").mkdir()
    paths = [folder / name for name in ("0.nii.gz", "1.nii", "2.nii")]
    for n, path in enumerate(paths):
        volume = numbers(5, 6, 7, seed=n) / 7 if n < 2 else numbers(5, 6, 7, dtype="i2")
        nibabel.Nifti1Image(volume, AFFINE * [1, 1, 1, 1 + n], dtype="i2").to_filename(path)
    (folder / "2.nii.gz").write_bytes(gzip.compress(paths[2].read_bytes()))
    images, stored = [*map(nibabel.load, paths)], convert(folder)
    stored.assert_holds("image", [image.get_fdata() for image in images])
    stored.assert_holds("image@affine", [image.affine for image in images])
    assert_same_bits(values(paths[0], raw=True)[0], images[0].dataobj.get_unscaled())
    slices = np.moveaxis(images[1].get_fdata(), 2, 0)
    assert_same_bits(values(paths[1], axis="z"), slices)


@pytest.mark.parametrize("kind", [fits.PrimaryHDU, fits.CompImageHDU])
@pytest.mark.parametrize(
    ("dtype", "cards"),
    [
        *((dtype, {}) for dtype in ("u1", "i1", "u2", "i2", "u4", "f4", "f8")),
        ("i2", {"BSCALE": 0.3, "BZERO": 7.1, "BLANK": 63}),
        ("i4", {"BSCALE": 0.3}),
        ("u1", {"BLANK": 63}),
    ],
)
def test_fits_images_are_as_astropy_shows_them(tmp_path, kind, dtype, cards):
    hdu = kind(numbers(3, 20, 30, dtype=dtype))
    hdu.header.update(cards, BUNIT="Jy")
    hdu.writeto(path := tmp_path / "a.fits")
    shown, stored = fits.getdata(path), fits.getdata(path, do_not_scale_image_data=True)
    assert_same_bits(values(path)[0], shown.astype(shown.dtype.newbyteorder("=")))
    assert_any_ranges(described(path), "image", stored.astype(stored.dtype.newbyteorder("=")))
    assert planned(path).metadata["units"] == {"image": "Jy"}


@pytest.mark.parametrize("kind, form", [(fits.BinTableHDU, "J"), (fits.TableHDU, "I5")])
def test_fits_columns_without_a_name_of_their_own(tmp_path, kind, form):
    columns = [fits.Column(name, form, array=[n, 9]) for n, name in enumerate("abcd")]
    kind.from_columns(columns).writeto(path := tmp_path / "a.fits")
    stored = path.read_bytes().replace(b"'b       '", b"'a       '")
    path.write_bytes(stored.replace(b"TTYPE3  =", b"COMMENT  "))
    found = {name: some.tolist() for name, some in opened(path).items()}
    assert found == {"a": [0, 9], "a_2": [1, 9], "column_3": [2, 9], "d": [3, 9]}


def test_unsigned_fits_keeps_its_blank_as_a_fill_value(tmp_path):
    image = np.array([[0, 65535], [40000, 7]], "u2")
    fits.PrimaryHDU(image, fits.Header({"BLANK": 32767})).writeto(path := tmp_path / "a.FIT")
    assert_same_bits(opened(path)["image"], image[None])
    assert planned(path).metadata["attributes"]["image"]["_FillValue"] == 65535
    assert_same_bits(values(path, unpack=True)[0], np.array([[0, np.nan], [40000, 7]], "f4"))


def test_fits_extensions_and_keywords_go_with_their_file(tmp_path):
    for n in range(2):
        primary = fits.PrimaryHDU(header=fits.Header({"EXPTIME": (1, 2.5)[n], "DATE-OBS": "2020"}))
        planes = [fits.ImageHDU(numbers(4, 5) + n, name=name) for name in ("SCI", "ERR", "SCI")]
        fits.HDUList([primary, *planes]).writeto(tmp_path / f"{n}.fits.gz")
    batch = opened(tmp_path)
    assert batch.keys() == {"SCI", "ERR", "SCI_1", "@EXPTIME", "file"}
    assert batch["@EXPTIME"].tolist() == [1, 2.5]
    assert_same_bits(batch["SCI_1"][1], numbers(4, 5) + 1)


@pytest.mark.parametrize("name", ["a.fits", "a.fits.gz"])
def test_a_fits_table_is_rows(tmp_path, convert, name):  # noqa: F811
    ragged = [np.arange(n, dtype="f4") for n in (2, 0, 3, 1)]
    columns = [
        fits.Column("name", "6A", array=["M31", "", "NGC 1", "x"]),
        fits.Column("flux", "6E", "Jy", dim="(3,2)", array=numbers(4, 2, 3)),
        fits.Column("id", "K", bzero=2**63, array=np.array([0, 1, 2**63, 2**64 - 1], "u8")),
        fits.Column("count", "J", null=-1, array=[5, -1, 7, 8]),
        fits.Column("mag", "I", array=numbers(4, dtype="i2")),
        fits.Column("ok", "L", array=[True, False, True, True]),
        fits.Column("bits", "11X", array=numbers(4, 11) > 50),
        fits.Column("hits", "PE()", array=ragged),
        fits.Column("note", "PA()", array=["a b", "", "c", "de"]),
        fits.Column("z", "C", array=numbers(4) * 1j),
    ]
    hdu = fits.BinTableHDU.from_columns(columns, name="EVENTS")
    times = fits.BinTableHDU(Table({"start": [0.0]}), name="GTI")
    fits.HDUList([fits.PrimaryHDU(), hdu, times]).writeto(path := tmp_path / "a.fits")
    fits.setval(path, "TSCAL5", value=0.25, ext=1)
    truth = fits.getdata(path, memmap=False)
    (tmp_path / "a.fits.gz").write_bytes(gzip.compress(path.read_bytes()))
    for field in ("flux", "id", "count", "mag", "ok", "bits", "z"):
        expected = np.array(truth[field], truth[field].dtype.newbyteorder("="))
        assert_same_bits(values(tmp_path / name, field), expected)
    assert_any_ranges(described(tmp_path / name), "EVENTS/flux", numbers(4, 2, 3))
    stored = convert(tmp_path / name)
    stored.assert_holds("hits", ragged)
    assert stored["name"] == [b"M31", b"", b"NGC 1", b"x"]
    assert stored["note"] == [b"a b", b"", b"c", b"de"]
    assert stored.metadata["units"] == {"flux": "Jy"}
    assert stored.metadata["attributes"]["count"] == {"_FillValue": -1}


def test_many_rows_of_a_fits_table_are_taken_together(tmp_path):
    table = {"x": numbers(5000), "v": numbers(5000, 2, 3), "s": numbers(5000).astype("S4")}
    options = {"batch_size": 5000, "shuffle": True, "seed": 0}
    table["n"] = np.arange(5000)
    Table(table).write(path := tmp_path / "a.fits")
    (batch,) = scitfds.batches(scitfds.open(path), **options)
    assert sorted(batch["n"]) == [*range(5000)]
    assert_same_bits(batch["x"], table["x"][batch["n"]])
    assert_same_bits(batch["v"], table["v"][batch["n"]])
    assert list(batch["s"]) == table["s"][batch["n"]].tolist()


def test_the_columns_of_a_fits_table_share_their_reads(tmp_path, monkeypatch):
    table = {name: numbers(300, 2, seed=n) for n, name in enumerate("abc")}
    Table(table).write(path := tmp_path / "a.fits")
    reads, pread = [], os.preadv
    monkeypatch.setattr(os, "preadv", lambda *given: reads.append(given) or pread(*given))
    assert (len(arrays_in(described(path))), len(reads)) == (3, 1)
    monkeypatch.setattr(npy, "_ROWS_BYTES", 1000)
    for name, expected in table.items():
        assert_any_ranges(described(path), f"table/{name}", expected)


def test_fits_keywords_are_as_astropy_shows_them(tmp_path):
    said = {"LONG": "a 'word' " * 30 + "z", "ENDED": 1 + 2j, "ESO DET ID": True, "END_": -0.5}
    header = fits.Header(
        {name if " " not in name else f"HIERARCH {name}": v for name, v in said.items()}
    )
    header.extend([("HISTORY", "one"), ("NONE", None), ("HISTORY", "two")])
    for kind in (fits.PrimaryHDU, fits.CompImageHDU):
        kind(numbers(4, 5, dtype="i2"), header).writeto(path := tmp_path / "a.fits", overwrite=True)
        found = described(path).attributes["image",]
        assert {k: v for k, v in found.items() if k != "EXTNAME"} == said | {"HISTORY": "one\ntwo"}


def _summed(kind, rows):
    image = np.random.default_rng(0).integers(0, 30000, (rows, 301), "i2")
    if kind is fits.BinTableHDU:
        return kind(Table({"image": image, "n": image[:, 0]})), image
    return kind(image), image[None]


@pytest.mark.parametrize("kind", [fits.ImageHDU, fits.CompImageHDU, fits.BinTableHDU])
@pytest.mark.parametrize(("rows", "name"), [(9, "a.fits"), (2001, "a.fits"), (2001, "a.fits.gz")])
def test_fits_values_must_match_their_datasum(tmp_path, kind, rows, name):
    def save(content):
        path.write_bytes(gzip.compress(content, 0) if name.endswith(".gz") else content)

    def loaded():
        found = scitfds.batches(scitfds.open(path), batch_size=rows, shuffle=False)
        return next(iter(found))["image"]

    (hdu, expected), path = _summed(kind, rows), tmp_path / name
    fits.HDUList([fits.PrimaryHDU(), hdu]).writeto(plain := tmp_path / "b.fits", checksum=True)
    whole = bytearray(plain.read_bytes().replace(b"Image extension", b"Edited its head"))
    save(whole)
    assert_same_bits(loaded(), expected)
    whole[-3000] ^= 1
    save(whole)
    for read in (loaded, lambda: values(path)):
        with pytest.raises(SourceError, match="does not match its DATASUM"):
            read()


@pytest.mark.filterwarnings("ignore:Datasum verification")
def test_the_datasum_of_a_vast_image_waits_for_its_last_value(tmp_path, monkeypatch):
    hdu, (image,) = _summed(fits.PrimaryHDU, 2001)
    hdu.add_datasum()
    path = tmp_path / "a.fits"
    hdu.writeto(path)
    path.write_bytes(path.read_bytes().replace(image[9].astype(">i2").tobytes(), bytes(602)))
    monkeypatch.setattr(datasums, "_MOST_CHECKED_BYTES", 1000)
    with (contents := described(path)).open() as reader:
        assert_same_bits(reader.read(contents.arrays[0], slice(9))[0], image[:9])
        with pytest.raises(SourceError, match="DATASUM"):
            reader.read(contents.arrays[0], slice(2000, None))
    fitscheck.main(["--write", "--force", str(path)])
    assert_same_bits(values(path)[0, 10:], image[10:])


def test_a_fits_table_of_text(tmp_path):
    columns = [fits.Column("n", "I5", array=[1, 22]), fits.Column("x", "F6.2", array=[0.25, 3])]
    columns.append(fits.Column("s", "A4", array=["ab", "c d"]))
    fits.TableHDU.from_columns(columns).writeto(path := tmp_path / "a.fits")
    due = {"table/n": [1, 22], "table/x": [0.25, 3.0], "table/s": [b"ab", b"c d"]}
    assert spelled(arrays_in(described(path))) == spelled(due)


def netcdf(path, format, only=None, width=5):
    path.parent.mkdir(exist_ok=True)
    with netCDF4.Dataset(path, "w", format=format) as file:
        file.setncatts(
            {"title": "größe".encode(), "mode": "fast", "variables": "u v", "n": np.int32(3)}
        )
        for name, length in {"time": None, "lat": 3, "lon": width, "letter": 2}.items():
            file.createDimension(name, length)
        variables = {
            "time": ("f8", ["time"], {"units": "days since 2000-01-01"}),
            "lat": ("f4", ["lat"], {"axis": "Y", "data": [1.5, 2.5]}),
            "u": ("i2", ["time", "lat", "lon"], {"scale_factor": np.float32(0.5)}),
            "vé": ("f4", ["time", "lat", "lon"], {"missing_value": np.float32(63)}),
            "flag": ("i1", ["time"], {"_Unsigned": "true"}),
            "code": ("S1", ["time", "letter"], {}),
            "crs": ("i4", [], {"name": "x"}),
        }
        for name in only or variables:
            dtype, dims, attributes = variables[name]
            variable = file.createVariable(name, dtype, dims)
            variable.setncatts(attributes)
            variable.set_auto_maskandscale(False)
            shape = [len(file.dimensions[d]) if d != "time" else 7 - (name == "vé") for d in dims]
            variable[...] = (
                np.arange(7) if name == "time" else numbers(*shape, dtype="i1").astype(dtype)
            )
    return path


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET"])
@pytest.mark.parametrize(("only", "width"), [(None, 5), (["u"], 5), (None, 3000)])
def test_netcdf_3_converts_as_netcdf_4_does(tmp_path, format, only, width):
    old = netcdf(tmp_path / "old" / "a.nc", format, only, width)
    new = netcdf(tmp_path / "new" / "a.nc", "NETCDF4", only, width)
    with netCDF4.Dataset(old) as file:
        file.set_auto_maskandscale(False)
        assert_any_ranges(described(old), "u", file["u"][:])
        assert_same_bits(opened(old.parent, raw=True)["u"], file["u"][:])
    if not only:  # HDF5 leaves out a last record that was never written
        with h5py.File(new, "r+") as file:
            file["vé"].resize(7, 0)
    for options in ({}, {"raw": True}, {"unpack": True}):
        assert "u" in assert_converts_alike(old, new, **options)


def test_a_folder_may_mix_netcdf_3_and_4(tmp_path):
    for n, format in enumerate(["NETCDF3_CLASSIC", "NETCDF4"]):
        netcdf(tmp_path / f"{n}.nc", format, ["u"])
    assert_same_bits(values(tmp_path, "u"), np.tile(numbers(7, 3, 5) / 2, (2, 1, 1)))


def test_one_affine_for_all_is_a_feature_too(tmp_path):
    WRITERS["a.nii"](path := tmp_path / "a.nii")
    assert_same_bits(values(path, "image@affine"), AFFINE[None])
    assert_same_bits(values(path, "image@affine", tile=[4, 4, 4])[-1], AFFINE)


def test_inspect_offers_the_plausible_axes_and_tiles(tmp_path, cli):
    def offered(name):
        return [" ".join(w[4:]) for w in commands_in(cli("inspect", tmp_path / name).out)]

    scipy.io.savemat(tmp_path / "a.mat", {"a": numbers(10, 64), "u": numbers(10, 64)})
    WRITERS["a.nii"](tmp_path / "a.nii")
    fits.writeto(tmp_path / "a.fits", numbers(256, 256, dtype="u1"))
    assert offered("a.mat") == ["", "--axis 1"]
    assert offered("a.nii")[:2] == ["", "--axis z"]
    assert offered("a.fits") == ["--tile 64 64", ""]


def cells(*items):
    return np.fromiter(items, object).reshape(-1, 1)


def test_matlab_5_converts_as_7_3_does(tmp_path):
    from tests.planning.test_conventions import matlab

    x, tracks = numbers(3, 5, dtype="f8"), [numbers(n, 2, dtype="f8") for n in (1, 4, 2)]
    shared = {"X": x, "z": x[:, :1] * (1 + 2j), "ok": x[:, :1] > 50, "title": "naïve"}
    lists = {"names": ["é", "bc", "d"], "tracks": tracks}
    (tmp_path / "new").mkdir()
    new = matlab(tmp_path / "new" / "a.mat", shared | lists)
    for compressed in (False, True):
        given = shared | {name: cells(*some).T for name, some in lists.items()}
        scipy.io.savemat(old := tmp_path / "a.mat", given, do_compression=compressed)
        assert assert_converts_alike(old, new) == {"X", "z", "ok", "names", "tracks"}
    assert_same_bits(opened(old)["X"], x)


def test_matlab_structs_sparse_matrices_and_what_is_skipped(tmp_path):
    matrix = scipy.sparse.random_array((6, 4), density=0.5, format="csc", rng=0)
    trials = np.array([[(numbers(1, n), "ab"[:n]) for n in (1, 2)]], [("v", "O"), ("s", "O")])
    one = {"z": np.array([[1 + 2j]]), "inner": {"ok": np.array([[True, False]])}}
    given = {"A": matrix, "trials": trials, "one": one, "mixed": cells(1.0, "a"), "none": []}
    scipy.io.savemat(path := tmp_path / "a.mat", given | {"rows": np.array(["ab", "cd"])})
    found = arrays_in(contents := described(path))
    assert set(contents.skipped) == {("mixed",), ("none",)}
    parts = found["A/data"], found["A/ir"], found["A/jc"]
    assert (scipy.sparse.csc_array(parts, (6, 4)) != matrix).nnz == 0
    assert any(array.divides for array in contents.arrays)
    assert_same_bits(found["one/z"], one["z"])
    assert_same_bits(found["one/inner/ok"], one["inner"]["ok"])
    assert_same_bits(found["trials/v"][0, 1], numbers(1, 2))
    assert found["trials/s"].tolist() == [[b"a", b"ab"]]
    assert found["rows"].tolist() == [b"ab", b"cd"]


def test_matlabs_own_files_have_their_classes(tmp_path):
    """MATLAB stores whole doubles as bytes, which SciPy's writer never does."""
    scipy.io.savemat(path := tmp_path / "a.mat", {"y": numbers(9, 1, dtype="u1")})
    stored = bytearray(path.read_bytes())
    assert stored[144] == 9  # the class uint8
    stored[144] = 6
    path.write_bytes(stored)
    assert_same_bits(arrays_in(described(path))["y"], numbers(9, 1, dtype="f8"))


def test_matlabs_objects_are_skipped_by_name(tmp_path):
    def tagged(kind, content):
        return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)

    scipy.io.savemat(path := tmp_path / "a.mat", {"x": numbers(3, 2)})
    whole = path.read_bytes()
    for name in (b"title", b"when"):
        words = b"".join(tagged(1, word) for word in (name, b"MCOS", b"string"))
        with open(path, "ab") as file:
            file.write(tagged(14, tagged(6, struct.pack("<II", 17, 0)) + words + whole[128:]))
    assert set(described(path).skipped) == {("title",), ("when",)}
    assert_same_bits(values(path, "x"), numbers(3, 2))


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA", "I;16", "jpeg"])
def test_pictures_are_as_pillow_shows_them(tmp_path, mode):
    picture = Image.fromarray(numbers(9, 11, 3, dtype="u1") * 2)
    path = tmp_path / ("a.JPG" if mode == "jpeg" else "a.png")
    (picture if mode == "jpeg" else picture.convert(mode)).save(path)
    with Image.open(path) as shown:
        expected = np.array(shown)
    assert_any_ranges(described(path), "image", expected != 0 if mode == "1" else expected)


def test_colours_that_pillow_would_cut_are_refused(tmp_path):
    (path := tmp_path / "a.png").write_bytes(imagecodecs.png_encode(numbers(4, 5, 3, dtype="u2")))
    with pytest.raises(SourceError, match="16-bit"):
        described(path)


def _fits(path):
    hdus = [fits.PrimaryHDU(numbers(30, 24)), fits.BinTableHDU(Table({"x": numbers(720)}))]
    fits.HDUList(hdus).writeto(path)


WRITERS = {
    "a.nii": lambda path: nibabel.Nifti1Image(numbers(5, 6, 7), AFFINE).to_filename(path),
    "a.fits": _fits,
    "a.nc": lambda path: netcdf(path, "NETCDF3_CLASSIC"),
    "a.mat": lambda path: scipy.io.savemat(path, {"x": numbers(30, 9)}, do_compression=True),
    "a.png": lambda path: Image.fromarray(numbers(40, 40, dtype="u1")).save(path),
}
WRITERS |= {f"{name}.gz": WRITERS[name] for name in ("a.nii", "a.fits")}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_file_gets_one_error(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    whole = path.read_bytes()
    for size in range(0, len(whole) - 30, len(whole) // 37):
        path.write_bytes(whole[:size])
        with pytest.raises(SourceError, match="download the file again"):
            arrays_in(described(path))


@pytest.mark.parametrize(
    ("name", "remedy"), [("a.nii.gz", "gunzip"), ("a.fits.gz", "gunzip"), ("a.mat", "-v7.3")]
)
def test_what_is_decoded_whole_has_a_limit(tmp_path, monkeypatch, name, remedy):
    WRITERS[name](path := tmp_path / name)
    monkeypatch.setattr(held, "MAX_WHOLE_BYTES", 1000)
    with pytest.raises(SourceError, match=f"past the limit.*{remedy}"):
        described(path)


@pytest.mark.parametrize(
    ("name", "library", "extra"),
    [
        ("a.nii", "nibabel", "nifti"),
        ("a.fits", "astropy.io", "fits"),
        ("a.nc", "scipy.io", "scipy"),
    ],
)
def test_a_missing_library_is_named(tmp_path, monkeypatch, name, library, extra):
    WRITERS[name](path := tmp_path / name)
    module = registry.format_of(path).module
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"scitfds.formats.libraries.{module}", raising=False)
    with pytest.raises(SourceError, match=rf"pip install 'scitfds\[{extra}\]'"):
        described(path)


@pytest.mark.parametrize(("null", "fill"), [("-99", -99), ("*", -(2**31))])
def test_a_null_in_a_fits_table_of_text_is_no_zero(tmp_path, null, fill):
    columns = [fits.Column("n", "I5", null=null, array=[0, 12345, 7])]
    fits.TableHDU.from_columns(columns).writeto(path := tmp_path / "a.fits")
    path.write_bytes(path.read_bytes().replace(b"12345", null.encode().rjust(5)))
    assert values(path, "n").tolist() == [0, fill, 7]
    assert scitfds.statistics(scitfds.open(path))["n"].missing == 1


def test_an_undefined_fits_boolean_is_not_false(tmp_path):
    Table({"ok": [True, False, True]}).write(path := tmp_path / "a.fits")
    path.write_bytes(path.read_bytes().replace(b"TFT\0", b"T\0T\0"))
    with pytest.raises(SourceError, match="'/table/ok' has values that are neither true nor"):
        values(path, "ok")


def test_fits_names_that_collide(tmp_path):
    header = fits.Header({"HIERARCH scale_factor": 2.0})
    names = ["SCI", "SCI", "SCI_1"]
    planes = [fits.ImageHDU(np.full((2, 2), n), header, name) for n, name in enumerate(names)]
    fits.HDUList([fits.PrimaryHDU(), *planes]).writeto(path := tmp_path / "a.fits")
    assert [values(path, name).max() for name in ("SCI", "SCI_1", "SCI_1_1")] == [0, 1, 2]


def test_zooms_of_both_niftis_are_one_feature(tmp_path):
    for n, kind in enumerate([nibabel.Nifti1Image, nibabel.Nifti2Image]):
        kind(numbers(2, 3, 4), np.diag([n + 1, 1, 1, 1])).to_filename(tmp_path / f"{n}.nii")
    assert values(tmp_path, "image@zooms")[:, 0].tolist() == [1, 2]


def test_a_fits_column_of_no_letters_is_skipped(tmp_path):
    columns = [fits.Column("none", "0E"), fits.Column("n", "J", array=[1, 2])]
    fits.BinTableHDU.from_columns(columns).writeto(path := tmp_path / "a.fits")
    path.write_bytes(path.read_bytes().replace(b"'0E ", b"'0A "))
    assert spelled(opened(path)) == spelled({"n": [1, 2]})


@pytest.mark.parametrize("dtype", ["u2", "u4"])
def test_the_null_of_an_unsigned_fits_column_in_both_spellings(tmp_path, dtype):
    most, path = np.iinfo(dtype).max, tmp_path / "a.fits"
    counts = np.ma.masked_array(np.array([0, 5, most], dtype), [False, True, False])
    Table({"n": counts}).write(path)
    assert np.isnan(values(path, "n", unpack=True)).tolist() == Table.read(path)["n"].mask.tolist()
    for stored, place in [(-(most // 2) - 1, 0), (most // 2, 2)]:
        fits.setval(path, "TNULL1", value=stored, ext=1)
        assert np.flatnonzero(np.isnan(values(path, "n", unpack=True))).tolist() == [place]


def test_a_nifti_keeps_what_its_statistic_and_times_need(tmp_path):
    image = nibabel.Nifti1Image(numbers(2, 3, 4, 5), AFFINE)
    image.header.set_intent("f test", (3, 12))
    image.header["toffset"] = 1.5
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"note"))
    image.to_filename(path := tmp_path / "a.nii")
    said = planned(path).metadata["attributes"]["image"]
    assert (said["intent_p"], said["toffset"]) == ([3, 12, 0], 1.5)
    assert set(described(path).skipped) == {("extensions",)}


def test_a_streamed_netcdf_is_not_taken_to_have_no_records(tmp_path):
    whole = netcdf(path := tmp_path / "a.nc", "NETCDF3_CLASSIC").read_bytes()
    path.write_bytes(whole[:4] + b"\xff" * 4 + whole[8:])
    with pytest.raises(SourceError, match="it was streamed"):
        described(path)


def test_a_few_values_need_no_second_pass_over_a_matlab_file(tmp_path, monkeypatch):
    (folder := tmp_path / "in").mkdir()
    for n in range(12):
        scipy.io.savemat(folder / f"{n}.mat", {"x": numbers(9, 9), "y": n, "note": f"n{n}"})
    for _ in range(2):
        found = scitfds.open(folder, per="file", cache_dir=tmp_path)
        monkeypatch.setattr(scipy.io, "loadmat", None)
    (batch,) = scitfds.batches(found, features=["y", "note"], batch_size=12, shuffle=False)
    assert batch["y"].ravel().tolist() == [*range(12)]
    assert batch["note"].ravel().tolist() == [b"n%d" % n for n in range(12)]
