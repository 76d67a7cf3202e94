"""MD5 of a salt and an integer's digits, which is how TFDS orders a split, for many keys."""

import math

import numpy as np

from scitfds.support.jit import kernel

# With a sign, 19 digits, the end mark and the length, a message then fills one block at most.
MOST_SALT_BYTES = 35
_LANES = 64
# As in RFC 1321, for each of the 64 steps.
_SINES = np.array([int(abs(math.sin(step + 1)) * 2**32) for step in range(64)], np.uint32)
_SHIFTS = np.tile([[7, 12, 17, 22], [5, 9, 14, 20], [4, 11, 16, 23], [6, 10, 15, 21]], 4).ravel()
_WORDS = (np.outer([1, 5, 3, 7], np.arange(16)) + np.c_[[0, 1, 5, 0]]).ravel() % 16
_START = np.array([0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476], np.uint32)


@kernel
def md5_of_integers(salt: np.ndarray, keys: np.ndarray, digests: np.ndarray) -> None:
    """Fills `digests`, four uint32 for each of the int64 `keys`."""
    words, state = np.empty((16, _LANES), np.uint32), np.empty((4, _LANES), np.uint32)
    block = np.empty(64, np.uint8)
    own, ten = block.view(np.uint32), np.uint64(10)
    for first in range(0, len(keys), _LANES):
        count = min(_LANES, len(keys) - first)
        for lane in range(count):
            key, end = keys[first + lane], len(salt)
            for place in range(16):
                own[place] = 0
            for place in range(end):
                block[place] = salt[place]
            block[end] = 45  # a minus, unless a digit takes its place
            rest = left = np.uint64(-key if key < 0 else key)
            end += 2 if key < 0 else 1
            while left >= ten:
                left, end = left // ten, end + 1
            for place in range(end - 1, len(salt) - (key >= 0), -1):
                block[place], rest = np.uint64(48) + rest % ten, rest // ten
            block[end], own[14] = 0x80, 8 * end
            for place in range(16):
                words[place, lane] = own[place]
        for place in range(4):
            state[place] = _START[place]
        for step in range(64):
            a, b = state[-step % 4], state[(1 - step) % 4]
            c, d = state[(2 - step) % 4], state[(3 - step) % 4]
            word, sine, shift = words[_WORDS[step]], _SINES[step], np.uint32(_SHIFTS[step])
            for lane in range(count):
                x, y, z = b[lane], c[lane], d[lane]
                if step < 16:
                    mixed = z ^ (x & (y ^ z))
                elif step < 32:
                    mixed = y ^ (z & (x ^ y))
                elif step < 48:
                    mixed = x ^ y ^ z
                else:
                    mixed = y ^ (x | ~z)
                total = np.uint32(a[lane] + mixed + sine + word[lane])
                a[lane] = x + np.uint32(total << shift | total >> (np.uint32(32) - shift))
        for lane in range(count):
            for place in range(4):
                digests[first + lane, place] = state[place, lane] + _START[place]
