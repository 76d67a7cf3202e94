"""How many rows of a source are read at a time."""

from collections.abc import Sequence

# Large enough to hide the cost of opening a file, small enough to keep every core busy.
BLOCK_BYTES = 32 << 20
# A block may grow to this to stay chunk-aligned. Past it, chunks are inflated more than once.
MAX_BLOCK_BYTES = 256 << 20
# Each row costs some hundred bytes of Python objects on its way into a record.
MAX_BLOCK_ROWS = 1 << 15


def block_ranges(sizes: Sequence[tuple[int, int]], start: int, stop: int) -> list[tuple[int, int]]:
    """Cuts rows into `(start, stop)` blocks, on the chunk boundaries of the largest array.

    `sizes` has, for each array, the bytes in a row and the rows in a chunk.
    """
    per_row = max(1, sum(row_bytes for row_bytes, _ in sizes))
    _, chunk_rows = max(sizes, key=lambda size: size[0])
    chunk_rows = min(chunk_rows, max(1, MAX_BLOCK_BYTES // per_row))
    step = max(1, min(BLOCK_BYTES // per_row, MAX_BLOCK_ROWS) // chunk_rows) * chunk_rows
    firsts = range(start - start % step, stop, step) if start < stop else ()
    return [(max(first, start), min(first + step, stop)) for first in firsts]
