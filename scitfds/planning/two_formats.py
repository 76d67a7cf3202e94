"""A folder with files of two formats: arrays with a table that lists them, or with their masks."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from scitfds.errors import SourceError
from scitfds.formats import registry
from scitfds.formats.base import suffix
from scitfds.formats.libraries.known import PICTURES
from scitfds.formats.rivals import total_bytes
from scitfds.planning.file_sets import TARGET, matched, stem_of, tokens_of

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")
_SEARCHED_BYTES = 1 << 20
_FORM = re.compile(r".*submission([_ -]?format)?\.[ct]sv", re.I)


def is_a_form(path: Path) -> bool:
    """A competition's table to fill in, whose labels are made up."""
    return bool(_FORM.fullmatch(path.name))


def sources_in(folder: Path, paths: Sequence[Path]) -> list[Path]:
    found = registry.sources_in(folder, paths)
    if any(map(is_a_form, found)) and (rest := [path for path in paths if not is_a_form(path)]):
        return sources_in(folder, rest) or found
    taken = set(found)
    others = registry.sources_in(folder, [path for path in paths if path not in taken])
    if not (found and others):
        return found
    are_more = _are_tables(found) and not _are_tables(others) and len(others) > len(found)
    # Plots are often called after a table's columns, which the registry knows.
    are_more = are_more and suffix(others[0]) not in PICTURES.suffixes
    if _label_them(folder, found, others) or (
        are_more and any(_mentions(t, others) for t in found)
    ):
        return sources_in(folder, [path for path in paths if path not in taken])
    # Files of equal names in another format may also be previews, or copies.
    if any(_are_targets(folder, some) for some in (found, others)):
        taken.update(others if are_pairs(folder, found, others) else ())
    return [path for path in paths if path in taken] if len(taken) > len(found) else found


def are_pairs(root: Path, ours: Sequence[Path], theirs: Sequence[Path]) -> bool:
    """Whether most have a partner. `a.h5` beside `a.npy` is more likely a copy."""
    if _are_tables(ours) or _are_tables(theirs):
        return False
    one, other = ([os.path.relpath(path, root) for path in some] for some in (ours, theirs))
    if {*map(stem_of, one)} & {*map(stem_of, other)}:
        return False
    pairs = sum(len(some) == 2 for some in matched({"one": one, "other": other}).sets)
    return pairs > max(1, min(len(one), len(other)) // 2)


def _are_targets(root: Path, paths: Sequence[Path]) -> bool:
    return all(any(map(TARGET.fullmatch, tokens_of(os.path.relpath(p, root)))) for p in paths)


def _label_them(root: Path, tables: Sequence[Path], others: Sequence[Path]) -> bool:
    """As `labels.csv` does for a larger `features.npy`."""
    are_labels = _are_tables(tables) and _are_targets(root, tables)
    are_arrays = (
        are_labels and not _are_tables(others) and suffix(others[0]) not in PICTURES.suffixes
    )
    return are_arrays and total_bytes(others) > total_bytes(tables)


def _are_tables(paths: Sequence[Path]) -> bool:
    """Or of a format that is not read."""
    try:
        return registry.format_of(paths[0]).name in ("CSV", "Parquet", "TFRecord")
    except SourceError:
        return True


def _mentions(table: Path, files: Sequence[Path]) -> bool:
    """Whether its first lines have the names of several."""
    if suffix(table) not in TABLE_SUFFIXES:
        return False
    with open(table, "rb") as file:
        cells = re.split(r'[,;\t\r\n"/\\]', file.read(_SEARCHED_BYTES).decode(errors="replace"))
    known = {name.strip().lower().lstrip("0") for cell in cells for name in (cell, stem_of(cell))}
    return sum(stem_of(path.name).lower().lstrip("0") in known for path in files) > 1
