"""FITS's DATASUM. astropy checks it only with all values in memory, and then only warns.

CHECKSUM also covers the header, which people edit, and so says nothing of the values.
"""

import dataclasses
import functools
from collections.abc import Hashable
from typing import BinaryIO, NamedTuple

import numpy as np

from scitfds.errors import SourceError, reading
from scitfds.formats.direct.boxes import Boxes
from scitfds.formats.direct.layouts import Descriptors, Layout
from scitfds.formats.libraries.held import turn
from scitfds.formats.stamps import Stamp

_MODULUS = 2**32 - 1  # of a sum in ones' complement
_PIECE_BYTES = 1 << 20
# More would hold up the first few rows, so they wait for the read that takes the last value.
_MOST_CHECKED_BYTES = 256 << 20
REMEDY = (
    "Copy or download the file again. If its values were changed on purpose, renew the sum with "
    "`fitscheck --write --force FILE`."
)


class DataSum(NamedTuple):
    offset: int
    nbytes: int
    expected: int

    def holds_in(self, file: BinaryIO) -> bool:
        total = -self.expected
        file.seek(self.offset)
        for left in range(self.nbytes, 0, -_PIECE_BYTES):
            piece = file.read(min(left, _PIECE_BYTES))
            words = np.frombuffer(piece + bytes(-len(piece) % 4), ">u4")
            total += int(words.sum(dtype=np.uint64))
        return not total % _MODULUS


@functools.lru_cache(maxsize=1 << 16)
def _holds(stamp: Stamp, datasum: DataSum) -> bool:
    with reading(stamp.path), open(stamp.path, "rb") as file:
        return datasum.holds_in(file)


@dataclasses.dataclass(frozen=True)
class Summed:
    """An `Array.key` for values that are too many to check while planning."""

    stored: Hashable
    name: str
    shape: tuple[int, ...]
    stamp: Stamp
    datasum: DataSum

    def check(self, boxes: Boxes | None) -> None:
        """Before these are read. A process checks each sum once."""
        takes_last = boxes and (boxes.corners + boxes.counts == self.shape).all(1).any()
        if takes_last or self.datasum.nbytes <= _MOST_CHECKED_BYTES:
            with turn((self.stamp, self.datasum)):
                if not _holds(self.stamp, self.datasum):
                    cause = f"'{self.name}' does not match its DATASUM"
                    raise SourceError(self.stamp.path, cause, REMEDY)


@dataclasses.dataclass(frozen=True, eq=False, slots=True)
class SummedLayout(Layout):
    key: Summed
    stored: Layout

    def boxes(self, boxes: Boxes, descriptors: Descriptors) -> np.ndarray | None:
        self.key.check(boxes)
        return self.stored.boxes(boxes, descriptors)

    def rows_together(self, axis: int) -> int:
        return self.stored.rows_together(axis)
