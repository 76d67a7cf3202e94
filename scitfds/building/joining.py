"""Lays the splits of two folders end to end in a third, without reading a record."""

import dataclasses
import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scitfds.building.origins import write_places
from scitfds.storage.checksums import Checksums, join_checksums, read_checksums
from scitfds.storage.manifest import ManifestSplit, Shard
from scitfds.storage.offsets import read_offsets, write_offsets
from scitfds.storage.origins import origin_paths
from scitfds.storage.tfrecord.framing import FRAME_BYTES, record_lengths

_ROWS = 1 << 20


class Built(NamedTuple):
    folder: Path
    splits: Mapping[str, ManifestSplit]
    prefix: str = ""  # makes the names of its sources relative to the new root


def join(
    sides: Sequence[Built], folder: Path, names: Callable[[str, int], list[str]], ordered: bool
) -> dict[str, ManifestSplit]:
    """`names` gives the file names for a split's number of shards."""
    joined = {}
    origins = (origin_paths(side.folder, name) for side in sides for name in side.splits)
    has_origins = all(path.exists() for pair in origins for path in pair)
    for name in dict.fromkeys(name for side in sides for name in side.splits):
        having = [side for side in sides if name in side.splits]
        splits = [side.splits[name] for side in having]
        shards = [(side.folder, shard) for side in having for shard in side.splits[name].shards]
        renamed = []
        for (home, shard), new in zip(shards, names(name, len(shards)), strict=True):
            link_or_copy(home / shard.name, folder / new)
            renamed.append(dataclasses.replace(shard, name=new))
        starts, count, offsets, checksums = [], 0, None, None
        for split in splits:
            starts += [count] if ordered and count else []
            starts += [count + n for n in split.file_starts]
            count += split.num_examples
        if splits[0].offsets:
            lengths = (some for side in having for some in _lengths(side.folder, side.splits[name]))
            offsets = write_offsets(folder, name, count, lengths)
            checksums = join_checksums(folder, name, [_sums(side, name) for side in having])
        if has_origins:
            _join_origins(having, folder, name, count)
        size = sum(split.num_bytes for split in splits)
        joined[name] = ManifestSplit(renamed, size, offsets, starts, checksums)
    return joined


def link_or_copy(source: Path | str, target: Path | str) -> None:
    try:
        os.link(source, target)
    except OSError:  # a file system without hard links
        shutil.copyfile(source, target)


def _sums(side: Built, name: str) -> tuple[list[Shard], Checksums | None]:
    """An earlier release wrote none. An append refuses a dataset whose file of them is altered."""
    split = side.splits[name]
    return split.shards, read_checksums(side.folder, split)


def _lengths(folder: Path, split: ManifestSplit) -> Iterator[np.ndarray]:
    if (offsets := read_offsets(folder, split)) is None:
        return (np.fromiter(record_lengths(folder / s.name), np.int64) for s in split.shards)
    firsts = range(0, len(offsets) - 1, _ROWS)
    return (np.diff(offsets[first : first + _ROWS + 1]) - FRAME_BYTES for first in firsts)


def _join_origins(sides: Sequence[Built], folder: Path, split: str, count: int) -> None:
    names, tables = list[str](), []
    for side in sides:
        places, listed = origin_paths(side.folder, split)
        tables.append((len(names), np.load(places, "r", allow_pickle=False)))
        names += (os.path.join(side.prefix, name) for name in json.loads(listed.read_bytes()))

    def pieces() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for shift, table in tables:
            for some in np.split(table, range(_ROWS, len(table), _ROWS)):
                yield some["file"].astype(np.int64) + shift, some["row"]

    last_row = max(int(table["row"].max()) for _, table in tables)
    write_places(folder, split, names, count, last_row, pieces())
