"""Zero mean and unit deviation, by statistics of the training split."""

import dataclasses
import hashlib
import math
from typing import TypeVar, cast

import numpy as np
import numpy.typing as npt

from scitfds.errors import UsageError
from scitfds.storage.schema import Feature
from scitfds.support.arguments import is_number
from scitfds.support.figures import Statistics
from scitfds.support.types import Shape
from scitfds.transforms.base import MISSING_ROW, Affine, Lookup, Place, Transform
from scitfds.transforms.fusable import Chains, Fusable
from scitfds.transforms.missing import Masked
from scitfds.transforms.scaling import every_value, exact_type, has_table, working_type

T = TypeVar("T")
_FLOAT32 = np.dtype(np.float32)
# A loop over fewer values than this is not worth starting.
_LEAST_RUN = 256
_MOST_FUSED_VALUES = 1 << 20
_ENDLESS = 1 << 62


class Standardize(Fusable):
    """(x - mean) / std. Where `std` is 0, only the mean is taken off.

    A missing value is not scaled: NaN stays, and a fill value that the dataset stores becomes NaN.

    Args:
        mean: What `scitfds.statistics` gave for the feature. Or a number, or an array that
            broadcasts against one example, with `std` likewise.
        missing: The number to give in place of each value that `statistics` counts as missing.
    """

    changes_values = True

    def __init__(
        self,
        mean: Statistics | npt.ArrayLike,
        std: npt.ArrayLike | None = None,
        missing: float | None = None,
    ) -> None:
        if not (missing is None or is_number(missing)):
            raise UsageError(f"Standardize's missing must be a number, such as 0. Got {missing!r}.")
        self.missing = math.nan if missing is None else float(missing)
        self._fills = mean.fills if isinstance(mean, Statistics) else ()
        self._lengths: dict[int, int] = {}  # that an example must have, by axis from its last
        if isinstance(mean, Statistics) and std is None:
            self._lengths = dict(zip(mean.axes, np.shape(mean.mean), strict=True))
            shape = [self._lengths.get(axis, 1) for axis in range(min(mean.axes, default=0), 0)]
            # A channel that had no values has no figures either.
            mean, std = (np.where(mean.count, x, 0).reshape(shape) for x in (mean.mean, mean.std))
        try:
            self.mean, deviation = np.broadcast_arrays(np.array(mean, float), np.array(std, float))
            is_valid = np.isfinite([self.mean, deviation]).all() and deviation.min() >= 0
            is_valid &= all(np.asarray(given).dtype.kind in "iuf" for given in (mean, std))
        except (TypeError, ValueError):
            is_valid = False
        if not is_valid:
            raise UsageError(
                "Standardize takes one feature's statistics, as statistics(...)['x'], or a finite "
                "mean and a deviation of one shape, 0 or more."
            )
        self.std = np.where(deviation > 0, deviation, 1)
        axes = enumerate(self.mean.shape, -self.mean.ndim)
        self._lengths |= {axis: length for axis, length in axes if length != 1}

    def __repr__(self) -> str:
        missing = "" if math.isnan(self.missing) else f", missing={self.missing}"
        return f"Standardize({self.mean!r}, {self.std!r}{missing})"

    def __call__(self, values: npt.ArrayLike, seed: int = 0) -> npt.ArrayLike:
        # Outside a loader, only the statistics know the fill values.
        return Transform.__call__(Masked(self, self._fills) if self._fills else self, values, seed)

    @property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(self.mean.tobytes() + self.std.tobytes()).hexdigest()
        return f"Standardize {self.mean.shape} {digest} {self.missing}"

    def inverse(self, values: T) -> T:
        """Predictions in the feature's own units. Takes NumPy, PyTorch, JAX and TensorFlow."""
        if like := getattr(values, "new_tensor", None):
            return cast(T, values * like(self.std) + like(self.mean.copy()))
        return cast(T, values * self.std + self.mean)

    def terms(self, name: str, dtype: np.dtype, shape: Shape) -> np.ndarray:
        """a, b and c of (x - a) * b + c, for examples of `shape`. c undoes a's rounding."""
        working_type(name, dtype)
        if len(shape) < self.mean.ndim or any(shape[k] != n for k, n in self._lengths.items()):
            raise UsageError(self._unfit(name, shape))
        centre = self.mean.astype(exact_type(dtype))
        return np.array([centre, 1 / self.std, (centre - self.mean) / self.std], centre.dtype)

    def _unfit(self, name: str, shape: Shape) -> str:
        return (
            f"The statistics for '{name}' have the shape {self.mean.shape}, which does not fit "
            f"its examples of {shape}. Take those of this feature, after the same transforms. "
            "With patches, they cannot vary along the axes that are cut."
        )

    def _scaled(self, name: str, values: np.ndarray, shape: Shape, dtype: np.dtype) -> np.ndarray:
        centre, scale, rest = self.terms(name, values.dtype, shape)
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = np.asarray((values - centre) * scale + rest)
            if not math.isnan(self.missing):
                np.copyto(scaled, self.missing, where=~np.isfinite(values))
            return scaled.astype(_FLOAT32, copy=False).astype(dtype, copy=False)

    def plan(self, chains: Chains, place: Place) -> None:
        from scitfds.transforms.kernels import values
        from scitfds.transforms.passes import Stage

        name, chain = place.name, chains[place.name]
        shape = chain.shape[max(chain.nesting, place.leading_axes - 1) :]
        # An axis that may vary, as in a user's lists, may yet have the right length.
        unknown = {k: n for k, n in self._lengths.items() if -k <= len(shape) and shape[k] is None}
        if unknown:
            chain.require(unknown, self._unfit(name, shape))
        shape = tuple(unknown.get(axis, n) for axis, n in enumerate(shape, -len(shape)))
        terms = self.terms(name, chain.dtype, shape)
        table, cycle, axes = _tables(self._with_missing(terms), shape)
        # Integers are converted on the way, which saves a stage.
        reads = chain.dtype if chain.dtype.kind in "iu" and chain.dtype.isnative else terms.dtype
        chain.compute(Stage(values.affine, reads, _FLOAT32, table, cycle, axes=axes))
        chain.convert(place.dtype)

    def lookup(self, feature: Feature, dtype: np.dtype) -> Lookup | None:
        if has_table(feature) and self.mean.size == 1:
            return self.after(Lookup(dtype, lambda _: every_value(feature.dtype)), feature, dtype)
        is_plain = feature.encoding in ("bytes", "zlib", "floats", "ints") and feature.nbytes
        has_kernel = feature.dtype.kind in "iu" or feature.dtype in (np.float32, np.float64)
        if not (is_plain and has_kernel) or feature.sequence or feature.optional:
            return None
        affine = self._affine(feature, feature.dtype)
        return affine and Lookup(_FLOAT32, None, affine=affine)

    def after(self, first: Lookup, feature: Feature, dtype: np.dtype) -> Lookup | None:
        if first.needs_mean or first.affine or first.for_mean is None:
            return None
        if self.mean.size > 1:
            affine = self._affine(feature, _FLOAT32)
            return affine and dataclasses.replace(first, affine=affine)
        table = self._scaled(feature.name, first.for_mean(0), feature.shape, dtype).ravel()
        return Lookup(dtype, lambda _: table)

    def _affine(self, feature: Feature, dtype: np.dtype) -> Affine | None:
        terms, shape = self.terms(feature.name, dtype, feature.shape), feature.fixed_shape or ()
        if self.mean.size == 1:
            return Affine(self._with_missing(terms.reshape(3, 1)), _ENDLESS)
        shape = shape[-self.mean.ndim :]
        varying = max(self._lengths) + len(shape) + 1
        if (run := math.prod(shape[varying:])) < _LEAST_RUN:
            varying, run = len(shape), 1
        if math.prod(shape[:varying]) > _MOST_FUSED_VALUES:
            return None
        full = (3, *shape[:varying], *terms.shape[varying + 1 :])
        table = np.broadcast_to(terms, full).reshape(3, -1)
        return Affine(self._with_missing(_tiled(table, run)), run)

    def _with_missing(self, terms: np.ndarray) -> np.ndarray:
        rows = np.full((MISSING_ROW + 1, *terms.shape[1:]), np.nan, terms.dtype)
        rows[:3], rows[MISSING_ROW] = terms, self.missing
        return rows


