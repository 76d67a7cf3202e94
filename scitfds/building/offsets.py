"""Where each record and each source file starts, so that the loader need not scan for them."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from scitfds.formats.parts import Part
from scitfds.storage.tfrecord.framing import FRAME_BYTES


def write_offsets(folder: Path, split: str, count: int, lengths: Iterable[np.ndarray]) -> str:
    """Saves `count + 1` offsets into the split's shards laid end to end. Returns the file name."""
    name = f"scitfds_offsets-{split}.npy"
    with open(folder / name, "wb") as file:
        header = {"descr": "<i8", "fortran_order": False, "shape": (count + 1,)}
        np.lib.format.write_array_header_1_0(file, header)
        ends = np.zeros(1, "<i8")
        file.write(ends.data)
        for some in lengths:
            ends = ends[-1] + np.cumsum(some.astype("<i8") + FRAME_BYTES)
            file.write(ends.data)
    return name


def file_starts(counted_parts: Iterable[tuple[Part, int]]) -> list[int]:
    """The rows at which another file begins, in a split kept in source order."""
    starts, row, previous = [], 0, None
    for part, count in counted_parts:
        if count and row and str(part.path) != previous:
            starts.append(row)
        if count:
            row, previous = row + count, str(part.path)
    return starts
