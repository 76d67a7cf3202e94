"""Files that tifffile and Pillow wrote, against what tifffile reads."""

import sys

import numpy as np
import pytest
import tifffile
from PIL import Image

import scitfds
from scitfds.errors import SourceError
from scitfds.formats.libraries.known import TIFF
from scitfds.planning.survey import find_sources
from tests.formats.reading import arrays_in, assert_any_ranges
from tests.planning.conftest import convert  # noqa: F401
from tests.planning.helpers import column, numbers, planned, write
from tests.support import assert_same_bits

GREY = {"photometric": "minisblack"}
LAYOUTS = [
    ((37, 41), "f4", {}),
    ((37, 41), "u2", {"byteorder": ">"}),
    ((37, 41), "?", {}),
    ((37, 41), "c8", {"bigtiff": True, "compression": "zstd", "rowsperstrip": 5}),
    ((37, 41), "f4", {"compression": "zlib", "predictor": True, "byteorder": ">"}),
    ((37, 41), "u2", {"bitspersample": 12}),
    ((37, 41, 3), "u1", {"compression": "jpeg", "tile": (16, 16)}),
    ((37, 41, 13), "i2", {**GREY, "planarconfig": "contig", "compression": "lzw"}),
    ((13, 37, 41), "u2", {**GREY, "planarconfig": "separate", "tile": (16, 32)}),
    ((5, 37, 41), "f8", {"metadata": None, "compression": "packbits"}),
    ((20, 37, 41), "u1", {"volumetric": True, "tile": (16, 16, 16), "compression": "zlib"}),
    ((2, 1, 5, 37, 41, 1), "u2", {"compression": "zlib"}),
    ((2, 5, 2, 9, 8), "u2", {"ome": True, "metadata": {"axes": "TZCYX"}, "compression": "zlib"}),
    ((5, 2, 9, 8), "f4", {"imagej": True, "metadata": {"axes": "ZCYX"}, "truncate": True}),
    ((41,), "i4", {"compression": "zlib"}),
]


def described(path):
    return TIFF.describe([path], {})[0]


def geo_tags(x, y, nodata=None, raster_type=1):
    keys = (1, 1, 0, 3, 1024, 0, 1, 1, 1025, 0, 1, raster_type, 3072, 0, 1, 32633)
    tags = [(33550, "d", 3, (10, 20, 0)), (33922, "d", 6, (0, 0, 0, x, y, 0))]
    return [*tags, (34735, "H", 16, keys), *([(42113, "s", 0, nodata)] if nodata else [])]


@pytest.mark.parametrize(("shape", "dtype", "options"), LAYOUTS)
def test_any_ranges_equal_tifffiles(tmp_path, shape, dtype, options):
    try:
        tifffile.imwrite(path := tmp_path / "a.tif", numbers(*shape, dtype=dtype), **options)
    except NotImplementedError:
        pytest.skip("this imagecodecs cannot write it")
    assert_any_ranges(described(path), "image", tifffile.imread(path))


@pytest.mark.parametrize(
    ("shape", "options", "is_direct"),
    [
        ((12, 6, 7), {"compression": "zlib", "byteorder": ">"}, True),
        (
            (4, 3, 6, 7),
            {"compression": "zlib", "rowsperstrip": 2, "planarconfig": "separate"},
            True,
        ),
        ((3, 37, 41, 2), {"tile": (16, 32), "planarconfig": "contig"}, True),
        ((12, 7, 7), {"compression": "zlib", "rowsperstrip": 2}, False),
        ((12, 1, 20), {"compression": "zlib", "tile": (16, 16)}, False),
        ((12, 6, 7), {"compression": "zlib", "predictor": True}, False),
        ((12, 16, 16), {"compression": "png"}, False),
    ],
)
def test_pages_are_read_without_walking_them_again(
    tmp_path, monkeypatch, shape, options, is_direct
):
    pages = numbers(*shape, dtype="u2")
    tifffile.imwrite(path := tmp_path / "a.tif", pages, **GREY, **options)
    contents, opened = described(path), scitfds.open(path, axis=0)
    assert any(contents.layouts.values()) == is_direct
    assert_any_ranges(contents, "image", pages)
    monkeypatch.delattr(tifffile, "TiffFile")
    (batch,) = scitfds.batches(opened, batch_size=99, shuffle=False)
    assert_same_bits(batch["image"], pages)


def test_chips_beside_their_labels_are_one_example_each(tmp_path, convert):  # noqa: F811
    chips, folder = numbers(4, 16, 16), tmp_path / "in"
    (folder / "chips").mkdir(parents=True)
    for n, chip in enumerate(chips):
        compression = "tiff_lzw" if n % 2 else None
        Image.fromarray(chip).save(folder / "chips" / f"{n}.TIF", compression=compression)
    (folder / "labels.csv").write_text("chip,label\n" + "0.TIF,1\n" * 2000)
    stored = convert(folder)
    stored.assert_holds("image", chips)
    assert stored.metadata["axes"]["image"] == ["y", "x"]


