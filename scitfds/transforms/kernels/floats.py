"""Arithmetic without branches or calls, which the compiler can do for a vector at a time."""

import math

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing import Context
from numba.extending import intrinsic

from scitfds.support.jit import Intrinsic, emitting, inlined

# Cephes's logf: (log(1 + f) - f + f**2 / 2) / f**3, and log 2 in two parts.
_CEPHES = """
    7.0376836292e-2 -1.1514610310e-1 1.1676998740e-1 -1.2420140846e-1 1.4249322787e-1
    -1.6668057665e-1 2.0000714765e-1 -2.4999993993e-1 3.3333331174e-1
"""
_LOG = tuple(map(np.float32, _CEPHES.split()))
_LOG2_HIGH, _LOG2_LOW = np.float32(0.693359375), np.float32(-2.12194440e-4)


@intrinsic
def use_wide_vectors(_: Context) -> Intrinsic:
    """For a loop with much arithmetic. LLVM otherwise uses only half of an AVX-512 register."""

    def write(builder: ir.IRBuilder) -> None:
        # llvmlite's own `add` knows only the attributes without a value.
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')

    return emitting(types.void(), write)


@intrinsic
def bits_of(_: Context, value: types.Float) -> Intrinsic:
    kind = types.Integer.from_bitwidth(value.bitwidth)
    return emitting(kind(value), lambda builder, x: builder.bitcast(x, ir.IntType(kind.bitwidth)))


@intrinsic
def single_of(_: Context, bits: types.Type) -> Intrinsic:
    return emitting(types.float32(types.int32), lambda b, x: b.bitcast(x, ir.FloatType()))


@intrinsic
def double_of(_: Context, bits: types.Type) -> Intrinsic:
    return emitting(types.float64(types.int64), lambda b, x: b.bitcast(x, ir.DoubleType()))


@intrinsic
def like(_: Context, model: types.Float, number: types.Type) -> Intrinsic:
    """`number` in the type of `model`. Numba would otherwise widen to float64."""
    return emitting(model(model, model), lambda builder, _, number: number)


@intrinsic
def add_in_any_order(_: Context, total: types.Type, value: types.Type) -> Intrinsic:
    signature = types.float64(types.float64, types.float64)
    return emitting(signature, lambda builder, a, b: builder.fadd(a, b, flags=["reassoc"]))


@intrinsic
def polynomial(_: Context, x: types.Float, coefficients: types.UniTuple) -> Intrinsic:
    """The highest power's coefficient comes first."""

    def write(builder: ir.IRBuilder, x: ir.Value, coefficients: ir.Value) -> ir.Value:
        total, *others = cgutils.unpack_tuple(builder, coefficients)
        for other in others:
            product = builder.fmul(total, x, flags=["contract"])
            total = builder.fadd(product, other, flags=["contract"])
        return total

    return emitting(x(x, coefficients), write)


@intrinsic
def factors(_: Context, value: types.Float) -> Intrinsic:
    """k, m and 2**-k for a positive, normal `value` of m * 2**k, with m within sqrt(2) of 1."""
    size = value.bitwidth // 8
    word, digits = ir.IntType(value.bitwidth), np.finfo(f"f{size}").nmant
    least, one = np.array([math.sqrt(0.5), 1], f"f{size}").view(f"i{size}").tolist()

    def write(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
        bits = builder.bitcast(x, word)
        power = builder.ashr(builder.sub(bits, word(least)), word(digits))
        shift = builder.shl(power, word(digits))
        m, scale = (builder.bitcast(builder.sub(of, shift), x.type) for of in (bits, word(one)))
        k = builder.sitofp(builder.trunc(power, cgutils.int32_t), x.type)
        return cgutils.pack_array(builder, [k, m, scale])

    return emitting(types.UniTuple(value, 3)(value), write)


@inlined
def log_of(k: np.float32, f: np.float32) -> np.float32:
    """The logarithm of (1 + f) * 2**k."""
    square = f * f
    rest = polynomial(f, _LOG) * f * square + k * _LOG2_LOW - np.float32(0.5) * square
    return f + rest + k * _LOG2_HIGH
