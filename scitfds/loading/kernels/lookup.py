"""Compiled table lookups. `table[codes]` in NumPy is the plain version."""

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from scitfds.support.jit import LINE_BYTES, Intrinsic, emitting, fence, kernel

# Larger outputs would leave the cache before they are used, and push the input out on their way.
STREAMED_BYTES = 4 << 20
_LANES = 16  # codes looked up at a time, and the entries that two AVX2 registers hold
_BLOCK = 256 * _LANES
# Where too many codes are large, the test for small ones only costs mispredicted branches.
_MOST_MISSES, _BLOCKS_OF_REST = 48, 31
_WORD = ir.IntType(32)


def _from_memory(builder: ir.IRBuilder, codes: ir.Value, table: ir.Value) -> ir.Value:
    found = ir.Constant(ir.VectorType(_WORD, _LANES), None)
    for lane in map(_WORD, range(_LANES)):
        code = builder.zext(builder.load(builder.gep(codes, [lane]), align=1), ir.IntType(64))
        found = builder.insert_element(found, builder.load(builder.gep(table, [code])), lane)
    return found


def _from_registers(builder: ir.IRBuilder, codes: ir.Value, table: ir.Value) -> ir.Value:
    """For a vector of codes that are all below `_LANES`."""
    half = ir.VectorType(_WORD, 8)
    kind = ir.FunctionType(half, [half, half])
    permute = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx2.permd")
    entries = builder.bitcast(table, half.as_pointer())
    low, high = (builder.load(builder.gep(entries, [_WORD(n)]), align=4) for n in (0, 1))
    halves = []
    for first in (0, 8):
        lanes = ir.Constant(half, list(range(first, first + 8)))
        some = builder.zext(builder.shuffle_vector(codes, codes, lanes), half)
        is_high = builder.icmp_signed(">", some, ir.Constant(half, [7] * 8))
        either = (builder.call(permute, [register, some]) for register in (high, low))
        halves.append(builder.select(is_high, *either))
    both = ir.Constant(ir.VectorType(_WORD, _LANES), list(range(_LANES)))
    return builder.shuffle_vector(*halves, both)


@intrinsic
def _stream(
    _: Context,
    codes: types.Array,
    table: types.Array,
    out: types.Array,
    first: types.Type,
    in_registers: types.Type,
) -> Intrinsic:
    """Looks up one aligned vector of `out` and stores it past the cache.

    Returns whether registers served, which takes AVX2, `in_registers` and small codes.
    """

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]
    ) -> ir.Value:
        codes, table, out = (
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(signature.args[:3], values, strict=False)
        )
        codes, out = (builder.gep(start, [values[3]]) for start in (codes, out))

        def store(found: ir.Value) -> None:
            kind = ir.VectorType(out.type.pointee, _LANES)
            narrowed = found if found.type == kind else builder.trunc(found, kind)
            stored = builder.store(narrowed, builder.bitcast(out, kind.as_pointer()))
            stored.set_metadata("nontemporal", builder.module.add_metadata([_WORD(1)]))

        if "+avx2" not in context.codegen().magic_tuple()[2].split(","):
            store(_from_memory(builder, codes, table))
            return cgutils.false_bit
        kind = ir.VectorType(codes.type.pointee, _LANES)
        vector = builder.load(builder.bitcast(codes, kind.as_pointer()), align=1)
        large = builder.icmp_unsigned(">=", vector, ir.Constant(kind, [_LANES] * _LANES))
        mask = builder.bitcast(large, ir.IntType(_LANES))
        served = builder.and_(values[4], cgutils.is_null(builder, mask))
        # One store for both ways: LLVM would merge two, and forget that they are streamed.
        found = cgutils.alloca_once(builder, ir.VectorType(_WORD, _LANES))
        with builder.if_else(served) as (small, otherwise):
            with small:
                builder.store(_from_registers(builder, vector, table), found)
            with otherwise:
                builder.store(_from_memory(builder, codes, table), found)
        store(builder.load(found))
        return served

    return types.boolean(codes, table, out, types.intp, types.boolean), generate


@intrinsic
def pointer(_: Context, address: types.Type) -> Intrinsic:
    signature = types.voidptr(types.int64)
    return emitting(signature, lambda builder, at: builder.inttoptr(at, cgutils.voidptr_t))


@kernel
def _typed(codes: np.ndarray, table: np.ndarray, out: np.ndarray, streamed: bool) -> int:
    start = stop = served = rest = 0
    if streamed:
        start = min(len(out), int(-np.int64(out.ctypes.data) % LINE_BYTES // out.itemsize))
        stop = start + (len(out) - start) // _LANES * _LANES
        for block in range(start, stop, _BLOCK):
            vectors = range(block, min(block + _BLOCK, stop), _LANES)
            if rest:
                for first in vectors:
                    _stream(codes, table, out, first, False)
                rest -= 1
            else:
                hits = 0
                for first in vectors:
                    hits += _stream(codes, table, out, first, True)
                served += hits
                rest = _BLOCKS_OF_REST if len(vectors) - hits > _MOST_MISSES else 0
        fence()
    for place in range(start):
        out[place] = table[codes[place]]
    tail, tail_out = codes[stop:], out[stop:]
    for place in range(len(tail)):
        tail_out[place] = table[tail[place]]
    return served * _LANES


@kernel
def look_up_at(
    codes: int, code_bytes: int, count: int, table: int, out: int, out_bytes: int, streamed: bool
) -> int:
    """Looks up `count` codes, all by address. Returns how many were found in registers.

    The table has a 32-bit entry for every code, of which a 2-byte output takes the low half.
    """
    entries = numba.carray(pointer(table), 1 << 8 * code_bytes, np.uint32)
    bytes_in, words_in = (
        numba.carray(pointer(codes), count, np.uint8),
        numba.carray(pointer(codes), count, np.uint16),
    )
    halves, fulls = (
        numba.carray(pointer(out), count, np.uint16),
        numba.carray(pointer(out), count, np.uint32),
    )
    if code_bytes == 1 and out_bytes == 2:
        return _typed(bytes_in, entries, halves, streamed)
    if code_bytes == 1:
        return _typed(bytes_in, entries, fulls, streamed)
    if out_bytes == 2:
        return _typed(words_in, entries, halves, streamed)
    return _typed(words_in, entries, fulls, streamed)


def as_entries(table: np.ndarray) -> np.ndarray:
    """A table of floats as the bits that `look_up_at` takes: Numba has no half precision."""
    return table.view(f"u{table.itemsize}").astype(np.uint32, copy=False)


def look_up(codes: np.ndarray, entries: np.ndarray, out: np.ndarray) -> int:
    """`out[...] = entries[codes]`, as bits, for contiguous arrays of one size."""
    source = codes.ctypes.data, codes.itemsize, codes.size
    streamed = out.nbytes >= STREAMED_BYTES
    return look_up_at(*source, entries.ctypes.data, out.ctypes.data, out.itemsize, streamed)


@kernel
def total(values: np.ndarray) -> int:
    result = 0
    for place in range(len(values)):
        result += int(np.int64(values[place]))
    return result
