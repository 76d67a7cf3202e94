"""Compiled decoding of `tf.train.Example` bytes. `plain_decoding` is the plain version."""

import numpy as np

from scitfds.support.jit import kernel

BYTES_LIST, FLOAT_LIST, INT64_LIST = 0x0A, 0x12, 0x1A
FIRST_FIELD, _SECOND_FIELD = 0x0A, 0x12
_REMEMBERED_KEYS = 4096


@kernel
def field(buffer: np.ndarray, at: int, end: int, tag: int) -> tuple[int, int]:
    """Where the content of the length-delimited field at `at` starts and ends, or (-1, -1)."""
    if at < 0 or at >= end or buffer[at] != tag:
        return -1, -1
    length = 0
    for place in range(min(5, end - at - 1)):
        byte = np.int64(buffer[at + 1 + place])
        length |= (byte & 0x7F) << (7 * place)  # type: ignore[assignment]
        if byte < 0x80:
            start = at + 2 + place
            return (start, start + length) if start + length <= end else (-1, -1)
    return -1, -1


@kernel
def _same(left: np.ndarray, at: int, right: np.ndarray, other: int, size: int) -> bool:
    place = 0
    while place < size and left[at + place] == right[other + place]:
        place += 1
    return place == size


@kernel
def locate(
    buffer: np.ndarray,
    starts: np.ndarray,
    lengths: np.ndarray,
    names: np.ndarray,
    name_ends: np.ndarray,
    kinds: np.ndarray,
    spans: np.ndarray,
) -> int:
    """Sets `spans[feature, record]` to the start and length of the feature's packed values.

    Takes only the usual wire form. Returns the first record in another, or one that lacks a
    feature; otherwise -1.
    """
    # Records mostly list their keys in one order, so what matched at a place is tried first.
    seen = np.full((_REMEMBERED_KEYS if len(starts) > 1 else 0, 3), -1, np.int64)
    for record in range(len(starts)):
        end = starts[record] + lengths[record]
        at, features_end = field(buffer, starts[record], end, FIRST_FIELD)
        if features_end != end:
            return record
        for slot in range(len(kinds)):
            spans[slot, record, 0] = -1
        entry = 0
        while at < end:
            inside, at = field(buffer, at, end, FIRST_FIELD)
            key, key_end = field(buffer, inside, at, FIRST_FIELD)
            value, value_end = field(buffer, key_end, at, _SECOND_FIELD)
            if value < 0 or value_end != at:
                return record
            size, slot, kept = key_end - key, -1, entry < len(seen)
            if kept and seen[entry, 1] == size and _same(buffer, key, buffer, seen[entry, 0], size):
                slot = seen[entry, 2]
            else:
                for other in range(len(kinds)):
                    name = name_ends[other]
                    if name_ends[other + 1] - name == size and _same(
                        buffer, key, names, name, size
                    ):
                        slot = other
                        break
                if kept:
                    seen[entry, 0], seen[entry, 1], seen[entry, 2] = key, size, slot
            entry += 1
            if slot >= 0:
                values, list_end = field(buffer, value, at, kinds[slot])
                start, stop = field(buffer, values, at, FIRST_FIELD)
                if list_end != at or stop != at:
                    return record
                spans[slot, record, 0], spans[slot, record, 1] = start, stop - start
        for slot in range(len(kinds)):
            if spans[slot, record, 0] < 0:
                return record
    return -1


@kernel
def copy_rows(buffer: np.ndarray, spans: np.ndarray, out: np.ndarray) -> int:
    """Copies each span to a row of bytes. Returns the first of another length, or -1."""
    for row in range(len(spans)):
        if spans[row, 1] != out.shape[1]:
            return row
        source, target = buffer[spans[row, 0] :], out[row]
        for place in range(len(target)):
            target[place] = source[place]
    return -1


@kernel
def decode_varints(buffer: np.ndarray, spans: np.ndarray, out: np.ndarray) -> int:
    """Fills each int64 row from its span. Returns the first of another length, or -1."""
    for row in range(len(spans)):
        count = value = shift = 0
        for at in range(spans[row, 0], spans[row, 0] + spans[row, 1]):
            if count == out.shape[1] or shift > 63:
                return row
            byte = np.int64(buffer[at])
            value |= (byte & 0x7F) << shift  # type: ignore[assignment]
            shift += 7
            if byte < 0x80:
                out[row, count] = value
                count, value, shift = count + 1, 0, 0
        if count != out.shape[1] or shift:
            return row
    return -1
