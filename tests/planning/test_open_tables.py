"""Open tables among threads, forks and many files, and when their sources change or are damaged."""

import multiprocessing
import os
import resource
import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import h5py
import numcodecs
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr

from scitfds.errors import SourceError
from scitfds.planning.read.handles import open_table
from scitfds.planning.read.tables import gathered
from scitfds.support.types import Region
from tests.planning.helpers import planned, texts, write

X, ROWS = ("x",), np.arange(64)
VALUES = np.random.default_rng(0).random((64, 300), "f4")


def hdf5(**options):
    def save(folder):
        with h5py.File(folder / "a.h5", "w") as file:
            file.create_dataset("x", data=VALUES, **options)
        return folder / "a.h5", folder / "a.h5"

    return save


def store(chunk="c/1/0", values=VALUES, **options):
    def save(folder):
        group = zarr.open_group(folder / "a.zarr", zarr_format=3 if "/" in chunk else 2)
        dtype = str if values.dtype.kind == "U" else values.dtype
        group.create_array("x", shape=(64, 300), dtype=dtype, chunks=(16, 300), **options)[:] = (
            values
        )
        return folder / "a.zarr", folder / "a.zarr" / "x" / chunk

    return save


def npz(folder):
    np.savez(folder / "a.npz", x=VALUES)
    return folder / "a.npz", folder / "a.npz"


def parquet(folder):
    options = {"write_page_checksum": True, "compression": None, "use_dictionary": False}
    pq.write_table(pa.table({"x": list(VALUES)}), folder / "a.parquet", 16, **options)
    return folder / "a.parquet", folder / "a.parquet"


def csv(folder):
    (folder / "a.csv").write_text("x\n" + "".join(f"{n}\n" for n in ROWS))
    return folder / "a.csv", folder / "a.csv"


