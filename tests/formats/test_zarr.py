"""Stores that zarr, xarray and AnnData wrote, against what they read."""

import json
import shutil
import sys

import numcodecs
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

import scitfds
from scitfds.errors import DatasetError, SourceError
from scitfds.formats.zarr import tree
from scitfds.formats.zarr.tree import read_tree
from scitfds.planning.survey import find_sources
from scitfds.storage.manifest import modified_sources, read_manifest
from tests.formats.reading import arrays_in
from tests.planning.conftest import convert  # noqa: F401
from tests.support import assert_same_bits

# The writers warn of types that the specification has not settled yet.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
both_versions = pytest.mark.parametrize("version", [2, 3])


def write(path, version=3, **arrays):
    group = zarr.open_group(path, mode="w", zarr_format=version)
    for name, values in arrays.items():
        group.create_array(name, data=np.asarray(values))
    return group


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@settings(max_examples=40)
@given(st.lists(st.integers(0, 5), max_size=3), st.integers(0, 2**32), st.data())
def test_any_ranges_and_gaps_equal_zarrs(tmp_path_factory, shape, seed, data):
    rng, path = np.random.default_rng(seed), tmp_path_factory.mktemp("store")
    chunks = tuple(rng.integers(1, 4, len(shape)).tolist())
    shards = {"shape": tuple(2 * n for n in chunks), "index_location": ("start", "end")[seed % 2]}
    layouts = [
        {"zarr_format": 2, "order": "F"},
        {"zarr_format": 2, "chunk_key_encoding": {"name": "v2", "separator": "/"}},
        {"chunk_key_encoding": {"name": "default", "separator": "."}},
        {"shards": shards} if shape else {},
    ]
    dtype, layout = rng.choice(["u1", ">i4", "f8", "c8"]), layouts[rng.integers(4)]
    stored = zarr.create_array(
        path, shape=shape, chunks=chunks, dtype=dtype, fill_value=7, **layout
    )
    stored[...] = np.where(rng.random(shape) < 0.3, rng.integers(8, 99, shape), 7)
    contents = read_tree(path)
    ends = st.lists(st.integers(0, 6), min_size=2, max_size=2).map(sorted)
    cuts = [slice(*pair) for pair in data.draw(st.lists(ends, max_size=len(shape)))]
    values = np.asarray(stored[...])
    with contents.open() as reader:
        assert_same_bits(reader.read(contents.arrays[0], *cuts)[0], values[(*cuts, ...)])
    written = {tuple(place // chunks) for place in np.argwhere(values != 7)}
    count = len({tuple(place // chunks) for place in np.argwhere(values == values)})
    notices = [
        gap.split(": ")[1].split(" were")[0] for some in contents.gaps.values() for gap in some
    ]
    missing = count - len(written)
    assert notices == [f"{missing} of the {count} chunks of '/data'"] * bool(missing)


@both_versions
def test_text_times_records_and_attributes(tmp_path, version):
    arrays = {
        "fixed": ["é", "bc"],
        "raw": [b"\xff", b""],
        "free": np.array(["a\0", "😀"], np.dtypes.StringDType()),
        "run/day": np.array(["1969-12-31", "NaT"], "M8[D]"),
        "record": np.array([(1, 2.5)], [("n", "i2"), ("x", "f4")]),
    }
    group = write(tmp_path, version, **arrays)
    group.create_array("word", shape=(), dtype=str)[...] = "one"
    group.attrs.update({"sizes": [1, 2], "scales": [{"path": "0"}], "config": {"é": None}})
    contents = read_tree(tmp_path)
    assert {name: values.tolist() for name, values in arrays_in(contents).items()} == {
        "fixed": ["é", "bc"],
        "raw": [b"\xff", b""],
        "free": ["a\0", "😀"],
        "run/day": [-1, -(2**63)],
        "record/n": [1],
        "record/x": [2.5],
        "word": "one",
    }
    # A plain store's fill value of 0 must not become a `_FillValue`.
    assert contents.attributes == {
        (): {"sizes": [1, 2], "scales": '[{"path": "0"}]', "config": '{"é": null}'}
    }


@both_versions
def test_unpacking_equals_xarray(tmp_path, convert, version):  # noqa: F811
    heat = np.random.default_rng(0).normal(280, 5, (2, 3, 3))
    heat[1, 2, 0] = np.nan
    coords = {"time": pd.date_range("2020-01-01", periods=3), "lat": [1.0, 2], "lon": [4, 5, 6]}
    dims = ("lat", "time", "lon")
    source = xr.Dataset({"heat": (dims, heat, {"units": "K"}), "rain": (dims, heat / 9)}, coords)
    encoding = {
        "heat": {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280, "_FillValue": -999},
        "rain": {"dtype": "f4", "_FillValue": -9.9},
    }
    source.to_zarr(path := tmp_path / "a.zarr", zarr_format=version, encoding=encoding)
    stored, truth = convert(path, unpack=True), xr.open_zarr(path, chunks=None)
    for name in encoding:
        stored.assert_holds(name, truth[name].transpose("time", ...).values)
    stored.assert_holds("time", truth.time.values.astype("M8[s]").view("i8"))
    assert stored.metadata["arrays"] == {"lat": [1, 2], "lon": [4, 5, 6]}
    assert stored.metadata["attributes"]["heat"] == {"units": "K"}


def test_a_space_axis_is_known_by_its_attribute(tmp_path, cli):
    scene = xr.Dataset({"v": (("a", "b"), np.ones((3, 4)))}, {"a": ("a", [1, 2, 3], {"axis": "Y"})})
    scene.to_zarr(tmp_path / "a.zarr")
    assert "'a' is an axis of space" in cli("inspect", tmp_path / "a.zarr").out


def test_anndata_gives_what_its_hdf5_file_gives(anndata, tmp_path, convert):  # noqa: F811
    matrix = scipy.sparse.random(6, 9, 0.4, "csr", "f4", random_state=0)
    cells = pd.DataFrame({"kind": pd.Categorical([*"babbca"])}, index=[*"uvwxyz"])
    source = anndata.AnnData(matrix, cells, uns={"note": "text"})
    source.write_h5ad(tmp_path / "a.h5ad")
    source.write_zarr(tmp_path / "a.zarr")
    ragged = [["/X", "/X/indptr", "bounds"]]
    one, other = (convert(tmp_path / name, ragged=ragged) for name in ("a.zarr", "a.h5ad"))
    one.assert_holds("X/data", np.split(matrix.data, matrix.indptr[1:-1]))
    one.assert_holds("obs/_index", [name.encode() for name in source.obs_names])
    assert one.names == other.names and one.metadata["skipped"]["raw"] == "it holds no values"
    for key in ("arrays", "class_names", "attributes"):
        assert one.metadata[key] == other.metadata[key]


def test_stores_are_found_verified_and_watched_for_changes(tmp_path, cli, convert):  # noqa: F811
    folder, x = tmp_path / "in", np.arange(1, 19).reshape(6, 3)
    write(folder / "train.zarr", 2, x=x[:4])
    test = write(folder / "more" / "test", 3, x=x[4:])
    (folder / "README.txt").write_text("two stores")
    assert find_sources([str(folder)]).passed_over == (folder / "README.txt",)
    convert(folder, name="both").assert_holds(("x", "test"), x[4:])
    one = convert(folder / "train.zarr", name="one")
    shutil.copytree(folder, moved := tmp_path / "moved")
    for name, source in (("both", moved), ("one", moved), ("one", moved / "train.zarr")):
        checked = cli("verify", name, "--manual_dir", source, "--data_dir", tmp_path / "data")
        assert "every value matches" in checked.out, checked.err

    manifest = read_manifest(one.builder.data_dir)
    assert not list(modified_sources(manifest.source_root, manifest.sources))
    (folder / "train.zarr/x/0.0").unlink()
    assert list(modified_sources(manifest.source_root, manifest.sources)) == [folder / "train.zarr"]
    test["x"][0, 0] = 99
    with pytest.raises(DatasetError, match="more/test has changed"):
        convert(folder, name="both")


@pytest.mark.parametrize(
    ("version", "document", "changes"),
    [
        (2, ".zarray", {"dtype": "|O", "filters": [{"id": "pickle"}]}),
        (2, ".zarray", {"compressor": {"id": "pickle"}}),
        (
            3,
            "zarr.json",
            {"codecs": [{"configuration": {"codecs": [{"name": "numcodecs.pickle"}]}}]},
        ),
    ],
)
def test_pickles_are_refused_unread(tmp_path, monkeypatch, version, document, changes):
    monkeypatch.setattr(numcodecs.Pickle, "decode", lambda *_: pytest.fail("it was unpickled"))
    write(tmp_path, version, x=[1, 2], y=[3, 4])
    before = read_tree(tmp_path)
    edit(tmp_path / "x" / document, **changes)
    contents = read_tree(tmp_path)
    assert "holds pickled objects" in str(contents.problems["x",])
    assert list(arrays_in(contents)) == ["y"]
    with pytest.raises(SourceError, match="holds pickled objects"):
        arrays_in(before)


def test_damage_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(tree, "MAX_CHUNK_BYTES", 100)
    group = write(tmp_path, cut=[1, 2], codec=[1], json=[1], bare=[1], large=np.ones(13))
    group.create_array("shard", data=np.ones(4), chunks=(1,), shards=(4,))
    for chunk in ("cut/c/0", "shard/c/0"):
        (tmp_path / chunk).write_bytes(b"junk")
    edit(tmp_path / "codec/zarr.json", codecs=[{"name": "unheard_of"}])
    (tmp_path / "json/zarr.json").write_text("{")
    (tmp_path / "bare/zarr.json").unlink()
    (tmp_path / "loop").symlink_to(tmp_path)
    contents = read_tree(tmp_path)
    causes = {"codec": "unheard_of", "json": "be read", "large": "limit", "shard": "be read"}
    assert [name for (name,) in contents.problems] == list(causes)
    assert all(cause in str(contents.problems[name,]) for name, cause in causes.items())
    assert list(contents.skipped) == [("bare",), ("loop",)]
    with pytest.raises(SourceError, match="cut: a chunk is damaged"):
        arrays_in(contents)
    with pytest.raises(SourceError, match="Point at its folder"):
        find_sources([str(tmp_path / "zarr.json")])


def test_without_the_library_the_error_says_what_to_install(tmp_path, monkeypatch):
    write(tmp_path / "a.zarr", x=[1])
    monkeypatch.setitem(sys.modules, "zarr", None)
    with pytest.raises(SourceError, match=r"pip install 'scitfds\[zarr\]'"):
        scitfds.convert(tmp_path / "a.zarr", name="a", data_dir=tmp_path / "data")


def nested(path, version, encoding):
    values = np.arange(1, 25).reshape(6, 4)
    options = {"zarr_format": version, "chunk_key_encoding": encoding}
    zarr.create_array(path, data=values, chunks=(2, 2), **options)
    return values


def test_nested_chunks_are_read_where_an_old_array_declares_no_separator(tmp_path):
    values = nested(tmp_path, 2, {"name": "v2", "separator": "/"})
    document = json.loads((tmp_path / ".zarray").read_text())
    del document["dimension_separator"]
    (tmp_path / ".zarray").write_text(json.dumps(document))
    contents = read_tree(tmp_path)
    assert not contents.gaps
    np.testing.assert_array_equal(arrays_in(contents)["data"], values)
    (tmp_path / "1/1").rename(tmp_path / "1.1")
    with pytest.raises(SourceError, match="by its metadata that would be named"):
        read_tree(tmp_path)


@pytest.mark.parametrize(
    ("version", "written", "declared"),
    [
        (2, ("v2", "/"), ("v2", ".")),
        (2, ("v2", "."), ("v2", "/")),
        (3, ("default", "/"), ("default", ".")),
        (3, ("default", "."), ("default", "/")),
        (3, ("v2", "."), ("default", "/")),
        (3, ("default", "/"), ("v2", "/")),
    ],
)
def test_chunks_that_contradict_the_metadata_are_refused(tmp_path, version, written, declared):
    nested(tmp_path, version, {"name": written[0], "separator": written[1]})
    assert not read_tree(tmp_path).gaps
    name, separator = declared
    if version == 2:
        edit(tmp_path / ".zarray", dimension_separator=separator)
    else:
        encoding = {"name": name, "configuration": {"separator": separator}}
        edit(tmp_path / "zarr.json", chunk_key_encoding=encoding)
    with pytest.raises(SourceError, match="by its metadata that would be named"):
        read_tree(tmp_path)


def test_a_chunk_that_is_a_broken_link_is_not_filled_in(tmp_path):
    nested(tmp_path, 2, {"name": "v2", "separator": "."})
    (tmp_path / "1.1").unlink()
    (tmp_path / "1.1").symlink_to("not/fetched")
    with pytest.raises(SourceError, match=r"1\.1: it is a broken link"):
        read_tree(tmp_path)
