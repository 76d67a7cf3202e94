"""Helpers that tests of several areas share."""

import dataclasses
import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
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


def require(program):
    if not shutil.which(program):
        give_up = pytest.fail if os.environ.get("SCITFDS_REQUIRE_PROGRAMS") else pytest.skip
        give_up(f"{program} is not installed; scripts/test installs it where it can")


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


def write_universe(path, side=8, seed=0, storage=None, **replaced):
    """A CosmoFlow file. An array given as None is left out."""
    rng = np.random.default_rng(seed)
    arrays = {
        "full": rng.integers(0, 900, (side, side, side, 4), "i2"),
        "unitPar": rng.uniform(-1, 1, 4),
        "physPar": rng.uniform(0, 80, 4),
        "namePar": np.array([b"Omega_m", b"sigma_8", b"N_spec", b"H_0"]),
        "redshifts": np.array([0, 0.5, 1.5, 3]),
        **replaced,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for key, values in arrays.items():
            if values is not None:
                file.create_dataset(key, data=values, **(storage or {} if key == "full" else {}))
    return arrays


def write_universes(folder, count, side=8):
    names = [f"{21688988 + n % 2}/univ_ics_2019-03_a{n}.hdf5" for n in range(count)]
    return {name: write_universe(folder / name, side, seed) for seed, name in enumerate(names)}
