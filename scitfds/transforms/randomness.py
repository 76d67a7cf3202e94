"""Random draws that are a function of seed, epoch and example, and of nothing else."""

import zlib
from collections.abc import Iterator

import numpy as np


def _mixed(keys: np.ndarray, salt: np.ndarray | int) -> np.ndarray:
    """A step of SplitMix64, whose outputs look unrelated for any two inputs."""
    mixed = keys + (np.atleast_1d(salt).astype(np.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ mixed >> 27) * np.uint64(0x94D049BB133111EB)
    return mixed ^ mixed >> 31


def example_keys(seed: int, place: int, epochs: np.ndarray, examples: np.ndarray) -> np.ndarray:
    """`place` is the transform's in its list, so that two in a row draw different numbers."""
    start = _mixed(_mixed(np.zeros(1, np.uint64), seed), place)
    return _mixed(_mixed(start, epochs), examples)


def fractions(keys: np.ndarray, purpose: str, count: int = 1) -> np.ndarray:
    """Uniform in [0, 1), of shape (examples, count)."""
    stream = _mixed(keys, zlib.crc32(purpose.encode()))
    return (_mixed(stream[:, None], np.arange(count)) >> 11) * 2.0**-53


def generators(keys: np.ndarray, purpose: str) -> Iterator[np.random.Generator]:
    """One for each example, for when it needs many numbers."""
    return map(np.random.default_rng, _mixed(keys, zlib.crc32(purpose.encode())).tolist())
