"""What `batches` and `load` take as `transforms={feature: transform}`. They act on reading."""

from scitfds.transforms.imagenet import ImageNetEval, ImageNetTrain
from scitfds.transforms.points import JitterPoints, RotatePoints, SubsamplePoints
from scitfds.transforms.scaling import Log1p, MeanNormalize

__all__ = [
    "ImageNetEval",
    "ImageNetTrain",
    "JitterPoints",
    "Log1p",
    "MeanNormalize",
    "RotatePoints",
    "SubsamplePoints",
]
