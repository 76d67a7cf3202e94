"""Writes static fields as NumPy files, and compares stored ones with their sources."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import xxhash

from scitfds.building import disk
from scitfds.building.joining import link_or_copy
from scitfds.formats.parts import Part
from scitfds.planning.names import unused
from scitfds.planning.read.static import StaticTable
from scitfds.storage.checksums import STATIC_CHECKSUMS, write_sums
from scitfds.storage.manifest import StaticField
from scitfds.storage.summing import sum_static

_LONGEST_NAME = 100
# NumPy pads a header to a multiple of this.
_ALIGNMENT = 64


def write(tables: Sequence[StaticTable], folder: Path) -> list[StaticField]:
    """With their checksums."""
    if not tables:
        return []
    disk.check_space(folder, [([Part(one.path, nbytes=one.nbytes)], False) for one in tables], 0)
    fields, sums, taken = [], [], list[str]()
    for table in tables:
        table.check_copies()
        word = re.sub(r"[^a-z0-9]", "_", table.name.lower())[:_LONGEST_NAME]
        taken.append(unused(word, taken))
        path = folder / f"static-{taken[-1]}.npy"
        with open(path, "wb") as file:
            file.writelines(_content(table))
        sums.append(sum_static(path))
        described = table.name, table.dtype.name, [*table.shape]
        digest = sums[-1].entry.xxh128.hex()
        fields.append(StaticField(*described, path.name, path.stat().st_size, digest))
    write_sums(folder / STATIC_CHECKSUMS, [one.entry for one in sums], (one.sums for one in sums))
    return fields


def link(fields: Sequence[StaticField], source: Path, target: Path) -> None:
    for name in [STATIC_CHECKSUMS, *(field.file for field in fields)] if fields else ():
        (target / name).unlink(missing_ok=True)  # an interrupted build may have left it
        link_or_copy(source / name, target / name)


def differing(tables: Sequence[StaticTable], stored: Sequence[StaticField]) -> list[str]:
    """The names of the fields that the sources do not give as they are stored."""
    before, now = {field.name: field.xxh128 for field in stored}, {}
    for table in tables:
        table.check_copies()
        digest = xxhash.xxh3_128()
        for piece in _content(table):
            digest.update(piece)
        now[table.name] = digest.hexdigest()
    return [name for name in before | now if before.get(name) != now.get(name)]


def _content(table: StaticTable) -> Iterator[bytes | memoryview]:
    """The header is spelled here, since NumPy's padding, and so the hash, varies by release."""
    text = repr({"descr": table.dtype.str, "fortran_order": False, "shape": table.shape})
    magic = np.lib.format.magic(1, 0)
    text += " " * (-(len(magic) + 2 + len(text) + 1) % _ALIGNMENT) + "\n"
    yield magic + len(text).to_bytes(2, "little") + text.encode()
    yield from (piece.view(np.uint8).data for piece in table.pieces())
