"""Columns of values to serialized `tf.train.Example`s.

The records parse to the same protos as TFDS's own and have the same sizes. They differ in being
made a column at a time, without copies of large arrays, and with their fields in a fixed order.
"""

import functools
from collections.abc import Sequence
from typing import Any

import deflate
import numpy as np
import tensorflow_datasets as tfds

from scitfds.building.checks import MisfitError, conform_column
from scitfds.storage.tfrecord.framing import MAX_RECORD_BYTES
from scitfds.tf import tfds_private
from scitfds.tf.leaves import Leaf, leaves_of

Buffer = bytes | bytearray | memoryview
# Either bytes or, where they are large, tuples of pieces to be written end to end.
Records = list[Any]

# Past this, joining the pieces of a record costs more than writing them one by one.
_JOIN_LIMIT = 32 << 10
_BYTES_LIST, _FLOAT_LIST, _INT64_LIST = b"\x0a", b"\x12", b"\x1a"
_FIRST_FIELD, _SECOND_FIELD = b"\x0a", b"\x12"


def compress(data: Any) -> bytes:
    # Level 1 of libdeflate is about twenty times as fast as zlib's default, and a tenth larger.
    return bytes(deflate.zlib_compress(data, 1))


def raw_bytes(array: np.ndarray) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


class Encoder:
    def __init__(self, features: Any) -> None:
        self.leaves = leaves_of(features)
        self._stock = {
            leaf: tfds.features.FeaturesDict({leaf.name: leaf.feature})
            for leaf in self.leaves
            if leaf.storage is None
        }

    def encode(self, columns: Sequence[Any]) -> Records:
        """One record for each row of `columns`, which are in the order of `self.leaves`."""
        fixed: list[np.ndarray] = []  # a matrix for each feature whose entries have one size
        varying: list[Sequence[Buffer]] = []
        for leaf, given in zip(self.leaves, columns, strict=True):
            column = conform_column(leaf, given)
            if leaf.storage == "bytes" and 0 < leaf.nbytes <= _JOIN_LIMIT:
                fixed += _fixed_entries(leaf, np.ascontiguousarray(column))
            elif leaf.storage == "ints" and leaf.count == 1:
                varying.append(_single_int_entries(leaf, np.asarray(column).reshape(-1)))
            elif leaf.storage is None:
                varying.append([self._stock_entries(leaf, value) for value in column])
            else:
                varying += zip(*(_entry(leaf, value) for value in column), strict=True)
        if fixed:
            varying.insert(0, _side_by_side(fixed).tolist())
        return _records(varying)

    def _stock_entries(self, leaf: Leaf, value: Any) -> bytes:
        features = self._stock[leaf]
        try:
            encoded = features.encode_example({leaf.name: value})
            example = tfds_private.example_serializer(features).get_tf_example(encoded)
        except Exception as error:  # TFDS raises whatever its decoders do
            cause = " ".join(str(error).split())[:300]
            raise MisfitError(f"feature '{leaf.name}': {cause}") from None
        return example.features.SerializeToString(deterministic=True)


def _records(columns: Sequence[Sequence[Buffer]]) -> Records:
    sizes = np.sum([np.fromiter(map(len, column), np.int64) for column in columns], axis=0)
    largest = int(sizes.max(initial=0))
    if largest + 6 > MAX_RECORD_BYTES:
        raise MisfitError(f"an example takes {largest} bytes, over the 2 GiB limit of a record")
    heads = {size: _FIRST_FIELD + _varint(size) for size in np.unique(sizes).tolist()}
    records = zip(map(heads.__getitem__, sizes.tolist()), *columns, strict=True)
    if largest > _JOIN_LIMIT:
        return list(records)
    return list(map(b"".join, records))


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])


def _varints(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's varint as a row of a matrix, padded on the right, and its length."""
    rest = values.reshape(-1).astype(np.int64).view(np.uint64)
    width = len(_varint(int(rest.max(initial=0))))
    matrix, lengths = np.empty((rest.size, width), np.uint8), np.ones(rest.size, np.uint8)
    for place in range(width):
        more = rest > 0x7F
        matrix[:, place] = rest.astype(np.uint8) & 0x7F | more.view(np.uint8) << 7
        lengths += more
        rest = rest >> np.uint64(7)
    return matrix, lengths


@functools.lru_cache(maxsize=4096)
def _entry_head(name: str, kind: bytes, size: int, framed: bool = True) -> bytes:
    """All of a feature's map entry that comes before its `size` bytes of values."""
    key = name.encode()
    head = _FIRST_FIELD + _varint(size) if framed else b""
    head = kind + _varint(len(head) + size) + head
    head = _SECOND_FIELD + _varint(len(head) + size) + head
    head = _FIRST_FIELD + _varint(len(key)) + key + head
    return _FIRST_FIELD + _varint(len(head) + size) + head


def _entry(leaf: Leaf, value: np.ndarray) -> tuple[bytes, Buffer]:
    values: Buffer
    kind, framed = _BYTES_LIST, True
    if leaf.storage == "bytes":
        values = raw_bytes(value)
    elif leaf.storage == "zlib":
        values = compress(raw_bytes(value))
    elif leaf.storage == "strings":
        values = b"".join(_FIRST_FIELD + _varint(len(text)) + text for text in value.flat)
        framed = False
    elif leaf.storage == "floats":
        kind, values, framed = _FLOAT_LIST, raw_bytes(value.astype("<f4")), value.size > 0
    else:
        matrix, lengths = _varints(value)
        values = matrix[np.arange(matrix.shape[1]) < lengths[:, None]].tobytes()
        kind, framed = _INT64_LIST, value.size > 0
    return _entry_head(leaf.name, kind, len(values), framed), values


def _fixed_entries(leaf: Leaf, column: np.ndarray) -> list[np.ndarray]:
    head = np.frombuffer(_entry_head(leaf.name, _BYTES_LIST, leaf.nbytes), np.uint8)
    rows = len(column)
    return [np.broadcast_to(head, (rows, head.size)), column.reshape(rows, -1).view(np.uint8)]


def _single_int_entries(leaf: Leaf, column: np.ndarray) -> list[bytes]:
    matrix, lengths = _varints(column)
    entries = np.empty(len(column), object)
    for length in np.unique(lengths).tolist():
        rows = np.flatnonzero(lengths == length)
        head = np.frombuffer(_entry_head(leaf.name, _INT64_LIST, length), np.uint8)
        heads = np.broadcast_to(head, (rows.size, head.size))
        entries[rows] = _side_by_side([heads, matrix[rows, :length]]).astype(object)
    return entries.tolist()


def _side_by_side(matrices: Sequence[np.ndarray]) -> np.ndarray:
    """Joins matrices of bytes into one opaque value for each row."""
    width = sum(matrix.shape[1] for matrix in matrices)
    joined = np.concatenate(matrices, axis=1, out=np.empty((len(matrices[0]), width), np.uint8))
    return joined.view(f"V{width}").reshape(-1)
