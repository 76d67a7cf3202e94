import gc
import os
import resource
import shutil
from pathlib import Path

import google_crc32c
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from hypothesis import given, settings
from hypothesis import strategies as st

import scitfds
from scitfds import ScitfdsError
from scitfds.loading.options import Options
from scitfds.storage.indexing import RecordIndex
from scitfds.storage.records import Selection, Stretch
from scitfds.storage.tfrecord import frame_kernels, framing
from scitfds.support import descriptors
from scitfds.support.buffers import BatchBuffers
from tests import builders


@pytest.fixture(params=["made", "stock_made"])
def copy(request, data_dir, tmp_path):
    return shutil.copytree(data_dir / request.param / "1.0.0", tmp_path / "1.0.0")


def shard(folder):
    return next(folder.glob("*-train.tfrecord-00002-*"))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.unlink(),
        lambda path: os.truncate(path, path.stat().st_size - 3),
        lambda path: os.truncate(path, 16 + next(framing.record_lengths(path))),
    ],
    ids=["missing", "cut", "cut between records"],
)
def test_a_short_shard_is_named_on_opening(copy, engine, spoil):
    spoil(path := shard(copy))
    with pytest.raises(ScitfdsError, match=path.name):
        scitfds.load(copy, batch_size=4, engine=engine)


def test_a_shard_cut_after_opening_is_no_short_epoch(copy, engine):
    batches = scitfds.load(copy, batch_size=4, engine=engine)
    os.truncate(shard(copy), 16 + next(framing.record_lengths(shard(copy))))
    with pytest.raises(tf.errors.OpError, match=f"{shard(copy).name}.* truncated"):
        list(batches)


def test_a_corrupt_record_is_named_even_in_a_feature_not_asked_for(copy):
    content = bytearray(shard(copy).read_bytes())
    content[content.rindex(b"weight")] ^= 1
    shard(copy).write_bytes(content)
    with pytest.raises(tf.errors.OpError, match=f"{shard(copy).name}: record 24 is corrupt"):
        list(scitfds.load(copy, batch_size=4, features=["id"], shuffle=True))


def test_a_shard_replaced_after_opening_is_noticed(copy):
    source = scitfds.data_source(copy)
    shutil.copy(shard(copy), copy / "new")
    (copy / "new").replace(shard(copy))
    with pytest.raises(ScitfdsError, match="replaced"):
        source[60]


@pytest.mark.parametrize("copy", ["made"], indirect=True)
def test_the_loader_works_without_offsets_or_manifest(copy, ids):
    truth = ids(shuffle=True)
    (copy / "scitfds_offsets-train.npy").write_bytes(b"junk")
    assert ids(name=copy, shuffle=True) == truth
    (copy / "scitfds_manifest.json").write_text("{")
    with pytest.raises(ScitfdsError, match=r"manifest is damaged.*delete its scitfds_\* files"):
        ids(name=copy)
    for path in filter(Path.is_file, copy.glob("scitfds_*")):
        path.unlink()
    assert ids(name=copy, shuffle=True) == truth


@settings(max_examples=60)
@given(st.lists(st.sampled_from([0, 1, 900, 70_000, 600_000]), min_size=1, max_size=8), st.data())
def test_compiled_reading_agrees_with_plain_reading_and_sees_any_flipped_bit(tmp_path, sizes, data):
    path, rng = tmp_path / "records", np.random.default_rng(0)
    with tf.io.TFRecordWriter(str(path)) as writer:
        for size in sizes:
            writer.write(rng.bytes(size))
    truth = list(framing.read_records(path))
    source = Selection([Stretch(RecordIndex.scanned([str(path)]), 0, len(sizes))])

    def read(rows):
        return source.read(np.array(rows, int), lambda size: np.empty(size, "u1")).as_bytes()

    everything = [*range(len(sizes))]
    rows = data.draw(st.lists(st.sampled_from(everything))) + everything
    assert read(rows) == [truth[row] for row in rows]
    content = bytearray(path.read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] ^= 4
    path.write_bytes(content)
    with pytest.raises(ScitfdsError, match="corrupt"):
        read(everything)


@settings(max_examples=200)
@given(st.lists(st.integers(0, 8), max_size=12), st.integers(0, 3))
def test_any_rows_come_back_whichever_shards_are_open(tmp_path, monkeypatch, rows, may_hold):
    paths = [str(tmp_path / f"shard{number}") for number in range(3)]
    for number, path in enumerate(paths):
        with tf.io.TFRecordWriter(path) as writer:
            for row in range(3):
                writer.write(bytes([3 * number + row]))
    limit = len(descriptors.held) + may_hold
    monkeypatch.setattr(descriptors, "room", lambda: limit - len(descriptors.held))
    index = RecordIndex.scanned(paths)
    source = Selection([Stretch(index, 0, 4), Stretch(index, 4, 9)])
    for _ in range(2):
        records = source.read(np.array(rows, int), lambda size: np.empty(size, "u1"))
        assert b"".join(records.as_bytes()) == bytes(rows)


def test_both_crcs_are_crc32c_at_any_length_and_alignment():
    data = np.random.default_rng(0).integers(0, 256, 9000, "u1")
    for size in [*range(1100), 4096, 8191]:
        part, before = data[size % 67 :][:size], size * 7919
        truth, address = google_crc32c.extend(before, part.tobytes()), part.ctypes.data
        assert frame_kernels.crc32c(before, address, size) == truth
        assert frame_kernels._crc_through_python(address, size, ~before) ^ truth == 2**32 - 1


def test_ten_thousand_shards_under_a_limit_of_1024_files(tmp_path):
    examples = {"train": [{"n": n} for n in range(10_000)]}
    built = builders.stock(tmp_path, {"n": np.int64}, examples, num_shards=10_000)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, limits[1]))
    try:
        batches = scitfds.load(built, batch_size=2048, shuffle=True, threads=4)
        assert sorted(np.concatenate([batch["n"] for batch in batches])) == [*range(10_000)]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_a_buffer_is_reused_only_when_nothing_views_it():
    buffers, arguments = BatchBuffers(spare=2), ((1 << 20,), np.dtype("f4"))
    view = buffers.empty(*arguments)[5:]
    address = view.ctypes.data - 20
    assert buffers.empty(*arguments).ctypes.data != address
    del view
    gc.collect()
    assert buffers.empty(*arguments).ctypes.data == address


@pytest.mark.parametrize(("side", "epochs"), [(1 << 19, 300), (7 << 20, 30)])
def test_batches_that_are_held_never_change_and_the_others_are_recycled(tmp_path, side, epochs):
    feature = tfds.features.Tensor(shape=(side,), dtype=np.uint8, encoding="bytes")
    examples = {"train": [{"x": np.full(side, n, "u1")} for n in range(8)]}
    built = builders.prepare(builders.make(tmp_path, {"x": feature}, examples))
    held, addresses = [], set()
    batches = scitfds.load(built, batch_size=4, shuffle=True, epochs=epochs, threads=2)
    for step, batch in enumerate(scitfds.as_numpy(batches)):
        addresses.add(batch["x"].ctypes.data)
        if step < 3:
            held.append((batch["x"][:, ::1000], batch["x"][:, ::1000].copy()))
    for view, snapshot in held:
        np.testing.assert_array_equal(view, snapshot)
    assert len(addresses) < 0.4 * step


@given(st.integers(1, 64), st.integers(1, 1 << 28))
def test_batches_under_way_fit_the_budget(threads, batch_bytes):
    options = Options(batch_size=1, threads=threads)
    assert (sum(options.budget.in_flight(batch_bytes)) + 1) * batch_bytes <= options.memory_budget