def _tables(terms: np.ndarray, shape: Shape) -> tuple[np.ndarray, list[int], frozenset[int]]:
    """The terms and the cycle of `kernels.values.affine`, and the axes that those rest on.

    Terms that change every few values, as those of last channels do, are written out in a cycle.
    Along other axes, as along first channels, each place has a table of its own.
    """
    axes = [axis for axis in range(1 - terms.ndim, 0) if terms.shape[axis] > 1]
    fixed = [length or 0 for length in shape]
    run = math.prod(fixed[len(fixed) + 1 + max(axes, default=-1) :])
    cycled = -min((k for k in axes if all(fixed[k:])), default=0) if run < _LEAST_RUN else 0
    before = terms.shape[: terms.ndim - cycled]
    full = np.broadcast_to(terms, (*before, *fixed[len(fixed) - cycled :]))
    tables = full.reshape(len(terms), math.prod(before[1:]), -1).swapaxes(0, 1)
    tables = np.ascontiguousarray(_tiled(tables, 1) if cycled else tables)
    cycle = [tables.shape[2], 1 if cycled else _ENDLESS, len(tables)]
    outer = [axis for axis in axes if axis < -cycled]
    between = range(outer[-1], outer[0] - 1, -1) if outer else range(-1, -1)
    steps = [math.prod(before[terms.ndim + k + 1 :]) if k in outer else 0 for k in between]
    cycle += [-1 - between.start, len(steps), *steps]
    return tables, cycle, frozenset([*outer, *range(-cycled, 0)])


def _tiled(terms: np.ndarray, run: int) -> np.ndarray:
    """To a long cycle of whole vectors."""
    return np.tile(terms, 8 * (_LEAST_RUN // 2 // (terms.shape[-1] * run)) or 1)
