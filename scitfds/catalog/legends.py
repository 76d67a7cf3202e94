"""The colours of classes, in pictures that give one to each point or pixel."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from scitfds.catalog.drawing import COLOURS
from scitfds.catalog.formatting import shorten
from scitfds.catalog.schema import ShownFeature

Colours = dict[float, str]  # by label
_ENTRIES = 6


def colours_of(labels: Sequence[np.ndarray]) -> Colours:
    """The same in all pictures of these examples."""
    present = np.unique(np.concatenate([*map(_known, labels), []])).tolist()
    return {value: COLOURS[place % len(COLOURS)] for place, value in enumerate(present)}


def remark(labels: Sequence[np.ndarray]) -> str:
    """For the end of a caption."""
    is_cut = any(len(np.unique(_known(some))) > _ENTRIES for some in labels)
    text = f" A legend names only the {_ENTRIES} commonest classes of its picture." * is_cut
    return text + " Some classes share a colour." * (len(colours_of(labels)) > len(COLOURS))


def add(axes: Axes, labels: np.ndarray, label: ShownFeature, colours: Colours) -> None:
    values, counts = np.unique(_known(labels), return_counts=True)
    shown = sorted(values[np.argsort(-counts)[:_ENTRIES]].tolist())
    dots = [Line2D([], [], marker="o", markersize=5, ls="", color=colours[v]) for v in shown]
    names = [shorten(label.spell(value), 13) for value in shown]
    tight = {"columnspacing": 0.6, "handletextpad": 0, "borderpad": 0}
    axes.legend(dots, names, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, **tight)


def _known(labels: np.ndarray) -> np.ndarray:
    return labels[np.isfinite(labels)]
