"""Stages that work on each value alone. See `Stage` for their arguments."""

import numba
import numpy as np

from scitfds.support.jit import kernel
from scitfds.transforms.kernels import floats
from scitfds.transforms.kernels.affine import TERMS, scale
from scitfds.transforms.kernels.calls import COUNT, FIRST, KNOWN, SHAPE, TOTAL, Pointer
from scitfds.transforms.kernels.floats import bits_of, double_of, like, log_of, single_of


@kernel
def convert(source: Pointer, target: Pointer, _: Pointer, __: Pointer, tile: Pointer) -> None:
    for n in range(tile[COUNT]):
        target[n] = source[n]


@kernel
def to_float16(source: Pointer, target: Pointer, _: Pointer, __: Pointer, tile: Pointer) -> None:
    """Rounds to even, in integers: not every processor has an instruction for it."""
    floats.use_wide_vectors()
    for n in range(tile[COUNT]):
        size = abs(source[n])
        bits = bits_of(size)
        normal = np.int32(np.int32(bits - (112 << 23) + 0xFFF + (bits >> 13 & 1)) >> 13)
        # Adding a half rounds away all that lies below the least float16.
        small = np.int32(bits_of(size + np.float32(0.5)) - (126 << 23))
        large = np.int32(0x7C00) if size == size else np.int32(0x7E00)
        half = (
            small if size < np.float32(2.0**-14) else normal if size < np.float32(2**16) else large
        )
        target[n] = np.int32(half | np.int32(bits_of(source[n]) >> 16 & 0x8000))


@kernel
def from_float16(source: Pointer, target: Pointer, _: Pointer, __: Pointer, tile: Pointer) -> None:
    floats.use_wide_vectors()
    for n in range(tile[COUNT]):
        size = np.int32(source[n] & 0x7FFF)
        normal = np.int32((size << 13) + (112 << 23 if size < 0x7C00 else 224 << 23))
        small = bits_of(np.float32(size) * np.float32(2.0**-24))
        target[n] = single_of((small if size < 0x400 else normal) | (source[n] & 0x8000) << 16)


@kernel
def to_bfloat16(source: Pointer, target: Pointer, _: Pointer, __: Pointer, tile: Pointer) -> None:
    floats.use_wide_vectors()
    for n in range(tile[COUNT]):
        bits = bits_of(source[n])
        rounded = np.int32(bits + 0x7FFF + (bits >> 16 & 1))
        target[n] = np.int32(bits | 0x400000 if source[n] != source[n] else rounded) >> 16


@kernel
def from_bfloat16(source: Pointer, target: Pointer, _: Pointer, __: Pointer, tile: Pointer) -> None:
    for n in range(tile[COUNT]):
        target[n] = single_of(source[n] << 16)


@kernel
def mask(source: Pointer, target: Pointer, fill: Pointer, _: Pointer, tile: Pointer) -> None:
    """NaN for the fill value and for infinities."""
    unwanted = fill[0]
    for n in range(tile[COUNT]):
        value = source[n]
        target[n] = like(value, np.nan) if (value == unwanted) | (abs(value) == np.inf) else value


@kernel
def look_up(source: Pointer, target: Pointer, table: Pointer, last: Pointer, tile: Pointer) -> None:
    """The table has an entry for each pattern of bits, up to `last`."""
    bits = last[0]
    for n in range(tile[COUNT]):
        target[n] = table[source[n] & bits]


@kernel
def log1p(source: Pointer, target: Pointer, _: Pointer, __: Pointer, tile: Pointer) -> None:
    """To float32, within a unit of its last place."""
    floats.use_wide_vectors()
    for n in range(tile[COUNT]):
        x = source[n]
        one = like(x, 1)
        k, m, power = floats.factors(x + one)
        # The first has not been through the rounding of x + 1.
        f = x * power + (power - one) if k < like(x, 24) else m - one
        found = log_of(np.float32(k), np.float32(f))
        unusual = np.float32(-np.inf if x == -one else np.inf if x > one else np.nan)
        target[n] = found if (x > -one) & (x < like(x, np.inf)) else unusual


@kernel
def add_up(source: Pointer, _: Pointer, __: Pointer, ___: Pointer, tile: Pointer) -> None:
    """The sum and the count of the finite values, for `divide`."""
    floats.use_wide_vectors()
    total, known = 0.0, 0
    for n in range(tile[COUNT]):
        value = source[n]
        is_known = abs(value) < like(value, np.inf)
        total = floats.add_in_any_order(total, value if is_known else like(value, 0))
        known += is_known
    tile[TOTAL] = bits_of(double_of(tile[TOTAL]) + total)
    tile[KNOWN] += known


@kernel
def divide(source: Pointer, target: Pointer, _: Pointer, __: Pointer, tile: Pointer) -> None:
    """By the mean, unless that is zero."""
    floats.use_wide_vectors()
    mean = like(source[0], double_of(tile[TOTAL]) / max(1, tile[KNOWN]))
    divisor = mean if mean else like(mean, 1)
    for n in range(tile[COUNT]):
        target[n] = np.divide(source[n], divisor)


@kernel
def affine(source: Pointer, target: Pointer, terms: Pointer, cycle: Pointer, tile: Pointer) -> None:
    """`scale`, with other terms for each place along the axes before those that they cycle over.

    Args:
        cycle: The columns of the terms, their run, and their count. Then how many last axes they
            cycle over, how many come before those, and from the last of these, each one's step.
    """
    period, run, inner, outer = cycle[0], cycle[1], cycle[3], cycle[4]
    count, done, span = tile[COUNT], 0, 1
    tables = numba.carray(terms, (cycle[2], TERMS, period))
    values, out = numba.carray(source, count), numba.carray(target, count)
    for axis in range(inner if outer else 0):
        span *= tile[SHAPE + axis]
    while done < count:
        first, stop, which = tile[FIRST] + done, count, 0
        if outer:
            place, first = divmod(first, span)
            stop = min(count, done + span - first)
            for axis in range(outer):
                place, index = divmod(place, tile[SHAPE + inner + axis])
                which += index * cycle[5 + axis]
        scale(values[done:stop], out[done:stop], first, tables[which], run)
        done = stop
