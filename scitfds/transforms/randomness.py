"""Random draws that are a function of seed, epoch and example, and of nothing else."""

import functools
import zlib
from typing import NamedTuple

import numpy as np

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
FIRST_MIX, SECOND_MIX = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


class Source(NamedTuple):
    """From which a kernel draws for an example, as `example_keys` and `fractions` do."""

    start: int
    purpose: int


def _mixed(keys: np.ndarray, salt: np.ndarray | int) -> np.ndarray:
    """A step of SplitMix64, whose outputs look unrelated for any two inputs."""
    mixed = keys + (np.atleast_1d(salt).astype(np.uint64) + 1) * GOLDEN
    mixed = (mixed ^ mixed >> 30) * FIRST_MIX
    mixed = (mixed ^ mixed >> 27) * SECOND_MIX
    return mixed ^ mixed >> 31


@functools.lru_cache(1024)
def start_of(seed: int, place: int) -> int:
    """`place` is the transform's in its list, so that two in a row draw different numbers."""
    return _mixed(_mixed(np.zeros(1, np.uint64), seed), place).view(np.int64).item()


def example_keys(seed: int, place: int, epochs: np.ndarray, examples: np.ndarray) -> np.ndarray:
    start = np.array([start_of(seed, place)]).view(np.uint64)
    return _mixed(_mixed(start, epochs), examples)


def salt_of(purpose: str) -> int:
    return zlib.crc32(purpose.encode())


def fractions(keys: np.ndarray, purpose: str, count: int = 1) -> np.ndarray:
    """Uniform in [0, 1), of shape (examples, count)."""
    stream = _mixed(keys, salt_of(purpose))
    return (_mixed(stream[:, None], np.arange(count)) >> 11) * 2.0**-53
