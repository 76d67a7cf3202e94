"""What `scitfds.statistics` says of one feature."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True, eq=False)
class Statistics:
    """Each figure is a NumPy scalar, or an array with the lengths of the kept axes.

    Attributes:
        count: How many values the other figures are based on.
        std: The population's, as `np.std` gives it.
        missing: How many were left out: NaN, infinite values, missing times, fill values and absent
            optional features.
        class_counts: The count of each class, by name, or by value if classes have no names. None
            for a feature without classes.
        axes: The kept axes of an example, counted from its last.
        fills: The stored numbers that were counted as missing.
    """

    count: np.ndarray
    mean: np.ndarray
    std: np.ndarray
    min: np.ndarray
    max: np.ndarray
    missing: np.ndarray
    class_counts: dict[str | int, int] | None = None
    axes: tuple[int, ...] = ()
    fills: tuple[float, ...] = ()
