"""Opening a Parquet file, and streaming some of its columns."""

import contextlib
import copy
import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from scitfds.errors import SourceError, reading
from scitfds.formats.blocks import BLOCK_BYTES, MAX_BLOCK_ROWS
from scitfds.formats.contents import REPLACE_IT, hollowness
from scitfds.formats.describers import describe_each
from scitfds.formats.parquet.footer import row_groups
from scitfds.formats.parquet.leaves import ListPlace, ParquetLeaf, leaves_of
from scitfds.formats.stamps import stamp_of

# Without a buffer, Arrow reads a row group's whole column at once. Each column has its own.
_BUFFER_BYTES = 1 << 16
# While Arrow decodes a value, it also holds its levels and a wider copy.
_BYTES_PER_VALUE = 16
# The top-level columns of some rows, by their places in the schema.
ArrowColumns = dict[int, pa.Array]


@contextlib.contextmanager
def open_file(path: Path, int96_unit: str = "ns") -> Iterator[pq.ParquetFile]:
    # Given a name, pyarrow would also take it for a URL, and fail on one that is not UTF-8.
    with reading(path), pa.OSFile(bytes(path)) as source, explained(path):
        yield pq.ParquetFile(
            source,
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            coerce_int96_timestamp_unit=int96_unit,
            page_checksum_verification=True,
        )


@contextlib.contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError) as error:
        if isinstance(error, OSError) and error.errno:  # the system's, not Arrow's
            raise
        reason = " ".join(str(error).split())[:300]
        cause = f"it is damaged, cut short, encrypted or not Parquet ({reason})"
        raise SourceError(path, cause, REPLACE_IT) from error


@dataclasses.dataclass(frozen=True)
class RowGroup:
    place: int
    start: int
    stop: int
    nbytes: int  # roughly, while it is decoded

    @property
    def batch_rows(self) -> int:
        return max(1, min(MAX_BLOCK_ROWS, BLOCK_BYTES * (self.stop - self.start) // self.nbytes))


class Layout:
    """What a file's footer says."""

    def __init__(self, path: Path, int96_unit: str) -> None:
        self.path, self.int96_unit, self.stamp = path, int96_unit, stamp_of(path)
        with open_file(path, int96_unit) as file:
            footer, self.leaves = file.metadata, list(leaves_of(file.schema_arrow, {}))
            groups, stored = list(row_groups(path)), range(footer.num_columns)
            if any(len(chunks) != len(stored) for _, chunks in groups):
                raise ValueError("a row group does not have the columns of its schema")
            # A group that is counted short would lose rows without a word.
            if sum(rows for rows, _ in groups) < footer.num_rows:
                raise ValueError("its row groups do not have the rows that its footer counts")
            self.key_values: dict[bytes, bytes] = footer.metadata or {}
            self.int96 = {n for n in stored if footer.schema.column(n).physical_type == "INT96"}
        self.maybe_null: set[int] = set()  # by `ParquetLeaf.stored`
        self.groups: list[RowGroup] = []
        self.num_rows = 0
        # Of each column that lies in a list: its mean number of values in a row of each group.
        self.densities = {leaf.stored: set[float]() for leaf in self.leaves if leaf.free_lists}
        for place, (rows, chunks) in enumerate(groups):
            if any(chunk.is_elsewhere for chunk in chunks):
                cause = "it only sums up other Parquet files"
                raise SourceError(path, cause, "Point at the folder that holds them.")
            self.maybe_null.update(n for n in stored if not chunks[n].counts_no_nulls)
            sizes = (max(c.uncompressed_bytes, c.num_values * _BYTES_PER_VALUE) for c in chunks)
            if rows > 0:
                for column, some in self.densities.items():
                    some.add(chunks[column].num_values / rows)
                start, self.num_rows = self.num_rows, self.num_rows + rows
                self.groups.append(RowGroup(place, start, self.num_rows, max(1, sum(sizes))))
        if error := hollowness([path], "it", self.num_rows, REPLACE_IT):
            raise error

    def with_fixed_lists(self, fixed: Mapping[ListPlace, int]) -> "Layout":
        layout = copy.copy(self)
        with open_file(self.path, self.int96_unit) as file:
            layout.leaves = list(leaves_of(file.schema_arrow, fixed))
        return layout

    def stored_columns(self, leaves: Iterable[ParquetLeaf]) -> dict[int, int]:
        """Parquet's flat columns, each with its top-level one, that `leaves` need."""
        wanted = {leaf.column for leaf in leaves}
        return {leaf.stored: leaf.column for leaf in self.leaves if leaf.column in wanted}

    def scan(self, leaves: Iterable[ParquetLeaf], int96_unit: str = "") -> Iterator[ArrowColumns]:
        if stored := self.stored_columns(leaves):
            with open_file(self.path, int96_unit or self.int96_unit) as file:
                for group in self.groups:
                    yield from batches(file, group, stored)


def batches(
    file: pq.ParquetFile, group: RowGroup, stored: dict[int, int]
) -> Iterator[ArrowColumns]:
    """One row group at a time, since Arrow cannot join the nested dictionaries of two."""
    rows, places = group.stop - group.start, list(dict.fromkeys(stored.values()))
    # `ParquetFile.iter_batches` picks columns by names, which may repeat or hold dots.
    for batch in file.reader.iter_batches(group.batch_rows, [group.place], [*stored], False):
        rows -= batch.num_rows
        yield dict(zip(places, batch.columns, strict=True))
    if rows:
        raise ValueError(f"row group {group.place} does not have the rows that its footer counts")


def layouts_of(paths: Sequence[Path]) -> list[Layout]:
    """Arrow wraps Spark's INT96 times outside 1678 to 2262 around, unless asked for `us`."""
    layouts = describe_each(functools.partial(Layout, int96_unit="ns"), paths)
    if all(np.array_equal(ns // 1000, us) for one in layouts for ns, us in _int96_times(one)):
        return layouts
    for layout in layouts:
        # Both sides wrap around alike.
        if not all(np.array_equal(ns, us * 1000) for ns, us in _int96_times(layout)):
            cause = "int64 cannot hold both its nanoseconds and INT96 times outside 1678 to 2262"
            raise SourceError(layout.path, cause, "Write the times again, as microseconds.")
    return [Layout(path, "us") for path in paths]


def _int96_times(layout: Layout) -> Iterator[list[np.ndarray]]:
    """The same times in nanoseconds and in microseconds."""
    times = [leaf for leaf in layout.leaves if leaf.stored in layout.int96 and not leaf.is_lengths]
    for pair in zip(layout.scan(times, "ns"), layout.scan(times, "us"), strict=True):
        for leaf in times:
            both = (leaf.flat(batch[leaf.column])[0].drop_null() for batch in pair)
            yield [some.view(pa.int64()).to_numpy() for some in both]
