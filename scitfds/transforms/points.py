"""The usual augmentations of point clouds, which are batches of shape (rows, points, columns)."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from scitfds.errors import UsageError
from scitfds.support.arguments import is_list, is_number, names_of_features, whole_number
from scitfds.support.ragged import Values
from scitfds.support.types import Shape
from scitfds.transforms.base import Place, Shared
from scitfds.transforms.fusable import Chains, Fusable

if TYPE_CHECKING:
    from scitfds.transforms.chains import Chain

_AXES = ("x", "y", "z")
_NORMALS = "normals"
NO_POINTS = "A cloud in '{cloud}' has no points to choose from."
UNEQUAL = "'{name}' lacks an entry for each point of '{cloud}'. Set aligned=."


@dataclasses.dataclass(frozen=True)
class SubsamplePoints(Fusable):
    """Keeps `count` random points, in random order. A smaller cloud repeats its points.

    Attributes:
        aligned: Other features with an entry for each point, such as labels. They keep the same
            points. Default: those whose first axis is as long as the cloud's, or varies if the
            cloud's does.
    """

    count: int
    aligned: Sequence[str] | None = dataclasses.field(default=None, kw_only=True)

    sees_others = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "count", whole_number("count", self.count, 1))
        if self.aligned is not None:
            object.__setattr__(self, "aligned", names_of_features("aligned", self.aligned))

    def names(self, cloud: str, shapes: Mapping[str, Shape]) -> list[str]:
        """The features that keep the same points."""
        fitting = [name for name, shape in shapes.items() if shape[1:2] == shapes[cloud][1:2]]
        if unfit := [name for name in self.aligned or () if name not in fitting]:
            raise UsageError(
                f"aligned names '{unfit[0]}', which is not loaded or has no entry for each point "
                f"of '{cloud}'. Choose from: {', '.join(fitting)}."
            )
        return fitting if self.aligned is None else [cloud, *self.aligned]

    def plan(self, chains: Chains, place: Place) -> None:
        cloud = chains[place.name]
        check_cloud(cloud.name, cloud.dtype, (None, *cloud.shape), ())
        shapes = {name: (None, *chain.shape) for name, chain in chains.items()}
        lengths = {name: chains[name].lengths(0) for name in self.names(cloud.name, shapes)}

        def check(batch: Mapping[str, Values], _: Shared) -> None:
            points = lengths[place.name](batch)
            if not points.all():
                raise UsageError(NO_POINTS.format(cloud=place.name))
            for name, along in lengths.items():
                if name != place.name and not np.array_equal(along(batch), points):
                    raise UsageError(UNEQUAL.format(name=name, cloud=place.name))

        if not cloud.shape[0]:
            cloud.checks.append(check)
        for name in lengths:
            chains[name].choose(self.count, place.draws("subsample"))


@dataclasses.dataclass(frozen=True)
class RotatePoints(Fusable):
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

    changes_values = sees_others = True

    def __post_init__(self) -> None:
        if not isinstance(self.axis, str) or self.axis not in _AXES:
            raise UsageError(f"axis must be 'x', 'y' or 'z'. Got {self.axis!r}.")
        object.__setattr__(self, "columns", _three_columns("columns", self.columns))
        if not isinstance(self.normals, str | None):
            object.__setattr__(self, "normals", _three_columns("normals", self.normals))
            if set(self.normals) & set(self.columns):
                raise UsageError("normals and columns overlap. Give each its own three columns.")

    def targets(self, cloud: str, loaded: Collection[str]) -> list[tuple[str, Sequence[int]]]:
        """What turns: each a feature and three of its columns."""
        normals = self.normals or (_NORMALS if _NORMALS in loaded and cloud != _NORMALS else None)
        if not isinstance(normals, str):
            return [(cloud, columns) for columns in (self.columns, normals) if columns]
        if normals not in loaded:
            raise UsageError(f"The transform of '{cloud}' needs '{normals}'. Add it to features.")
        return [(cloud, self.columns), (normals, (0, 1, 2))]

    def companions(self, name: str, loaded: Collection[str]) -> list[str]:
        return [other for other, _ in self.targets(name, loaded) if other != name]

    def matrices(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A turn is the first, plus its cosine times the second and its sine times the third."""
        upright = np.eye(3)[_AXES.index(self.axis)]
        along = np.outer(upright, upright)
        return along, np.eye(3) - along, np.cross(upright, np.eye(3))

    def plan(self, chains: Chains, place: Place) -> None:
        from scitfds.transforms.kernels import clouds
        from scitfds.transforms.passes import Stage

        parts, draws = np.ravel(self.matrices()), place.draws("rotate")
        for name, columns in self.targets(place.name, chains):
            real, width = _layout(chains[name], columns)
            settings, axes = [width, *columns], frozenset([-1])
            chains[name].compute(
                Stage(clouds.turn, real, real, parts, settings, draws, axes, width)
            )


@dataclasses.dataclass(frozen=True)
class JitterPoints(Fusable):
    """Adds Gaussian noise of deviation `sigma`, cut off at `clip`, to each coordinate.

    Attributes:
        columns: Where x, y and z are. Other columns stay as they are.
    """

    sigma: float = 0.01
    clip: float = 0.05
    columns: Sequence[int] = dataclasses.field(default=(0, 1, 2), kw_only=True)

    is_noise = changes_values = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", _three_columns("columns", self.columns))
        for name, value in (("sigma", self.sigma), ("clip", self.clip)):
            if not is_number(value) or value < 0:
                raise UsageError(f"{name} must be a number, 0 or more. Got {value!r}.")

    def plan(self, chains: Chains, place: Place) -> None:
        from scitfds.transforms.kernels import clouds
        from scitfds.transforms.passes import Stage

        chain, draws = chains[place.name], place.draws("jitter")
        real, width = _layout(chain, self.columns)
        size, settings = np.array([self.sigma, self.clip], np.float32), [width, *self.columns]
        axes = frozenset([-2, -1])
        chain.compute(Stage(clouds.jitter, real, real, size, settings, draws, axes, width))


def _three_columns(name: str, given: Sequence[int]) -> tuple[int, ...]:
    listed = given if is_list(given) else ()
    columns = tuple(whole_number(f"Each of {name}", column, 0) for column in listed)
    if not len(set(columns)) == len(columns) == 3:
        raise UsageError(
            f"{name} must be three different columns, such as (0, 1, 2). Got {given!r}."
        )
    return columns


def check_cloud(name: str, dtype: np.dtype, shape: Shape, columns: Sequence[int]) -> None:
    if len(shape) != 3 or shape[2] is None or dtype.kind in "ObSU":
        raise UsageError(
            f"'{name}' is {'string' if dtype.hasobject else dtype.name} of shape {shape}. A batch "
            "of point clouds is numbers of shape (rows, points, columns)."
        )
    if any(column >= shape[2] for column in columns):
        raise UsageError(f"'{name}' has {shape[2]} columns, so {tuple(columns)} are not all in it.")


def _layout(cloud: "Chain", columns: Sequence[int]) -> tuple[np.dtype, int]:
    """The type in which to move its points, and their width."""
    check_cloud(cloud.name, cloud.dtype, (None, *cloud.shape), columns)
    return np.dtype(np.float64 if cloud.dtype == np.float64 else np.float32), cloud.shape[1] or 0
