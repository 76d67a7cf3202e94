"""Compiled reading of TFRecord frames. `framing` is the plain version."""

import ctypes

import google_crc32c
import llvmlite.binding
import numpy as np
from isal import isal_zlib
from llvmlite import ir
from numba import types
from numba.core.typing import Context
from numba.extending import intrinsic

from scitfds.storage.tfrecord import framing
from scitfds.storage.tfrecord.framing import FRAME_BYTES, HEADER_BYTES, MAX_RECORD_BYTES
from scitfds.support.jit import Intrinsic, emitting, inlined, kernel

OK, TRUNCATED, BAD_HEADER, BAD_CRC, UNREADABLE, OTHER_BUILD = range(6)
CAUSES = {
    TRUNCATED: framing.TRUNCATED,
    BAD_HEADER: framing.BAD_HEADER,
    BAD_CRC: framing.BAD_CRC,
    UNREADABLE: "cannot be read: the file system reports an error",
    OTHER_BUILD: framing.OTHER_BUILD,
}
_SCAN_BYTES = 64 << 10
_MOST_CRC_BYTES = 1 << 30  # the C function takes an int
_ONES = 0xFFFFFFFF


@ctypes.CFUNCTYPE(ctypes.c_uint32, ctypes.c_void_p, ctypes.c_int, ctypes.c_uint32)
def _crc_through_python(address: int, size: int, state: int) -> int:
    return google_crc32c.extend(state ^ _ONES, ctypes.string_at(address, size)) ^ _ONES


try:  # ISA-L picks the best code for the processor. Python's `isal` holds it, but has no CRC32C.
    _crc_function = ctypes.CDLL(isal_zlib.__file__).crc32_iscsi
except (AttributeError, OSError):  # a build that hides the C library's symbols
    _crc_function = _crc_through_python  # type: ignore[assignment]
CRC_IS_NATIVE = _crc_function is not _crc_through_python

llvmlite.binding.add_symbol("scitfds_iscsi", ctypes.cast(_crc_function, ctypes.c_void_p).value)
_iscsi = types.ExternalFunction(
    "scitfds_iscsi", types.uint32(types.int64, types.int32, types.uint32)
)
_pread = types.ExternalFunction(
    "pread", types.int64(types.int32, types.int64, types.int64, types.int64)
)


@kernel
def crc32c(crc: int, address: int, size: int) -> int:
    state = np.uint32(crc ^ _ONES)
    for done in range(0, size, _MOST_CRC_BYTES):
        state = _iscsi(address + done, np.int32(min(size - done, _MOST_CRC_BYTES)), state)
    return int(np.int64(state)) ^ _ONES


@inlined
def little_endian(buffer: np.ndarray, at: int, size: int) -> int:
    value = 0
    for place in range(size):
        value |= int(np.int64(buffer[at + place])) << (8 * place)
    return value