def test_a_preview_does_not_displace_the_data(tmp_path):
    tifffile.imwrite(tmp_path / "preview.tif", numbers(300, 300))
    np.save(tmp_path / "a.npy", numbers(3, 2))
    assert find_sources([str(tmp_path)]).format.name == "NumPy"
    write(tmp_path / "a.h5", {"x": numbers(3, 2)})
    assert find_sources([str(tmp_path)]).format.name == "HDF5"


def test_each_geotiff_keeps_its_place_and_its_nodata(tmp_path):
    chips = numbers(2, 6, 7)
    chips[:, 0] = -9999
    for n, (nodata, kind) in enumerate([("-9999", 1), ("-9999.0", 2)]):
        tifffile.imwrite(tmp_path / f"{n}.tif", chips[n], extratags=geo_tags(500, 90, nodata, kind))
    found = planned(tmp_path)
    assert_same_bits(np.array(column(found, "image")), chips)
    places = [[500, 10, 0, 90, 0, -20], [495, 10, 0, 100, 0, -20]]
    assert np.array(column(found, "image@geotransform")).tolist() == places
    assert scitfds.statistics(scitfds.open(tmp_path))["image"].missing == 14
    assert np.isnan(column(planned(tmp_path, unpack=True), "image")).sum() == 14
    said = found.metadata["attributes"]["image"]
    assert (said["nodata"], said["ProjectedCSTypeGeoKey"]) == (-9999, 32633)


def test_pages_are_examples_only_when_asked(tmp_path):
    pages = numbers(5, 6, 7)
    tifffile.imwrite(path := tmp_path / "a.tif", pages, ome=True, metadata={"axes": "TYX"})
    assert_same_bits(np.array(column(planned(path), "image")), pages[None])
    for options in ({"axis": "t"}, {"per": "row"}, {"steps": True}):
        assert_same_bits(np.array(column(planned(path, **options), "image")), pages)


def test_series_that_are_alike_are_examples_and_levels_are_not(tmp_path):
    images = [numbers(32, 32), numbers(48, 32)]
    with tifffile.TiffWriter(path := tmp_path / "a.ome.tif") as file:
        for image in images:
            file.write(image, subifds=1, tile=(16, 16))
            file.write(image[::2, ::2], subfiletype=1, tile=(16, 16))
    for got, image in zip(column(planned(path), "image"), images, strict=True):
        assert_same_bits(got, image)


def test_pages_that_were_written_one_by_one_are_a_stack(tmp_path):
    pages = numbers(5, 6, 7)
    for page in pages:
        tifffile.imwrite(path := tmp_path / "a.tif", page, append=True)
    assert_any_ranges(described(path), "image", pages)


@pytest.mark.parametrize("odd", [{}, {"compression": "lzw"}, {"rowsperstrip": 4}], ids=str)
def test_an_ome_set_of_files_is_one_example(tmp_path, odd):
    planes = "".join(
        f'<TiffData FirstZ="{z}" PlaneCount="1"><UUID FileName="{z}.tif">u{z}</UUID></TiffData>'
        for z in range(3)
    )
    sizes = 'DimensionOrder="XYZCT" Type="float" SizeX="7" SizeY="6" SizeZ="3" SizeC="1" SizeT="1"'
    volume = numbers(3, 6, 7)
    for z, plane in enumerate(volume):
        xml = f'<OME UUID="u{z}"><Image><Pixels {sizes}>{planes}</Pixels></Image></OME>'
        tifffile.imwrite(
            tmp_path / f"{z}.tif", plane, description=xml, metadata=None, **(odd if z == 1 else {})
        )
    for source in (tmp_path, tmp_path / "[12].tif"):
        assert_same_bits(np.array(column(planned(source), "image")), volume[None])
    (tmp_path / "1.tif").unlink()
    with pytest.raises(SourceError, match=r"are missing|Missing data"):
        planned(tmp_path)


def test_a_palette_image_keeps_its_indices_and_its_colours(tmp_path):
    image, colours = numbers(6, 7, dtype="u1"), numbers(3, 256, dtype="u2")
    tifffile.imwrite(path := tmp_path / "a.tif", image, colormap=colours)
    assert_same_bits(arrays_in(described(path))["image"], image)
    assert_same_bits(described(path).attribute(("image",), "ColorMap"), colours)


