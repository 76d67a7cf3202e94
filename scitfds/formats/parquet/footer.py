"""What a footer says of its row groups, read from its Thrift bytes.

pyarrow has the same facts, but `RowGroupMetaData.column` and `ColumnChunkMetaData.statistics` let
C++ exceptions escape where a footer is damaged, which aborts the process.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TypeAlias

# A struct is a dict by the numbers that parquet.thrift gives its fields.
ThriftValue: TypeAlias = int | bytes | list["ThriftValue"] | dict[int, "ThriftValue"]
# The types of Thrift's compact protocol.
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET = range(1, 11)
_STRUCT = 12
_TAIL_BYTES = 8  # the footer's length, and the magic


class ColumnChunk(NamedTuple):
    """One of Parquet's flat columns, in one row group."""

    num_values: int
    uncompressed_bytes: int
    counts_no_nulls: bool
    is_elsewhere: bool  # in another file


def row_groups(path: Path) -> Iterator[tuple[int, list[ColumnChunk]]]:
    """Each with its number of rows. Raises `ValueError` for damage."""
    with open(path, "rb") as file:
        file.seek(-_TAIL_BYTES, os.SEEK_END)
        length = int.from_bytes(file.read(4), "little")
        file.seek(-_TAIL_BYTES - length, os.SEEK_END)
        thrift = _Thrift(file.read(length))
    try:
        groups = thrift.struct()[4]
    except (LookupError, RecursionError) as error:
        raise ValueError("its footer cannot be parsed") from error
    for group in groups if isinstance(groups, list) else [groups]:
        match group:
            case {1: list(chunks), 3: int(num_rows)}:
                yield num_rows, [*map(_chunk, chunks)]
            case _:
                raise ValueError("its footer does not describe a row group")


def _chunk(fields: ThriftValue) -> ColumnChunk:
    if isinstance(fields, dict) and isinstance(described := fields.get(3), dict):
        num_values, size, statistics = described.get(5), described.get(6), described.get(12)
        if isinstance(num_values, int) and isinstance(size, int):
            no_nulls = isinstance(statistics, dict) and statistics.get(3) == 0
            return ColumnChunk(num_values, size, no_nulls, bool(fields.get(1)))
    raise ValueError("its footer does not describe a column")


class _Thrift:
    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    def struct(self) -> dict[int, ThriftValue]:
        fields, number = dict[int, ThriftValue](), 0
        while header := self._byte():
            number = number + (header >> 4) if header >> 4 else self._signed()
            kind = header & 15
            fields[number] = kind == _TRUE if kind in (_TRUE, _FALSE) else self._value(kind)
        return fields

    def _value(self, kind: int) -> ThriftValue:
        if _I16 <= kind <= _I64:
            return self._signed()
        if kind == _STRUCT:
            return self.struct()
        if kind in (_BINARY, _DOUBLE):
            size = self._unsigned() if kind == _BINARY else 8
            if (end := self._at + size) > len(self._data):
                raise IndexError(end)
            self._at = end
            return self._data[end - size : end]
        if kind in (_LIST, _SET):
            count, item = divmod(self._byte(), 16)
            return [self._value(item) for _ in range(self._unsigned() if count == 15 else count)]
        if kind <= _BYTE:
            return self._byte()
        raise KeyError(kind)  # Parquet has no maps

    def _byte(self) -> int:
        self._at += 1
        return self._data[self._at - 1]

    def _unsigned(self) -> int:
        value = shift = 0
        while (byte := self._byte()) & 128:
            value, shift = value | (byte & 127) << shift, shift + 7
        return value | byte << shift

    def _signed(self) -> int:
        value = self._unsigned()
        return (value >> 1) ^ -(value & 1)
