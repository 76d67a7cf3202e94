"""Helpers that tests of several areas share."""

import dataclasses
import subprocess
import sys
from pathlib import Path

import numpy as np
import tensorflow_datasets as tfds

ROOT = Path(__file__).parents[1]


@dataclasses.dataclass
class Outcome:
    code: int
    out: str
    err: str


def run_python(*words, **options):
    command = [sys.executable, *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    return Outcome(done.returncode, done.stdout, done.stderr)


def stock_examples(folder, split="train"):
    """A stored split in file order, parsed and decoded by stock TFDS alone."""
    import tensorflow as tf

    info = tfds.builder_from_directory(folder).info
    records = tf.data.TFRecordDataset([str(path) for path in info.splits[split].filepaths])
    return list(tfds.as_numpy(records.map(info.features.deserialize_example)))


def assert_same_bits(actual, expected):
    actual, expected = np.asarray(actual), np.asarray(expected)
    expected = expected.astype(expected.dtype.newbyteorder("="))
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if actual.dtype.hasobject:
        assert actual.tolist() == expected.tolist()
    else:
        assert actual.tobytes() == expected.tobytes()
