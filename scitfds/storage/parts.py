"""Any range of a record's bytes, checked by the blocks that hold it."""

import numpy as np

from scitfds.storage.blocks import Blocks
from scitfds.storage.indexing import RecordIndex
from scitfds.storage.records import LendBuffer, Records, Selection, fresh
from scitfds.storage.stores import ByteStore, Ranges, read_again
from scitfds.storage.tfrecord import sum_kernels
from scitfds.storage.tfrecord.framing import FRAME_BYTES, HEADER_BYTES


def block_bytes(index: RecordIndex) -> np.ndarray:
    """For each of its files. 0 where only a whole record can be checked."""
    return index.blocks.sizes if index.blocks else np.zeros_like(index.shards)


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
    for index, rows, frames, slots in selection.frames(indices):
        stop = np.minimum(stops[slots], frames.sizes - FRAME_BYTES)
        start = frames.offsets + HEADER_BYTES + np.minimum(starts[slots], stop)
        stop += frames.offsets + HEADER_BYTES
        block = block_bytes(index)[frames.files]
        is_whole, unit = block == 0, np.maximum(block, 1)
        ends = index.bases[frames.files + 1] - index.bases[frames.files]
        low = np.where(is_whole, frames.offsets, start - start % unit)
        sizes = np.where(is_whole, frames.sizes, np.minimum(stop + -stop % unit, ends) - low)
        spans = Ranges(frames.files, low, sizes, total + sizes.cumsum() - sizes)
        places[slots], lengths[slots] = spans.places + start - low, stop - start
        found.append((index, rows, spans, is_whole))
        total += int(sizes.sum())
    buffer = scratch(total)
    for index, rows, spans, is_whole in found:
        if is_whole.any():
            index.read(rows[is_whole], spans.some(is_whole), buffer, rows[is_whole])
            rows, spans = rows[~is_whole], spans.some(~is_whole)
        if index.blocks and len(rows):
            _read_blocks(index, index.blocks, rows, spans, buffer)
    return Records(buffer, places, lengths)


def _read_blocks(
    index: RecordIndex, blocks: Blocks, rows: np.ndarray, spans: Ranges, buffer: np.ndarray
) -> None:
    def read(store: ByteStore, chosen: np.ndarray | slice) -> np.ndarray:
        some = spans.some(chosen)
        store.fill(some, buffer, faults := np.zeros_like(some.files))
        around = before[chosen], after[chosen]
        sum_kernels.check_blocks(buffer, some.places, some.sizes, *around, faults)
        return faults

    index.confirm_offsets(spans.files)
    before, after = blocks.crcs_around(spans)
    faults = read(index.store, slice(None))
    read_again(index.store, faults, spans.some, read)
    index.refuse(rows, faults)
