"""A permutation that takes no memory.

Runs resume across releases, so it is part of the interface. Do not change it.
"""

import hashlib

import numpy as np

from scitfds.support.jit import kernel

_ROUNDS = 8
# A Feistel network over very few bits favours some permutations.
_MIN_HALF_BITS = 4
_CHUNK = 1024


def keys_for(purpose: str, *numbers: int) -> np.ndarray:
    text = " ".join(["scitfds", purpose, *map(str, numbers)])
    return np.frombuffer(hashlib.shake_128(text.encode()).digest(8 * (_ROUNDS + 1)), "<u8")


@kernel
def permute(positions: np.ndarray, size: int, block: int, keys: np.ndarray) -> None:
    """Replaces each position in an epoch by its example, in constant memory.

    Blocks go through a Feistel network, again and again until the result is in range. The whole
    is then rotated, so that blocks have other boundaries each epoch.
    """
    blocks = size // block
    half = _MIN_HALF_BITS
    while 1 << 2 * half < blocks:
        half += 1
    bits, mask = np.uint64(half), np.uint64((1 << half) - 1)
    rotation = np.int64(keys[_ROUNDS] % np.uint64(size))
    numbers, walkers = np.empty(_CHUNK, np.uint64), np.empty(_CHUNK, np.uint64)
    left, right = np.empty(_CHUNK, np.uint64), np.empty(_CHUNK, np.uint64)
    for first in range(0, len(positions), _CHUNK):
        some, walking = positions[first : first + _CHUNK], 0
        for n in range(len(some)):
            numbers[n], walkers[walking] = some[n] if block == 1 else some[n] // block, n
            walking += numbers[n] < np.uint64(blocks)  # the short last block keeps its turn
        # A round at a time over all that still walk, so that no step waits for the one before.
        while walking:
            for n in range(walking):
                left[n], right[n] = numbers[walkers[n]] >> bits, numbers[walkers[n]] & mask
            for turn in range(_ROUNDS):
                for n in range(walking):
                    mixed = (right[n] ^ keys[turn]) * np.uint64(0xBF58476D1CE4E5B9)
                    mixed = (mixed ^ mixed >> np.uint64(29)) * np.uint64(0x94D049BB133111EB)
                    left[n] ^= mixed >> np.uint64(32) & mask
                left, right = right, left
            walked, walking = walking, 0
            for n in range(walked):
                number = left[n] << bits | right[n]
                numbers[walkers[n]], walkers[walking] = number, walkers[n]
                walking += number >= np.uint64(blocks)
        for n in range(len(some)):
            within = 0 if block == 1 else some[n] % block
            example = np.int64(numbers[n]) * block + within + rotation
            some[n] = example - size if example >= size else example
