"""Moves many short records without Python for each. `spilled_records` has the plain way."""

import ctypes

import llvmlite.binding
import numpy as np
from isal import isal_zlib
from numba import types

from scitfds.support.jit import copy_bytes, kernel

# Some builds of `isal` hide the C library's symbols.
_function = getattr(ctypes.CDLL(isal_zlib.__file__), "crc32_gzip_refl", None)
IS_USABLE = _function is not None
llvmlite.binding.add_symbol("scitfds_crc32", ctypes.cast(_function or 0, ctypes.c_void_p).value)
_crc32 = types.ExternalFunction(
    "scitfds_crc32", types.uint32(types.uint32, types.int64, types.int64)
)


@kernel
def pick(
    source: int, starts: np.ndarray, sizes: np.ndarray, target: int, checks: np.ndarray
) -> None:
    """Copies the records end to end to `target`, and fills in their CRCs."""
    for n in range(len(starts)):
        copy_bytes(target, source + starts[n], sizes[n])
        checks[n] = _crc32(np.uint32(0), target, sizes[n])
        target += sizes[n]
