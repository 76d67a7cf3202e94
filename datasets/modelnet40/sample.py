"""Synthetic shapes in the layout of PointNet's ModelNet40 archive."""

from pathlib import Path

import numpy as np

from scitfds.datasets.pointnet.samples import shape, write_lines, write_splits

from .contents import ARCHIVE, CLASSES, NUM_POINTS


def write_sample(out: Path, *, count: int = 72, seed: int = 0) -> None:
    """Writes `count` shapes of six of the classes."""

    def example(number: int) -> dict[str, np.ndarray]:
        name, points, normals, _ = shape(seed, number, NUM_POINTS)
        label = np.array([CLASSES.index(name)], np.uint8)
        return {"data": points, "normal": normals, "label": label}

    write_lines(write_splits(out, ARCHIVE, count, example) / ARCHIVE.class_list, CLASSES)
