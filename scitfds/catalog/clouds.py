"""Pictures of point clouds."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgba_array

from scitfds.catalog import legends
from scitfds.catalog.drawing import CLOUDS, COLOURS, INK, Gallery, colour_bar, drawable, label_of
from scitfds.catalog.formatting import counted, shorten
from scitfds.catalog.sampling import SampledValues
from scitfds.catalog.schema import ShownFeature
from scitfds.catalog.statistics import real
from scitfds.catalog.traces import is_smooth

_CLOUDS = 6
_MIN_POINTS = 32
_MAX_POINTS = 8192
# None of these is near the colour of a page, light or dark.
_HEIGHTS = LinearSegmentedColormap.from_list("heights", [COLOURS[n] for n in (0, 2, 11, 3)])
_TURN, _TILT = math.radians(35), math.radians(22)


def cloud_plot(
    feature: ShownFeature,
    features: Sequence[ShownFeature],
    columns: SampledValues,
    captions: Sequence[str],
    naming: ShownFeature | None,
) -> Gallery | None:
    """Points coloured by their labels, or else by height, if the examples are clouds."""
    clouds = columns[feature.name][:_CLOUDS]
    if len(feature.shape) != 2 or feature.dtype.kind != "f" or (feature.shape[1] or 0) < 3:
        return None
    label = next((f for f in features if _labels_points(f, columns, clouds)), None)
    if not _holds_positions(feature, max(clouds, key=len), label is not None):
        return None
    label = label or (naming if naming and naming.is_label else None)
    labels = [values.reshape(-1) for values in columns[label.name][:_CLOUDS]] if label else []
    colours = legends.colours_of(labels)
    panels = []
    for place, (cloud, caption) in enumerate(zip(clouds, captions, strict=False)):
        rows = _real_rows(cloud)
        rows = rows[:: max(1, math.ceil(len(rows) / _MAX_POINTS))]
        own = np.broadcast_to(labels[place], len(cloud))[rows] if label else rows[:0]
        draw = functools.partial(_scatter, real(cloud[rows, :3]), own, feature, label, colours)
        panels.append((caption, draw))
    caption = f"The first three columns, coloured by {label.name if label else 'height'}."
    caption += legends.remark(labels)
    if max(map(len, clouds)) > _MAX_POINTS:
        caption += f" At most {_MAX_POINTS:,} points of each, evenly picked."
    remark = _padding_remark(feature, columns[feature.name])
    return Gallery(
        f"{feature.name}: point clouds", f"{caption} {remark}".strip(), CLOUDS, panels, remark
    )


def _padding_remark(feature: ShownFeature, clouds: Sequence[np.ndarray]) -> str:
    total, padding = sum(map(len, clouds)), sum(int((~cloud.any(1)).sum()) for cloud in clouds)
    if not padding:
        return ""
    share = f"{padding / total:.0%}" if 100 * padding > total else "under 1%"
    return (
        f"In {counted(len(clouds), 'example')}, {share} of the rows of {feature.name} are all "
        "zeros. The pictures leave those out, as padding. The statistics count them."
    )


def _labels_points(feature: ShownFeature, columns: SampledValues, clouds: list[np.ndarray]) -> bool:
    values = columns.get(feature.name, [])[: len(clouds)]
    same_lengths = [value.size for value in values] == [len(cloud) for cloud in clouds]
    is_discrete = feature.is_label or feature.dtype.kind in "biu"
    return is_discrete and bool(feature.shape) and same_lengths


def _holds_positions(feature: ShownFeature, cloud: np.ndarray, labelled: bool) -> bool:
    if feature.columns:
        is_xyz = [name.lower() for name in feature.columns[:3]] == ["x", "y", "z"]
        return is_xyz and (labelled or not _is_signal(cloud))
    if feature.is_named("normals?") or len(cloud) < max(_MIN_POINTS, 4 * cloud.shape[1]):
        return False
    if feature.is_named("points?|clouds?|xyz|coord(inate)?s?|vertices"):
        return True
    return (labelled or cloud.shape[1] in (3, 6, 9)) and not _is_signal(cloud)


def _is_signal(cloud: np.ndarray) -> bool:
    """Neighbouring rows of a signal are alike. Those of a scan are too, until it jumps back."""
    points = real(cloud[_real_rows(cloud), :3])
    if not is_smooth(points):
        return False
    return bool((np.abs(np.diff(points, axis=0)).max(0) <= 0.5 * np.ptp(points, axis=0)).all())


def _real_rows(cloud: np.ndarray) -> np.ndarray:
    """The rows that are neither missing nor padding."""
    return np.flatnonzero(np.isfinite(cloud[:, :3]).all(1) & cloud.any(1))


def _view(points: np.ndarray, upright: int) -> np.ndarray:
    """Across, up and away from the eye, in the points' own units."""
    x, y, z = points[:, [0, 3 - upright, upright]].T
    across = x * math.cos(_TURN) - y * math.sin(_TURN)
    away = x * math.sin(_TURN) + y * math.cos(_TURN)
    up = z * math.cos(_TILT) + away * math.sin(_TILT)
    return np.stack([across, up, away * math.cos(_TILT) - z * math.sin(_TILT)])


