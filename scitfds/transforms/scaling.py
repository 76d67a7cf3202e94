"""The two scalings that CosmoFlow trains with."""

import dataclasses
import functools

import numpy as np

from scitfds.errors import UsageError
from scitfds.storage.schema import Feature
from scitfds.transforms.base import LARGE_EXAMPLE_BYTES, Lookup, Place
from scitfds.transforms.fusable import Chains, Fusable

_FLOAT32 = np.dtype(np.float32)


def is_small_integer(dtype: np.dtype) -> bool:
    return dtype.kind in "iu" and dtype.itemsize <= 2


def has_table(feature: Feature) -> bool:
    is_raw = feature.encoding in ("bytes", "zlib") and not (feature.sequence or feature.optional)
    return is_raw and feature.nbytes > 0 and is_small_integer(feature.dtype)


def every_value(dtype: np.dtype) -> np.ndarray:
    """All values of a small integer type, in the order of their bits."""
    return np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)


def working_type(name: str, stored: np.dtype) -> np.dtype:
    """The float type in which to scale a feature. Refuses one that is not real numbers."""
    if stored.kind in "OSUc":
        raise UsageError(
            f"'{name}' is {stored.name if stored.kind == 'c' else 'string'}. Scale a numeric "
            "feature. In load_records, a spec or a layout makes raw bytes numeric."
        )
    return np.dtype(np.float64 if stored.itemsize == 8 else np.float32)


def exact_type(stored: np.dtype) -> np.dtype:
    """float32 if that holds every value of a type, or else float64."""
    return _FLOAT32 if np.can_cast(stored, _FLOAT32) else np.dtype(np.float64)


@functools.cache
def log_table(stored: np.dtype, dtype: np.dtype) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.log1p(every_value(stored).astype(np.float64)).astype(np.float32).astype(dtype)


@dataclasses.dataclass(frozen=True)
class Log1p(Fusable):
    """log(x + 1)."""

    fingerprint, changes_values = "Log1p", True

    def lookup(self, feature: Feature, dtype: np.dtype) -> Lookup | None:
        if not has_table(feature):
            return None
        return Lookup(dtype, lambda _: log_table(feature.dtype, dtype))

    def after(self, first: Lookup, feature: Feature, dtype: np.dtype) -> Lookup | None:
        if first.needs_mean or first.affine or first.for_mean is None:
            return None
        with np.errstate(all="ignore"):
            table = np.log1p(first.for_mean(0)).astype(dtype, copy=False)
        return Lookup(dtype, lambda _: table)

    def plan(self, chains: Chains, place: Place) -> None:
        from scitfds.transforms.kernels import values
        from scitfds.transforms.passes import Stage

        chain = chains[place.name]
        if is_small_integer(given := chain.dtype) and given.isnative:
            table = log_table(given, _FLOAT32)  # as in the read, so that both ways agree
            chain.compute(Stage(values.look_up, given, _FLOAT32, table, [len(table) - 1]))
        else:
            chain.compute(Stage(values.log1p, working_type(place.name, given), _FLOAT32))
        chain.convert(place.dtype)


@dataclasses.dataclass(frozen=True)
class MeanNormalize(Fusable):
    """Divides each example by the mean of its finite values, unless that is zero."""

    fingerprint, changes_values = "MeanNormalize", True

    def lookup(self, feature: Feature, dtype: np.dtype) -> Lookup | None:
        if not has_table(feature) or feature.nbytes < LARGE_EXAMPLE_BYTES:
            return None
        values = every_value(feature.dtype).astype(np.float32)

        def table(mean: float) -> np.ndarray:
            with np.errstate(over="ignore"):  # for values that this example does not have
                return (values / np.float32(mean or 1)).astype(dtype, copy=False)

        return Lookup(dtype, table, needs_mean=True)

    def plan(self, chains: Chains, place: Place) -> None:
        from scitfds.transforms.kernels import values
        from scitfds.transforms.passes import Stage

        chain = chains[place.name]
        working, exact = working_type(place.name, chain.dtype), exact_type(chain.dtype)
        chain.look(Stage(values.add_up, exact, exact))
        chain.compute(Stage(values.divide, working, _FLOAT32))
        chain.convert(place.dtype)
