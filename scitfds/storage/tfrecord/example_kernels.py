"""Compiled parsing of `tf.train.Example` bytes. `examples` is the plain version."""

import numpy as np

from scitfds.support.jit import copy_bytes, inlined, kernel, store_integer

# The tag of each kind of list, and of any message's first and second field.
BYTES_LIST, FLOAT_LIST, INT64_LIST = 0x0A, 0x12, 0x1A
FIRST_FIELD, _SECOND_FIELD = 0x0A, 0x12
# From the start of a map entry to its values, leaving out the key itself.
ENTRY_HEAD_BYTES = 30
_REMEMBERED_KEYS = 4096


@kernel
def field(buffer: np.ndarray, at: int, end: int, tag: int) -> tuple[int, int]:
    """Where the content of the length-delimited field at `at` starts and ends, or (-1, -1)."""
    if at < 0 or at >= end or buffer[at] != tag:
        return -1, -1
    length = 0
    for place in range(min(5, end - at - 1)):
        byte = int(np.int64(buffer[at + 1 + place]))
        length |= (byte & 0x7F) << (7 * place)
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
def number_of(
    buffer: np.ndarray, key: int, size: int, names: np.ndarray, name_ends: np.ndarray
) -> int:
    """Which of the names, laid end to end, a key is. -1 if none."""
    for number in range(len(name_ends) - 1):
        name = name_ends[number]
        if name_ends[number + 1] - name == size and _same(buffer, key, names, name, size):
            return number
    return -1


@kernel
def values_start(buffer: np.ndarray, key_end: int, entry_end: int, kind: int) -> int:
    """Where the one string, or the packed numbers, that fill the rest of an entry begin, or -1."""
    at = key_end
    for level, tag in enumerate((_SECOND_FIELD, kind, FIRST_FIELD)):
        if level == 2 and at == entry_end and kind != BYTES_LIST:  # a list of no numbers
            break
        at, end = field(buffer, at, entry_end, tag)
        if end != entry_end:
            return -1
    return at


@kernel
def locate(
    buffer: np.ndarray,
    starts: np.ndarray,
    lengths: np.ndarray,
    names: np.ndarray,
    name_ends: np.ndarray,
    kinds: np.ndarray,
    spans: np.ndarray,
    unusual: np.ndarray,
) -> None:
    """Sets `spans[feature, record]` to the start and length of the feature's packed values.

    Marks as `unusual` a record in another wire form, or that lacks a feature or has it twice.
    """
    # Records mostly list their keys in one order, so what matched at a place is tried first.
    seen = np.empty((min(_REMEMBERED_KEYS, 2 * len(kinds) + 64), 3), np.int64)
    remembered = 0
    for record in range(len(starts)):
        for number in range(len(kinds)):
            spans[number, record, 0] = -1
        end = starts[record] + lengths[record]
        at, features_end = field(buffer, starts[record], end, FIRST_FIELD)
        entry = found = 0
        sound = features_end == end
        while sound and at < end:
            inside, at = field(buffer, at, end, FIRST_FIELD)
            key, key_end = field(buffer, inside, at, FIRST_FIELD)
            if key < 0 or field(buffer, key_end, at, _SECOND_FIELD)[1] != at:
                sound = False
                break
            size = key_end - key
            is_known = entry < remembered and seen[entry, 1] == size
            if is_known and _same(buffer, key, buffer, seen[entry, 0], size):
                number = seen[entry, 2]
            else:
                number = number_of(buffer, key, size, names, name_ends)
                if entry < len(seen):
                    seen[entry, 0], seen[entry, 1], seen[entry, 2] = key, size, number
                    remembered = max(remembered, entry + 1)
            entry += 1
            if number >= 0:
                start = values_start(buffer, key_end, at, kinds[number])
                sound = start >= 0 and spans[number, record, 0] < 0
                spans[number, record, 0], spans[number, record, 1] = start, at - start
                found += 1
        unusual[record] = not sound or found != len(kinds)


@kernel
def _varints(
    buffer: np.ndarray, start: int, stop: int, target: int, width: int, count: int
) -> bool:
    """To integers of `width` bytes at the address `target`. False unless there are `count`."""
    done = value = shift = 0
    for at in range(start, stop):
        if done == count or shift > 63:
            return False
        byte = int(np.int64(buffer[at]))
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            store_integer(target + done * width, value, width)
            done, value, shift = done + 1, 0, 0
    return done == count and not shift


@inlined
def _moved(buffer: np.ndarray, start: int, length: int, target: int, size: int, width: int) -> bool:
    """A span's values to `size` bytes at the address `target`. False if they are not that many."""
    if width:
        return _varints(buffer, start, start + length, target, width, size // width)
    if length == size:
        copy_bytes(target, np.int64(buffer.ctypes.data) + start, size)
    return length == size


@kernel
def extract(
    buffer: np.ndarray,
    spans: np.ndarray,
    targets: np.ndarray,
    row_bytes: np.ndarray,
    int_bytes: np.ndarray,
    skipped: np.ndarray,
    unusual: np.ndarray,
) -> None:
    """Writes each feature's values to its rows, which lie end to end from the address `targets`.

    A feature with `int_bytes` is varints, to become little-endian integers of that size. One
    without `row_bytes` is passed over. Marks as `unusual` a record with too few or many values.
    """
    for number in range(len(targets)):
        size, width = row_bytes[number], int_bytes[number]
        for row in range(spans.shape[1] if size else 0):
            if not (unusual[row] or skipped[number, row]):
                start, length = spans[number, row, 0], spans[number, row, 1]
                target = targets[number] + row * size
                unusual[row] = not _moved(buffer, start, length, target, size, width)


@kernel
def measure(
    buffer: np.ndarray, spans: np.ndarray, varying: np.ndarray, offsets: np.ndarray
) -> bool:
    """Sets the `offsets` of features whose length varies, each of which is a row of `varying`.

    False if a record holds a part of an item, or of a step along the varying axis.
    """
    for n in range(len(varying)):
        number, item_bytes, width, step_items = varying[n]
        offsets[n, 0] = 0
        for row in range(spans.shape[1]):
            start, size = spans[number, row, 0], spans[number, row, 1]
            if width:
                count = 0
                for byte in buffer[start : start + size]:
                    count += byte < 0x80
                size = count * width
            if size % (item_bytes * step_items):
                return False
            offsets[n, row + 1] = offsets[n, row] + size // item_bytes
    return True


@kernel
def extract_varying(
    buffer: np.ndarray,
    spans: np.ndarray,
    varying: np.ndarray,
    offsets: np.ndarray,
    targets: np.ndarray,
) -> bool:
    """Writes what `measure` has counted. False if a number is malformed."""
    for n in range(len(varying)):
        number, item_bytes, width, _ = varying[n]
        for row in range(spans.shape[1]):
            target = targets[n] + offsets[n, row] * item_bytes
            size = (offsets[n, row + 1] - offsets[n, row]) * item_bytes
            start, length = spans[number, row, 0], spans[number, row, 1]
            if not _moved(buffer, start, length, target, size, width):
                return False
    return True