def _scatter(
    points: np.ndarray,
    labels: np.ndarray,
    feature: ShownFeature,
    label: ShownFeature | None,
    colours: legends.Colours,
    axes: Axes,
) -> None:
    axes.set_axis_off()
    if not len(points):
        return
    points, factor = drawable(points)
    # Shapes in the unit sphere stand along y (ModelNet, ShapeNet), and scans along z.
    in_sphere = np.linalg.norm(points, axis=1).max() < 1.01 and (points.min(0) < 0).all()
    upright = 1 if in_sphere else 2
    across, up, away = _view(points - points.mean(0), upright)
    order, names = np.argsort(-away), [shorten(name, 10) for name in feature.columns[:3] or "xyz"]
    paint = points[order, upright]
    if label is not None:
        paint = to_rgba_array([colours.get(value, INK) for value in labels[order].tolist()])
        paint[:, 3] = 1 - 0.55 * (away[order] - away.min()) / (np.ptp(away) or 1)
        if not label.is_single:  # else the caption names the class
            legends.add(axes, labels, label, colours)
    size = float(np.clip(9000 / len(points), 2.5, 16))
    painted = axes.scatter(across[order], up[order], s=size, linewidths=0, c=paint)
    if label is None:
        painted.set_cmap(_HEIGHTS)
        colour_bar(axes, painted, label_of(names[upright], feature.units, factor))
    extent = max(np.ptp(across), np.ptp(up)) or 1
    top = (across.min() + across.max()) / 2, up.min()
    _scale(axes, top, extent, upright, names, f" {shorten(feature.units, 12)}{factor}")
    axes.set_aspect("equal", adjustable="datalim")


def _scale(
    axes: Axes,
    top: tuple[float, float],
    extent: float,
    upright: int,
    names: list[str],
    unit: str,
) -> None:
    """The three axes, each as long as a round number, below the point `top`."""
    decade = 10.0 ** math.floor(math.log10(extent / 4))
    length = decade * max(n for n in (1, 2, 5) if n * decade <= extent / 3.99)
    corner = np.array([top[0], top[1] - length - 0.1 * extent])
    for name, end in zip(names, _view(length * np.eye(3), upright)[:2].T, strict=True):
        axes.plot(*np.transpose([corner, corner + end]), color=INK)
        x, y = corner + end + 0.04 * extent * end / np.hypot(*end)
        axes.text(x, y, name, ha="center", va="center")
    foot = corner[0], corner[1] - 0.08 * extent
    axes.text(*foot, f"each arm: {length:g}{unit.rstrip()}", ha="center", va="top")
    axes.update_datalim(
        [(corner[0] + side * extent / 2, foot[1] - 0.06 * extent) for side in (-1, 1)]
    )
