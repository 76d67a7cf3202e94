"""The wire format of `tf.train.Example`, written a column at a time.

An example is a map from names to lists of bytes, floats or integers. Each function here makes
the entries of that map for one feature, and `records` puts them together.
"""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TypeGuard, overload

import numpy as np

from scitfds.storage.tfrecord.framing import MAX_RECORD_BYTES
from scitfds.support.machine import is_numba_loaded
from scitfds.support.ragged import offsets_of

Buffer = bytes | memoryview
# A piece of each record. Pieces of one size are the rows of a matrix, which NumPy joins faster.
Pieces = np.ndarray | Sequence[Buffer]

# The tags of length-delimited fields 1 to 3. In a `Feature`, they say which list it holds.
_FIRST_FIELD, _SECOND_FIELD = b"\x0a", b"\x12"
_BYTES_LIST, _FLOAT_LIST, _INT64_LIST = b"\x0a", b"\x12", b"\x1a"

# The kernel repays its set-up for so many records, with at most so many bytes on average.
_LEAST_JOINED, _MOST_JOINED_BYTES = 256, 2 << 10


@dataclasses.dataclass(frozen=True, eq=False)
class _Spans(Sequence[Buffer]):
    """Pieces of one buffer, which become objects only if they are asked for."""

    data: bytes
    starts: np.ndarray
    sizes: np.ndarray

    def __len__(self) -> int:
        return len(self.sizes)

    def __iter__(self) -> Iterator[Buffer]:
        bounds = map(slice, self.starts.tolist(), (self.starts + self.sizes).tolist())
        return map(self.data.__getitem__, bounds)

    @overload
    def __getitem__(self, rows: int) -> Buffer: ...
    @overload
    def __getitem__(self, rows: slice) -> Sequence[Buffer]: ...
    def __getitem__(self, rows: int | slice) -> Buffer | Sequence[Buffer]:
        if isinstance(rows, slice):
            return _Spans(self.data, self.starts[rows], self.sizes[rows])
        return self.data[self.starts[rows] : self.starts[rows] + self.sizes[rows]]


@dataclasses.dataclass(frozen=True)
class EncodedRecords:
    """Serialized examples, each as pieces to be laid end to end."""

    sizes: np.ndarray
    columns: Sequence[Pieces]  # an array has one opaque value for each record

    def __iter__(self) -> Iterator[tuple[Buffer, ...]]:
        return zip(*map(_listed, self.columns), strict=True)

    def joined(self) -> Sequence[Buffer]:
        return _listed(self.columns[0]) if len(self.columns) == 1 else list(map(b"".join, self))

    def end_to_end(self) -> Buffer:
        if len(self.columns) == 1 and _is_matrix(only := self.columns[0]):
            return raw_bytes(only)
        is_short = self.sizes.sum() <= _MOST_JOINED_BYTES * len(self.sizes)
        if is_short and len(self.sizes) >= _LEAST_JOINED and is_numba_loaded():
            return _joined_by_kernel([*map(_spans, self.columns)])
        return b"".join(itertools.chain.from_iterable(self))


def _joined_by_kernel(columns: Sequence[_Spans]) -> Buffer:
    from scitfds.support.joining import join

    sources = [one.starts + np.frombuffer(one.data, np.uint8).ctypes.data for one in columns]
    sizes = np.column_stack([one.sizes for one in columns]).ravel()
    joined = np.empty(sizes.sum(), np.uint8)
    join(joined.ctypes.data, np.column_stack(sources).ravel(), sizes, False)
    return joined.data


def _spans(column: Pieces) -> _Spans:
    if isinstance(column, _Spans):
        return column
    if _is_matrix(column):
        return _cut(column.tobytes(), np.arange(len(column) + 1) * column.itemsize)
    return _cut(b"".join(column), offsets_of(_lengths(column)))


def _cut(data: bytes, edges: np.ndarray) -> _Spans:
    return _Spans(data, edges[:-1], np.diff(edges))


def _listed(column: Pieces) -> Sequence[Buffer]:
    return column.tolist() if isinstance(column, np.ndarray) else column


def records(pieces: Sequence[Pieces]) -> EncodedRecords:
    """A record for each row of `pieces`, which side by side make up whole entries."""
    sizes = np.zeros(len(pieces[0]), np.int64)
    for some in pieces:
        sizes += some.shape[1] if _is_matrix(some) else _lengths(some)
    if (largest := int(sizes.max(initial=0))) + 6 > MAX_RECORD_BYTES:
        raise OverflowError(f"an example takes {largest} bytes, over the 2 GiB limit of a record")
    if sizes.min(initial=largest) == largest:
        head = _head(_FIRST_FIELD, largest)
        first: Pieces = repeated(head, len(sizes))
        sizes += len(head)
    else:
        first = _for_each(sizes, functools.partial(_head, _FIRST_FIELD))
        sizes += _lengths(first)
    columns: list[Pieces] = []
    for are_matrices, group in itertools.groupby([first, *pieces], _is_matrix):
        same: list = list(group)
        columns += [_side_by_side(same)] if are_matrices else same
    return EncodedRecords(sizes, columns)


