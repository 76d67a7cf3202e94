"""Gathers an example's values through crops, flips and a random choice of its rows."""

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing import Context
from numba.extending import intrinsic

from scitfds.support.jit import Intrinsic, copy_bytes, emitting, inlined, kernel
from scitfds.transforms.kernels.draws import fraction


@inlined
def choose(stream: np.uint64, rows: int, chosen: np.ndarray, count: int, order: np.ndarray) -> None:
    """Draws `count` of `rows` by Fisher and Yates. Once all are taken, they repeat.

    `order` counts up from 0, and is left so, which takes no time for the rows that are not drawn.
    """
    distinct = min(rows, count)
    for n in range(distinct):
        chosen[n] = n + int(fraction(stream, n) * (rows - n))
    for n in range(distinct):
        other = np.uint64(chosen[n])
        chosen[n], order[other] = order[other], order[n]
    for n in range(distinct):
        order[np.uint64(chosen[n])] = chosen[n]
    for n in range(distinct, count):
        chosen[n] = chosen[n - distinct]


@inlined
def spread(starts: np.ndarray, lines: int, length: int, stride: int) -> None:
    """Replaces each of the first `lines` addresses by `length` that are `stride` apart."""
    for line in range(lines - 1, -1, -1):
        start, first = starts[line], np.uint64(line * length)
        for n in range(length):
            starts[first + np.uint64(n)] = start + n * stride


def _pieces_at_once(piece: int) -> int:
    return next((count for count in (16, 8, 4, 2) if count * piece <= 64), 1)


@intrinsic(prefer_literal=True)
def _block_bytes(_: Context, piece: types.IntegerLiteral) -> Intrinsic:
    size = _pieces_at_once(piece.literal_value) * piece.literal_value
    return emitting(types.int64(piece), lambda *_: ir.IntType(64)(size))


@intrinsic(prefer_literal=True)
def _reverse_block(
    _: Context, target: types.Type, source: types.Type, piece: types.IntegerLiteral
) -> Intrinsic:
    """Copies a few pieces in reverse order, as one shuffle of a vector."""
    size = piece.literal_value
    width = min(8, size & -size)
    places = np.arange(_pieces_at_once(size) * size // width).reshape(-1, size // width)
    order = ir.Constant(ir.VectorType(ir.IntType(32), places.size), places[::-1].ravel().tolist())
    pointer = ir.VectorType(ir.IntType(8 * width), places.size).as_pointer()

    def write(builder: ir.IRBuilder, target: ir.Value, source: ir.Value, _: ir.Value) -> None:
        block = builder.load(builder.inttoptr(source, pointer), align=1)
        turned = builder.shuffle_vector(block, block, order)
        builder.store(turned, builder.inttoptr(target, pointer), align=1)

    return emitting(types.void(types.int64, types.int64, piece), write)


@kernel
def copy_lines(
    target: int, starts: np.ndarray, lines: int, skip: int, size: int, piece: int
) -> None:
    """Writes `size` bytes from each of `starts + skip` end to end. `piece` is a literal.

    A negative size goes backwards through the source, a piece of that many bytes at a time.
    """
    block = _block_bytes(piece)
    if size == piece:
        for line in range(lines):
            copy_bytes(target + line * piece, starts[line] + skip, piece)
    elif size > 0:
        for line in range(lines):
            copy_bytes(target + line * size, starts[line] + skip, size)
    elif -size < block:
        for line in range(lines):
            for done in range(0, -size, piece):
                copy_bytes(target - line * size + done, starts[line] + skip - done, piece)
    else:
        last = -size - block
        for line in range(lines):
            source = starts[line] + skip + piece - block
            for done in range(0, last, block):
                _reverse_block(target + done, source - done, piece)
            _reverse_block(target + last, source - last, piece)
            target -= size
