"""Makes a `bytes` object of each string. Slicing one at a time is the plain way."""

import numpy as np
from numba import types

from scitfds.support.jit import locked_kernel, store_integer

_new_bytes = types.ExternalFunction("PyBytes_FromStringAndSize", types.intp(types.intp, types.intp))


def as_objects(content: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    objects = np.empty(len(offsets) - 1, object)
    if not _fill(objects.ctypes.data, content.ctypes.data, offsets):
        raise MemoryError
    return objects


@locked_kernel
def _fill(slots: int, content: int, offsets: np.ndarray) -> bool:
    """Each slot held None, which is never freed anyway."""
    for n in range(len(offsets) - 1):
        made = _new_bytes(content + offsets[n], offsets[n + 1] - offsets[n])
        if not made:
            return False
        store_integer(slots + 8 * n, made, 8)
    return True