def _is_matrix(pieces: Pieces) -> TypeGuard[np.ndarray]:
    return isinstance(pieces, np.ndarray)


def raw_bytes(array: np.ndarray) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def bytes_entries_of(name: str, values: Sequence[Buffer]) -> list[Pieces]:
    """An entry for each of `values`, which are not copied."""
    return [_for_each(_lengths(values), functools.partial(_entry_head, name, _BYTES_LIST)), values]


def raw_entries(name: str, flat: np.ndarray, counts: np.ndarray) -> list[Pieces]:
    """A row has the raw bytes of `counts` of `flat`."""
    return bytes_entries_of(name, _cut(flat.tobytes(), offsets_of(counts) * flat.itemsize))


def list_entries(name: str, flat: np.ndarray, counts: np.ndarray) -> list[Pieces]:
    """Strings, floats or integers, each in the list of its kind. A row has `counts` of `flat`."""
    edges = offsets_of(counts)
    if flat.dtype.hasobject:
        strings = flat.tolist()
        heads = _for_each(_lengths(strings), functools.partial(_head, _FIRST_FIELD))
        kind, data = _BYTES_LIST, b"".join(map(operator.add, heads, strings))
        edges = offsets_of(_lengths(heads) + _lengths(strings))[edges]
    elif flat.dtype.kind == "f":
        kind, data, edges = _FLOAT_LIST, flat.astype("<f4").tobytes(), 4 * edges
    else:
        matrix, lengths = _varints(flat)
        kind, data = _INT64_LIST, matrix[np.arange(matrix.shape[1]) < lengths[:, None]].tobytes()
        edges = offsets_of(lengths)[edges]

    def head(size: int) -> bytes:
        return _entry_head(name, kind, size, kind != _BYTES_LIST and size > 0)

    return [_for_each(np.diff(edges), head), _cut(data, edges)]


def _lengths(pieces: Pieces) -> np.ndarray:
    if isinstance(pieces, _Spans):
        return pieces.sizes
    return np.fromiter(map(len, pieces), np.int64, len(pieces))


def _for_each(sizes: np.ndarray, head: Callable[[int], bytes]) -> Sequence[Buffer]:
    if len(sizes) < _LEAST_JOINED or sizes.max() > _MOST_JOINED_BYTES:
        each = sizes.tolist()
        return [*map({size: head(size) for size in set(each)}.__getitem__, each)]
    distinct = np.flatnonzero(table := np.bincount(sizes))
    heads, table[distinct] = _spans([*map(head, distinct.tolist())]), np.arange(len(distinct))
    return _Spans(heads.data, heads.starts[places := table[sizes]], heads.sizes[places])


def bytes_entries(name: str, column: np.ndarray) -> list[np.ndarray]:
    """The raw bytes of each row as its entry."""
    values = np.ascontiguousarray(column).reshape(len(column), -1).view(np.uint8)
    return _with_heads(name, _BYTES_LIST, values)


def single_int_entries(name: str, column: np.ndarray) -> Sequence[Pieces]:
    matrix, lengths = _varints(column)
    if lengths.min() == matrix.shape[1]:
        return _with_heads(name, _INT64_LIST, matrix)
    sizes, starts = lengths.astype(np.int64), np.arange(len(matrix)) * matrix.shape[1]
    heads = _for_each(sizes, functools.partial(_entry_head, name, _INT64_LIST))
    return [heads, _Spans(matrix.tobytes(), starts, sizes)]


def _side_by_side(matrices: Sequence[np.ndarray]) -> np.ndarray:
    """Joins matrices of bytes into one opaque value for each row."""
    width = sum(matrix.shape[1] for matrix in matrices)
    joined = np.concatenate(matrices, axis=1, out=np.empty((len(matrices[0]), width), np.uint8))
    return joined.view(f"V{width}").reshape(-1)


def _with_heads(name: str, kind: bytes, values: np.ndarray) -> list[np.ndarray]:
    return [repeated(_entry_head(name, kind, values.shape[1]), len(values)), values]


def repeated(piece: bytes, count: int) -> np.ndarray:
    return np.ndarray((count, len(piece)), np.uint8, piece, strides=(0, 1))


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
    if width == 1:
        return rest.astype(np.uint8)[:, None], np.ones(rest.size, np.uint8)
    matrix, lengths = np.empty((rest.size, width), np.uint8), np.ones(rest.size, np.uint8)
    for place in range(width):
        more = rest > 0x7F
        matrix[:, place] = rest.astype(np.uint8) & 0x7F | more.view(np.uint8) << 7
        lengths += more
        rest = rest >> np.uint64(7)
    return matrix, lengths
