"""Transforms for `scitfds.load(transforms={feature: transform})`. They act on reading only."""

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
