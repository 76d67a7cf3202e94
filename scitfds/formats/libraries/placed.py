"""Arrays whose place in their file a library has told, and that are then read without it."""

import dataclasses
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.contents import absolute
from scitfds.formats.libraries.held import copied, inflated
from scitfds.formats.npy.reader import NpyArray
from scitfds.support.nests import KeyPath


@dataclasses.dataclass(frozen=True)
class Place:
    offset: int
    fortran_order: bool = False
    stride: int = 0  # as in `NpyArray`
    gzipped: int = 0  # the bytes that the file inflates to, or more, if `offset` is within those
    spells: str = ""  # as in `Spelled`


@dataclasses.dataclass(frozen=True)
class Gzipped:
    """An `Array.key`."""

    stored: NpyArray

    def read(self, path: Path, ranges: Sequence[slice]) -> np.ndarray:
        if (lacking := self.stored.end - len(content := inflated(path))) > 0:
            raise EOFError(f"its last {lacking:,} bytes are missing")
        return copied(self.stored.within(content), ranges)


@dataclasses.dataclass(frozen=True)
class Spelled:
    """An `Array.key` for letters as FITS has them: text that is padded, or T and F."""

    stored: Hashable
    dtype: np.dtype
    spells: str  # "text" or "bool"

    def read(self, file: Path, path: KeyPath, letters: np.ndarray) -> np.ndarray:
        if self.spells == "text":
            return np.char.rstrip(letters, b" ")
        if not ((is_true := letters == b"T") | (letters == b"F")).all():
            cause = f"'{absolute(path)}' has values that are neither true nor false"
            raise SourceError(file, cause, "Leave it out with --skip, or save it as integers.")
        return is_true
