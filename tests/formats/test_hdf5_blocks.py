import contextvars
import itertools
import os
from concurrent.futures import ThreadPoolExecutor

import h5py
import hdf5plugin
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scitfds import ScitfdsError, hdf5
from scitfds.formats.direct import lanes
from scitfds.formats.hdf5 import raw as hdf5_raw

DTYPES = ["u1", "<i2", ">i2", ">u4", "<f2", "<f4", ">f8", "<c8", "?", "S3", "<i4,>f8"]
FILTERS = [
    {},
    {"compression": "gzip"},
    {"compression": "gzip", "shuffle": True},
    {"shuffle": True},
    {"compression": "gzip", "fletcher32": True},
    {"compression": "lzf"},
    dict(hdf5plugin.Zstd()),
]


@pytest.fixture(autouse=True)
def kernels_for_any_size(monkeypatch):
    monkeypatch.setattr(hdf5_raw, "repays_kernels", lambda _: True)


@st.composite
def layouts(draw):
    shape = tuple(draw(st.lists(st.integers(1, 12), min_size=1, max_size=3)))
    options = {}
    if draw(st.integers(0, 4)):
        options = {"chunks": tuple(draw(st.integers(1, n)) for n in shape)}
        options |= draw(st.sampled_from(FILTERS))
        options["maxshape"] = tuple(draw(st.sampled_from([n, n + 5, None])) for n in shape)
    file = {"libver": draw(st.sampled_from(["earliest", "latest"]))}
    if not draw(st.integers(0, 5)):
        file["userblock_size"] = 512
    cuts = [slice(*sorted(draw(st.tuples(*[st.integers(0, n)] * 2)))) for n in shape]
    cuts = [cut if cut.start < cut.stop else slice(None) for cut in cuts]
    written = draw(st.sampled_from([shape[0], shape[0], shape[0] // 2]))
    return shape, draw(st.sampled_from(DTYPES)), options, file, cuts, written


@settings(max_examples=500)
@given(layouts())
def test_any_layout_reads_as_h5py_does(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(lanes, "_MIN_SHARED_BYTES", 1)
    shape, dtype, options, file_options, cuts, written = layout
    dtype = np.dtype(dtype)
    raw = np.random.default_rng(0).integers(
        0, 2 if dtype.kind == "b" else 256, (*shape, dtype.itemsize)
    )
    path = tmp_path / f"{abs(hash(repr(layout)))}.h5"
    with h5py.File(path, "w", **file_options) as file:
        dataset = file.create_dataset("x", shape, dtype, **options)
        dataset[:written] = raw.astype("u1").view(dtype).reshape(shape)[:written]
    with hdf5.open_file(path) as file:
        ours, truth = hdf5.read(file["x"], *cuts), file["x"][tuple(cuts)]
    assert (ours.dtype, ours.shape, ours.tobytes()) == (truth.dtype, truth.shape, truth.tobytes())


@pytest.fixture
def gzipped(tmp_path):
    values = np.random.default_rng(0).random((64, 512, 9), "f4")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", data=values, chunks=(16, 256, 1), compression="gzip")
    return tmp_path / "a.h5", values


def test_gzip_takes_the_fast_path_on_many_threads_at_once(gzipped):
    path, values = gzipped
    with hdf5.open_file(path) as file, ThreadPoolExecutor(8) as pool:
        blocks = pool.map(lambda n: hdf5_raw.read(file["x"], [slice(n, 64)]), range(32))
        for start, block in enumerate(blocks):
            np.testing.assert_array_equal(block, values[start:])


def test_narrow_chunks(tmp_path):
    values = np.random.default_rng(0).integers(0, 256, (1500, 1, 7, 10), "u1")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", data=values, chunks=(600, 1, 2, 4), compression="gzip")
    with hdf5.open_file(tmp_path / "a.h5") as file:
        for cuts in (np.s_[:,], np.s_[500:1300, :, 1:6, 3:9]):
            np.testing.assert_array_equal(hdf5_raw.read(file["x"], cuts), values[cuts])


@pytest.mark.parametrize("once", [False, True])
def test_only_rows_that_are_read_once_leave_the_cache(tmp_path, monkeypatch, once):
    values, dropped = np.arange(400, dtype="i4").reshape(100, 4), []
    monkeypatch.setattr(os, "posix_fadvise", lambda *a: dropped.append(a[1:3]), raising=False)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        offset = file.create_dataset("x", data=values).id.get_offset()
    context = contextvars.Context()
    context.run(hdf5_raw.read_once.set, once)
    with hdf5.open_file(tmp_path / "a.h5") as file:
        block = context.run(hdf5.read, file["x"], slice(10, 30))
    np.testing.assert_array_equal(block, values[10:30])
    assert dropped == [(offset + 160, 320)] * once


def test_a_chunk_stored_without_its_filter(tmp_path):
    values = np.arange(8192, dtype="i4")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        dataset = file.create_dataset("x", data=values, chunks=(4096,), compression="gzip")
        dataset.id.write_direct_chunk((0,), values[:4096].tobytes(), filter_mask=1)
    with hdf5.open_file(tmp_path / "a.h5") as file:
        np.testing.assert_array_equal(hdf5.read(file["x"]), values)


def test_a_damaged_chunk_names_the_file(gzipped):
    path, _ = gzipped
    with h5py.File(path) as file:
        offset = file["x"].id.get_chunk_info(3).byte_offset
    with open(path, "r+b") as file:
        file.seek(offset + 100)
        file.write(b"\xff" * 8)
    with hdf5.open_file(path) as file, pytest.raises(ScitfdsError, match=r"a\.h5: '/x' is damaged"):
        hdf5.read(file["x"])


def test_a_file_that_another_process_has_locked_is_read(gzipped):
    import fcntl

    path, values = gzipped
    with open(path) as holder:
        fcntl.flock(holder, fcntl.LOCK_EX)
        with hdf5.open_file(path) as file:
            np.testing.assert_array_equal(hdf5.read(file["x"]), values)


@pytest.mark.parametrize("budget", [1, 400_000, 10**9])
def test_row_ranges_cover_the_rows_on_chunk_boundaries(gzipped, monkeypatch, budget):
    monkeypatch.setattr("scitfds.formats.blocks.BLOCK_BYTES", budget)
    with hdf5.open_file(gzipped[0]) as file:
        ranges = hdf5.row_ranges(file["x"], start=3)
    assert list(itertools.chain.from_iterable(itertools.starmap(range, ranges))) == [*range(3, 64)]
    assert all(start % 16 == 0 for start, _ in ranges[1:])


def test_row_ranges_give_up_alignment_before_the_memory_budget(gzipped, monkeypatch):
    monkeypatch.setattr("scitfds.formats.blocks.BLOCK_BYTES", 1)
    monkeypatch.setattr("scitfds.formats.blocks.MAX_BLOCK_BYTES", 4 * 512 * 9 * 4)
    with hdf5.open_file(gzipped[0]) as file:
        assert {stop - start for start, stop in hdf5.row_ranges(file["x"])} == {4}


def test_fletcher_sums_of_every_length_and_of_the_largest_words(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for size in (1, 2, 511, 512, 513, 70_001):
            for value in (0, 1, 255):
                file.create_dataset(
                    f"{size} {value}", data=np.full(size, value, "u1"), chunks=size, fletcher32=True
                )
    with hdf5.open_file(tmp_path / "a.h5") as file:
        for dataset in file.values():
            np.testing.assert_array_equal(hdf5_raw.read(dataset, []), dataset[...])
