"""ShapeNet's part segmentation set as PointNet's point clouds."""

import tensorflow_datasets as tfds

from scitfds.datasets.pointnet.arrays import Array
from scitfds.datasets.pointnet.builder import PointNetBuilder

from .contents import ARCHIVE, CLASSES, NUM_POINTS, PARTS, PARTS_OF_CLASS

_DESCRIPTION = """
Objects of 16 kinds from ShapeNet, as PointNet prepared them: 2048 points from each, and for every
point one of 50 parts. Each kind has two to six parts of its own. The task is to tell the part of
every point. The splits are the official ones.
"""


class Builder(PointNetBuilder, skip_registration=True):
    name = "shapenet_part"
    VERSION = tfds.core.Version("1.0.0")
    DESCRIPTION = _DESCRIPTION
    LICENSE = "Non-commercial research and education only."
    TARGET = "part"
    ARCHIVE = ARCHIVE
    ARRAYS = {
        "points": Array("data", "float32", (NUM_POINTS, 3), "Positions.", ("x", "y", "z")),
        "label": Array("label", "int64", (), "The kind of object.", classes=CLASSES),
        "part": Array("pid", "uint8", (NUM_POINTS,), "Each point's part.", classes=PARTS),
    }
    ATTRIBUTES = {"parts_of_class": PARTS_OF_CLASS}
