"""A compiled bicubic resize of RGB pixels. TensorFlow's `ResizeBicubic` is the plain version."""

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing import Context
from numba.extending import intrinsic

from scitfds.support.jit import Intrinsic, emitting, kernel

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


@intrinsic
def _mix(
    _: Context, target: types.Type, line: types.Type, places: types.Type, weights: types.Type
) -> Intrinsic:
    """Given four addresses, stores at `target` the weighted sum of four pixels of `line`.

    A pixel moves as one vector of four floats, which Numba would not arrange by itself. So both
    `target` and `line` need a spare float at the end.
    """

    def write(builder: ir.IRBuilder, *addresses: ir.Value) -> None:
        real, index = ir.FloatType(), ir.IntType(32)
        vector, zeros = ir.VectorType(real, 4), ir.Constant(ir.VectorType(index, 4), None)

        def item(address: ir.Value, kind: ir.Type, number: ir.Value) -> ir.Value:
            return builder.gep(builder.inttoptr(address, kind.as_pointer()), [number])

        target, line, places, weights = addresses
        terms = []
        for tap in map(index, range(4)):
            start = item(line, real, builder.load(item(places, index, tap)))
            pixel = builder.load(builder.bitcast(start, vector.as_pointer()), align=4)
            weight = builder.load(item(weights, real, tap))
            first = builder.insert_element(ir.Constant(vector, None), weight, index(0))
            terms.append(builder.fmul(pixel, builder.shuffle_vector(first, first, zeros)))
        total = builder.fadd(builder.fadd(*terms[:2]), builder.fadd(*terms[2:]))
        builder.store(total, builder.inttoptr(target, vector.as_pointer()), align=4)

    return emitting(types.void(*[types.uintp] * 4), write)


@kernel
def _across(line: np.ndarray, starts: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    for x in range(len(starts)):
        pixel, taps = np.uintp(12 * x), np.uintp(16 * x)  # in bytes
        places = starts.ctypes.data + taps
        _mix(out.ctypes.data + pixel, line.ctypes.data, places, weights.ctypes.data + taps)


@kernel
def resize(image: np.ndarray, out: np.ndarray, half_pixel_centers: bool, flip: bool) -> None:
    """Fills float32 `out` from `image`, mirrored if asked. Both are contiguous, and RGB."""
    height, width = out.shape[:2]
    rows, down = _taps(image.shape[0], height, half_pixel_centers)
    columns, across = _taps(image.shape[1], width, half_pixel_centers)
    if flip:
        columns, across = columns[::-1].copy(), across[::-1].copy()
    columns *= np.uint32(3)
    source, target = image.reshape(len(image), -1), out.reshape(height, -1)
    line, last = np.zeros(source.shape[1] + 1, np.float32), np.empty(3 * width + 1, np.float32)
    for y in range(height):
        r0, r1, r2, r3 = rows[y, 0], rows[y, 1], rows[y, 2], rows[y, 3]
        w0, w1, w2, w3 = down[y, 0], down[y, 1], down[y, 2], down[y, 3]
        for n in range(source.shape[1]):
            upper = w0 * np.float32(source[r0, n]) + w1 * np.float32(source[r1, n])
            line[n] = upper + w2 * np.float32(source[r2, n]) + w3 * np.float32(source[r3, n])
        # The float after a row's end is the next row's first, which is written later.
        _across(line, columns, across, target[y] if y < height - 1 else last)
    for n in range(3 * width):
        target[-1, n] = last[n]


@kernel
def resize_boxes(
    pixels: np.ndarray,
    sizes: np.ndarray,
    boxes: np.ndarray,
    flips: np.ndarray,
    level: np.float32,
    room: np.ndarray,
    out: np.ndarray,
    half_pixel_centers: bool,
) -> None:
    """`resize` of a box in each image, divided by `level`. `cropping.cut` is the plain cut.

    Args:
        pixels: Of all images, end to end.
        sizes: The height, width and channels of each.
        room: For the largest box, in RGB.
    """
    first = 0
    for n in range(len(out)):
        columns, channels = sizes[n, 1], sizes[n, 2]
        top, left, height, width = boxes[n, 0], boxes[n, 1], boxes[n, 2], boxes[n, 3]
        box, step = room[: 3 * height * width], int(channels >= 3)
        for y in range(height):
            line, target = (
                pixels[first + ((top + y) * columns + left) * channels :],
                box[3 * y * width :],
            )
            if channels == 3:
                for x in range(3 * width):
                    target[x] = line[x]
            else:
                for x in range(width):
                    for colour in range(3):
                        target[3 * x + colour] = line[x * channels + colour * step]
        for x in range(len(box) if level > 1 else 0):
            box[x] = np.divide(box[x], level)
        resize(box.reshape(height, width, 3), out[n], half_pixel_centers, flips[n])
        first += sizes[n, 0] * columns * channels
