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
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.rcsetup import cycler
from matplotlib.text import Text
from PIL import Image

from scitfds.catalog.formatting import shorten

# Charts have no background, so each of these must show on a light page and on a dark one.
COLOURS = (
    *("#3b78e0", "#e8821c", "#1fa37a", "#d9455f", "#8f63d9", "#a9713c", "#db6fba", "#788598"),
    *("#9fa31a", "#1aa8c2", "#5f6fc4", "#d1a520", "#63b870", "#b5476b", "#a08fe0", "#3c8a78"),
)
INK = "#727d8e"
_STYLE = {
    "text.parse_math": False,
    "font.size": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 6),
    "axes.formatter.offset_threshold": 6,
    "axes.prop_cycle": cycler(color=COLOURS),
    "lines.linewidth": 0.9,
    "legend.frameon": False,
    "legend.handlelength": 1,
    "legend.labelspacing": 0.3,
    "lines.markeredgewidth": 0,
    **dict.fromkeys(("figure.facecolor", "axes.facecolor"), "none"),
    **dict.fromkeys(("text.color", "axes.edgecolor", "axes.labelcolor"), INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), INK),
}
_DPI = 150
# Of a picture's width and height. A label is centred on its axis, which is off the centre.
_LABEL_ROOM = 0.72, 0.62


@dataclasses.dataclass(frozen=True)
class Arrangement:
    name: str  # the page's CSS class
    inches: tuple[float, float]
    across: int  # in Markdown, and on a wide page
    thumbnail: tuple[int, int]  # rows and columns
    raster: bool = False  # the panel is one image, edge to edge


TILES = Arrangement("tiles", (1.6, 1.6), 6, (2, 3), raster=True)
MAPS = Arrangement("maps", (2.9, 2.3), 4, (1, 2))
CLOUDS = Arrangement("clouds", (3.0, 3.0), 3, (1, 2))
TRACES = Arrangement("traces", (4.4, 1.9), 2, (3, 1))
CHARTS = Arrangement("charts", (3.0, 2.0), 3, (2, 2))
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
    remark: str = ""  # how the pictures' values differ from those of the statistics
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
                _fit_labels(figure)
                if figure.axes[0].images:  # its aspect is fixed, so one round leaves labels outside
                    ConstrainedLayoutEngine().execute(figure)
            pictures.append(_picture(figure, caption, raster))
    return dataclasses.replace(gallery, panels=(), pictures=pictures)


def draw_thumbnail(gallery: Gallery) -> Picture:
    panels, raster = gallery.panels, gallery.arrangement in (TILES, MAPS)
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
            for extra in (*axes.child_axes, *axes.texts):
                extra.set_visible(False)
            if raster:
                _crop_to_fill(axes)
        return _picture(figure, gallery.title, raster)


def colour_bar(axes: Axes, painted: ScalarMappable, label: str, extend: str = "neither") -> None:
    place = axes.inset_axes((1.04, 0.05, 0.05, 0.9))
    # Its outline shows where it ends, if the colour there is the page's.
    axes.figure.colorbar(painted, cax=place, label=label, extend=extend).outline.set_linewidth(0.8)


def label_of(name: str, units: str, factor: str = "") -> str:
    """In several lines if it is long, so that to cut the name does not cut the unit."""
    parts = [shorten(name, 60), f"({shorten(units, 60)})" if units else "", factor.strip()]
    return (" " if sum(map(len, parts)) < 18 else "\n").join(filter(None, parts))


def _fit_labels(figure: Figure) -> None:
    renderer = FigureCanvasAgg(figure).get_renderer()

    def fit(label: Text, room: float) -> None:
        lines, font = label.get_text().split("\n"), label.get_fontproperties()
        for place, line in enumerate(lines):
            cuts = (shorten(line, length) for length in range(len(line), 1, -1))
            widths = (
                (cut, renderer.get_text_width_height_descent(cut, font, False)[0]) for cut in cuts
            )
            lines[place] = next((cut for cut, width in widths if width <= room), line)
        label.set_text("\n".join(lines))

    width, height = np.multiply(figure.bbox.size, _LABEL_ROOM)
    for axes in (one for main in figure.axes for one in (main, *main.child_axes)):
        fit(axes.xaxis.label, width)
        fit(axes.yaxis.label, height)


def drawable(values: np.ndarray) -> tuple[np.ndarray, str]:
    """Values within the range that matplotlib's arithmetic survives, and a label's last words."""
    values = np.where(np.isfinite(values), values, np.nan)
    largest = np.abs(np.nan_to_num(values)).max(initial=0)
    if not largest or 1e-12 < largest < 1e100:
        return values, ""
    unit = 10.0 ** max(-300, int(np.floor(np.log10(largest))))
    return values / unit, f" / {unit:g}"


def _crop_to_fill(axes: Axes) -> None:
    cell = axes.get_position(original=True).transformed(axes.figure.transFigure)
    _, width, height, _ = np.add(axes.images[0].get_extent(), 0.5)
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
    file = io.BytesIO()
    if raster:
        backed = Image.alpha_composite(Image.new("RGBA", image.size, "#80868f"), image)
        backed.convert("RGB").save(file, "jpeg", quality=82)
    else:
        # A palette would turn a colour bar into steps.
        is_shaded = any(axes.images for axes in figure.axes)
        (image if is_shaded else image.quantize(256, Image.Quantize.FASTOCTREE)).save(file, "png")
    return Picture(caption, file.getvalue(), "jpeg" if raster else "png", image.size)
