"""Inflates a one-record file with libdeflate, into a buffer that is used again and again.

`files.only_record` is the plain version. It takes over for anything unusual, errors included.
"""

import ctypes
from typing import cast

import deflate
import numpy as np

from scitfds.storage.tfrecord.framing import FRAME_BYTES, HEADER_BYTES, declared_length, masked_crc

_POINTER, _SIZE = ctypes.c_void_p, ctypes.c_size_t


def _library() -> ctypes.CDLL | None:
    """The C functions behind `deflate`, whose own ones allocate, and ignore trailing streams."""
    try:
        library = ctypes.CDLL(deflate._deflate.__file__)
        library.libdeflate_alloc_decompressor.restype = _POINTER
        library.libdeflate_free_decompressor.argtypes = [_POINTER]
        for function in (
            library.libdeflate_gzip_decompress_ex,
            library.libdeflate_zlib_decompress_ex,
        ):
            function.argtypes = [_POINTER, _POINTER, _SIZE, _POINTER, _SIZE, _POINTER, _POINTER]
    except (AttributeError, OSError):  # a build that hides its symbols
        return None
    return library


LIBRARY = _library()


def inflate_frame(data: np.ndarray, compression: str, out: np.ndarray) -> bool:
    """Whether all of `data` inflated to one sound record that fills `out` exactly."""
    if LIBRARY is None or not (state := LIBRARY.libdeflate_alloc_decompressor()):
        return False
    function = getattr(LIBRARY, f"libdeflate_{compression.lower()}_decompress_ex")
    used = _SIZE()
    try:
        failed = function(
            state, data.ctypes.data, len(data), out.ctypes.data, len(out), ctypes.byref(used), None
        )
    finally:
        LIBRARY.libdeflate_free_decompressor(state)
    return not failed and used.value == len(data) and is_one_frame(out)


def is_one_frame(frame: np.ndarray) -> bool:
    if declared_length(frame[:HEADER_BYTES].tobytes()) != len(frame) - FRAME_BYTES:
        return False
    record = cast(bytes, frame[HEADER_BYTES:-4])  # the CRC takes an array without a copy
    return masked_crc(record) == int.from_bytes(frame[-4:].tobytes(), "little")
