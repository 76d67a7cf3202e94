"""Which split a universe belongs to. Its cubes share one label, so they always go together."""

import hashlib
import posixpath
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from scitfds.errors import SourceError
from scitfds.planning.split_names import SPLITS, split_named, split_of_file


def assign(names: Sequence[str], fractions: Sequence[float], root: Path) -> dict[str, list[int]]:
    """The places in `names` (relative paths) of each split's universes."""
    chosen = _by_name(names)
    wanted = [split for split in SPLITS if split in chosen]
    if not wanted:
        wanted = [split for split, share in zip(SPLITS, fractions, strict=True) if share]
        chosen = [SPLITS[number] for number in _by_hash(names, fractions)]
    elif None in chosen:
        cause = "other universes are in train, validation or test folders or files, but not this"
        remedy = "Move it into a folder of such a name, or out of the source folder."
        raise SourceError(root / names[chosen.index(None)], cause, remedy)
    return {split: [n for n, s in enumerate(chosen) if s == split] for split in wanted}


def _by_name(names: Sequence[str]) -> list[str | None]:
    """As `convert` has it, but a word such as the `test` of `test_run` must set some apart."""
    shared = posixpath.commonpath(list(map(posixpath.dirname, names)))
    splits = [split_of_file(posixpath.relpath(name, shared or ".")) for name in names]
    if len(set(splits)) > 1:
        return splits
    folders = (reversed(PurePosixPath(name).parts[:-1]) for name in names)
    return [next(filter(None, map(split_named, some)), None) for some in folders]


def _by_hash(names: Sequence[str], fractions: Sequence[float]) -> list[int]:
    """A universe's split follows from its name, so adding or moving files leaves it in place."""
    keys = [PurePosixPath(name).name for name in names]
    if 2 * len(set(keys)) <= len(keys):  # the folders tell them apart, not the file names
        keys = list(names)
    digests = (hashlib.sha256(key.encode(errors="surrogateescape")).digest() for key in keys)
    places = np.array([int.from_bytes(digest[:6], "big") / 2**48 for digest in digests])
    ends = np.cumsum(fractions)
    numbers = np.searchsorted(ends[:-1], places, side="right")
    # Chance can leave a split empty. It then takes the nearest universe that can be spared.
    for number, share in enumerate(fractions):
        if number not in numbers and (number == 0 or share * len(names) >= 1 - 1e-9):
            spare = (np.bincount(numbers)[numbers] > 1) | (number == 0)
            distance = np.abs(places - (ends[number] - share / 2))
            if spare.any():
                numbers[np.where(spare, distance, np.inf).argmin()] = number
    return numbers.tolist()
