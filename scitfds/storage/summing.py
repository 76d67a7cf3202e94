"""The one pass over a finished shard that gives its hash and its checksums.

Loading Numba would cost a build more than all of its sums do, so it is used only if it is there.
"""

import itertools
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import google_crc32c
import numpy as np
import xxhash

from scitfds.storage.checksums import ShardSums, record_sums
from scitfds.storage.tfrecord.framing import FRAME_BYTES, PIECE_BYTES

# The sums of records take at most one byte in so many, which is 0.45%.
_SHARE = 224
# Those of blocks add 0.1%, where records are large enough to gain from being read in parts.
_BLOCK_BYTES = 4 << 10
LEAST_PARTED_BYTES = 16 << 10
_SUMMED_AT_ONCE = 1 << 12


class Summed(NamedTuple):
    entry: ShardSums
    sums: bytes  # of its records, and then of its blocks


def sum_shard(path: Path, count: int, lengths: Iterable[np.ndarray]) -> Summed:
    """For a TFRecord file of `count` records, with these lengths."""
    mean = max(FRAME_BYTES, path.stat().st_size // max(1, count))
    width = 4 if mean >= 4 * _SHARE else 2
    group, block = -(-width * _SHARE // mean), _BLOCK_BYTES if mean >= LEAST_PARTED_BYTES else 0
    whole, of_sizes = xxhash.xxh3_128(), xxhash.xxh3_64()
    records, blocks = [], [np.zeros(1 if block else 0, "<u4")]
    crcs = np.empty(0, "<u4")  # of the records that have no sum yet
    # Each piece follows the end of the last, for a CRC that lies across the two.
    buffer = np.zeros(4 + PIECE_BYTES, np.uint8)
    word_before = np.ndarray(PIECE_BYTES + 1, "<u4", buffer, strides=(1,))
    with open(path, "rb") as file:
        if hasattr(os, "posix_fadvise"):  # a large shard may have left the page cache
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_SEQUENTIAL)
        for ends in _ends_by_piece(lengths, of_sizes):
            buffer[:4] = buffer[-4:]
            piece = buffer[4:][: file.readinto(buffer[4:].data)]
            whole.update(piece.data)
            if len(ends):
                crcs = np.concatenate([crcs, word_before[ends]])
            if len(crcs) >= _SUMMED_AT_ONCE:
                complete = len(crcs) - len(crcs) % group
                records.append(record_sums(crcs[:complete], group, width))
                crcs = crcs[complete:]
            if block:
                blocks.append(_running_crcs(piece, block, int(blocks[-1][-1])))
    records.append(record_sums(crcs, group, width))
    entry = ShardSums(whole.digest(), 0, of_sizes.intdigest(), group, width, block)
    return _salted(entry, records, blocks)


def sum_static(path: Path) -> Summed:
    """For the file of a static field, which has blocks and no records."""
    whole, blocks = xxhash.xxh3_128(), [np.zeros(1, "<u4")]
    with open(path, "rb") as file:
        while piece := file.read(PIECE_BYTES):
            whole.update(piece)
            crc = int(blocks[-1][-1])
            blocks.append(_running_crcs(np.frombuffer(piece, np.uint8), _BLOCK_BYTES, crc))
    return _salted(ShardSums(whole.digest(), group=1, width=4, block=_BLOCK_BYTES), blocks)


def _salted(entry: ShardSums, *kinds: list[np.ndarray]) -> Summed:
    sums = b"".join(entry.salted(np.concatenate(some)).tobytes() for some in kinds)
    return Summed(entry._replace(sums_digest=xxhash.xxh3_64_intdigest(sums)), sums)


def _ends_by_piece(lengths: Iterable[np.ndarray], digest: xxhash.xxh3_64) -> Iterator[np.ndarray]:
    """For each piece of the file, where frames end in it. Their sizes go into `digest`."""
    ends = np.empty(0, np.int64)
    for some in lengths:
        digest.update((sizes := some.astype("<i8") + FRAME_BYTES).data)
        ends = np.append(ends, sizes.cumsum() + (ends[-1] if len(ends) else 0))
        start = 0
        while len(ends) and ends[-1] > start + PIECE_BYTES:
            inside = ends.searchsorted(start + PIECE_BYTES, "right")
            yield ends[:inside] - start
            ends, start = ends[inside:], start + PIECE_BYTES
        ends -= start
    if len(ends):
        yield ends


def _running_crcs(piece: np.ndarray, block: int, crc: int) -> np.ndarray:
    """The CRC of the file so far, at the end of each block."""
    if "scitfds.storage.tfrecord.frame_kernels" in sys.modules:
        from scitfds.storage.tfrecord.sum_kernels import running_crcs

        return running_crcs(piece, block, crc)
    size = len(piece) - len(piece) % block
    blocks = piece[:size].view(f"V{block}").tolist()
    if size < len(piece):
        blocks.append(piece[size:].tobytes())
    return np.fromiter(itertools.accumulate(blocks, google_crc32c.extend, initial=crc), "<u4")[1:]
