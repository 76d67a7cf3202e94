"""Transforms for `scitfds.load(transforms={feature: transform})`. They act on reading only."""

from scitfds.transforms.scaling import Log1p, MeanNormalize

__all__ = ["Log1p", "MeanNormalize"]
