"""Compiled reading of TFRecord frames. `scitfds.tfrecord` is the plain version."""

import ctypes
from typing import Any

import google_crc32c
import llvmlite.binding
import numpy as np
from numba import types

from scitfds.storage.tfrecord.framing import FRAME_BYTES, HEADER_BYTES
from scitfds.support.jit import kernel

OK, TRUNCATED, BAD_HEADER, BAD_CRC, UNREADABLE = range(5)
CAUSES = {
    TRUNCATED: "is truncated",
    BAD_HEADER: "has a corrupt header",
    BAD_CRC: "is corrupt: its CRC does not match",
    UNREADABLE: "cannot be read: the file system reports an error",
}
# Small enough that the CRC finds the bytes still in the core's own cache.
_PIECE_BYTES = 256 << 10
_SCAN_BYTES = 64 << 10


@ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_uint32, ctypes.c_void_p, ctypes.c_size_t)
def _crc_through_python(crc: int, address: int, size: int) -> int:
    return google_crc32c.extend(crc, ctypes.string_at(address, size))


def _crc_function() -> Any:
    try:
        return ctypes.CDLL(google_crc32c._crc32c.__file__).crc32c_extend
    except (AttributeError, OSError):  # a build that hides the C library's symbols
        return _crc_through_python


llvmlite.binding.add_symbol("scitfds_crc32c", ctypes.cast(_crc_function(), ctypes.c_void_p).value)
_crc32c = types.ExternalFunction(
    "scitfds_crc32c", types.uint32(types.uint32, types.int64, types.int64)
)
_pread = types.ExternalFunction(
    "pread", types.int64(types.int32, types.int64, types.int64, types.int64)
)


@kernel
def _little_endian(buffer: np.ndarray, at: int, size: int) -> int:
    value = 0
    for place in range(size):
        value |= np.int64(buffer[at + place]) << (8 * place)  # type: ignore[assignment]
    return value


@kernel
def _matches(crc: int, buffer: np.ndarray, at: int) -> bool:
    wide = np.int64(crc)
    return ((wide >> 15 | wide << 17) + 0xA282EAD8) & 0xFFFFFFFF == _little_endian(buffer, at, 4)


@kernel
def _fill(fd: int, address: int, size: int, offset: int) -> int:
    """Reads until `size` bytes or the end of the file. Returns their number, or -1."""
    done = failures = 0
    while done < size:
        count = _pread(np.int32(fd), address + done, size - done, offset + done)
        if count == 0:
            break
        if count > 0:
            done += count
        elif (failures := failures + 1) > 3:  # a signal can fail a read that would work
            return -1
    return done


@kernel
def read_frames(
    fds: np.ndarray, offsets: np.ndarray, sizes: np.ndarray, buffer: np.ndarray, places: np.ndarray
) -> tuple[int, int]:
    """Reads framed records to their places in `buffer`, and checks both CRCs of each.

    Passes over those whose descriptor is -1. Returns the first bad record and why, or (-1, OK).
    """
    base = np.int64(buffer.ctypes.data)
    filled = 0  # the buffer holds what is needed up to here
    for n in range(len(fds)):
        if fds[n] < 0:
            continue
        start, end = places[n], places[n] + sizes[n]
        filled = max(filled, start)
        stop, last = end, n
        while filled < end and last + 1 < len(fds) and stop - start < _PIECE_BYTES:
            last += 1  # neighbours in both the file and the buffer come in the same read
            follows = offsets[last] == offsets[n] + stop - start and places[last] == stop
            if fds[last] != fds[n] or not follows:
                break
            stop += sizes[last]
        crc, checked = np.uint32(0), start + HEADER_BYTES
        while True:
            if filled < end:
                wanted = min(stop - filled, 2 * _PIECE_BYTES)
                count = _fill(fds[n], base + filled, wanted, offsets[n] + filled - start)
                if count <= 0:
                    return n, UNREADABLE if count < 0 else TRUNCATED
                filled += count
            ready = min(filled, end - 4)
            if ready > checked:
                crc, checked = _crc32c(crc, base + checked, ready - checked), ready
            if filled >= end:
                break
        length_crc = _crc32c(np.uint32(0), base + start, 8)
        if not _matches(length_crc, buffer, start + 8):
            return n, BAD_HEADER
        if _little_endian(buffer, start, 8) != sizes[n] - FRAME_BYTES:
            return n, BAD_HEADER
        if not _matches(crc, buffer, end - 4):
            return n, BAD_CRC
    return -1, OK


@kernel
def scan_frames(fd: int, position: int, file_size: int, ends: np.ndarray) -> tuple[int, int]:
    """Notes where records end, from their headers, until `ends` is full or the file is over.

    Returns how many it found, and why it stopped.
    """
    window = np.empty(_SCAN_BYTES, np.uint8)
    base = np.int64(window.ctypes.data)
    first = held = length = 0
    for n in range(len(ends)):
        if position == file_size:
            return n, OK
        if position + HEADER_BYTES > first + held:
            wanted = _SCAN_BYTES if length < _SCAN_BYTES // 8 else HEADER_BYTES
            first, held = position, _fill(fd, base, wanted, position)
            if held < HEADER_BYTES:
                return n, UNREADABLE if held < 0 else TRUNCATED
        at = position - first
        length = _little_endian(window, at, 8)
        if not _matches(_crc32c(np.uint32(0), base + at, 8), window, at + 8):
            return n, BAD_HEADER
        if not 0 <= length <= file_size - position - FRAME_BYTES:
            return n, TRUNCATED
        position += length + FRAME_BYTES
        ends[n] = position
    return len(ends), OK
