"""An open table gives what `read` and the format's own library give, for any rows and regions."""

import pickle

import h5py
import netCDF4
import numcodecs
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr
import zarr
from zarr import codecs

from scitfds.errors import UsageError
from scitfds.formats.direct import gathering, lanes
from scitfds.formats.direct.layouts import plain_reads
from scitfds.formats.hdf5.format import Hdf5Reader
from scitfds.formats.tables import Reach
from scitfds.formats.zarr import chunks as zarr_chunks
from scitfds.planning.read import readers
from scitfds.planning.read.handles import open_table
from scitfds.support.types import Region
from tests.planning.generated import Generator
from tests.planning.helpers import FILTERS, numbers, planned, texts, write
from tests.planning.taking import check_take

X, DATA = ("x",), ("data",)
DIRECT = [
    {},
    {"compression": "gzip"},
    {"compression": "gzip", "shuffle": True},
    {"compression": "gzip", "shuffle": True, "fletcher32": True},
    {"fletcher32": True},
]
DTYPES = ["u1", "?", "<i2", ">i2", "f4", ">f8", "c8", "c16"]


def table_of(source, **options):
    (table,) = planned(source, **options).tables
    return table


@pytest.fixture
def no_library(monkeypatch):
    """Fails a `take` that falls back on the format's library."""
    monkeypatch.delattr(readers, "read_plainly")
    monkeypatch.setattr(lanes, "_MIN_SHARED_BYTES", 1)
    monkeypatch.setattr(zarr_chunks, "_MIN_SHARED_CHUNK_BYTES", 1)


def random_array(rng):
    shape, dtype = rng.integers(2, 14, rng.integers(1, 5)), np.dtype(rng.choice(DTYPES))
    raw = rng.integers(0, 2 if dtype.kind == "b" else 256, (*shape, dtype.itemsize), np.uint8)
    return raw.view(dtype)[..., 0], tuple(rng.integers(1, shape + 1).tolist())


def check_rows(path, name, values, rng, seed):
    axis = int(rng.integers(values.ndim))
    rows = np.moveaxis(values, axis, 0).astype(values.dtype.newbyteorder("="))
    check_take(table_of(path, axis=axis, raw=True), seed, truth={name: rows})


@pytest.mark.parametrize("filters", DIRECT[1:])
@pytest.mark.parametrize("dtype", ["u1", ">i2", "f4", "c16"])
def test_chunks_of_one_column(tmp_path, no_library, filters, dtype):
    values = (numbers(11, 10, 3) * 100).astype("i2").astype(dtype)
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        stored = file.create_dataset("x", data=values, chunks=(4, 3, 1), **filters)
        # One chunk for which the filters were skipped.
        stored.id.write_direct_chunk((4, 3, 1), values[4:8, 3:6, 1].tobytes(), filter_mask=7)
    check_take(table_of(path), rounds=8, truth={X: values.astype(values.dtype.newbyteorder("="))})


