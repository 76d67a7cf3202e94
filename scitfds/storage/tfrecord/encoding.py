"""The wire format of `tf.train.Example`, written a column at a time.

An example is a map from names to lists of bytes, floats or integers. Each function here makes
the entries of that map for one feature, and `records` puts them together.
"""

import dataclasses
import functools
from collections.abc import Iterator, Sequence

import numpy as np

from scitfds.storage.tfrecord.framing import MAX_RECORD_BYTES

Buffer = bytes | memoryview
Entry = tuple[bytes, Buffer]  # the head, and the values, which may be a view of a large array

# The tags of length-delimited fields 1 to 3. In a `Feature`, they say which list it holds.
_FIRST_FIELD, _SECOND_FIELD = b"\x0a", b"\x12"
_BYTES_LIST, _FLOAT_LIST, _INT64_LIST = b"\x0a", b"\x12", b"\x1a"


@dataclasses.dataclass(frozen=True)
class EncodedRecords:
    """Serialized examples, each as pieces to be laid end to end."""

    sizes: np.ndarray
    columns: Sequence[Sequence[Buffer]]

    def __iter__(self) -> Iterator[tuple[Buffer, ...]]:
        return zip(*self.columns, strict=True)


def records(columns: Sequence[Sequence[Buffer]]) -> EncodedRecords:
    """A record for each row of `columns`, whose pieces make up whole entries."""
    sizes = np.sum([np.fromiter(map(len, column), np.int64) for column in columns], axis=0)
    if (largest := int(sizes.max(initial=0))) + 6 > MAX_RECORD_BYTES:
        raise OverflowError(f"an example takes {largest} bytes, over the 2 GiB limit of a record")
    distinct, places = np.unique(sizes, return_inverse=True)
    heads = np.array([_head(_FIRST_FIELD, size) for size in distinct.tolist()], object)
    lengths = np.fromiter(map(len, heads), np.int64)
    return EncodedRecords(sizes + lengths[places], [heads[places].tolist(), *columns])


def raw_bytes(array: np.ndarray) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def bytes_entry(name: str, value: Buffer) -> Entry:
    return _entry_head(name, _BYTES_LIST, len(value)), value


def list_entry(name: str, array: np.ndarray) -> Entry:
    """Strings, floats or integers, each in the list of its kind."""
    if array.dtype.hasobject:
        kind, values = _BYTES_LIST, b"".join(_head(_FIRST_FIELD, len(s)) + s for s in array.flat)
    elif array.dtype.kind == "f":
        kind, values = _FLOAT_LIST, array.astype("<f4").tobytes()
    else:
        matrix, lengths = _varints(array)
        kind, values = _INT64_LIST, matrix[np.arange(matrix.shape[1]) < lengths[:, None]].tobytes()
    return _entry_head(name, kind, len(values), kind != _BYTES_LIST and array.size > 0), values


def bytes_entries(name: str, column: np.ndarray) -> list[np.ndarray]:
    """The raw bytes of each row as its entry, in matrices for `side_by_side`."""
    values = np.ascontiguousarray(column).reshape(len(column), -1).view(np.uint8)
    return _with_heads(name, _BYTES_LIST, values)


def single_int_entries(name: str, column: np.ndarray) -> list[bytes]:
    matrix, lengths = _varints(column)
    entries = np.empty(len(column), object)
    for length in np.unique(lengths).tolist():
        rows = np.flatnonzero(lengths == length)
        entries[rows] = side_by_side(_with_heads(name, _INT64_LIST, matrix[rows, :length]))
    return entries.tolist()


def side_by_side(matrices: Sequence[np.ndarray]) -> np.ndarray:
    """Joins matrices of bytes into one opaque value for each row."""
    width = sum(matrix.shape[1] for matrix in matrices)
    joined = np.concatenate(matrices, axis=1, out=np.empty((len(matrices[0]), width), np.uint8))
    return joined.view(f"V{width}").reshape(-1)


def _with_heads(name: str, kind: bytes, values: np.ndarray) -> list[np.ndarray]:
    head = np.frombuffer(_entry_head(name, kind, values.shape[1]), np.uint8)
    return [np.broadcast_to(head, (len(values), head.size)), values]


@functools.lru_cache(maxsize=4096)
def _entry_head(name: str, kind: bytes, size: int, framed: bool = True) -> bytes:
    """All of a feature's map entry that comes before its `size` bytes of values."""
    key = name.encode()
    head = _head(_FIRST_FIELD, size) if framed else b""
    head = _head(kind, len(head) + size) + head
    head = _head(_SECOND_FIELD, len(head) + size) + head
    head = _head(_FIRST_FIELD, len(key)) + key + head
    return _head(_FIRST_FIELD, len(head) + size) + head


def _head(tag: bytes, size: int) -> bytes:
    """What comes before a field of `size` bytes: its tag, and the size as a varint."""
    head = bytearray(tag)
    while size > 0x7F:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size])


def _varints(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's varint as a row of a matrix, padded on the right, and its length."""
    rest = values.reshape(-1).astype(np.int64).view(np.uint64)
    width = len(_head(b"", int(rest.max(initial=0))))
    matrix, lengths = np.empty((rest.size, width), np.uint8), np.ones(rest.size, np.uint8)
    for place in range(width):
        more = rest > 0x7F
        matrix[:, place] = rest.astype(np.uint8) & 0x7F | more.view(np.uint8) << 7
        lengths += more
        rest = rest >> np.uint64(7)
    return matrix, lengths
