"""Conversions between types. NumPy is slow at those of half precision."""

import functools

import numpy as np

from scitfds.transforms.kernels import values as kernels
from scitfds.transforms.passes import Pass, Stage

FLOAT32 = np.dtype(np.float32)
# By name: from float32, and back.
_HALVES = {
    "float16": (kernels.to_float16, kernels.from_float16),
    "bfloat16": (kernels.to_bfloat16, kernels.from_bfloat16),
}
# For fewer, starting a pass takes longer than it saves.
_LEAST_VALUES = 1 << 13
_NO_DRAWS = np.empty((2, 0), np.int64)


def has_kernels(dtype: np.dtype) -> bool:
    is_known = (dtype.kind in "biuf" and dtype.itemsize <= 8) or dtype.name in _HALVES
    return is_known and dtype.isnative


def conversion(given: np.dtype, wanted: np.dtype) -> list[Stage]:
    if given == wanted:
        return []
    if given.name in _HALVES:
        return [Stage(_HALVES[given.name][1], given, FLOAT32), *conversion(FLOAT32, wanted)]
    if wanted.name in _HALVES:
        return [*conversion(given, FLOAT32), Stage(_HALVES[wanted.name][0], FLOAT32, wanted)]
    return [Stage(kernels.convert, given, wanted)]


def convert(values: np.ndarray, out: np.ndarray) -> None:
    """`out[...] = values`, for a contiguous `out` of the same shape and another type."""
    _pass(values.dtype, out.dtype).fill(values, out, _NO_DRAWS)


def as_type(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """`values.astype(dtype)`."""
    if values.dtype != FLOAT32 or dtype != np.float16 or values.size < _LEAST_VALUES:
        return values.astype(dtype)
    convert(values, out := np.empty(values.shape, dtype))
    is_infinite = (out.view(np.uint16) & 0x7FFF) == 0x7C00
    return values.astype(dtype) if is_infinite.any() else out  # NumPy warns of an overflow


@functools.cache
def _pass(given: np.dtype, wanted: np.dtype) -> Pass:
    return Pass((), given, stages=conversion(given, wanted))
