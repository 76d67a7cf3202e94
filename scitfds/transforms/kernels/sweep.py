"""The loop of a `Pass`. It gathers a tile of an example, and hands it from stage to stage."""

import numpy as np

from scitfds.support.jit import LINE_BYTES, inlined, kernel
from scitfds.transforms.kernels.calls import (
    COUNT,
    FIRST,
    KNOWN,
    SHAPE,
    STREAM,
    TOTAL,
    call_mover,
    call_stage,
)
from scitfds.transforms.kernels.draws import fraction, mixed
from scitfds.transforms.kernels.moves import choose, spread

CROP, FLIP, CHOOSE = range(3)
# The columns of a move's row, and of a stage's. Both begin with where their draws come from.
_START, _PURPOSE, _KIND, _AXIS, _LENGTH, _NUMBER = range(6)
_FUNCTION, _TABLE, _SETTINGS = range(2, 5)


@inlined
def _stream(rows: np.ndarray, row: int, draws: np.ndarray, example: int) -> np.uint64:
    key = mixed(mixed(rows[row, _START], draws[0, example]), draws[1, example])
    return mixed(key, rows[row, _PURPOSE])


@kernel
def sweep(
    source: int,
    target: int,
    extents: np.ndarray,
    least: np.ndarray,
    trailing: np.ndarray,
    draws: np.ndarray,
    moves: np.ndarray,
    stages: np.ndarray,
    layout: np.ndarray,
) -> None:
    """The examples lie end to end, at `source` and at `target`.

    Args:
        extents, trailing: The shape of example `n` is `(*extents[n], *trailing)`.
        least: The extents within which a crop must stay.
        draws: The epochs, and the tickets.
        layout: The bytes of a value before and after; the values of a tile; how many last axes
            make a line, which lies in one place; the address of `copy_lines`; and how many stages
            only look at the example, before the others go over it again.
    """
    item, out_item, most, line_axes = layout[0], layout[1], layout[2], layout[3]
    mover, looking = layout[4], layout[5]
    folded, rank = extents.shape[1], extents.shape[1] + len(trailing)
    sizes, strides = np.empty(rank, np.int64), np.empty(rank, np.int64)
    streams, tile = np.empty(len(stages), np.int64), np.empty(SHAPE + rank, np.int64)
    starts, order = np.empty(1, np.int64), np.empty(0, np.int64)
    half = (most * max(8, item) // LINE_BYTES + 1) * LINE_BYTES if len(stages) else 0
    scratch = np.empty((2 * half + LINE_BYTES) // 8, np.int64)
    for n in range(len(extents)):
        start, step = source, item
        for axis in range(rank - 1, -1, -1):
            sizes[axis] = extents[n, axis] if axis < folded else trailing[axis - folded]
            strides[axis] = step
            step *= sizes[axis]
        source += step
        rows, chooser = 0, np.uint64(0)
        for move in range(len(moves)):
            stream, axis = _stream(moves, move, draws, n), rank + moves[move, _AXIS]
            drawn, length = fraction(stream, moves[move, _NUMBER]), moves[move, _LENGTH]
            if moves[move, _KIND] == CROP:
                size = min(sizes[axis], least[n, axis]) if axis < folded else sizes[axis]
                start += int(drawn * (size - length + 1)) * strides[axis]
                sizes[axis] = length
            elif moves[move, _KIND] == CHOOSE:
                rows, chooser, sizes[0] = sizes[0], stream, length
            elif drawn < 0.5:
                start += (sizes[axis] - 1) * strides[axis]
                strides[axis] = -strides[axis]
        lines, width, outer = 1, 1, max(0, rank - line_axes)
        step = -item if outer < rank and strides[outer] < 0 else item
        for axis in range(rank - 1, -1, -1):
            tile[SHAPE + rank - 1 - axis] = sizes[axis]
            if axis == outer - 1 and strides[axis] == width * step and (axis or not rows):
                outer = axis  # its lines follow one another, so they are one
            if axis < outer:
                lines *= sizes[axis]
            else:
                width *= sizes[axis]
        if not lines * width:
            continue
        if len(starts) < lines:
            starts = np.empty(2 * lines, np.int64)
        starts[0], found = start, 1
        for axis in range(outer):
            if rows and not axis:
                if len(order) < rows:
                    order = np.empty(max(rows, 2 * len(order)), np.int64)
                    for row in range(len(order)):
                        order[row] = row
                choose(chooser, rows, starts, sizes[0], order)
                stride = strides[0]
                for row in range(sizes[0]):
                    starts[row] = start + starts[row] * stride
            else:
                spread(starts, found, sizes[axis], strides[axis])
            found *= sizes[axis]
        if not len(stages):
            call_mover(mover, target, starts.ctypes.data, lines, 0, width * step)
        for stage in range(len(stages)):
            if stages[stage, _PURPOSE]:
                streams[stage] = _stream(stages, stage, draws, n)
        tile[TOTAL] = tile[KNOWN] = first = 0
        spare = int(np.int64(scratch.ctypes.data))
        spare += -spare % LINE_BYTES
        at_once = 1 if lines == 1 or width >= most else most // width
        while first < len(stages):
            stop = looking if first < looking else len(stages)
            line = done = 0
            while line < lines:
                some, part = min(at_once, lines - line), min(most, width - done)
                values = starts[line] + done * step
                if some > 1 or step < 0:
                    values, listed = spare, np.int64(starts.ctypes.data) + 8 * line
                    call_mover(mover, values, listed, some, done * step, part * step)
                tile[COUNT], tile[FIRST] = some * part, line * width + done
                for stage in range(first, stop):
                    result = spare + half if values == spare else spare
                    if stage == len(stages) - 1:
                        result = target + tile[FIRST] * out_item
                    tile[STREAM] = streams[stage]
                    entry = np.int64(stages.ctypes.data) + stage * stages.strides[0]
                    function, table = stages[stage, _FUNCTION], stages[stage, _TABLE]
                    call_stage(
                        function, values, result, table, entry + 8 * _SETTINGS, tile.ctypes.data
                    )
                    values = result
                done += part
                if done == width:
                    line, done = line + some, 0
            first = stop
        target += lines * width * out_item
