"""Compiled undoing of HDF5's gzip, shuffle and Fletcher-32 filters. HDF5 is the plain version."""

import ctypes

import deflate
import llvmlite.binding
import numpy as np
from numba import types

from scitfds.formats.direct.box_kernels import end_of_chunk, scatter
from scitfds.formats.direct.boxes import FLETCHER, GZIP
from scitfds.storage.tfrecord.frame_kernels import fill, little_endian
from scitfds.support.jit import copy_bytes, inlined, kernel

_SUM_BYTES = 4
_MODULUS = 0xFFFF
_SUMMED_WORDS = 256  # their weighted sum fits 32 bits
_ADDRESS = types.int64
_FUNCTIONS = ("alloc_decompressor", "zlib_decompress", "free_decompressor")

try:  # the C functions behind `deflate`
    _library = ctypes.CDLL(deflate._deflate.__file__)
    for _name in _FUNCTIONS:
        _function = ctypes.cast(getattr(_library, f"libdeflate_{_name}"), ctypes.c_void_p)
        llvmlite.binding.add_symbol(f"scitfds_{_name}", _function.value)
    CAN_INFLATE = True
except (AttributeError, OSError):  # a build that hides its symbols
    CAN_INFLATE = False
_allocate = types.ExternalFunction("scitfds_alloc_decompressor", _ADDRESS())
_inflate = types.ExternalFunction("scitfds_zlib_decompress", types.int32(*[_ADDRESS] * 6))
_free = types.ExternalFunction("scitfds_free_decompressor", types.void(_ADDRESS))


@kernel
def _has_its_sum(data: np.ndarray) -> bool:
    """Fletcher-32 of big-endian words, with a last odd byte as the high one, follows them."""
    size = len(data) - _SUM_BYTES
    words, low, high = data[: size - size % 2].view(np.uint16), 0, 0
    for first in range(0, len(words), _SUMMED_WORDS):
        some, plain, weighted = words[first : first + _SUMMED_WORDS], np.uint32(0), np.uint32(0)
        for n in range(len(some)):
            plain = np.uint32(plain + some[n])
            weighted = np.uint32(weighted + np.uint32(len(some) - n) * some[n])
        low, high = (
            (low + int(plain)) % _MODULUS,
            (high + len(some) * low + int(weighted)) % _MODULUS,
        )
    if size % 2:
        low += int(data[size - 1])
        high += low
    # In this modulus, to swap the bytes of a word is to multiply it by 256.
    return (256 * low - little_endian(data, size, 2)) % _MODULUS == 0 and (
        256 * high - little_endian(data, size + 2, 2)
    ) % _MODULUS == 0


@inlined
def _interleave(planes: np.ndarray, items: np.ndarray, count: int, item: int) -> None:
    for n in range(np.uint64(count)):
        for place in range(item):
            at = np.uint64(place)
            items[n * np.uint64(item) + at] = planes[at * np.uint64(count) + n]


@kernel
def _unshuffle(planes: np.ndarray, items: np.ndarray, item: int) -> None:
    count = len(planes) // item
    if item == 4:
        _interleave(planes, items, count, 4)
    elif item == 2:
        _interleave(planes, items, count, 2)
    elif item == 8:
        _interleave(planes, items, count, 8)
    else:
        _interleave(planes, items, count, item)
    for n in range(count * item, len(planes)):
        items[n] = planes[n]


@kernel
def read_filtered(
    fd: int,
    places: np.ndarray,
    filters: np.ndarray,
    visits: np.ndarray,
    boxes: np.ndarray,
    geometry: np.ndarray,
    item: int,
    chunk_bytes: int,
) -> bool:
    """`places` has the offset, size and skipped filters of each visit's chunks.

    A visit may be to a band of several chunks, which are then laid end to end.
    """
    room, width = chunk_bytes + len(filters) * _SUM_BYTES, places.shape[1]
    for visit in range(len(places)):
        for column in range(width):
            room = max(room, places[visit, column, 1])
    data, spare = np.empty(room, np.uint8), np.empty(room, np.uint8)
    band, inflated = np.empty(width * chunk_bytes * (width > 1), np.uint8), np.zeros(1, np.int64)
    inflater, first, column = _allocate(), 0, 0
    while inflater and first < len(visits):
        size, slot = places[first, column, 1], np.int64(band.ctypes.data) + column * chunk_bytes
        found = np.int64(data.ctypes.data)
        if fill(fd, int(found), size, places[first, column, 0]) != size:
            break
        for stage in range(len(filters) - 1, -1, -1):
            if size <= 0 or places[first, column, 2] >> stage & 1:
                continue
            if filters[stage] == FLETCHER:
                size = size - _SUM_BYTES if size > _SUM_BYTES and _has_its_sum(data[:size]) else 0
                continue
            source, found, most = found, np.int64(spare.ctypes.data), room
            if filters[stage] == GZIP:
                if width > 1 and stage == 0:
                    found, most = slot, chunk_bytes
                failed = _inflate(
                    inflater, source, size, found, most, np.int64(inflated.ctypes.data)
                )
                size = 0 if failed else inflated[0]
            else:
                _unshuffle(data[:size], spare, item)
            data, spare = spare, data
        if size != chunk_bytes:
            break
        if width > 1:
            if found != slot:
                copy_bytes(int(slot), int(found), size)
            found = np.int64(band.ctypes.data)
        column = (column + 1) % width
        if column == 0:
            stop = end_of_chunk(visits, first)
            scatter(int(found), visits[first:stop], boxes, geometry, item)
            first = stop
    _free(inflater)
    return first == len(visits)
