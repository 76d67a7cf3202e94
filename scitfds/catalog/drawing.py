"""Small pictures, one to a file, so that a page can flow them at any width."""

import contextlib
import dataclasses
import io
import warnings
from collections.abc import Callable, Iterator, Sequence

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from PIL import Image

COLOURS = (
    *("#2f6fde", "#f08a24", "#1fa37a", "#d9455f", "#8a5cd6", "#a9713c", "#e377c2", "#5b6778"),
    *("#b5b820", "#1fb6d1", "#123c7a", "#f2c744", "#7fcf8a", "#8c1d40", "#b9a7ee", "#0b5d46"),
)
_GREY = "#5b6778"
_STYLE = {
    "text.parse_math": False,
    "font.size": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#c3cad4",
    "axes.labelcolor": _GREY,
    "axes.formatter.limits": (-4, 6),
    "axes.formatter.offset_threshold": 6,
    "axes.prop_cycle": cycler(color=COLOURS),
    "xtick.color": _GREY,
    "ytick.color": _GREY,
    "lines.linewidth": 0.9,
    "legend.frameon": False,
}
_DPI = 150


@dataclasses.dataclass(frozen=True)
class Arrangement:
    name: str  # the page's CSS class
    inches: tuple[float, float]
    across: int  # in Markdown, and on a wide page
    thumbnail: tuple[int, int]  # rows and columns
    raster: bool = False  # the panel is one image, edge to edge


TILES = Arrangement("tiles", (1.6, 1.6), 6, (2, 3), raster=True)
FIELDS = Arrangement("fields", (2.4, 2.4), 4, (1, 1), raster=True)
CLOUDS = Arrangement("clouds", (3.0, 3.0), 3, (1, 2))
TRACES = Arrangement("traces", (4.4, 1.7), 2, (3, 1))
CHARTS = Arrangement("charts", (3.0, 1.8), 3, (2, 2))
Panel = tuple[str, Callable[[Axes], None]]  # a caption, and what draws the picture
Captioned = Sequence[tuple[np.ndarray, str]]  # one feature's values in some examples


@dataclasses.dataclass(frozen=True)
class Picture:
    caption: str
    content: bytes
    kind: str  # "png" or "jpeg"
    size: tuple[int, int]


@dataclasses.dataclass(frozen=True)
class Gallery:
    title: str
    caption: str
    arrangement: Arrangement
    panels: Sequence[Panel]
    pictures: Sequence[Picture] = ()  # in place of the panels, once they are drawn


def drawn(gallery: Gallery) -> Gallery:
    pictures = []
    for caption, draw in gallery.panels:
        with _figure(gallery.arrangement.inches) as figure:
            if raster := gallery.arrangement.raster:
                draw(figure.add_axes((0, 0, 1, 1)))
            else:
                figure.set_layout_engine("constrained")
                draw(figure.add_subplot())
            pictures.append(_picture(figure, caption, raster))
    return dataclasses.replace(gallery, panels=(), pictures=pictures)


def draw_thumbnail(gallery: Gallery) -> Picture:
    panels, raster = gallery.panels, gallery.arrangement.raster
    rows, columns = gallery.arrangement.thumbnail
    if len(panels) < rows * columns:
        rows, columns = (len(panels), 1) if columns == 1 else (1, min(len(panels), 2))
    edge = 0 if raster else 0.05
    with _figure((3.9, 2.4)) as figure:
        box = {"left": edge, "right": 1 - edge, "bottom": edge, "top": 1 - edge}
        grid = figure.add_gridspec(rows, columns, wspace=0.015 + edge, hspace=0.015 + edge, **box)
        for place, (_, draw) in enumerate(panels[: rows * columns]):
            axes = figure.add_subplot(grid[place])
            draw(axes)
            axes.set_axis_off()
            if legend := axes.get_legend():
                legend.remove()
            if raster:
                _crop_to_fill(axes)
        return _picture(figure, gallery.title, raster)


def _crop_to_fill(axes: Axes) -> None:
    cell = axes.get_position(original=True).transformed(axes.figure.transFigure)
    height, width = axes.images[0].get_size()
    zoom = max(cell.width / width, cell.height / height)
    across, down = cell.width / zoom, cell.height / zoom
    axes.set_xlim((width - across - 1) / 2, (width + across - 1) / 2)
    axes.set_ylim((height + down - 1) / 2, (height - down - 1) / 2)


@contextlib.contextmanager
def _figure(inches: tuple[float, float]) -> Iterator[Figure]:
    # From matplotlib's defaults: a notebook's own settings may send users' text to LaTeX.
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # missing glyphs, and axes of no extent
        yield Figure(inches, _DPI)


def _picture(figure: Figure, caption: str, raster: bool) -> Picture:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    image = Image.frombuffer("RGBA", canvas.get_width_height(), bytes(canvas.buffer_rgba()))
    image, file = image.convert("RGB"), io.BytesIO()
    if raster:
        image.save(file, "jpeg", quality=82)
    else:
        image.quantize(128, Image.Quantize.MAXCOVERAGE).save(file, "png")
    return Picture(caption, file.getvalue(), "jpeg" if raster else "png", image.size)
