"""Tables as the parts of a build, whole or divided into splits."""

import collections
import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import cast

import numpy as np

from scitfds.formats.parts import Block, Part
from scitfds.formats.tables import Table, flat_blocks
from scitfds.planning.read.columns import count_rows, taken
from scitfds.planning.read.readers import Readers
from scitfds.planning.read.tables import take_from
from scitfds.support import nests


@dataclasses.dataclass(frozen=True)
class PartRows:
    """A part's `detail`: which rows it stands for, besides its range."""

    table: int  # its place among the conversion's tables
    first_key: int  # of the table's first row
    mask: bytes = b""  # a bit for each row of the range, unless it takes them all


@dataclasses.dataclass(frozen=True)
class TakenRows(PartRows):
    """Rows that are cheap to read together, unlike those between them."""


Splits = dict[str, list[Part[PartRows]]]


def count(parts: Iterable[Part]) -> int:
    return sum(part.expected_examples or 0 for part in parts)


def divided(
    parts: Iterable[Part[PartRows]], splits_of: Callable[[Part], np.ndarray], names: Sequence[str]
) -> Splits:
    """`splits_of` gives each row of a part its place in `names`, which it may add to."""
    found = collections.defaultdict(list)
    for part in parts:
        places = np.where(kept_rows(part), splits_of(part), -1)
        for place in np.flatnonzero(np.bincount(places + 1)[1:]).tolist():
            kept = np.flatnonzero(places == place)
            low, high = int(kept[0]), int(kept[-1]) + 1
            has_gaps = kept.size < high - low
            mask = np.packbits(places[low:high] == place).tobytes() if has_gaps else b""
            rows = dataclasses.replace(part.detail, mask=mask)
            found[place].append(
                Part(part.path, part.start + low, part.start + high, rows, kept.size)
            )
    return {name: found[place] for place, name in enumerate(names)}


def kept_rows(part: Part[PartRows]) -> np.ndarray:
    size, mask = (part.stop or 0) - part.start, np.frombuffer(part.detail.mask, np.uint8)
    return np.unpackbits(mask, count=size).view(bool) if mask.size else np.ones(size, bool)


def read_part(tables: Sequence[Table], part: Part[PartRows]) -> Iterator[Block]:
    rows, key, left = part.detail, part.detail.first_key + part.start, kept_rows(part)
    if isinstance(rows, TakenRows):
        table, places = tables[rows.table], np.flatnonzero(left)
        with contextlib.closing(Readers()) as readers:
            names = [*nests.flatten(table.fields)]
            found = take_from(table, readers, part.start + places, names, {})
        yield Block(cast(Sequence[int], key + places), nests.nest(found))
        return
    for columns in flat_blocks(tables[rows.table], part.start, part.stop or 0):
        size = count_rows(columns)
        keys, (kept, left) = np.arange(key, key + size), np.split(left, [size])
        if rows.mask:
            places = np.flatnonzero(kept)
            keys, columns = keys[places], {name: taken(c, places) for name, c in columns.items()}
        key += size
        yield Block(cast(Sequence[int], keys), nests.nest(columns))
        del columns  # before the next one is read
