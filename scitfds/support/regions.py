"""Gathers a region of each example. Slicing one example at a time is the plain way."""

import math
from collections.abc import Sequence

import numpy as np

from scitfds.errors import UsageError
from scitfds.support import ragged
from scitfds.support.buffers import BatchBuffers
from scitfds.support.jit import copy_bytes, kernel
from scitfds.support.ragged import Ragged, Values

_OUTSIDE = "A region of the shape {shape} reaches outside its example. Choose a smaller one."


def cut(
    values: Values,
    axes: Sequence[int],
    corners: np.ndarray,
    shape: Sequence[int],
    buffers: BatchBuffers,
) -> Values:
    """A piece of `shape` along `axes` of each example, dense if every axis that varies is cut.

    Args:
        axes: Different ones, of one example.
        corners: Of shape (examples, len(axes)).
    """
    rank = len(values.shape) - 1
    lengths = {range(rank)[axis]: int(n) for axis, n in zip(axes, shape, strict=True)}
    if corners.shape != (len(values), len(lengths)) or min(shape, default=0) < 0:
        raise ValueError(f"corners of shape {corners.shape} do not fit {axes=} and {shape=}")
    if values.dtype.hasobject:  # their references must be counted
        objects = ragged.flat(values)
        places = ragged.mapped(lambda _: np.arange(objects.size).reshape(objects.shape), values)
        return ragged.mapped(objects.ravel().take, cut(places, axes, corners, shape, buffers))
    starts = np.zeros((len(values), rank), np.int64)
    starts[:, list(lengths)] = corners
    wanted = [lengths.get(axis, -1) for axis in range(rank)]
    return _cut(values, np.arange(len(values)), starts, wanted, buffers)


def _cut(
    values: Values, rows: np.ndarray, starts: np.ndarray, wanted: list[int], buffers: BatchBuffers
) -> Values:
    """Of the examples `rows`. `wanted` is -1 for an axis that stays whole."""
    shape = [n if n >= 0 else whole for n, whole in zip(wanted, values.shape[1:], strict=True)]
    array = ragged.flat(values)
    if isinstance(values, Ragged):
        array, folded = np.ascontiguousarray(array), len(values.leading)
        firsts, extents = values.offsets[rows], values.extents[rows]
    else:
        folded, firsts, extents = 0, rows, np.empty((len(rows), 0), np.int64)
    sizes = np.empty_like(starts)
    sizes[:, :folded] = extents
    sizes[:, folded:] = [n or 0 for n in values.shape[1 + folded :]]
    counts = np.where(np.array(wanted) < 0, sizes, wanted).astype(np.int64, copy=False)
    is_nested = isinstance(values, Ragged) and isinstance(values.values, Ragged)
    known = slice(folded if is_nested else None)
    if ((starts < 0) | (starts > sizes - counts))[:, known].any():
        raise UsageError(_OUTSIDE.format(shape=tuple(n for n in wanted if n >= 0)))
    if isinstance(values, Ragged) and is_nested:
        offsets = ragged.offsets_of(counts[:, 0])
        owners = np.repeat(np.arange(len(rows)), counts[:, 0])
        parts = np.arange(len(owners)) + (firsts + starts[:, 0] - offsets[:-1])[owners]
        inner = _cut(values.values, parts, starts[owners, 1:], wanted[1:], buffers)
        if isinstance(inner, Ragged) or shape[0] is None:
            stacks = values.stacks and isinstance(inner, Ragged)
            return Ragged(inner, offsets, (shape[0],), stacks=stacks)
        return inner.reshape(len(rows), shape[0], *inner.shape[1:])
    varying = max((axis for axis, n in enumerate(shape, 1) if n is None), default=0)
    offsets = ragged.offsets_of(counts[:, :varying].prod(1))
    out = buffers.empty((int(offsets[-1]), *(n or 0 for n in shape[varying:])), array.dtype)
    strides = np.empty_like(starts)
    strides[:, folded:] = array.strides[1:]
    step = array.itemsize * math.prod(array.shape[1:]) if folded else array.strides[0]
    sources = array.ctypes.data + firsts * step
    for axis in reversed(range(folded)):
        strides[:, axis] = step
        step = step * sizes[:, axis]
    sources += (starts * strides).sum(1)
    _copy_boxes(sources, counts, strides, array.itemsize, out.ctypes.data)
    if not varying:
        return out
    shapes = counts[:, :varying].copy() if varying > 1 else None
    return Ragged(out, offsets, tuple(shape[:varying]), shapes)


@kernel
def _copy_boxes(
    sources: np.ndarray, counts: np.ndarray, strides: np.ndarray, item: int, target: int
) -> None:
    """Writes strided arrays, given by address, end to end."""
    place = np.zeros(counts.shape[1], np.int64)
    for n in range(len(sources)):
        source, piece, rank, pieces = sources[n], item, counts.shape[1], 1
        while rank and strides[n, rank - 1] == piece:
            rank -= 1
            piece *= counts[n, rank]
        for axis in range(rank):
            pieces *= counts[n, axis]
        for _ in range(pieces):
            copy_bytes(target, source, piece)
            target += piece
            for axis in range(rank - 1, -1, -1):
                source += strides[n, axis]
                place[axis] += 1
                if place[axis] < counts[n, axis]:
                    break
                source -= strides[n, axis] * place[axis]
                place[axis] = 0
