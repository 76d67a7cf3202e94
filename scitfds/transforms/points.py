"""The usual augmentations of point clouds, which are batches of shape (rows, points, columns)."""

import dataclasses
import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from scitfds.errors import UsageError
from scitfds.loading.options import whole_number
from scitfds.tf.transforms.base import Context, Transform
from scitfds.tf.transforms.per_example import for_each, fractions, stream

_AXES = ("x", "y", "z")
_NORMALS = "normals"


@dataclasses.dataclass(frozen=True)
class SubsamplePoints(Transform):
    """Keeps `count` random points, in random order. A smaller cloud repeats its points.

    Attributes:
        aligned: The features with an entry for each point, which keep the same ones. Default:
            all whose first axis is as long as the cloud's or, if the cloud's varies, varies too.
    """

    count: int
    aligned: Sequence[str] | None = dataclasses.field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "count", whole_number("count", self.count, 1))
        if isinstance(self.aligned, str):
            object.__setattr__(self, "aligned", (self.aligned,))

    def apply(self, batch: dict[str, Any], context: Context) -> dict[str, Any]:
        import tensorflow as tf

        def choose(length: Any, seed: Any) -> Any:
            empty = f"A cloud in '{context.name}' has no points to choose from."
            with tf.control_dependencies([tf.debugging.assert_positive(length, empty)]):
                order = tf.random.experimental.stateless_shuffle(tf.range(length), seed)
            return tf.gather(order, tf.range(self.count) % length)

        lengths = _lengths(_cloud(batch, context.name, context))
        seeds = stream(context.seeds, "subsample")
        chosen = for_each(choose, (lengths, seeds), tf.TensorSpec([self.count], tf.int32))
        places = chosen + tf.cumsum(lengths, exclusive=True)[:, None]
        kept = {}
        for name in self._names(batch, context):
            unequal = f"'{name}' lacks an entry for each point of '{context.name}'. Set aligned=."
            check = tf.debugging.assert_equal(_lengths(batch[name]), lengths, unequal)
            with tf.control_dependencies([check]):
                kept[name] = tf.gather(_all_points(batch[name]), places)
        return kept

    def _names(self, batch: dict[str, Any], context: Context) -> list[str]:
        length = batch[context.name].shape[1]
        fitting = [n for n, v in batch.items() if (v.shape.rank or 0) > 1 and v.shape[1] == length]
        for name in set(self.aligned or ()).difference(fitting):
            raise UsageError(
                f"aligned names '{name}', which is not loaded or has no entry for each point of "
                f"'{context.name}'. Choose from: {', '.join(fitting)}."
            )
        return fitting if self.aligned is None else [context.name, *self.aligned]


@dataclasses.dataclass(frozen=True)
class RotatePoints(Transform):
    """Turns each cloud by a random angle about an axis through the origin.

    Attributes:
        axis: The upright one: "y" for ModelNet40 and ShapeNet, "z" for S3DIS.
        columns: Where x, y and z are. Other columns stay as they are.
        normals: What turns with the points: a feature, or three of the cloud's own columns.
            Default: the feature "normals", if it is loaded.
    """

    axis: str
    _: dataclasses.KW_ONLY
    columns: Sequence[int] = (0, 1, 2)
    normals: str | Sequence[int] | None = None

    def __post_init__(self) -> None:
        if self.axis not in _AXES:
            raise UsageError(f"axis must be 'x', 'y' or 'z'. Got {self.axis!r}.")
        object.__setattr__(self, "columns", _three_columns("columns", self.columns))
        if not isinstance(self.normals, str | None):
            object.__setattr__(self, "normals", _three_columns("normals", self.normals))
            if set(self.normals) & set(self.columns):
                raise UsageError("normals and columns overlap. Give each its own three columns.")

    def apply(self, batch: dict[str, Any], context: Context) -> dict[str, Any]:
        import tensorflow as tf

        angles = 2 * math.pi * fractions(context.seeds, "rotate")[:, None, None]
        upright = np.eye(3)[_AXES.index(self.axis)]
        along, cross = np.outer(upright, upright), np.cross(upright, np.eye(3))
        turns = along + tf.cos(angles) * (np.eye(3) - along) + tf.sin(angles) * cross

        def turned(xyz: Any) -> Any:
            matrices = tf.cast(turns, xyz.dtype)
            if not isinstance(xyz, tf.RaggedTensor):
                return xyz @ matrices
            each = tf.gather(matrices, xyz.value_rowids())
            return xyz.with_values(tf.reduce_sum(xyz.values[:, :, None] * each, axis=1))

        changed = {context.name: _moved(batch, context.name, self.columns, turned, context)}
        normals = self.normals or (_NORMALS if _NORMALS in batch.keys() - changed else None)
        if isinstance(normals, str):
            changed[normals] = _moved(batch, normals, (0, 1, 2), turned, context)
        elif normals:
            changed[context.name] = _moved(changed, context.name, normals, turned, context)
        return changed


