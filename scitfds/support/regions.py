"""Gathers a region of each example. Slicing one example at a time is the plain way."""

from collections.abc import Callable

import numpy as np

from scitfds.errors import UsageError
from scitfds.support import ragged
from scitfds.support.buffers import BatchBuffers, address_of
from scitfds.support.lines import Lines
from scitfds.support.ragged import Ragged, Values
from scitfds.support.types import Region, Shape

_OUTSIDE = "A region of the shape {shape} reaches outside its example. Choose a smaller one."


def whole(examples: int) -> Region:
    return Region((), np.empty((examples, 0), np.int64), ())


def shape_within(shape: Shape, region: Region) -> Shape:
    lengths = dict(zip(region.axes, region.shape, strict=True))
    return tuple(lengths.get(axis, length) for axis, length in enumerate(shape))


def cut(
    values: Values, region: Region, buffers: BatchBuffers, rows: np.ndarray | None = None
) -> Values:
    """Of the examples `rows`, or of all. It is dense if every axis that varies is cut."""
    rows = np.arange(len(values)) if rows is None else rows
    if values.dtype.hasobject:  # their references must be counted
        objects = ragged.flat(values)
        places = ragged.mapped(lambda _: np.arange(objects.size).reshape(objects.shape), values)
        return ragged.mapped(objects.ravel().take, cut(places, region, buffers, rows))
    if isinstance(values, Ragged) and values.is_nested:
        return _cut_parts(ragged.unfolded(values), region, buffers, rows)
    shapes = np.tile(np.array([n or 0 for n in values.shape[1:]], np.int64), (len(rows), 1))
    if isinstance(values, Ragged):
        starts, shapes[:, : len(values.leading)] = values.addresses[rows], values.extents[rows]
    else:
        values = values if values[:1].flags.c_contiguous else np.ascontiguousarray(values)
        starts = values.ctypes.data + rows * values.strides[0]
    return gathered(starts, shapes, values.shape[1:], values.dtype, region, buffers, Lines.copy)


def gathered(
    starts: np.ndarray,
    shapes: np.ndarray,
    like: Shape,
    dtype: np.dtype,
    region: Region,
    buffers: BatchBuffers,
    copy: Callable[[Lines], None],
) -> Values:
    """From arrays in C order, wherever `copy` finds their `starts`. `like` says which axes vary."""
    if region.corners.shape != (len(starts), len({*region.axes})):
        raise ValueError(f"corners of shape {region.corners.shape} do not fit {region.axes}")
    corners, boxes = np.zeros_like(shapes), shapes.copy()
    corners[:, region.axes], boxes[:, region.axes] = region.corners, region.shape
    _check_inside(corners, boxes, shapes, region)
    shape = shape_within(like, region)
    varying = max((axis for axis, n in enumerate(shape, 1) if n is None), default=0)
    offsets = ragged.offsets_of(boxes[:, :varying].prod(1))
    out = buffers.empty((int(offsets[-1]), *(n or 0 for n in shape[varying:])), dtype)
    if out.size:
        copy(Lines.of_boxes(starts, shapes, corners, boxes, dtype.itemsize, address_of(out)))
    if not varying:
        return out
    return Ragged(out, offsets, shape[:varying], boxes[:, :varying].copy() if varying > 1 else None)


def _check_inside(
    corners: np.ndarray, boxes: np.ndarray, shapes: np.ndarray, region: Region
) -> None:
    if ((corners < 0) | (corners > shapes - boxes)).any():
        raise UsageError(_OUTSIDE.format(shape=region.shape))


def _cut_parts(values: Ragged, region: Region, buffers: BatchBuffers, rows: np.ndarray) -> Values:
    """Of examples that are lists of things that vary."""
    length = shape_within(values.shape[1:], region)[0]
    counts = had = values.lengths[rows]
    skipped = np.zeros_like(had)
    if 0 in region.axes:
        skipped, counts = region.corners[:, region.axes.index(0)], np.full_like(had, length)
        _check_inside(skipped, counts, had, region)
    offsets = ragged.offsets_of(counts)
    owners = np.repeat(np.arange(len(rows)), counts)
    parts = np.arange(len(owners)) + (values.offsets[rows] + skipped - offsets[:-1])[owners]
    others = [n for n, axis in enumerate(region.axes) if axis]
    within = Region(
        tuple(region.axes[n] - 1 for n in others),
        region.corners[owners][:, others],
        tuple(region.shape[n] for n in others),
    )
    inner = cut(values.values, within, buffers, parts)
    if isinstance(inner, Ragged) or length is None:
        return Ragged(inner, offsets, (length,), stacks=values.stacks and isinstance(inner, Ragged))
    return inner.reshape(len(rows), length, *inner.shape[1:])
