"""Makes transforms callable on tensors. Only the first such call imports TensorFlow."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy.typing as npt

    from scitfds.transforms.base import Transform


def join_transforms(base: ModuleType) -> None:
    """`import scitfds` has this run once `scitfds.transforms.base` is imported."""
    base.Transform.on_tensors = _on_tensors


def _on_tensors(transform: Transform, values: npt.ArrayLike, seed: int) -> npt.ArrayLike:
    from scitfds.tf.transforms import apply_alone

    return apply_alone(transform, values, seed)
