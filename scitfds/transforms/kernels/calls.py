"""Kernels that call others by address, so that each is compiled alone, and only if it is used."""

import functools
from collections.abc import Callable
from typing import TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing import Context
from numba.extending import intrinsic

from scitfds.support.jit import Intrinsic, emitting

# As a kernel indexes one. It has no length.
Pointer: TypeAlias = np.ndarray
# What a stage is told of its tile: how many values it has, how many of the example came before,
# the source of its random draws, two float64 of its own for each example, and the example's
# shape, from the last axis to the first.
COUNT, FIRST, STREAM, TOTAL, KNOWN, SHAPE = range(6)


@functools.cache
def address(function: Callable[..., None], *arguments: types.Type) -> int:
    """Of a kernel, compiled for these types."""
    function.compile(types.void(*arguments))  # type: ignore[attr-defined]
    return types.CompileResultWAP(function.overloads[arguments]).address  # type: ignore[attr-defined]


def pointer_to(dtype: np.dtype) -> types.Type:
    """Booleans and half precision are seen as their bits."""
    is_bits = dtype.kind == "b" or (dtype.kind in "fV" and dtype.itemsize == 2)
    return types.CPointer(numba.from_dtype(np.dtype(f"u{dtype.itemsize}") if is_bits else dtype))


@intrinsic
def call_stage(
    _: Context,
    function: types.Type,
    source: types.Type,
    target: types.Type,
    table: types.Type,
    settings: types.Type,
    tile: types.Type,
) -> Intrinsic:
    def write(builder: ir.IRBuilder, function: ir.Value, *addresses: ir.Value) -> None:
        _call(builder, function, [builder.inttoptr(one, cgutils.voidptr_t) for one in addresses])

    return emitting(types.void(*[types.int64] * 6), write)


@intrinsic
def call_mover(
    _: Context,
    function: types.Type,
    target: types.Type,
    starts: types.Type,
    lines: types.Type,
    skip: types.Type,
    size: types.Type,
) -> Intrinsic:
    def write(builder: ir.IRBuilder, function: ir.Value, *numbers: ir.Value) -> None:
        target, starts, *others = numbers
        piece = ir.Constant(target.type, 0)  # which was fixed when it was compiled
        _call(
            builder, function, [target, builder.inttoptr(starts, cgutils.voidptr_t), *others, piece]
        )

    return emitting(types.void(*[types.int64] * 6), write)


def _call(builder: ir.IRBuilder, function: ir.Value, arguments: list[ir.Value]) -> None:
    kind = ir.FunctionType(ir.VoidType(), [one.type for one in arguments])
    builder.call(builder.inttoptr(function, kind.as_pointer()), arguments)
