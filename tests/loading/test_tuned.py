"""`tfds.load` with scitfds imported."""

import os
import shutil

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds

from scitfds import ScitfdsError
from scitfds.tf import tuned
from tests import builders
from tests.loading.conftest import FEATURES


def examples(data_dir, name, **options):
    loaded = tfds.load(name, data_dir=data_dir, **{"split": "train", **options})
    return [tf.nest.map_structure(lambda v: (v.dtype, np.asarray(v).tolist()), e) for e in loaded]


@pytest.mark.parametrize("small", [0, 1 << 20])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"split": "train[10%:]+test", "batch_size": 7},
        {"shuffle_files": True, "read_config": tfds.ReadConfig(shuffle_seed=3)},
        {"decoders": tfds.decode.PartialDecoding({"x": True})},
    ],
)
def test_values_and_order_are_those_of_stock_tfds(data_dir, monkeypatch, small, options):
    monkeypatch.setattr(tuned, "_SMALL_RECORD_BYTES", small)
    monkeypatch.setattr(tuned, "_LARGE_RECORD_BYTES", small)
    assert examples(data_dir, "made:1.0.0", **options) == examples(
        data_dir, "stock_made:1.0.0", **options
    )


def test_small_records_are_parsed_by_the_batch_and_keep_their_count(data_dir):
    loaded = tfds.load("made:1.0.0", split="train", data_dir=data_dir)
    assert b"UnbatchDataset" in loaded._as_serialized_graph().numpy()
    assert len(loaded) == 103


def test_the_off_switch_gives_stock_tfds(data_dir, monkeypatch):
    truth = examples(data_dir, "made:1.0.0")
    monkeypatch.setenv("SCITFDS_TUNE_TFDS", "0")
    monkeypatch.delattr(tuned, "StoredDataset")
    assert examples(data_dir, "made:1.0.0") == truth
    builder = builders.make(data_dir, FEATURES, {})
    assert len(list(builder.as_dataset("train"))) == 103


def test_large_records_are_not_read_ahead_by_count():
    mine = tfds.ReadConfig(num_parallel_calls_for_decode=7)
    config = tuned._sized_in_bytes(mine, 16 << 20)
    assert config.num_parallel_calls_for_interleave_files is None
    assert config.options.autotune.ram_budget <= 1 << 30
    assert config.num_parallel_calls_for_decode == 7
    assert mine.options.autotune.ram_budget is None


@pytest.mark.parametrize("workers", [3, 7])
def test_an_input_context_gets_an_even_share(data_dir, workers):
    contexts = (tf.distribute.InputContext(workers, n) for n in range(workers))
    shares = [
        examples(data_dir, "made:1.0.0", read_config=tfds.ReadConfig(input_context=c))
        for c in contexts
    ]
    assert np.ptp(list(map(len, shares))) == 1
    assert sorted(example["id"][1] for share in shares for example in share) == [*range(103)]


def test_a_cut_shard_is_noticed(data_dir, tmp_path):
    shutil.copytree(data_dir / "made", tmp_path / "made")
    os.truncate(path := next(tmp_path.rglob("*train.tfrecord-00000-*")), 0)
    config = tfds.ReadConfig(input_context=tf.distribute.InputContext(2, 0))
    with pytest.raises(ScitfdsError, match=path.name):
        tfds.load("made:1.0.0", split="train", data_dir=tmp_path, read_config=config)
