"""Pictures of a class for each pixel or voxel. Class numbers have no order and no mean."""

import functools

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from scitfds.catalog import legends, rasters
from scitfds.catalog.drawing import MAPS, Captioned, Gallery
from scitfds.catalog.schema import ShownFeature

_MASKS = 8


def mask_plot(feature: ShownFeature, examples: Captioned) -> Gallery | None:
    found = [_plane(*example) for example in examples[:_MASKS]] if feature.is_label else []
    if not (shown := [one for one in found if one]):
        return None
    planes = [plane for plane, _ in shown]
    colours = legends.colours_of(planes)
    panels = [(text, functools.partial(_show, plane, feature, colours)) for plane, text in shown]
    caption = "A colour for each class."
    if examples[0][0].squeeze().ndim == 3:
        caption += " Of the slices along the first axis, each is the one with the least background."
    return Gallery(f"{feature.name}: classes", caption + legends.remark(planes), MAPS, panels)


def _plane(example: np.ndarray, caption: str) -> tuple[np.ndarray, str] | None:
    array = example.squeeze()
    if array.ndim == 3 and rasters.as_volume(array) is not None:
        values, counts = np.unique(array[::2, ::2, ::2], return_counts=True)
        is_marked = (array != values[counts.argmax()]) & np.isfinite(array)
        place = int(is_marked.sum((1, 2)).argmax())
        array, caption = array[place], " · ".join(filter(None, (caption, f"slice {place}")))
    if array.ndim != 2 or rasters.as_image(array, False) is None:
        return None
    step = rasters.step_for(array)
    return array[::step, ::step], caption


def _show(plane: np.ndarray, feature: ShownFeature, colours: legends.Colours, axes: Axes) -> None:
    values, places = np.unique(plane, return_inverse=True)
    paints = to_rgba_array([colours.get(value, "none") for value in values.tolist()])
    rasters.show(paints[places.reshape(plane.shape)], axes).set_interpolation("nearest")
    axes.set_axis_off()
    legends.add(axes, plane, feature, colours)