@dataclasses.dataclass(frozen=True)
class JitterPoints(Transform):
    """Adds Gaussian noise of deviation `sigma`, cut off at `clip`, to each coordinate.

    Attributes:
        columns: Where x, y and z are. Other columns stay as they are.
    """

    sigma: float = 0.01
    clip: float = 0.05
    columns: Sequence[int] = dataclasses.field(default=(0, 1, 2), kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", _three_columns("columns", self.columns))
        for name, value in (("sigma", self.sigma), ("clip", self.clip)):
            if not isinstance(value, numbers.Real) or not float(value) >= 0:
                raise UsageError(f"{name} must be a number, 0 or more. Got {value!r}.")

    def apply(self, batch: dict[str, Any], context: Context) -> dict[str, Any]:
        import tensorflow as tf

        def draw(length: Any, seed: Any) -> Any:
            noise = tf.random.stateless_normal([3 * length], seed, stddev=self.sigma)
            return tf.clip_by_value(noise, -self.clip, self.clip)

        def jittered(xyz: Any) -> Any:
            each = _lengths(xyz), stream(context.seeds, "jitter")
            noise = for_each(draw, each, tf.RaggedTensorSpec([None], tf.float32, 0)).values
            ragged = isinstance(xyz, tf.RaggedTensor)
            values = xyz.values if ragged else xyz
            values += tf.reshape(tf.cast(noise, xyz.dtype), tf.shape(values))
            return xyz.with_values(values) if ragged else values

        return {context.name: _moved(batch, context.name, self.columns, jittered, context)}


def _three_columns(name: str, given: Any) -> tuple[int, ...]:
    listed = given if isinstance(given, Sequence | np.ndarray) else ()
    columns = tuple(whole_number(f"Each of {name}", column, 0) for column in listed)
    if not len(set(columns)) == len(columns) == 3:
        raise UsageError(
            f"{name} must be three different columns, such as (0, 1, 2). Got {given!r}."
        )
    return columns


def _cloud(batch: dict[str, Any], name: str, context: Context) -> Any:
    if name not in batch:
        raise UsageError(f"The transform of '{context.name}' needs '{name}'. Add it to features.")
    cloud = batch[name]
    if cloud.shape.rank != 3 or cloud.shape[2] is None or not cloud.dtype.is_numeric:
        raise UsageError(
            f"'{name}' is {cloud.dtype.name} of shape {cloud.shape}. A batch of point clouds is "
            "numbers of shape (rows, points, columns)."
        )
    return cloud


def _lengths(values: Any) -> Any:
    import tensorflow as tf

    if isinstance(values, tf.RaggedTensor):
        return tf.cast(values.row_lengths(), tf.int32)
    return tf.fill(tf.shape(values)[:1], tf.shape(values)[1])


def _all_points(values: Any) -> Any:
    """The points of all clouds, end to end."""
    import tensorflow as tf

    if isinstance(values, tf.RaggedTensor):
        return values.values
    return tf.reshape(values, [-1, *values.shape[2:]])


def _moved(
    batch: dict[str, Any],
    name: str,
    columns: Sequence[int],
    move: Callable[[Any], Any],
    context: Context,
) -> Any:
    """A cloud with three columns replaced by `move` of them, and the others bit for bit."""
    import tensorflow as tf

    cloud = _cloud(batch, name, context)
    width, first = cloud.shape[2], columns[0]
    if max(columns) >= width:
        raise UsageError(f"'{name}' has {width} columns, so {tuple(columns)} are not all in it.")
    cloud = cloud if cloud.dtype == tf.float64 else tf.cast(cloud, tf.float32)
    ragged = isinstance(cloud, tf.RaggedTensor)
    points = cloud.values if ragged else cloud

    def moved(xyz: Any) -> Any:
        return move(cloud.with_values(xyz)).values if ragged else move(xyz)

    if tuple(columns) == (first, first + 1, first + 2):  # slices are much faster than gathers
        before, xyz, after = tf.split(points, [first, 3, width - first - 3], axis=-1)
        points = tf.concat([before, moved(xyz), after], axis=-1)
    else:
        both = tf.concat([points, moved(tf.gather(points, list(columns), axis=-1))], axis=-1)
        places = [width + columns.index(c) if c in columns else c for c in range(width)]
        points = tf.gather(both, places, axis=-1)
    points = tf.ensure_shape(points, (cloud.values if ragged else cloud).shape)
    return cloud.with_values(points) if ragged else points
