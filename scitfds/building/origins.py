"""Writes down the source file and row of each stored example."""

from __future__ import annotations

import collections
import json
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from scitfds.formats.parts import Part, Sources
from scitfds.storage.origins import origin_paths

if TYPE_CHECKING:
    from scitfds.building.builder import PartsBuilder

_WIDE = np.dtype([("file", "<u4"), ("row", "<u8")])


def part_counts(parts: Sequence[Part], given: list[int], limit: int | None) -> list[int] | None:
    """How many examples of each part are stored. A trial knows that only if the plan tells."""
    if limit is None:
        return given
    planned = [count for part in parts if (count := part.expected_examples) is not None]
    reached = np.minimum(np.cumsum([0, *planned]), min(sum(given), limit))
    return np.diff(reached).tolist() if len(planned) == len(parts) else None


def write_origins(
    builder: PartsBuilder,
    sources: Sources,
    folder: Path,
    split: str,
    counted_parts: Iterable[tuple[Part, int]],
    stored_order: tuple[int, Iterable[np.ndarray]],
) -> None:
    """`stored_order` is how many are stored, and the place of each among those generated."""
    numbers: dict[str, int] = {}
    so_far: dict[str, int] = collections.Counter()
    places_path, names_path = origin_paths(folder, split)
    with tempfile.TemporaryFile(dir=folder) as generated, open(places_path, "wb") as file:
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
        widths = (np.min_scalar_type(n).newbyteorder("<") for n in (len(numbers), last_row))
        narrow = np.dtype(list(zip(("file", "row"), widths, strict=True)))
        header = {"descr": narrow.descr, "fortran_order": False, "shape": stored_order[:1]}
        np.lib.format.write_array_header_1_0(file, header)
        table = np.memmap(generated, _WIDE, "r")
        for places in stored_order[1]:
            file.write(table.take(places).astype(narrow).data)
    names_path.write_text(json.dumps(list(numbers)))
