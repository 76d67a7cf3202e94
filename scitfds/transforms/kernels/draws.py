"""`randomness.py`, for one number at a time."""

import numpy as np

from scitfds.support.jit import inlined
from scitfds.transforms.randomness import FIRST_MIX, GOLDEN, SECOND_MIX


@inlined
def mixed(key: int | np.uint64, salt: int) -> np.uint64:
    bits = np.uint64(key) + np.uint64(salt + 1) * GOLDEN
    bits = (bits ^ bits >> np.uint64(30)) * FIRST_MIX
    bits = (bits ^ bits >> np.uint64(27)) * SECOND_MIX
    return bits ^ bits >> np.uint64(31)


@inlined
def fraction(stream: np.uint64, number: int) -> float:
    return int(np.int64(mixed(stream, number) >> np.uint64(11))) * 2.0**-53
