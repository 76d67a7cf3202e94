"""Any parts of records, checked by the blocks that hold them."""

import numpy as np

from scitfds.storage.indexing import RecordIndex
from scitfds.storage.line_readers import CheckedLines, LineReader
from scitfds.storage.records import LendBuffer, Located, Records, Selection, fresh
from scitfds.storage.stores import Ranges
from scitfds.storage.tfrecord.framing import FRAME_BYTES, HEADER_BYTES
from scitfds.support.buffers import address_of
from scitfds.support.lines import Lines


def block_bytes(index: RecordIndex) -> np.ndarray:
    """For each of its files. 0 where only a whole record can be checked."""
    return index.blocks.sizes if index.blocks else np.zeros_like(index.shards)


def checked_lines(index: RecordIndex) -> CheckedLines:
    return CheckedLines(index.store, np.diff(index.bases), index.blocks)


def read_lines(records: Located, reader: LineReader, lines: Lines) -> None:
    """A box in each of the records, whose shards have blocks."""
    records.owner.confirm_offsets(records.frames.files)
    records.owner.refuse(records.rows, reader.read(records.frames.files, lines))


def read_parts(
    selection: Selection,
    indices: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    scratch: LendBuffer = fresh,
) -> Records:
    """`record[starts[n] : stops[n]]` of each `indices[n]`, for bounds that are not negative.

    Only the blocks that a part touches are read, or its whole record if the shard has no blocks.
    """
    found, total = [], 0
    places, lengths = np.empty((2, len(indices)), np.int64)
    for records in selection.frames(indices):
        index, _, frames, slots = records
        stop = np.minimum(stops[slots], frames.sizes - FRAME_BYTES)
        start = np.minimum(starts[slots], stop)
        is_whole = block_bytes(index)[frames.files] == 0
        skipped = np.where(is_whole, 0, HEADER_BYTES + start)
        sizes = np.where(is_whole, frames.sizes, stop - start)
        spans = Ranges(
            frames.files, frames.offsets + skipped, sizes, total + sizes.cumsum() - sizes
        )
        places[slots], lengths[slots] = spans.places + HEADER_BYTES + start - skipped, stop - start
        found.append((records._replace(frames=spans), is_whole))
        total += int(sizes.sum())
    buffer = scratch(total)
    for records, is_whole in found:
        if is_whole.any():
            index, rows, spans, _ = records.some(is_whole)
            index.read(rows, spans, buffer, rows)
            records = records.some(~is_whole)
        if len(records.rows):
            _, offsets, sizes, within = records.frames
            lines = Lines.single(offsets, sizes, address_of(buffer) + within)
            read_lines(records, checked_lines(records.owner), lines)
    return Records(buffer, places, lengths)
