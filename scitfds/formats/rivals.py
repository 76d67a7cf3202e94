"""Which files of a folder are its data, where the others are labels, notes, previews or copies."""

import re
from collections.abc import Sequence
from pathlib import Path

from scitfds.storage.manifest import size_and_mtime

_NOTE = re.compile(r"(read_?me|licen[cs]e|citation|notes?|.*sums?)\b.*\.txt", re.IGNORECASE)
_WORD = re.compile(r"[\w-]+")
# Up to so many pictures may be the plots of one table, or the previews of one file of arrays.
_PLOTS, _PREVIEWS = 32, 3
_HEAD_BYTES = 1 << 20


def total_bytes(paths: Sequence[Path]) -> int:
    return sum(size_and_mtime(path)[0] for path in paths if path.exists())


def without_gzipped_copies(paths: Sequence[Path]) -> list[Path]:
    plain = set(map(str, paths))
    return [p for p in paths if not (p.suffix.lower() == ".gz" and str(p)[:-3] in plain)]


def are_notes(texts: Sequence[Path]) -> bool:
    return all(_NOTE.fullmatch(path.name) for path in texts)


def outweigh(images: Sequence[Path], others: Sequence[Path]) -> bool:
    return len(images) > _PREVIEWS * len(others) and total_bytes(images) > total_bytes(others)


def are_labelled_by(pictures: Sequence[Path], tables: Sequence[Path]) -> bool:
    """True if they are many, or a table names most of them, or the tables have a row for each."""
    if len(pictures) > _PLOTS * len(tables):
        return True
    if len(pictures) <= len(tables) and total_bytes(pictures) <= total_bytes(tables):
        return False
    words, rows = set[str](), 0
    for table in filter(Path.is_file, tables[:_PLOTS]):
        with open(table, errors="replace") as file:
            head = file.read(_HEAD_BYTES)
        words.update(_WORD.findall(head.partition("\n")[2]))  # a plot is called after a column
        rows += len(head.strip().splitlines())
    # Any table has small numbers.
    names = (path.name if path.stem.isdigit() and rows > _PLOTS else path.stem for path in pictures)
    named = sum(words.issuperset(_WORD.findall(name)) for name in names)
    has_rows = len(pictures) <= rows <= len(pictures) + len(tables)
    return (has_rows and len(pictures) > 1) or 2 * named > len(pictures)