@intrinsic
def word(_: Context, address: types.Type) -> Intrinsic:
    """The unsigned 32 bits at an address."""

    def write(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
        pointer = builder.inttoptr(address, ir.IntType(32).as_pointer())
        return builder.zext(builder.load(pointer, align=1), ir.IntType(64))

    return emitting(types.int64(types.int64), write)


@inlined
def _masked(crc: int) -> int:
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & _ONES


@kernel
def crc_matches(crc: int, buffer: np.ndarray, at: int) -> bool:
    return _masked(crc) == little_endian(buffer, at, 4)


@kernel
def declared_length(buffer: np.ndarray, at: int) -> int:
    """What the header at `at` says, or -1 if it is corrupt."""
    crc = crc32c(0, int(np.int64(buffer.ctypes.data)) + at, 8)
    return little_endian(buffer, at, 8) if crc_matches(crc, buffer, at + 8) else -1


@kernel
def fill(fd: int, address: int, size: int, offset: int) -> int:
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
def find_frames(
    starts: np.ndarray,
    firsts: np.ndarray,
    rows: np.ndarray,
    place: int,
    files: np.ndarray,
    offsets: np.ndarray,
    sizes: np.ndarray,
    places: np.ndarray,
) -> int:
    """Fills the last four for `rows`. Returns the first whose size is impossible, or -1."""
    for n in range(len(rows)):
        file, beyond = 0, len(firsts) - 1
        while beyond - file > 1:
            middle = (file + beyond) // 2
            file, beyond = (middle, beyond) if firsts[middle] <= rows[n] else (file, middle)
        files[n], offsets[n] = file, starts[rows[n]] - starts[firsts[file]]
        sizes[n], places[n] = starts[rows[n] + 1] - starts[rows[n]], place
        if not FRAME_BYTES <= sizes[n] <= MAX_RECORD_BYTES + FRAME_BYTES:
            return n
        place += sizes[n]
    return -1


@kernel
def read_ranges(
    fds: np.ndarray,
    offsets: np.ndarray,
    sizes: np.ndarray,
    places: np.ndarray,
    buffer: np.ndarray,
    faults: np.ndarray,
) -> None:
    """Reads each range whose descriptor is not -1, neighbours in one call."""
    first = 0
    while first < len(fds):
        stop, size = first + 1, sizes[first]
        while stop < len(fds) and fds[stop] == fds[first]:
            if offsets[stop] != offsets[first] + size or places[stop] != places[first] + size:
                break
            stop, size = stop + 1, size + sizes[stop]
        if fds[first] >= 0:
            address = int(np.int64(buffer.ctypes.data)) + places[first]
            count = fill(fds[first], address, size, offsets[first])
            for n in range(first, stop):
                if places[n] + sizes[n] > places[first] + count:
                    faults[n] = UNREADABLE if count < 0 else TRUNCATED
        first = stop


@kernel
def frame_fault(address: int, size: int, sound: int) -> tuple[int, int]:
    """Checks both CRCs. Returns any fault, and `sound` for the next call, whose first is 0.

    That stands for the last header that was right: most are the same, and need no CRC again.
    """
    length = size - FRAME_BYTES
    if word(address) != length or word(address + 4):
        return BAD_HEADER, sound
    header = ~(length << 32 | word(address + 8))
    if header != sound and _masked(crc32c(0, address, 8)) != word(address + 8):
        return BAD_HEADER, sound
    is_whole = _masked(crc32c(0, address + HEADER_BYTES, length)) == word(address + size - 4)
    return OK if is_whole else BAD_CRC, header


@kernel
def check_frames(
    buffer: np.ndarray, places: np.ndarray, sizes: np.ndarray, faults: np.ndarray
) -> None:
    """Checks each frame that has no fault yet."""
    base, sound = int(np.int64(buffer.ctypes.data)), 0
    for n in range(len(places)):
        if faults[n] == OK:
            faults[n], sound = frame_fault(base + places[n], sizes[n], sound)


@kernel
def scan_frames(fd: int, position: int, file_size: int, ends: np.ndarray) -> tuple[int, int]:
    """Notes where records end, from their headers, until `ends` is full or the file is over.

    Returns how many it found, and why it stopped.
    """
    window = np.empty(_SCAN_BYTES, np.uint8)
    base = int(np.int64(window.ctypes.data))
    first = held = length = 0
    for n in range(len(ends)):
        if position == file_size:
            return n, OK
        if position + HEADER_BYTES > first + held:
            wanted = _SCAN_BYTES if length < _SCAN_BYTES // 8 else HEADER_BYTES
            first, held = position, fill(fd, base, wanted, position)
            if held < HEADER_BYTES:
                return n, UNREADABLE if held < 0 else TRUNCATED
        length = declared_length(window, position - first)
        if length < 0:
            return n, BAD_HEADER
        if length > file_size - position - FRAME_BYTES:
            return n, TRUNCATED
        position += length + FRAME_BYTES
        ends[n] = position
    return len(ends), OK