def virtual(folder):
    (folder / "parts").mkdir()
    layout, (part, _) = h5py.VirtualLayout(VALUES.shape, "f4"), hdf5()(folder / "parts")
    layout[:] = h5py.VirtualSource(part, "x", VALUES.shape)
    with h5py.File(folder / "all.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    return folder / "all.h5", part


CHECKED = {
    "gzip": hdf5(chunks=(16, 300), compression="gzip", compression_opts=0),
    "fletcher": hdf5(chunks=(16, 300), fletcher32=True),
    "crc32c": store(compressors=zarr.codecs.Crc32cCodec()),
    "zstd": store(compressors=zarr.codecs.ZstdCodec(checksum=True)),
    "npz": npz,
    "parquet": parquet,
}
SOURCES = {
    **CHECKED,
    "contiguous": hdf5(),
    "lzf": hdf5(compression="lzf"),
    "virtual": virtual,
    "blosc": store("1.0", compressors=numcodecs.Blosc()),
    "shards": store(shards=(32, 300)),
    "texts": store(values=VALUES.astype("U4")),
    "csv": csv,
}


def table_of(source):
    return planned(source, **({} if source.suffix in (".csv", ".parquet") else {"axis": 0})).tables[
        0
    ]


def flip(file):
    data = bytearray(file.read_bytes())
    data[len(data) * 3 // 5] ^= 4
    file.write_bytes(data)


def replace(file):
    os.replace(shutil.copy(file, file.with_name("new")), file)


def cut(file):
    os.truncate(file, file.stat().st_size // 2)


@pytest.mark.parametrize("kind", SOURCES)
def test_a_source_that_changes(kind, tmp_path):
    for number, change in enumerate([flip, replace, cut, os.remove]):
        (folder := tmp_path / str(number)).mkdir()
        source, file = SOURCES[kind](folder)
        os.utime(file, (1e9, 1e9))  # the clock of a file system is coarse
        table = table_of(source)
        with open_table(table) as used, open_table(table) as unused:
            assert len(used.take(ROWS)[X]) == 64
            change(file)
            for handle in (used, unused):
                with pytest.raises(SourceError, match=f"^{file}: it was .* after the sources"):
                    handle.take(ROWS)


def test_a_build_does_not_fill_in_a_chunk_that_is_gone(tmp_path):
    source, file = store()(tmp_path)
    table = table_of(source)
    file.unlink()
    for stop in (17, 64):
        with pytest.raises(SourceError, match="c/1/0: it was removed"):
            gathered(table, 16, stop)


@pytest.mark.parametrize("kind", [*CHECKED, "blosc"])
def test_damage_from_before_planning(kind, tmp_path):
    source, file = SOURCES[kind](tmp_path)
    (cut if kind == "blosc" else flip)(file)
    with pytest.raises(SourceError, match=f"^{source}.*damaged"):
        open_table(table_of(source)).take(ROWS)


def test_a_damaged_index_of_a_shard(tmp_path):
    source, file = SOURCES["shards"](tmp_path)
    data = file.read_bytes()
    file.write_bytes(data[:-36] + data[-20:-4] + data[-36:-20] + data[-4:])
    with pytest.raises(SourceError, match="damaged"):
        open_table(table_of(source)).take(ROWS)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("kind", ["gzip", "lzf", "contiguous", "shards", "parquet"])
def test_threads_and_a_fork_in_their_midst(kind, tmp_path):
    handle = open_table(table_of(SOURCES[kind](tmp_path)[0]))

    def check(seed):
        rows = np.random.default_rng(seed).integers(0, 64, 20)
        np.testing.assert_array_equal(handle.take(rows)[X], VALUES[rows])
        if seed % 50 == 49:
            handle.close()

    check(0)
    children = [multiprocessing.get_context("fork").Process(target=check, args=[n]) for n in (1, 2)]
    with ThreadPoolExecutor(4) as pool:
        running = pool.map(check, range(300))
        for child in children:
            child.start()
        list(running)
    for child in children:
        child.join(30)
        child.kill()
        assert child.exitcode == 0


def test_the_program_may_open_and_rewrite_a_file_that_is_being_read(tmp_path):
    path = write(tmp_path / "a.h5", {"x": VALUES, "name": texts(*map(str, ROWS))})
    handle = open_table(table_of(path))
    with ThreadPoolExecutor(1) as pool:
        taking = pool.map(lambda row: handle.take([row])[("name",)][0], ROWS.tolist() * 3)
        for _ in range(200):
            h5py.File(path).close()
        assert list(taking) == [str(row).encode() for row in ROWS] * 3
    write(path, {"y": ROWS, "x": VALUES[:, :9] + 1})
    np.testing.assert_array_equal(open_table(table_of(path)).take(ROWS)[X], VALUES[:, :9] + 1)


def test_many_files_take_a_quarter_of_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("scitfds.support.descriptors.held", set())  # other tests may hold files
    process, limits = psutil.Process(), resource.getrlimit(resource.RLIMIT_NOFILE)
    limit = process.num_fds() + 200
    for n in range(limit // 2):
        write(tmp_path / f"{n}.h5", {"x": VALUES[:3] + n, "name": texts("a", "b", str(n))})
    handles = [open_table(table) for table in planned(tmp_path, per="row").tables]

    def held():
        return sum(file.path.startswith(str(tmp_path)) for file in process.open_files())

    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limits[1]))
    try:
        for n, handle in [*enumerate(handles)] * 2:
            found = handle.take([2])
            assert (found[X] == VALUES[2] + n).all() and found[("name",)][0] == str(n).encode()
        assert 0 < held() <= limit // 4
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    del handles[:], handle
    assert held() == 0


@pytest.mark.parametrize("options", [{}, {"chunks": (16, 16, 16), "compression": "gzip"}])
def test_memory_follows_the_region(options, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", (256, 256, 256), "u1", **options)[40:48, 50:58, 60:68] = 3
    handle = open_table(planned(tmp_path / "a.h5", per="file").tables[0])
    regions = {X: Region((0, 1, 2), np.array([[40, 50, 60]]), (8, 8, 9))}
    handle.take([0], [X], regions)
    tracemalloc.start()
    found, (_, peak) = handle.take([0], [X], regions)[X], tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found.sum() == 3 * 8**3 and peak < 1 << 20
