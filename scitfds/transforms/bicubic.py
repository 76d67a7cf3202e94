"""A compiled bicubic resize of RGB pixels. TensorFlow's `ResizeBicubic` is the plain version."""

import numpy as np

from scitfds.jit import kernel

# TensorFlow rounds the position between two pixels to this many steps.
_STEPS = 1024


@kernel
def _taps(size: int, count: int, half_pixel_centers: bool) -> tuple[np.ndarray, np.ndarray]:
    """For each of `count` outputs along an axis of `size`: four inputs and their weights."""
    places, weights = np.empty((count, 4), np.uint32), np.empty((count, 4), np.float32)
    scale, shift = np.float32(size) / np.float32(count), np.float32(0.5 * half_pixel_centers)
    a = -0.5 if half_pixel_centers else -0.75
    for n in range(count):
        position = (np.float32(n) + shift) * scale - shift
        below = np.floor(position)
        between = np.rint((position - below) * np.float32(_STEPS)) / _STEPS
        total = 0.0
        for tap in range(4):
            place, x = int(below) - 1 + tap, abs(between + 1 - tap)
            near, far = ((a + 2) * x - (a + 3)) * x * x + 1, (((x - 5) * x + 8) * x - 4) * a
            ignored = half_pixel_centers and not 0 <= place < size
            places[n, tap] = min(max(place, 0), size - 1)
            weights[n, tap] = 0.0 if ignored else near if x <= 1 else far
            total += weights[n, tap]
        for tap in range(4):
            weights[n, tap] /= total
    return places, weights


@kernel
def resize(image: np.ndarray, out: np.ndarray, half_pixel_centers: bool, flip: bool) -> None:
    """Fills float32 `out` from `image`, mirrored if asked. Both are contiguous (rows, columns, 3).

    Indices are unsigned throughout, which spares Numba's check for negative ones.
    """
    height, width = out.shape[:2]
    rows, down = _taps(image.shape[0], height, half_pixel_centers)
    columns, across = _taps(image.shape[1], width, half_pixel_centers)
    if flip:
        columns, across = columns[::-1].copy(), across[::-1].copy()
    source, target = image.reshape(len(image), -1), out.reshape(height, -1)
    line = np.empty(source.shape[1], np.float32)
    one, two, three = np.uint64(1), np.uint64(2), np.uint64(3)
    for y in range(height):
        r0, r1, r2, r3 = rows[y, 0], rows[y, 1], rows[y, 2], rows[y, 3]
        w0, w1, w2, w3 = down[y, 0], down[y, 1], down[y, 2], down[y, 3]
        for n in range(len(line)):
            upper = w0 * np.float32(source[r0, n]) + w1 * np.float32(source[r1, n])
            line[n] = upper + w2 * np.float32(source[r2, n]) + w3 * np.float32(source[r3, n])
        for x in range(width):
            red = green = blue = np.float32(0)
            for tap in range(4):
                at, weight = three * np.uint64(columns[x, tap]), across[x, tap]
                red += weight * line[at]
                green += weight * line[at + one]
                blue += weight * line[at + two]
            at = three * np.uint64(x)
            target[y, at], target[y, at + one], target[y, at + two] = red, green, blue
