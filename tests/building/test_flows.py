"""The parallel flow against the plain flow, and against TFDS alone."""

import json
import zlib
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from hypothesis import given, settings
from hypothesis import strategies as st

from scitfds import ScitfdsError
from scitfds.building import ordering, origins, parallel, shards, spill, spilled_records
from scitfds.building.encoding import Encoder
from scitfds.tf import tfds_private
from tests import builders
from tests.builders import make, prepare
from tests.schemas import schemas

FEATURES = {
    "id": np.int64,
    "text": tfds.features.Text(),
    "group": {"values": tfds.features.Tensor(shape=(None,), dtype=np.int16, encoding="bytes")},
    "items": tfds.features.Sequence({"kind": tfds.features.ClassLabel(names=["a", "b"])}),
}


def example(n):
    values = np.arange(n % 50, dtype="i2")
    return {
        "id": n - 5,
        "text": "é" * n,
        "group": {"values": values},
        "items": {"kind": ["b"] * (n % 3)},
    }


SPLITS = {"train": [*map(example, range(300))], "test": [*map(example, range(300, 330))]}


def parsed_shards(builder):
    return {
        name: [
            [tf.train.Example.FromString(r.numpy()) for r in tf.data.TFRecordDataset(str(path))]
            for path in split.filepaths
        ]
        for name, split in builder.info.splits.items()
    }


@pytest.fixture
def tiny_buffers(monkeypatch):
    """So that a small dataset goes through several runs, buckets and windows."""
    monkeypatch.setattr(ordering, "SORT_ENTRIES", 16)
    monkeypatch.setattr(spill, "_RUN_RECORDS", 3)
    monkeypatch.setattr(shards, "_WINDOW_BYTES", 2000)
    monkeypatch.setattr(spilled_records, "_BATCH_BYTES", 500)
    monkeypatch.setattr(origins, "_MAPPED_ROWS", 50)


@settings(max_examples=150)
@given(schemas())
def test_the_encoder_writes_the_protos_that_tfds_writes(schema):
    features, examples = schema
    encoder = Encoder(features)
    records = encoder.encode([[e[leaf.name] for e in examples] for leaf in encoder.leaves])
    compressed = [leaf.name for leaf in encoder.leaves if leaf.storage == "zlib"]
    for pieces, size, given_example in zip(records, records.sizes, examples, strict=True):
        whole = b"".join(pieces)
        assert len(whole) == size
        assert whole in records.joined()
        assert bytes(records.end_to_end()) == b"".join(records.joined())
        both = whole, features.serialize_example(given_example)
        assert compressed or len(both[0]) == len(both[1])
        protos = [tf.train.Example.FromString(record) for record in both]
        for proto in protos:
            for name in compressed:
                values = proto.features.feature[name].bytes_list.value
                values[0] = zlib.decompress(values[0])
        ours, theirs = (proto.SerializeToString(deterministic=True) for proto in protos)
        assert ours == theirs


@given(st.lists(st.integers() | st.text() | st.binary(), min_size=1) | st.lists(st.integers()))
def test_keys_are_hashed_as_tfds_hashes_them(keys):
    ours = [high << 64 | low for high, low in spill.hash_keys("train", keys).tolist()]
    assert ours == list(map(tfds_private.key_hasher("train"), keys))


@pytest.mark.parametrize("config", [{}, {"num_shards": 12}, {"max_examples_per_split": 10}])
def test_both_flows_give_the_shards_of_stock_tfds(tmp_path, tiny_buffers, config):
    truth = builders.stock(tmp_path / "stock", FEATURES, SPLITS, name="made", **config)
    for plain in (False, True):
        built = prepare(make(tmp_path / str(plain), FEATURES, SPLITS), plain=plain, **config)
        assert parsed_shards(built) == parsed_shards(truth)
        for name, split in truth.info.splits.items():
            assert built.info.splits[name].to_proto() == split.to_proto()
    offsets = [np.load(next(tmp_path.glob(f"{p}/*/*/*-train.npy"))) for p in (False, True)]
    np.testing.assert_array_equal(*offsets)


@pytest.mark.parametrize("length", [10, 40_000])
@pytest.mark.parametrize("classes", [100, 300])
def test_records_of_one_size_or_nearly_are_those_of_stock_tfds(
    tmp_path, tiny_buffers, length, classes
):
    array = tfds.features.Tensor(shape=(length,), dtype=np.uint8, encoding="bytes")
    features = {"x": array, "y": tfds.features.ClassLabel(num_classes=classes)}
    splits = {"train": [{"x": np.full(length, n, "u1"), "y": n * 7 % classes} for n in range(60)]}
    truth = builders.stock(tmp_path / "stock", features, splits, name="made")
    assert parsed_shards(prepare(make(tmp_path, features, splits))) == parsed_shards(truth)


