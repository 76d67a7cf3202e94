"""ModelNet40's CAD models as PointNet's point clouds."""

import numpy as np
import tensorflow_datasets as tfds

from scitfds.datasets.pointnet.arrays import Array
from scitfds.datasets.pointnet.builder import PointNetBuilder
from scitfds.formats.parts import Field

from .contents import ARCHIVE, CLASSES, NUM_POINTS

_DESCRIPTION = """
CAD models of 40 kinds of object (ModelNet40), as PointNet prepared them: 2048 points from the
surface of each, centred and scaled into the unit sphere, with their normals. The task is to name
the object. The splits are the official ones.
"""
_FLOAT = np.dtype("float32")


class Builder(PointNetBuilder, skip_registration=True):
    name = "modelnet40"
    VERSION = tfds.core.Version("1.0.0")
    DESCRIPTION = _DESCRIPTION
    LICENSE = "Academic research only. The copyright stays with the authors of the models."
    ARCHIVE = ARCHIVE
    ARRAYS = {
        "points": Array("data", Field(_FLOAT, (NUM_POINTS, 3), doc="Positions."), ("x", "y", "z")),
        "normals": Array(
            "normal",
            Field(_FLOAT, (NUM_POINTS, 3), doc="The surface normal at each point."),
            ("nx", "ny", "nz"),
            optional=True,
        ),
        "label": Array("label", Field(np.dtype("int64"), (), CLASSES, "The kind of object.")),
    }
