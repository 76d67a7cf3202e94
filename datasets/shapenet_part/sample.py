"""Synthetic shapes with parts, in the layout of PointNet's ShapeNet archive."""

from pathlib import Path

import numpy as np

from scitfds.datasets.pointnet.samples import shape, write_lines, write_splits

from .contents import ARCHIVE, CLASSES, NUM_POINTS, PARTS_OF_CLASS


def write_sample(out: Path, *, count: int = 72, seed: int = 0) -> None:
    """Writes `count` shapes of six of the classes."""

    def example(number: int) -> dict[str, np.ndarray]:
        name, points, _, parts = shape(seed, number, NUM_POINTS)
        return {
            "data": points,
            "label": np.array([CLASSES.index(name)], np.uint8),
            "pid": np.array(PARTS_OF_CLASS[name], np.uint8)[parts],
        }

    folder = write_splits(out, ARCHIVE, count, example)
    # The second column of the real list is a WordNet number, which made-up shapes do not have.
    write_lines(folder / ARCHIVE.class_list, (f"{name.title()}\tsynthetic" for name in CLASSES))