def test_tiles_decode_only_what_they_touch(tmp_path):
    scene = numbers(64, 96, 3, dtype="u1")
    tifffile.imwrite(path := tmp_path / "a.tif", scene, tile=(16, 16), compression="zlib")
    tiles = column(planned(path, tile={"y": 32, "x": 32}), "image")
    assert len(tiles) == 6
    assert_same_bits(tiles[4], scene[32:, 32:64])
    with tifffile.TiffFile(path) as file, open(path, "r+b") as raw:
        raw.seek(file.pages[0].dataoffsets[-1])
        raw.write(bytes(20))
    contents = described(path)
    with contents.open() as reader:
        assert_same_bits(reader.read(contents.arrays[0], slice(48))[0], scene[:48])
        with pytest.raises(SourceError, match="damaged"):
            reader.read(contents.arrays[0])


@pytest.mark.parametrize(
    "options",
    [{}, {"metadata": None}, {"compression": "zlib"}, {"ome": True}, {"imagej": True}],
    ids=str,
)
def test_a_file_that_is_cut_anywhere_is_refused_or_whole(tmp_path, options):
    pages = numbers(5, 6, 7)
    tifffile.imwrite(path := tmp_path / "a.tif", pages, **options)
    whole = path.read_bytes()
    for size in range(0, len(whole), 23):
        path.write_bytes(whole[:size])
        try:
            (found,) = arrays_in(described(path)).values()
        except SourceError as error:
            assert "download the file again" in str(error)
        else:
            assert_same_bits(found, pages)


def test_a_missing_library_is_named(tmp_path, monkeypatch):
    tifffile.imwrite(path := tmp_path / "a.tif", numbers(6, 7))
    monkeypatch.setitem(sys.modules, "tifffile", None)
    monkeypatch.delitem(sys.modules, "scitfds.formats.libraries.tiff", raising=False)
    with pytest.raises(SourceError, match=r"tifffile library.*scitfds\[tiff\]"):
        scitfds.open(path)


def test_chips_that_look_alike_keep_their_own_codecs(tmp_path):
    ways = [{"compression": name} for name in ("lzw", "zlib", "zstd")]
    ways += [{"compression": "lzw", **more} for more in ({"predictor": True}, {"byteorder": ">"})]
    for n, way in enumerate(ways * 2):
        chip = numbers(20, 9, dtype="u2", seed=n)
        tifffile.imwrite(path := tmp_path / f"{n}.tif", chip, rowsperstrip=8, **way)
        assert_any_ranges(described(path), "image", chip)


def test_a_file_of_one_series_among_files_of_several(tmp_path):
    images = numbers(3, 2, 9, 8, dtype="u2")
    for name, some in {"a": images[:2], "b": images[2:]}.items():
        with tifffile.TiffWriter(tmp_path / f"{name}.ome.tif") as file:
            for image in some:
                file.write(image, metadata={"axes": "CYX"})
    assert_same_bits(np.array(column(found := planned(tmp_path), "image")), images)
    assert column(found, "file") == ["a.ome.tif", "a.ome.tif", "b.ome.tif"]


def test_the_lowest_float_as_nodata_in_two_spellings_and_in_unwritten_tiles(tmp_path):
    lowest = np.finfo("f4").min
    for n, spelled in enumerate(["-3.4028234663852886e+38", "-3.40282346638529e+38"]):
        tiles = iter([np.ones((16, 16), "f4"), None])
        options = {"tile": (16, 16), "compression": "zlib", "extratags": geo_tags(0, 0, spelled)}
        tifffile.imwrite(tmp_path / f"{n}.tif", tiles, shape=(16, 32), dtype="f4", **options)
    assert np.unique(column(planned(tmp_path), "image")).tolist() == [lowest, 1]
    found = scitfds.statistics(scitfds.open(tmp_path), features=["image"])["image"]
    assert (found.mean, found.missing) == (1, 512)


@pytest.mark.parametrize("odd", [numbers(6, 7, dtype="f2"), numbers(8, 7, dtype="u2")])
def test_one_page_unlike_the_others_is_not_read_as_they_are(tmp_path, odd):
    pages = numbers(11, 6, 7, dtype="u2")
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as file:
        for page in (*pages[:5], odd, *pages[5:]):
            file.write(page, metadata=None)
    found = arrays_in(described(path))
    assert_same_bits(found["image"], pages)
    assert_same_bits(found["image_1"], odd)


def test_only_files_that_differ_in_nothing_but_values_share_a_description(tmp_path, monkeypatch):
    ways = [("u2", "a"), ("u2", "a"), ("u2", "b"), ("i2", "b"), ("i2", "b")]
    asked, library = [], tifffile.TiffFile
    monkeypatch.setattr(tifffile, "TiffFile", lambda p: asked.append(p.stem) or library(p))
    for n, (dtype, text) in enumerate(ways):
        pages = numbers(2, 5, 13, dtype=dtype, seed=n)
        tifffile.imwrite(path := tmp_path / f"{n}.tif", pages, description=text)
        assert_any_ranges(contents := described(path), "image", pages)
        assert contents.attribute(("image",), "ImageDescription") == text
        assert [layout.path for layout in contents.layouts.values()] == [path]
    assert asked == ["0", "2", "3"]
