"""The distinct values of arrays, without the hash table that slows `np.unique` on many."""

import numpy as np
import numpy.typing as npt


def distinct(*arrays: npt.ArrayLike) -> np.ndarray:
    """Of integers, in rising order."""
    every = np.concatenate([*map(np.ravel, arrays)])
    every.sort()
    is_new = np.ones(len(every), bool)
    is_new[1:] = every[1:] != every[:-1]
    return every[is_new]
