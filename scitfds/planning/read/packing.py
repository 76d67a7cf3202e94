"""Views that turn stored numbers into physical values, by the CF conventions."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.contents import Array
from scitfds.formats.exact import InexactError, cast_exactly
from scitfds.planning.read.views import View, ViewReader
from scitfds.support.nests import joined
from scitfds.support.types import NOT_A_TIME


@dataclasses.dataclass(frozen=True)
class Packing:
    packed: np.dtype  # the stored type, with the sign that `_Unsigned` gives it
    fills: tuple[np.generic, ...]  # of that type
    scale: np.generic | None
    offset: np.generic | None

    @property
    def is_scaled(self) -> bool:
        return self.scale is not None or self.offset is not None

    @property
    def dtype(self) -> np.dtype:
        """The type that xarray gives, or float64 where that one would lose values."""
        factors = [factor for factor in (self.scale, self.offset) if factor is not None]
        if not factors:
            return np.result_type(self.packed, np.float32) if self.fills else self.packed
        if self.scale is None or any(factor.dtype != np.float32 for factor in factors):
            return np.dtype(np.float64)
        dtype = np.result_type(self.packed, np.float32)
        if dtype != np.float32 or self.packed.kind == "f":
            return dtype
        limits = np.iinfo(self.packed)
        ends = np.array([limits.min, limits.max]) * float(self.scale) + (self.offset or 0)
        merges = np.spacing(np.abs(ends).max().astype(dtype)) >= abs(float(self.scale))
        return np.dtype(np.float64) if merges else dtype

    def missing(self, packed: np.ndarray) -> np.ndarray:
        return np.isin(packed, self.fills)

    def unpack(self, stored: np.ndarray) -> np.ndarray:
        packed, dtype = stored.astype(self.packed, copy=False), self.dtype
        if dtype.kind != "f":
            return packed
        missing = self.missing(packed)
        known = np.where(missing, 0, packed)
        values = known.astype(dtype) if packed.itemsize < 8 else cast_exactly(known, dtype)
        if self.scale is not None:
            values *= self.scale
        if self.offset is not None:
            values += self.offset
        values[missing] = np.nan
        return values


@dataclasses.dataclass(frozen=True, eq=False)
class Unpacked(View):
    packing: Packing

    def read(self, reader: ViewReader, array: Array, ranges: Sequence[slice]) -> list[np.ndarray]:
        stored = np.asarray(reader.read(self.stored, *ranges)[0])
        try:
            return [cast_exactly(self.packing.unpack(stored), array.elements[0].dtype)]
        except InexactError as error:
            cause = f"'{joined(self.stored.path)}' cannot be unpacked without loss ({error})"
            raise SourceError(reader.path, cause, "Drop --unpack, or --skip it.") from error


@dataclasses.dataclass(frozen=True)
class Clock:
    """What stored times count, and from when."""

    packing: Packing
    unit: int  # in nanoseconds, like the next
    origin: int  # after the start of 1970

    def counts(self, stored: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of units, with 0 where they are missing; and where that is."""
        if self.packing.is_scaled or stored.dtype.kind == "f":
            counts = self.packing.unpack(stored).astype(np.float64)
            missing = ~np.isfinite(counts)
        else:
            counts = stored.astype(self.packing.packed)
            missing = self.packing.missing(counts) | (counts == np.int64(NOT_A_TIME))
        return np.where(missing, 0, counts), missing

    def ticks(self, counts: np.ndarray, tick: int) -> np.ndarray:
        """Since 1970. `tick` divides the unit and the origin."""
        each = self.unit // tick
        whole = np.floor(counts) if counts.dtype.kind == "f" else counts
        parts = np.rint((counts - whole) * float(each)).astype(np.int64)
        # Sums may wrap around on the way to a result that is known to fit.
        shift = np.array(self.origin // tick % 2**64, np.uint64).view(np.int64)
        with np.errstate(over="ignore"):
            return np.asarray(whole.astype(np.int64) * each + parts + shift)

    def is_whole(self, counts: np.ndarray, tick: int) -> bool:
        """True if the stored numbers can be had back from whole ticks."""
        each = float(self.unit // tick)
        return counts.dtype.kind != "f" or bool(np.all(np.rint(counts * each) / each == counts))


@dataclasses.dataclass(frozen=True, eq=False)
class Retimed(View):
    clock: Clock
    tick: int

    def read(self, reader: ViewReader, array: Array, ranges: Sequence[slice]) -> list[np.ndarray]:
        counts, missing = self.clock.counts(np.asarray(reader.read(self.stored, *ranges)[0]))
        return [np.where(missing, NOT_A_TIME, self.clock.ticks(counts, self.tick))]
