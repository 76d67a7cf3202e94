"""Views that turn stored numbers into physical values, by the CF conventions."""

import dataclasses
import functools
from pathlib import Path
from typing import cast

import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.contents import Array
from scitfds.formats.exact import InexactError, cast_exactly
from scitfds.planning.read.views import Elementwise
from scitfds.support.nests import joined
from scitfds.support.types import NOT_A_TIME

# So many stay in the core's cache through all the steps.
_PIECE_VALUES = 1 << 16


@dataclasses.dataclass(frozen=True)
class Packing:
    packed: np.dtype  # the stored type, with the sign that `_Unsigned` gives it
    fills: tuple[np.generic, ...]  # of that type
    scale: np.generic | None
    offset: np.generic | None
    is_shifted: bool = False  # the other sign is had by moving the range, and not by wrapping it

    def signed(self, stored: np.ndarray) -> np.ndarray:
        packed = stored.astype(self.packed, copy=False)
        if not self.is_shifted:
            return np.asarray(packed)
        return np.asarray(packed ^ np.array(256**self.packed.itemsize // 2).astype(self.packed))

    @property
    def is_scaled(self) -> bool:
        return self.scale is not None or self.offset is not None

    def leaves_alone(self, stored: np.dtype) -> bool:
        return self.packed == stored and not (self.is_scaled or self.fills)

    @functools.cached_property
    def dtype(self) -> np.dtype:
        """The type that xarray gives, or float64 where that one would lose values."""
        if not self.is_scaled:
            return np.result_type(self.packed, np.float32) if self.fills else self.packed
        if self._has_single_factors and not self.would_merge:
            return np.result_type(self.packed, np.float32)
        return np.dtype(np.float64)

    @property
    def _has_single_factors(self) -> bool:
        factors = (factor for factor in (self.scale, self.offset) if factor is not None)
        return self.scale is not None and all(factor.dtype == np.float32 for factor in factors)

    @functools.cached_property
    def would_merge(self) -> bool:
        """Whether xarray's float32 would give two packed values the same number."""
        if not self._has_single_factors or self.packed.kind == "f" or self.packed.itemsize > 2:
            return False
        limits, scale = np.iinfo(self.packed), float(cast(np.floating, self.scale))
        ends = np.array([limits.min, limits.max]) * scale + (self.offset or 0)
        return bool(np.spacing(np.abs(ends).max().astype(np.float32)) >= abs(scale))

    def missing(self, packed: np.ndarray) -> np.ndarray:
        return packed == self.fills[0] if len(self.fills) == 1 else np.isin(packed, self.fills)

    def unpack(self, stored: np.ndarray) -> np.ndarray:
        packed, dtype = self.signed(stored), self.dtype
        if dtype.kind != "f":
            return packed
        values = np.empty(packed.shape, dtype)
        source, target = packed.reshape(-1), values.reshape(-1)
        for first in range(0, len(source), _PIECE_VALUES):
            piece = slice(first, first + _PIECE_VALUES)
            self._unpack_into(source[piece], target[piece])
        return values

    def _unpack_into(self, packed: np.ndarray, values: np.ndarray) -> None:
        missing = np.flatnonzero(self.missing(packed) if self.fills else False)
        if packed.dtype.kind != "f" and packed.itemsize == 8:
            packed = packed.copy()
            packed[missing] = 0
            packed = cast_exactly(packed, values.dtype)
        values[...] = packed
        values[missing] = np.nan
        if self.scale is not None:
            values *= self.scale
        if self.offset is not None:
            values += self.offset


@dataclasses.dataclass(frozen=True, eq=False)
class Unpacked(Elementwise):
    packing: Packing

    def converted(self, path: Path, array: Array, read: list[np.ndarray]) -> list[np.ndarray]:
        stored = np.asarray(read[0])
        dtype = array.elements[0].dtype
        if not stored.dtype.hasobject:
            return [self._physical(path, stored, dtype)]
        sequences = np.empty(stored.shape, object)
        for place, sequence in np.ndenumerate(stored):
            sequences[place] = self._physical(path, sequence, dtype)
        return [sequences]

    def _physical(self, path: Path, stored: np.ndarray, dtype: np.dtype) -> np.ndarray:
        packing = self.packing
        # Most floats that may hold a fill value hold none.
        if dtype == stored.dtype and not (packing.is_scaled or packing.missing(stored).any()):
            return stored
        try:
            return cast_exactly(packing.unpack(stored), dtype)
        except InexactError as error:
            cause = f"'{joined(self.stored.path)}' cannot be unpacked without loss ({error})"
            raise SourceError(path, cause, "Keep its numbers with --raw, or --skip it.") from error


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
class Retimed(Elementwise):
    clock: Clock
    tick: int

    def converted(self, path: Path, array: Array, read: list[np.ndarray]) -> list[np.ndarray]:
        counts, missing = self.clock.counts(np.asarray(read[0]))
        return [np.where(missing, NOT_A_TIME, self.clock.ticks(counts, self.tick))]
