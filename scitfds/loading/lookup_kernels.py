"""Compiled table lookups. `table[codes]` in NumPy is the plain version."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from scitfds.support.jit import kernel

_VECTOR_BYTES = 16
# Larger outputs would leave the cache before they are used, and push the input out on their way.
STREAMED_BYTES = 4 << 20


@intrinsic
def _stream(typing: Any, codes: Any, table: Any, out: Any, first: Any) -> Any:
    """Looks up one aligned vector of `out`, and stores it past the cache."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        codes, table, out = (
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(signature.args[:3], values, strict=False)
        )
        first, item = values[3], out.type.pointee
        kind = ir.VectorType(item, 8 * _VECTOR_BYTES // item.width)
        vector = ir.Constant(kind, None)
        for lane in map(first.type, range(kind.count)):
            code = builder.load(builder.gep(codes, [builder.add(first, lane)]), align=1)
            found = builder.load(builder.gep(table, [builder.zext(code, first.type)]))
            vector = builder.insert_element(vector, found, lane)
        target = builder.bitcast(builder.gep(out, [first]), kind.as_pointer())
        store = builder.store(vector, target, align=_VECTOR_BYTES)
        store.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))

    if any(array.layout != "C" for array in (codes, table, out)):
        return None
    return types.void(codes, table, out, types.intp), generate


@intrinsic
def _fence(typing: Any) -> Any:
    """Makes streamed stores visible to other threads."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.fence("seq_cst")

    return types.void(), generate


@kernel
def look_up(codes: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    """`out[:] = table[codes]` for contiguous unsigned arrays, and a table of every code."""
    start = stop = 0
    if out.nbytes >= STREAMED_BYTES:
        lanes = _VECTOR_BYTES // out.itemsize
        start = int(-(np.int64(out.ctypes.data) // out.itemsize) % lanes)
        stop = start + (len(out) - start) // lanes * lanes
        for first in range(start, stop, lanes):
            _stream(codes, table, out, first)
        _fence()
    for place in range(start):
        out[place] = table[codes[place]]
    rest, rest_out = codes[stop:], out[stop:]
    for place in range(len(rest)):
        rest_out[place] = table[rest[place]]


@kernel
def total(values: np.ndarray) -> int:
    result = 0
    for place in range(len(values)):
        result += np.int64(values[place])  # type: ignore[assignment]
    return result
