"""Decodes only a part of a JPEG, with libjpeg-turbo. `images.decode_rgb` is the plain version."""

import ctypes
import importlib.util

import numpy as np

# From turbojpeg.h, version 3.
_DECOMPRESS, _SUBSAMPLING, _RGB = 1, 4, 0
_BLOCK_WIDTHS = dict(enumerate((8, 16, 16, 8, 8, 32, 8)))  # by kind of subsampling


class _Region(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int) for name in ("left", "top", "width", "height")]


def _library() -> ctypes.CDLL | None:
    """The C functions behind the package `turbojpeg`, whose own ones cannot crop."""
    spec = importlib.util.find_spec("turbojpeg")
    try:
        # Letting go of the GIL would cost the short calls more than they take.
        library = ctypes.PyDLL(origin := str(spec and spec.origin))
        library.tj3Decompress8 = ctypes.CDLL(origin).tj3Decompress8  # type: ignore[attr-defined]
        handle, number, data = ctypes.c_void_p, ctypes.c_int, (ctypes.c_char_p, ctypes.c_size_t)
        library.tj3Init.restype = handle
        library.tj3DecompressHeader.argtypes = [handle, *data]
        library.tj3Get.argtypes = [handle, number]
        library.tj3SetCroppingRegion.argtypes = [handle, _Region]
        library.tj3Decompress8.argtypes = [handle, *data, ctypes.c_void_p, number, number]
        library.tj3Destroy.argtypes = [handle]
    except (AttributeError, OSError):  # it has wheels only for some platforms
        return None
    return library


LIBRARY = _library()


def decode_part(data: bytes, top: int, left: int, height: int, width: int) -> np.ndarray | None:
    """RGB pixels. None for anything unusual, such as CMYK, another format or a damaged file."""
    if LIBRARY is None or not (handle := LIBRARY.tj3Init(_DECOMPRESS)):
        return None
    try:
        if LIBRARY.tj3DecompressHeader(handle, data, len(data)):
            return None
        # Decoding can begin only at the edge of a block.
        spare = left % _BLOCK_WIDTHS.get(LIBRARY.tj3Get(handle, _SUBSAMPLING), 1)
        pixels = np.empty((height, spare + width, 3), np.uint8)
        if LIBRARY.tj3SetCroppingRegion(handle, _Region(left - spare, top, spare + width, height)):
            return None
        failed = LIBRARY.tj3Decompress8(handle, data, len(data), pixels.ctypes.data, 0, _RGB)
    finally:
        LIBRARY.tj3Destroy(handle)
    return None if failed else pixels[:, spare:]
