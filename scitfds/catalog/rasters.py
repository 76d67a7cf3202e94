"""Pictures of images and volumes."""

import functools
import math

import numpy as np
from matplotlib.axes import Axes

from scitfds.catalog.drawing import FIELDS, TILES, Captioned, Gallery
from scitfds.catalog.formatting import number
from scitfds.catalog.schema import Feature
from scitfds.catalog.statistics import real

_MIN_SIDE = 8
_MAX_SIDE = 1024
_MAX_CHANNELS = 8
_IMAGES = 12


def volume_plot(feature: Feature, examples: Captioned) -> Gallery | None:
    """Projections of each channel, if the examples have three long axes."""
    if feature.is_image or (first := _as_volume(examples[0][0])) is None:
        return None
    channels = first.shape[-1]
    shown = min(channels, _MAX_CHANNELS)
    names = feature.columns if len(feature.columns) == channels else ()
    panels, ranges = [], []
    for example, caption in examples[: _MAX_CHANNELS // shown]:
        if (volume := _as_volume(example)) is None:
            continue
        planes = [_project(volume[..., channel]) for channel in range(min(shown, volume.shape[-1]))]
        low, high = _limits(np.stack(planes))
        ranges += [low, high]
        for channel, plane in enumerate(planes):
            name = names[channel] if names else f"channel {channel}" * (channels > 1)
            draw = functools.partial(_show, _scaled(plane, low, high), "magma")
            panels.append((" · ".join(filter(None, (name, caption))), draw))
    scale = "An example's channels share one colour scale" if channels > 1 else "Each is scaled"
    caption = f"Means along the first spatial axis. {scale}, within {number(min(ranges), 3)} to "
    caption += f"{number(max(ranges), 3)}."
    caption += f" The first {shown} of {channels} channels." * (shown < channels)
    return Gallery(f"{feature.name}: projections", caption, FIELDS, panels)


def image_plot(feature: Feature, examples: Captioned) -> Gallery | None:
    """A grid, if the examples have two long axes."""
    images = [(_as_image(example, feature.is_image), c) for example, c in examples[:_IMAGES]]
    shown = [(image, caption) for image, caption in images if image is not None]
    if len(shown) <= len(images) // 2:
        return None
    panels = [(caption, functools.partial(_show_image, image)) for image, caption in shown]
    first = shown[0][0]
    caption = "" if _is_photo(first) else "Each is scaled to its own range."
    caption += f" Means of {first.shape[-1]} channels." * (first.shape[-1] not in (1, 3, 4))
    caption += " The first three channels, as RGB." * (first.shape[-1] == 4)
    return Gallery(f"{feature.name}: images", caption.strip(), TILES, panels)


def _as_volume(example: np.ndarray) -> np.ndarray | None:
    """With channels last."""
    array = example.squeeze()
    if array.ndim == 3:
        array = array[..., None]
    elif array.ndim == 4 and array.shape[0] < min(array.shape[1:]) and array.shape[-1] > 4:
        array = np.moveaxis(array, 0, -1)
    sides = array.shape[:3]
    is_solid = array.ndim == 4 and array.size and min(sides) >= max(_MIN_SIDE, max(sides) / 16)
    return array if is_solid else None


def _as_image(example: np.ndarray, declared: bool) -> np.ndarray | None:
    """As height, width and channels, thinned to a size worth drawing."""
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
    step = math.ceil(long / _MAX_SIDE)
    return array[::step, ::step]


def _project(volume: np.ndarray) -> np.ndarray:
    """The mean of the finite values, a slice at a time to spare memory."""
    total, count = np.zeros(volume.shape[1:]), np.zeros(volume.shape[1:])
    for plane in map(real, volume):
        finite = np.isfinite(plane)
        total += np.where(finite, plane, 0)
        count += finite
    return total / count


def _is_photo(image: np.ndarray) -> bool:
    return image.dtype == np.uint8 and image.shape[-1] in (3, 4)


def _show_image(image: np.ndarray, axes: Axes) -> None:
    pixels = image[..., :3]
    if not _is_photo(image):
        values = real(pixels) if image.shape[-1] in (3, 4) else real(image).mean(-1)
        pixels = _scaled(values, *_limits(values))
    _show(pixels, "gray" if image.dtype.kind in "bu" else "viridis", axes)


def _limits(values: np.ndarray) -> tuple[float, float]:
    """A range that a few hot pixels do not decide."""
    finite = values[np.isfinite(values)]
    if not finite.size:
        return 0.0, 0.0
    low, high = np.percentile(finite, [0.2, 99.8], method="nearest")
    return (low, high) if low < high else (finite.min(), finite.max())


def _scaled(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return np.clip((values / 2 - low / 2) / (high / 2 - low / 2 or 1), 0, 1)


def _show(pixels: np.ndarray, colour_map: str, axes: Axes) -> None:
    short, long = sorted(pixels.shape[:2])
    pixels = np.nan_to_num(pixels) if pixels.ndim == 3 else pixels
    blending = "nearest" if long <= 64 else "lanczos"
    axes.imshow(pixels, colour_map, vmin=0, vmax=1, interpolation=blending)
    axes.set_aspect("equal" if long <= 4 * short else "auto")
    axes.set_axis_off()
