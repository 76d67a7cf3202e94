"""Stages that move points. `columns` has the width of a point, and where x, y and z are."""

import math

import numpy as np

from scitfds.support.jit import inlined, kernel
from scitfds.transforms.kernels.calls import COUNT, FIRST, STREAM, Pointer
from scitfds.transforms.kernels.draws import fraction, mixed
from scitfds.transforms.kernels.floats import factors, like, log_of, polynomial, use_wide_vectors

# Taylor's series in the square of an angle of up to a quarter turn, for float32.
_COSINE, _SINE = (
    tuple(np.float32((-1) ** n / math.factorial(2 * n + odd)) for n in range(6, -1, -1))
    for odd in (0, 1)
)


@inlined
def _is_bare(columns: Pointer) -> bool:
    """Points of x, y and z alone get a loop with constant steps, which is done in vectors."""
    return (columns[0] == 3) & (columns[1] == 0) & (columns[2] == 1)


@inlined
def _times(source: Pointer, target: Pointer, m: tuple[float, ...], i: int, j: int, k: int) -> None:
    x, y, z = source[i], source[j], source[k]
    target[i] = x * m[0] + y * m[3] + z * m[6]
    target[j] = x * m[1] + y * m[4] + z * m[7]
    target[k] = x * m[2] + y * m[5] + z * m[8]


@kernel
def turn(source: Pointer, target: Pointer, parts: Pointer, columns: Pointer, tile: Pointer) -> None:
    """Multiplies by the first matrix of `parts`, plus cosine and sine times the other two."""
    angle = 2 * math.pi * fraction(np.uint64(tile[STREAM]), 0)
    cosine, sine, model = math.cos(angle), math.sin(angle), source[0]

    def at(n: int) -> float:
        return like(model, parts[n] + cosine * parts[9 + n] + sine * parts[18 + n])

    matrix = at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7), at(8)
    count, width, i, j, k = tile[COUNT], columns[0], columns[1], columns[2], columns[3]
    if _is_bare(columns):
        for point in range(count // 3):
            _times(source, target, matrix, 3 * point, 3 * point + 1, 3 * point + 2)
    else:
        for n in range(count):
            target[n] = source[n]
        for first in range(0, count, width):
            _times(source, target, matrix, first + i, first + j, first + k)


@kernel
def _normals(stream: int, first: int, out: np.ndarray, sigma: float, clip: float) -> None:
    """Pairs from number `first` on, by Box and Muller. Each follows from its number alone."""
    use_wide_vectors()
    for pair in range(len(out) // 2):
        bits = np.int64(mixed(stream, first + pair))
        uniform = (np.float32(np.int32(bits >> 33 & 0x7FFFFFFF)) + np.float32(0.5)) * np.float32(
            2.0**-31
        )
        k, m, _ = factors(uniform)
        radius = np.sqrt(np.float32(-2) * log_of(k, m - np.float32(1))) * sigma
        # Half a circle, and a bit that says which half.
        angle = np.float32(np.int32(bits)) * np.float32(math.pi / 2**32)
        x = polynomial(angle * angle, _COSINE) * (-radius if bits >> 32 & 1 else radius)
        y = polynomial(angle * angle, _SINE) * angle * radius
        out[2 * pair], out[2 * pair + 1] = min(max(x, -clip), clip), min(max(y, -clip), clip)


@kernel
def jitter(
    source: Pointer, target: Pointer, size: Pointer, columns: Pointer, tile: Pointer
) -> None:
    """Adds normal noise. `size` has its deviation, and where to cut it off."""
    count, width, i, j, k = tile[COUNT], columns[0], columns[1], columns[2], columns[3]
    before, points = tile[FIRST] // width * 3, count // width
    drawn = np.empty(3 * points + 3, np.float32)
    _normals(tile[STREAM], before >> 1, drawn, size[0], size[1])
    noise = drawn[before & 1 :]
    if _is_bare(columns):
        for n in range(count):
            target[n] = source[n] + noise[n]
    else:
        for n in range(count):
            target[n] = source[n]
        for point in range(points):
            first = point * width
            target[first + i] = source[first + i] + noise[3 * point]
            target[first + j] = source[first + j] + noise[3 * point + 1]
            target[first + k] = source[first + k] + noise[3 * point + 2]
