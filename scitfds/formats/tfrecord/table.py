"""TFRecord files as tables, for `inspect` and `convert`."""

import bisect
import dataclasses
import itertools
import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from scitfds.formats.parts import Field
from scitfds.formats.stamps import stamp_of
from scitfds.formats.tables import listed
from scitfds.formats.tfrecord import files
from scitfds.formats.tfrecord.columns import ExampleColumn
from scitfds.formats.tfrecord.keys import KeyCensus, count_keys, map_files
from scitfds.formats.tfrecord.layouts import Schema, likely_layout, schema_of
from scitfds.formats.tfrecord.options import RecordOptions
from scitfds.support.types import Json

# Up to this much on disk, every record is read to decide the features.
WHOLE_SURVEY_BYTES = 128 << 20
RANGE_BYTES = 32 << 20
_BLOCK_BYTES = 4 << 20
_BLOCK_ROWS = 4096
_UNFORESEEN = "Use --scan_all to infer the features from every record, or correct --spec."
# Records at which reading can start, each with its offset, and then the number of records.
SeekPoints = tuple[tuple[int, int], ...]


@dataclasses.dataclass
class RecordTable:
    path: Path
    columns: dict[str, ExampleColumn]
    marks: SeekPoints
    fields: dict[str, Field]
    metadata: dict[str, Json]
    notices: list[str]
    skipped: dict[str, str]

    def __post_init__(self) -> None:
        self.num_rows, self.stamps = self.marks[-1][0], (stamp_of(self.path),)

    def ranges(self) -> list[tuple[int, int]]:
        return list(itertools.pairwise(number for number, _ in self.marks))

    def read(self, start: int, stop: int) -> Iterator[dict[str, np.ndarray]]:
        known = {key for column in self.columns.values() for key in column.keys}
        rows, size = [], 0
        for number, record in enumerate(self._records(start, stop), start):
            rows.append(self._row(number, record, known))
            size += len(record)
            if size >= _BLOCK_BYTES or len(rows) == _BLOCK_ROWS or number == stop - 1:
                by_column = zip(self.columns.items(), zip(*rows, strict=True), strict=True)
                yield {name: _stacked(column, values) for (name, column), values in by_column}
                rows, size = [], 0

    def _records(self, start: int, stop: int) -> Iterator[bytes]:
        path = os.fspath(self.path)
        if self.num_rows == 1:  # which may only have been assumed
            yield from [files.only_record(path)][start:stop]
            return
        first, offset = self.marks[bisect.bisect(self.marks, start, key=lambda m: m[0]) - 1]
        records = itertools.islice(files.read_records(path, first, offset), start - first, None)
        for number in range(start, stop):
            if (record := next(records, None)) is None:
                raise files.bad_record(path, number, "is gone: the file has changed")
            yield record

    def _row(self, number: int, record: bytes, known: set[str]) -> list[np.ndarray]:
        lists = files.parse(os.fspath(self.path), number, record)
        try:
            if new := lists.keys() - known:
                raise ValueError(f"has {listed(sorted(new))}, which the sampled records lack")
            return [column.value(lists) for column in self.columns.values()]
        except ValueError as error:
            raise files.bad_record(os.fspath(self.path), number, str(error), _UNFORESEEN) from error


def _stacked(column: ExampleColumn, values: Sequence[np.ndarray]) -> np.ndarray:
    return np.fromiter(values, object, len(values)) if column.is_ragged else np.stack(values)


def _marks(path: str) -> SeekPoints:
    can_seek = files.compression_of(path) == files.PLAIN
    marks, number, position = [(0, 0)], 0, 0
    for size in files.frame_sizes(path):
        if can_seek and position - marks[-1][1] >= RANGE_BYTES:
            marks.append((number, position))
        number, position = number + 1, position + size
    return (*marks, (number, position)) if number else ((0, 0),)


def _is_small(paths: Sequence[str]) -> bool:
    totals = itertools.accumulate(os.path.getsize(p) if os.path.exists(p) else 0 for p in paths)
    return all(total <= WHOLE_SURVEY_BYTES for total in totals)


def open_tables(paths: Sequence[str], options: RecordOptions) -> list[RecordTable]:
    found = count_keys(paths, whole=options.scan_all or _is_small(paths))
    schema = schema_of(found, options)
    one: SeekPoints = ((0, 0), (1, 0))
    marks = [one] * len(paths) if found.stands_for_all else map_files(_marks, paths)
    fields = {name: Field(c.dtype, c.full_shape) for name, c in schema.columns.items()}
    notices = list(_notices(found, options, schema))
    return [
        RecordTable(Path(path), schema.columns, own, fields, schema.metadata, notices, {})
        for path, own in zip(paths, marks, strict=True)
    ]


def _notices(found: KeyCensus, options: RecordOptions, schema: Schema) -> Iterator[str]:
    compressions = " or ".join(sorted(name or "uncompressed" for name in found.compressions))
    yield f"The records are tf.train.Example, in {compressions} files."
    if not found.is_complete:
        yield (
            f"The features come from a sample of {found.records:,} records. One that differs "
            "stops the conversion; --scan_all reads them all first."
        )
    likely = None if options.layout else likely_layout(found)
    if likely:
        yield f"The keys match a built-in layout. To decode them, add --layout {likely}."
    for name, column in schema.columns.items():
        seen = found.keys.get(column.keys[0])
        if (absent := found.records - (seen.records if seen else 0)) > 0:
            stand_in = "an empty list" if column.default is None else repr(column.default)
            yield f"'{name}' is absent from {absent:,} records, where it reads as {stand_in}."
        opaque = column.dtype.hasobject and not column.shape and column.keys == (name,)
        unexplained = opaque and not likely and name not in options.spec
        if unexplained and seen and seen.is_binary and len(seen.sizes) == 1:
            (size,) = seen.sizes
            flag = shlex.quote(f"{name}=uint8[{size}]")
            yield (
                f"'{name}' is raw bytes, {size:,} in each record, and is kept so. To get numbers, "
                f"give their type and shape, as in --spec {flag}."
            )
