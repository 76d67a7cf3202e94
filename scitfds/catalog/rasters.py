"""Pictures of images and volumes."""

import functools
import math
from typing import Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from scitfds.catalog.drawing import (
    MAPS,
    TILES,
    Captioned,
    Gallery,
    Panel,
    colour_bar,
    drawable,
    label_of,
)
from scitfds.catalog.formatting import number
from scitfds.catalog.schema import ShownFeature
from scitfds.catalog.statistics import real

_MIN_SIDE = 8
_MAX_SIDE = 1024
_MAX_CHANNELS = 8
_IMAGES = 12
_CLIPPED = "Each has its own colour bar, whose arrows stand for values beyond it."


class _Map(NamedTuple):
    values: np.ndarray
    step: int  # between the rows and columns that it has
    name: str
    units: str
    colours: str


def volume_plot(feature: ShownFeature, examples: Captioned) -> Gallery | None:
    """Projections of each channel, if the examples have three long axes."""
    if feature.is_image or (first := as_volume(examples[0][0])) is None:
        return None
    channels = first.shape[-1]
    shown = min(channels, _MAX_CHANNELS)
    names = feature.columns if len(feature.columns) == channels else ()
    panels = []
    for example, caption in examples[: _MAX_CHANNELS // shown]:
        if (volume := as_volume(example)) is None:
            continue
        planes = [_project(volume[..., channel]) for channel in range(min(shown, volume.shape[-1]))]
        for channel, plane in enumerate(planes):
            name = names[channel] if names else f"channel {channel}" if channels > 1 else ""
            mean = _Map(plane, 1, f"mean {feature.name}", feature.units, "magma")
            draw = functools.partial(_show_map, mean)
            panels.append((" · ".join(filter(None, (name, caption))), draw))
    caption = f"Means along the first spatial axis. {feature.in_units}{_CLIPPED}"
    if shown < channels:
        caption += f" The first {shown} of {channels} channels."
    return Gallery(f"{feature.name}: projections", caption, MAPS, panels)


def image_plot(feature: ShownFeature, examples: Captioned) -> Gallery | None:
    """A grid, if the examples have two long axes."""
    images = [(as_image(example, feature.is_image), c) for example, c in examples[:_IMAGES]]
    shown = [(image, caption) for image, caption in images if image is not None]
    if len(shown) <= len(images) // 2:
        return None
    first, title = shown[0][0], f"{feature.name}: images"
    channels = first.shape[-1]
    if channels in (3, 4):
        panels = [_tile(*one) for one in shown]
        caption = "Each is scaled to the range below it. " if first.dtype != np.uint8 else ""
        if channels == 4 or first.dtype != np.uint8:
            caption += "The first three channels, as RGB."
        return Gallery(title, caption.strip(), TILES, panels)
    colours, panels = "gray" if first.dtype.kind in "bu" else "viridis", []
    name = f"|{feature.name}|" if first.dtype.kind == "c" else feature.name
    for image, caption in shown[:_MAX_CHANNELS]:
        step = step_for(image)
        plane = _Map(real(image[::step, ::step]).mean(-1), step, name, feature.units, colours)
        panels.append((caption, functools.partial(_show_map, plane)))
    caption = f"Means of {channels} channels. " if channels > 1 else ""
    return Gallery(title, caption + feature.in_units + _CLIPPED, MAPS, panels)


def as_volume(example: np.ndarray) -> np.ndarray | None:
    """With channels last."""
    array = example.squeeze()
    if array.ndim == 3:
        array = array[..., None]
    elif array.ndim == 4 and array.shape[0] < min(array.shape[1:]) and array.shape[-1] > 4:
        array = np.moveaxis(array, 0, -1)
    sides = array.shape[:3]
    is_solid = array.ndim == 4 and array.size and min(sides) >= max(_MIN_SIDE, max(sides) / 16)
    return array if is_solid else None


def as_image(example: np.ndarray, declared: bool) -> np.ndarray | None:
    """As height, width and channels."""
    if not example.size:
        return None
    array = example if declared else example.squeeze()
    while array.ndim > 3:
        array = array[0]
    if array.ndim == 2:
        array = array[..., None]
    elif array.ndim == 3 and not declared and array.shape[0] < array.shape[-1] > 4:
        array = np.moveaxis(array, 0, -1)
    if array.ndim != 3:
        return None
    short, long = sorted(array.shape[:2])
    if not declared and (short < _MIN_SIDE or (short <= 16 and long > 4 * short)):
        return None
    return array


def step_for(image: np.ndarray) -> int:
    """Thins it to a size worth drawing."""
    return math.ceil(max(image.shape[:2]) / _MAX_SIDE)


def _project(volume: np.ndarray) -> np.ndarray:
    """The mean of the finite values, a slice at a time to spare memory."""
    total, count = np.zeros(volume.shape[1:]), np.zeros(volume.shape[1:])
    for plane in map(real, volume):
        finite = np.isfinite(plane)
        total += np.where(finite, plane, 0)
        count += finite
    return total / count


def _tile(image: np.ndarray, caption: str) -> Panel:
    pixels = image[:: step_for(image), :: step_for(image), :3]
    words = [caption, f"{image.shape[1]} \N{MULTIPLICATION SIGN} {image.shape[0]} px"]
    if pixels.dtype != np.uint8:
        low, high = _limits(values := real(pixels))
        pixels = np.nan_to_num(np.clip((values / 2 - low / 2) / (high / 2 - low / 2 or 1), 0, 1))
        words.append(f"{number(low, 3)} to {number(high, 3)}")

    def draw(axes: Axes) -> None:
        show(pixels, axes)
        axes.set_axis_off()

    return " · ".join(filter(None, words)), draw


def _show_map(plane: _Map, axes: Axes) -> None:
    values, factor = drawable(plane.values)
    low, high = _limits(values)
    height, width = (plane.step * length - 0.5 for length in values.shape)
    painted = show(values, axes)
    painted.set(cmap=plane.colours, clim=(low, high), extent=(-0.5, width, height, -0.5))
    axes.set(xlabel="column", ylabel="row")
    axes.spines[:].set_visible(True)
    axes.locator_params(nbins=4, integer=True)
    ends = ("neither", "min", "max", "both")[(values < low).any() + 2 * (values > high).any()]
    colour_bar(axes, painted, label_of(plane.name, plane.units, factor), ends)


def _limits(values: np.ndarray) -> tuple[float, float]:
    """A range that a few hot pixels do not decide."""
    finite = values[np.isfinite(values)]
    if not finite.size:
        return 0.0, 0.0
    low, high = np.percentile(finite, [0.2, 99.8], method="nearest")
    return (low, high) if low < high else (finite.min(), finite.max())


def show(pixels: np.ndarray, axes: Axes) -> AxesImage:
    short, long = sorted(pixels.shape[:2])
    aspect: Literal["equal", "auto"] = "equal" if long <= 4 * short else "auto"
    return axes.imshow(pixels, interpolation="nearest" if long <= 256 else "lanczos", aspect=aspect)
