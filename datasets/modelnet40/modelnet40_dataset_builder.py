"""ModelNet40's CAD models as PointNet's point clouds."""

import tensorflow_datasets as tfds

from scitfds.datasets.pointnet.arrays import Array
from scitfds.datasets.pointnet.builder import PointNetBuilder

from .contents import ARCHIVE, CLASSES, NUM_POINTS

_DESCRIPTION = """
CAD models of 40 kinds of object (ModelNet40), as PointNet prepared them: 2048 points from the
surface of each, centred and scaled into the unit sphere, with their normals. The task is to name
the object. The splits are the official ones.
"""
_SHAPE = (NUM_POINTS, 3)
_NORMALS = "The surface normal at each point."


class Builder(PointNetBuilder, skip_registration=True):
    name = "modelnet40"
    VERSION = tfds.core.Version("1.0.0")
    DESCRIPTION = _DESCRIPTION
    LICENSE = "Academic research only. The copyright stays with the authors of the models."
    ARCHIVE = ARCHIVE
    ARRAYS = {
        "points": Array("data", "float32", _SHAPE, "Positions.", ("x", "y", "z")),
        "normals": Array("normal", "float32", _SHAPE, _NORMALS, ("nx", "ny", "nz"), optional=True),
        "label": Array("label", "int64", (), "The kind of object.", classes=CLASSES),
    }
