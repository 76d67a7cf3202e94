"""What `batches` and `load` take as `transforms={feature: transform}`. They act on reading."""

from scitfds.transforms.imagenet import ImageNetEval, ImageNetTrain
from scitfds.transforms.points import JitterPoints, RotatePoints, SubsamplePoints
from scitfds.transforms.scaling import Log1p, MeanNormalize
from scitfds.transforms.spatial import RandomCrop, RandomFlip
from scitfds.transforms.standardizing import Standardize

__all__ = [
    "ImageNetEval",
    "ImageNetTrain",
    "JitterPoints",
    "Log1p",
    "MeanNormalize",
    "RandomCrop",
    "RandomFlip",
    "RotatePoints",
    "Standardize",
    "SubsamplePoints",
]
