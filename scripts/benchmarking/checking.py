"""Whether two contestants gave the same batch."""

from collections.abc import Iterator

import numpy as np

from .forms import Batch
from .workloads import Workload

# Of the deviation, for what depends on random draws.
_LEEWAY = 0.1


def differences(ours: Batch, theirs: Batch, workload: Workload) -> Iterator[str]:
    if ours.keys() != theirs.keys():
        yield f"the features {sorted(theirs)}, not {sorted(ours)}"
        return
    for name, expected in ours.items():
        found = theirs[name]
        if (found.dtype, found.shape) != (expected.dtype, expected.shape):
            yield f"{name} as {found.dtype}{found.shape}, not {expected.dtype}{expected.shape}"
        elif not _agree(expected, found, workload):
            yield f"other values of {name}"


def _agree(expected: np.ndarray, found: np.ndarray, workload: Workload) -> bool:
    if workload.bucket:  # in any order of examples
        return sorted(map(np.ndarray.tobytes, expected[:, None])) == sorted(
            map(np.ndarray.tobytes, found[:, None])
        )
    if expected.dtype.kind != "f":
        return np.array_equal(expected, found)
    if workload.is_random:
        gaps = found.mean() - expected.mean(), found.std() - expected.std()
        return bool(np.abs(gaps).max() < _LEEWAY * expected.std())
    return np.allclose(expected, found, rtol=1e-6, atol=0)
