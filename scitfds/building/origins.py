"""Writes down the source file and row of each stored example."""

import collections
import json
import mmap
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from scitfds.building.buildable import Buildable
from scitfds.formats.direct.boxes import groups_of
from scitfds.formats.parts import Part, Sources
from scitfds.storage.origins import origin_paths

_WIDE = np.dtype([("file", "<u4"), ("row", "<u8")])
_MAPPED_ROWS = 1 << 21


def part_counts(parts: Sequence[Part], given: list[int], limit: int | None) -> list[int] | None:
    """How many examples of each part are stored. A trial knows that only if the plan tells."""
    if limit is None:
        return given
    planned = [count for part in parts if (count := part.expected_examples) is not None]
    reached = np.minimum(np.cumsum([0, *planned]), min(sum(given), limit))
    return np.diff(reached).tolist() if len(planned) == len(parts) else None


def write_origins(
    builder: Buildable,
    sources: Sources,
    folder: Path,
    split: str,
    counted_parts: Iterable[tuple[Part, int]],
    stored_order: tuple[int, Iterable[np.ndarray]],
) -> None:
    """`stored_order` is how many are stored, and the place of each among those generated."""
    numbers: dict[str, int] = {}
    so_far: dict[str, int] = collections.Counter()
    with tempfile.TemporaryFile(dir=folder) as generated:
        last_row = 0
        for part, count in (pair for pair in counted_parts if pair[1]):
            names = [*map(sources.relative, builder._origin_files(part))][:count]
            some, rows = np.zeros(count, _WIDE), builder._origin_rows(part)
            some["file"] = [numbers.setdefault(name, len(numbers)) for name in names]
            if rows is not None:
                some["row"] = rows[:count]
            elif len(names) == 1:
                some["row"] = so_far[names[0]] + np.arange(count)
                so_far[names[0]] += count
            last_row = max(last_row, int(some["row"].max()))
            generated.write(some.data)
        generated.flush()
        table = mmap.mmap(generated.fileno(), 0, access=mmap.ACCESS_READ)
        pieces = (_taken(table, places) for places in stored_order[1])
        write_places(folder, split, list(numbers), stored_order[0], last_row, pieces)


def _taken(table: mmap.mmap, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A stretch of the table at a time, so that the process never holds all its pages."""
    found = np.empty(len(places), _WIDE)
    for which in groups_of(places // _MAPPED_ROWS):
        found[which] = np.frombuffer(table, _WIDE).take(places[which])
        table.madvise(mmap.MADV_DONTNEED)
    return found["file"], found["row"]


def write_places(
    folder: Path,
    split: str,
    names: Sequence[str],
    count: int,
    last_row: int,
    pieces: Iterable[tuple[np.ndarray, np.ndarray]],
) -> None:
    """Each piece has, for some examples, their files' places in `names` and their rows."""
    places_path, names_path = origin_paths(folder, split)
    widths = (np.min_scalar_type(n).newbyteorder("<") for n in (len(names), last_row))
    narrow = np.dtype(list(zip(("file", "row"), widths, strict=True)))
    with open(places_path, "wb") as file:
        header = {"descr": narrow.descr, "fortran_order": False, "shape": (count,)}
        np.lib.format.write_array_header_1_0(file, header)
        for files, rows in pieces:
            some = np.empty(len(files), narrow)
            some["file"], some["row"] = files, rows
            file.write(some.data)
    names_path.write_text(json.dumps(names))
