"""Adds a strip of values, some rows of a few lanes, to those lanes' sums.

This is written as LLVM's vectors. Left to itself, the compiler takes half of the widest registers,
and finds extremes in the type of the sums. Each function here takes
`(values, at, width, rows, state, lane)`, and updates `state[figure * LANES + lane]` and on.
"""

import dataclasses
from collections.abc import Callable

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from scitfds.support.jit import Intrinsic

COUNT, SHIFT, SUM, SQUARES, LOW, HIGH = range(6)
# 32 bits hold the summed squares of 16-bit integers as those of their upper halves, and the whole
# sum modulo 2³².
UPPER, WRAPPED = SQUARES, SHIFT
LANES = 512
FLOAT_LANES, INTEGER_LANES = 16, 32
_INDEX = ir.IntType(64)
Sums = dict[int, ir.Value]


@dataclasses.dataclass
class _Strip:
    """The code for one. Its sums are vectors of the state's type."""

    builder: ir.IRBuilder
    dtype: types.Type
    lanes: int
    first: ir.Value
    width: ir.Value
    rows: ir.Value
    state: ir.Value

    def __post_init__(self) -> None:
        self.narrow = ir.VectorType(self.first.type.pointee, self.lanes)
        self.wide = ir.VectorType(self.state.type.pointee, self.lanes)

    def _place(self, figure: int) -> ir.Value:
        place = self.builder.gep(self.state, [_INDEX(figure * LANES)])
        return self.builder.bitcast(place, self.wide.as_pointer())

    def load(self, figure: int) -> ir.Value:
        return self.builder.load(self._place(figure), align=1)

    def _lower(self, a: ir.Value, b: ir.Value, sign: str, is_wide: bool = False) -> ir.Value:
        """Or the higher one, with the sign ">"."""
        if isinstance(self.dtype, types.Float):
            return self.builder.select(self.builder.fcmp_ordered(sign, a, b), a, b)
        is_signed = is_wide or self.dtype.signed
        compare = self.builder.icmp_signed if is_signed else self.builder.icmp_unsigned
        return self.builder.select(compare(sign, a, b), a, b)

    def widened(self, values: ir.Value) -> ir.Value:
        if isinstance(self.dtype, types.Float):
            return self.builder.fpext(values, self.wide)
        return (self.builder.sext if self.dtype.signed else self.builder.zext)(values, self.wide)

    def row(self, number: ir.Value) -> ir.Value:
        place = self.builder.gep(self.first, [self.builder.mul(number, self.width)])
        return self.builder.load(self.builder.bitcast(place, self.narrow.as_pointer()), align=1)

    def add(
        self,
        figures: list[int],
        step: Callable[[ir.Value, Sums], Sums],
        clean: Callable[[ir.Value], ir.Value] = lambda values: values,
    ) -> None:
        """`step` gives the `figures` after one more row. The extremes are of `clean` rows."""
        builder, signs = self.builder, {LOW: "<", HIGH: ">"}
        starts = {n: self.load(n) for n in figures} | dict.fromkeys(
            signs, clean(self.row(_INDEX(0)))
        )
        held = {n: cgutils.alloca_once_value(builder, start) for n, start in starts.items()}
        with cgutils.for_range(builder, self.rows) as loop:
            values, sums = self.row(loop.index), {n: builder.load(at) for n, at in held.items()}
            ends = {n: self._lower(sums[n], clean(values), sign) for n, sign in signs.items()}
            for figure, value in (step(values, sums) | ends).items():
                builder.store(value, held[figure])
        for figure, at in held.items():
            value = builder.load(at)
            if figure in signs:
                value = self._lower(self.load(figure), self.widened(value), signs[figure], True)
            builder.store(value, self._place(figure), align=1)


def _floats(strip: _Strip, careful: bool) -> None:
    """As distances from the shift. `careful` takes that for missing values, and counts those."""
    builder, shift = strip.builder, strip.load(SHIFT)
    kind = ir.FunctionType(strip.wide, [strip.wide] * 3)
    fused = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{strip.lanes}f64")

    def are_finite(values: ir.Value) -> ir.Value:
        return builder.fcmp_ordered("==", builder.fsub(values, values), strip.narrow(None))

    def clean(values: ir.Value) -> ir.Value:
        if not careful:
            return values
        return builder.select(are_finite(values), values, builder.fptrunc(shift, strip.narrow))

    def step(values: ir.Value, sums: Sums) -> Sums:
        distance = builder.fsub(strip.widened(clean(values)), shift)
        squares = builder.call(fused, [distance, distance, sums[SQUARES]])
        after = {SUM: builder.fadd(sums[SUM], distance), SQUARES: squares}
        if careful:
            less = builder.fsub(sums[COUNT], strip.wide([1.0] * strip.lanes))
            after[COUNT] = builder.select(are_finite(values), sums[COUNT], less)
        return after

    strip.add([SUM, SQUARES, COUNT] if careful else [SUM, SQUARES], step, clean)


def _integers(strip: _Strip) -> None:
    builder, has_upper = strip.builder, strip.dtype.bitwidth > 8

    def step(values: ir.Value, sums: Sums) -> Sums:
        wide = strip.widened(values)
        square = builder.mul(wide, wide)
        after = {SUM: builder.add(sums[SUM], wide), WRAPPED: builder.add(sums[WRAPPED], square)}
        if has_upper:
            upper = builder.lshr(square, strip.wide([16] * strip.lanes))
            after[UPPER] = builder.add(sums[UPPER], upper)
        return after

    strip.add([SUM, WRAPPED, UPPER] if has_upper else [SUM, WRAPPED], step)


def _adder(lanes: int, write: Callable[[_Strip], None]) -> Callable[..., None]:
    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, given: list[ir.Value]
    ) -> None:
        first, state = (
            builder.gep(
                context.make_array(signature.args[n])(context, builder, given[n]).data, [at]
            )
            for n, at in ((0, given[1]), (4, given[5]))
        )
        write(_Strip(builder, signature.args[0].dtype, lanes, first, given[2], given[3], state))

    @intrinsic
    def add(
        _: Context,
        values: types.Array,
        at: types.Type,
        width: types.Type,
        rows: types.Type,
        state: types.Array,
        lane: types.Type,
    ) -> Intrinsic:
        index = types.int64
        return types.void(values, index, index, index, state, index), generate

    return add


add_floats = _adder(FLOAT_LANES, lambda strip: _floats(strip, careful=False))
add_known_floats = _adder(FLOAT_LANES, lambda strip: _floats(strip, careful=True))
add_known_float = _adder(1, lambda strip: _floats(strip, careful=True))
add_integers, add_integer = _adder(INTEGER_LANES, _integers), _adder(1, _integers)