@pytest.mark.parametrize("plain", [False, True])
def test_source_order_is_kept(tmp_path, tiny_buffers, plain):
    built = prepare(make(tmp_path, FEATURES, SPLITS, ordered=True), plain=plain, num_shards=11)
    assert [int(e["id"]) for e in built.as_dataset(split="train")] == [*range(-5, 295)]


def test_shards_are_identical_for_any_workers_and_parts(tmp_path):
    first, *others = (
        builders.shards(
            prepare(make(tmp_path / str(n), FEATURES, SPLITS, rows=rows), workers=n, num_shards=3)
        )
        for n, rows in ((1, 7), (2, 100), (5, 1))
    )
    assert len(first) == 6
    assert others == [first, first]


@pytest.mark.parametrize("plain", [False, True])
def test_max_shard_size_is_honoured(tmp_path, plain):
    feature = tfds.features.Tensor(shape=(1000,), dtype=np.uint8, encoding="zlib")
    examples = [{"x": np.random.default_rng(n).integers(0, 9, 1000, "u1")} for n in range(50)]
    built = make(tmp_path, {"x": feature}, {"train": examples})
    sizes = list(
        map(len, builders.shards(prepare(built, plain=plain, max_shard_size=5000)).values())
    )
    assert len(sizes) > 4
    assert max(sizes) <= 5100


def test_array_record(tmp_path):
    builder = make(tmp_path, {"x": np.int64}, {"train": [{"x": n} for n in range(20)]})
    builder.download_and_prepare(file_format="array_record")
    source = tfds.data_source("made", data_dir=tmp_path, split="train")
    assert sorted(example["x"] for example in source) == [*range(20)]


def with_repeated_keys(folder):
    builder = make(folder, {"x": np.int64}, {"train": [{"x": n} for n in range(20)]})
    generate = builder._generate_examples
    builder._generate_examples = lambda part: ((e["x"] % 10, e) for _, e in generate(part))
    return builder


@pytest.mark.parametrize("plain", [False, True])
def test_repeated_keys_are_refused_unless_ignored(tmp_path, plain):
    with pytest.raises(ScitfdsError, match=r"same (hashed )?key"):
        prepare(with_repeated_keys(tmp_path), plain=plain)
    built = prepare(with_repeated_keys(tmp_path), plain=plain, ignore_duplicates=True)
    assert sorted(int(e["x"]) for e in built.as_dataset(split="train")) == [*range(10)]


def test_a_part_that_gives_fewer_rows_than_planned_stops_the_build(tmp_path):
    builder = make(tmp_path, {"x": np.int64}, {"train": [{"x": 1}] * 5})
    builder._generate_examples = lambda part: [(0, {"x": 1})]
    with pytest.raises(ScitfdsError, match="gave 1 examples where 5 were planned"):
        prepare(builder)


def test_beam_options_point_to_the_scheduler(tmp_path):
    with pytest.raises(ScitfdsError, match="--scheduler ADDRESS"):
        prepare(make(tmp_path, FEATURES, SPLITS), beam_options=object())


def test_the_manifest_describes_the_files(tmp_path):
    import xxhash

    source = builders.write_series(tmp_path / "source")
    built = prepare(builders.Series(data_dir=tmp_path / "data"), source, num_shards=2)
    manifest = json.loads(Path(built.data_dir, "scitfds_manifest.json").read_text())
    assert manifest["format_version"] == 1
    stat = (source / "0.h5").stat()
    assert manifest["sources"][0] == {
        "path": "0.h5",
        "size": stat.st_size,
        "mtime_ns": stat.st_mtime_ns,
    }
    listed = {
        s["name"]: (s["size"], s["xxh128"])
        for v in manifest["splits"].values()
        for s in v["shards"]
    }
    files = builders.shards(built).items()
    assert listed == {name: (len(data), xxhash.xxh3_128(data).hexdigest()) for name, data in files}


def test_a_jobs_name_takes_any_number_of_sets_in_any_order():
    one, other = frozenset([0, 8]), frozenset([8, 0])
    assert list(one) != list(other)
    assert parallel._digest([one] * 99) == parallel._digest([other] * 99)
    assert parallel._digest(one) != parallel._digest(frozenset([0, 9]))


@pytest.mark.parametrize("name", ["append", "plain"])
def test_a_word_is_not_taken_for_true(tmp_path, name):
    builder, source = builders.Series(data_dir=tmp_path), builders.write_series(tmp_path / "in")
    with pytest.raises(ScitfdsError, match=f"{name} must be True or False"):
        prepare(builder, source, **{name: "False"})
