"""Reads the large arrays of a record straight into the batch, in one pass with their CRC.

The plain version reads whole records, checks them, and then copies or looks up their values.
"""

import numba
import numpy as np

from scitfds.loading.kernels.lookup import STREAMED_BYTES, look_up_at, pointer
from scitfds.storage.tfrecord.example_kernels import (
    ENTRY_HEAD_BYTES,
    FIRST_FIELD,
    field,
    number_of,
    values_start,
)
from scitfds.storage.tfrecord.frame_kernels import (
    BAD_CRC,
    BAD_HEADER,
    OK,
    TRUNCATED,
    UNREADABLE,
    crc32c,
    crc_matches,
    declared_length,
    fill,
)
from scitfds.storage.tfrecord.framing import FRAME_BYTES, HEADER_BYTES
from scitfds.support.jit import kernel
from scitfds.transforms.kernels.affine import TERMS, scale

# Where a feature's values go. `stored` is their size in a record, or 0 to leave them there.
# With a `table`, each code of `code_bytes` is looked up and becomes `out_bytes`.
# With `terms`, the float32 results are then scaled, as an `Affine` of `period` columns says.
_FIELDS = ("address", "stored", "table", "code_bytes", "out_bytes", "terms", "period", "run")
SINK = np.dtype([(name, np.int64) for name in _FIELDS])
# Small enough that the CRC and the lookup find the bytes still in the core's own cache.
PIECE_BYTES = 256 << 10
_MOST_AHEAD_BYTES = 32 << 10


@kernel
def _pour(
    fd: int, offset: int, sink: np.void, row: int, piece: np.ndarray, crc: int
) -> tuple[int, int]:
    """Moves one array from the file to its row. Returns the CRC so far, and any fault."""
    stored, table, width = sink["stored"], sink["table"], sink["code_bytes"]
    row_bytes = stored // width * sink["out_bytes"]
    for done in range(0, stored, PIECE_BYTES):
        size = min(PIECE_BYTES, stored - done)
        target = sink["address"] + row * row_bytes + done // width * sink["out_bytes"]
        landing = int(np.int64(piece.ctypes.data)) if table else target
        count = fill(fd, landing, size, offset + done)
        if count < size:
            return crc, UNREADABLE if count < 0 else TRUNCATED
        crc = crc32c(crc, landing, size)
        if table:
            streamed = row_bytes >= STREAMED_BYTES and not sink["terms"]
            look_up_at(landing, width, size // width, table, target, sink["out_bytes"], streamed)
        if sink["terms"]:
            each = width if table else 4
            terms = numba.carray(pointer(sink["terms"]), (TERMS, sink["period"]), np.float32)
            out = numba.carray(pointer(target), size // each, np.float32)
            scale(None, out, done // each, terms, sink["run"])
    return crc, OK


@kernel
def _read_frame(
    fd: int,
    offset: int,
    frame: np.ndarray,
    row: int,
    names: np.ndarray,
    name_ends: np.ndarray,
    kinds: np.ndarray,
    sinks: np.ndarray,
    poured: np.ndarray,
    piece: np.ndarray,
) -> int:
    """Fills `frame`, but for holes where its arrays went to their sinks. Returns any fault."""
    base, size, end = int(np.int64(frame.ctypes.data)), len(frame), len(frame) - 4
    head = ENTRY_HEAD_BYTES + name_ends[-1]
    # With luck, all that is not poured comes before the first array, and in one read.
    ahead = min(max(size - sinks["stored"].sum(), 0), _MOST_AHEAD_BYTES) + head + FRAME_BYTES
    crc, checked, filled, at = 0, HEADER_BYTES, 0, 0
    while True:
        if filled < min(at + head + HEADER_BYTES, size):
            wanted = min(at + ahead, size) - filled
            count = fill(fd, base + filled, wanted, offset + filled)
            if count < wanted:
                return UNREADABLE if count < 0 else TRUNCATED
            filled += wanted
        if at >= end:
            break
        if not at:
            if declared_length(frame, 0) != size - FRAME_BYTES:
                return BAD_HEADER
            at = field(frame, HEADER_BYTES, end, FIRST_FIELD)[0]
            at = end if at < 0 else at
            continue
        inside, at = field(frame, at, end, FIRST_FIELD)
        key, key_end = field(frame, inside, at, FIRST_FIELD)
        if key < 0:  # an unusual record is only read and checked
            at = end
            continue
        number = number_of(frame, key, key_end - key, names, name_ends)
        if number >= 0:
            start = values_start(frame, key_end, at, kinds[number])
            if start >= 0 and 0 < sinks[number]["stored"] == at - start:
                crc = crc32c(crc, base + checked, start - checked)
                crc, fault = _pour(fd, offset + start, sinks[number], row, piece, crc)
                if fault != OK:
                    return fault
                poured[number, row], checked, filled = True, at, max(filled, at)
    crc = crc32c(crc, base + checked, end - checked)
    return OK if crc_matches(crc, frame, end) else BAD_CRC


@kernel
def read_frames(
    fds: np.ndarray,
    offsets: np.ndarray,
    sizes: np.ndarray,
    places: np.ndarray,
    buffer: np.ndarray,
    faults: np.ndarray,
    rows: np.ndarray,
    names: np.ndarray,
    name_ends: np.ndarray,
    kinds: np.ndarray,
    sinks: np.ndarray,
    poured: np.ndarray,
    piece: np.ndarray,
) -> None:
    """Reads and checks each frame whose descriptor is not -1. Sets `poured[feature, row]`."""
    for n in range(len(fds)):
        if fds[n] >= 0:
            frame = buffer[places[n] : places[n] + sizes[n]]
            faults[n] = _read_frame(
                fds[n], offsets[n], frame, rows[n], names, name_ends, kinds, sinks, poured, piece
            )