@pytest.mark.parametrize("seeds", np.array_split(range(150), 2))
def test_hdf5_arrays(seeds, tmp_path, no_library, monkeypatch):
    for seed in seeds.tolist():
        rng = np.random.default_rng(seed)
        monkeypatch.setattr(gathering, "_SCRATCH_BYTES", int(rng.choice([64, 700, 1 << 18])))
        values, chunks = random_array(rng)
        options = {"chunks": chunks, **rng.choice(DIRECT)} if seed % 3 else {}
        with h5py.File(path := tmp_path / f"{seed}.h5", "w") as file:
            fill = np.ones((), values.dtype)[()] if values.dtype.kind in "iuf" else None
            stored = file.create_dataset("x", values.shape, values.dtype, fillvalue=fill, **options)
            written = slice(len(values) // 2 if seed % 4 == 1 else None)
            stored[written] = values[written]
        with h5py.File(path) as file:
            truth = file["x"][...]
        check_rows(path, X, truth, rng, seed)


def test_npy_and_npz(tmp_path, no_library, monkeypatch):
    for seed in range(60):
        rng = np.random.default_rng(seed)
        monkeypatch.setattr(gathering, "_SCRATCH_BYTES", int(rng.choice([64, 700, 1 << 18])))
        values = np.array(random_array(rng)[0], order="CF"[seed % 2])
        path = tmp_path / f"{seed}.{'npy' if seed % 3 else 'npz'}"
        np.save(path, values) if seed % 3 else np.savez(path, data=values)
        check_rows(path, DATA, values, rng, seed)


@pytest.mark.parametrize("shape", [(3, 40, 3000), (3, 9, 70, 300), (3000, 700)])
def test_long_lines_and_wide_gaps(shape, tmp_path, no_library):
    np.save(tmp_path / "a.npy", values := np.arange(np.prod(shape), dtype="f8").reshape(shape))
    check_take(table_of(tmp_path / "a.npy", axis=0), rounds=12, truth={DATA: values})


def zarr_options(rng, chunks):
    order = rng.permutation(len(chunks)).tolist()
    shards = tuple(n * int(rng.integers(1, 4)) for n in chunks)
    first = codecs.ShardingCodec(chunk_shape=chunks, index_location="start")
    return rng.choice(
        [
            {},
            {"shards": shards},
            {"chunks": shards, "serializer": first, "compressors": None},
            {"compressors": [codecs.BloscCodec(), codecs.Crc32cCodec()]},
            {"compressors": codecs.GzipCodec(), "serializer": codecs.BytesCodec(endian="big")},
            {"filters": [codecs.TransposeCodec(order=order)] * 2, "compressors": None},
            {"zarr_format": 2},
            {"zarr_format": 2, "order": "F", "compressors": numcodecs.Zlib()},
            {"zarr_format": 2, "filters": [numcodecs.Shuffle(1)], "compressors": numcodecs.Blosc()},
        ]
    )


def test_zarr_arrays(tmp_path, no_library):
    for seed in range(70):
        rng = np.random.default_rng(seed)
        values, chunks = random_array(rng)
        chunks = tuple(max(c, n // 3) for c, n in zip(chunks, values.shape, strict=True))
        options = {"chunks": chunks, "fill_value": 1, **zarr_options(rng, chunks)}
        path = tmp_path / f"{seed}.zarr"
        stored = zarr.create_array(path, shape=values.shape, dtype=values.dtype, **options)
        written = slice(len(values) // 2 if seed % 4 == 1 else None)
        stored[written] = values[written]
        check_rows(path, DATA, zarr.open_array(path)[...], rng, seed)


@pytest.mark.parametrize("options", FILTERS)
def test_every_filter_and_kind_of_element(options, tmp_path):
    compound = np.zeros(50, [("a", ">i2", (3, 2)), ("b", "f8"), ("name", "S3")])
    compound["a"], compound["b"], compound["name"] = numbers(50, 3, 2), numbers(50), b"ab"
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", data=numbers(50, 6, 5), chunks=(7, 4, 2), **options)
        file.create_dataset("c", data=compound, chunks=(9,), **options)
        file["text"] = texts(*(f"row {n}" for n in range(50)))
        lists = file.create_dataset("lists", (50, 2), h5py.vlen_dtype("i4"))
        for row, column in np.ndindex(50, 2):
            lists[row, column] = np.arange(row % 4 + column)
    truth = {X: numbers(50, 6, 5), ("c", "a"): compound["a"].astype("i2")}
    check_take(table_of(path, per="row"), rounds=6, truth=truth)
    with plain_reads():
        check_take(table_of(path, per="row"), truth=truth)


def test_generated_files(tmp_path):
    checked = 0
    for seed in range(40):
        (folder := tmp_path / str(seed)).mkdir()
        if not (case := Generator(folder, seed).write()).causes:
            sources = case.sources if isinstance(case.sources, list) else [case.sources]
            for source in sources:
                for table in planned(source, per="row", raw=True).tables:
                    check_take(table, seed)
                    checked += 1
    assert checked > 10


@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}])
@pytest.mark.parametrize("choices", [{"per": "group"}, {"steps": True}])
def test_groups_of_different_sizes(options, choices, tmp_path, no_library):
    volumes = [numbers(4 + n, 5, 6 + n % 3, seed=n) for n in range(9)]
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        for n, volume in enumerate(volumes):
            file.create_dataset(f"run_{n}/x", data=volume, **options)
            file[f"run_{n}/score"] = n / 2
    rows = [step for volume in volumes for step in volume] if "steps" in choices else volumes
    check_take(table_of(path, **choices), rounds=6, truth={X: rows})


@pytest.mark.parametrize("choices", [{"steps": True}, {"axis": 0, "window": 4}, {"per": "file"}])
def test_steps_windows_and_whole_files(choices, tmp_path):
    check_take(table_of(write(tmp_path / "a.h5", {"x": numbers(11, 6, 5)}), **choices), rounds=6)


def test_a_ragged_index(tmp_path, no_library):
    counts = np.arange(30) % 5
    values = numbers(counts.sum(), 3)
    path = write(tmp_path / "a.h5", {"x": values, "counts": counts, "y": numbers(30)})
    table = table_of(path, ragged=[["x", "counts", "counts"]])
    check_take(table, rounds=6, truth={X: np.split(values, counts.cumsum()[:-1])})
    check_extents(table, X)


def test_packed_netcdf_with_its_checksum_inside_the_gzip(tmp_path, no_library):
    with netCDF4.Dataset(path := tmp_path / "a.nc", "w") as file:
        for name, length in {"time": None, "y": 9, "z": 7}.items():
            file.createDimension(name, length)
        options = {"zlib": True, "fletcher32": True, "chunksizes": (3, 5, 3), "fill_value": 7}
        stored = file.createVariable("x", "i2", ("time", "y", "z"), **options)
        stored[:] = numbers(20, 9, 7, dtype="i2")
        stored.scale_factor = 0.25
    with xr.open_dataset(path) as truth:
        table = table_of(path, per="row")
        check_take(table, rounds=5, truth={X: truth["x"].values})
    assert open_table(table).chunking(X).edges.tolist() == [*range(0, 20, 3), 20]
    assert open_table(table).extents(X) is None


def frame(rows=60):
    labels = pd.Categorical(["abc"[n % 3] for n in range(rows)])
    return pd.DataFrame({"x": numbers(rows, dtype="f8") / 4, "n": range(rows), "kind": labels})


@pytest.mark.parametrize("choices", [{}, {"window": 7}])
@pytest.mark.parametrize("suffix", ["csv", "parquet", "h5", "npz"])
def test_tables_and_how_they_are_reached(suffix, choices, tmp_path):
    path, values = tmp_path / f"a.{suffix}", frame()
    {
        "csv": lambda: values.to_csv(path, index=False),
        "parquet": lambda: values.to_parquet(path, row_group_size=25),
        "h5": lambda: values.to_hdf(path, key="t", format="table"),
        "npz": lambda: np.savez_compressed(path, x=values["x"], n=values["n"]),
    }[suffix]()
    table = table_of(path, **choices)
    check_take(table, truth={} if choices else {X: values["x"].to_numpy()})
    reach, edges = open_table(table).chunking(X)
    assert reach == (Reach.NONE if suffix in ("csv", "npz") else Reach.CHUNK)
    if suffix == "parquet":
        assert edges.tolist() == ([0, 4, 8, 9] if choices else [0, 25, 50, 60])


@pytest.mark.parametrize("choices", [{}, {"steps": True}])
def test_lists_in_parquet(choices, tmp_path):
    lists = [np.arange(1.0 + n % 6) + n for n in range(40)]
    pq.write_table(pa.table({"x": lists, "n": range(40)}), tmp_path / "a.parquet", 9)
    truth = {X: np.concatenate(lists) if choices else lists}
    check_take(table_of(tmp_path / "a.parquet", **choices), rounds=5, truth=truth)


def test_views_of_strings_in_parquet(tmp_path):
    words = [f"word {n}" for n in range(30)]
    pq.write_table(pa.table({"x": pa.array(words, pa.string_view())}), tmp_path / "a.parquet", 9)
    check_take(table_of(tmp_path / "a.parquet"), truth={X: words})


def check_extents(table, name):
    handle, rows = open_table(table), np.arange(table.num_rows)
    extents, shapes = handle.extents(name), handle.shapes(name)
    for at, shape, row in zip(
        extents.positions(rows), shapes, handle.take(rows)[name], strict=True
    ):
        stored = np.fromfile(extents.path, extents.dtype, shape.prod(), offset=at)
        np.testing.assert_array_equal(stored.reshape(shape), row)


def test_extents_and_chunks(tmp_path):
    values = numbers(20, 4, 6, dtype=">i2")
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["whole"] = values
        file.create_dataset("in_rows", data=values, chunks=(3, 4, 6))
        file.create_dataset("narrow", data=values, chunks=(8, 1, 2))
        file.create_dataset("gzip", data=values, chunks=(8, 4, 6), compression="gzip")
    handle = open_table(table := table_of(path, per="row", rename={"whole": "x"}))
    for name in (X, ("in_rows",)):
        check_extents(table, name)
        assert handle.chunking(name).reach == Reach.ROW
    for name in (("narrow",), ("gzip",)):
        assert handle.extents(name) is None
        assert handle.chunking(name).edges.tolist() == [0, 8, 16, 20]
        assert handle.chunk_bytes(name).tolist() == [8 * 48, 8 * 48, 4 * 48]
    groups = {f"run_{n}/x": numbers(3 + n, 2, seed=n) for n in range(6)}
    check_extents(table_of(write(tmp_path / "b.h5", groups), per="group"), X)


def test_a_pickled_index_spares_the_library(tmp_path, monkeypatch):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        for n in range(5):
            file.create_dataset(f"run_{n}/x", data=numbers(9, 4, seed=n), compression="gzip")
    table = table_of(path, per="group")
    table, index = pickle.loads(pickle.dumps((table, open_table(table).index())))
    monkeypatch.delattr(Hdf5Reader, "__init__")
    found = open_table(table, index).take([3, 0], [X])[X]
    np.testing.assert_array_equal(found, [numbers(9, 4, seed=3), numbers(9, 4)])


def test_no_rows_and_regions_that_do_not_fit(tmp_path):
    handle = open_table(table_of(write(tmp_path / "a.h5", {"x": numbers(9, 4, 5)}), per="row"))
    nothing = Region((-1,), np.empty((0, 1), int), (2,))
    assert handle.take([], [X], {X: nothing})[X].shape == (0, 4, 2)
    for axes, corner in (((0,), 3), ((1,), -1), ((2,), 0)):
        with pytest.raises(UsageError):
            handle.take([0], [X], {X: Region(axes, np.array([[corner]]), (2,))})
    with pytest.raises(IndexError):
        handle.take([9])
