"""Compiles functions with Numba, to run without the GIL, and gives them raw memory."""

import contextlib
import os
import zlib
from collections.abc import Callable
from typing import ParamSpec, TypeAlias, TypeVar

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.caching import FunctionCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, is_jitted

P = ParamSpec("P")
R = TypeVar("R")
LINE_BYTES = 64  # of the cache
# What an intrinsic returns: its signature, and the function that writes its code.
Intrinsic: TypeAlias = "tuple[Signature, Callable[..., ir.Value | None]]"

# A child that is forked while another thread compiles would wait for this lock for ever.
os.register_at_fork(
    before=global_compiler_lock.acquire,
    after_in_parent=global_compiler_lock.release,
    after_in_child=global_compiler_lock.release,
)


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    return _compiled(function, nogil=True)


def locked_kernel(function: Callable[P, R]) -> Callable[P, R]:
    """One that keeps the GIL, and so may make Python objects."""
    return _compiled(function, nogil=False)


def _compiled(function: Callable[P, R], nogil: bool) -> Callable[P, R]:
    if stamp := _stamp_of_imported_kernels(function):
        function.__qualname__ += f"_{stamp:08x}"
    compiled = numba.njit(nogil=nogil)(function)
    # There may be nowhere to keep the compiled code, as in a read-only container.
    with contextlib.suppress(RuntimeError):
        compiled._cache = _Cache(function)
    return compiled


class _Cache(FunctionCache):
    """Numba's own first sets up the whole compiler, which is half of a kernel's first call."""

    def load_overload(self, signature: Signature, context: BaseContext) -> CompileResult | None:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def _stamp_of_imported_kernels(function: Callable[P, R]) -> int:
    """Numba's cache notices a change only in a kernel's own file, and would run the old code."""
    imported = (one.py_func for one in function.__globals__.values() if is_jitted(one))
    others = (one for one in imported if one.__module__ != function.__module__)
    stamps = sorted(
        (one.__qualname__, os.path.getmtime(one.__code__.co_filename)) for one in others
    )
    return zlib.crc32(repr(stamps).encode()) if stamps else 0


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """For a kernel's helper, which then sees its caller's constants and shared arrays."""
    return numba.njit(inline="always")(function)


def emitting(signature: Signature, write: Callable[..., ir.Value | None]) -> Intrinsic:
    """An intrinsic whose code is `write(builder, *arguments)`."""
    return signature, lambda context, builder, _, arguments: write(builder, *arguments)


@intrinsic
def copy_bytes(_: Context, target: types.Type, source: types.Type, size: types.Type) -> Intrinsic:
    """`memcpy` between addresses. With a constant size it becomes a single move."""

    def write(builder: ir.IRBuilder, target: ir.Value, source: ir.Value, size: ir.Value) -> None:
        pointers = (builder.inttoptr(address, cgutils.voidptr_t) for address in (target, source))
        cgutils.raw_memcpy(builder, *pointers, size, 1)

    return emitting(types.void(types.int64, types.int64, types.int64), write)


@intrinsic
def _store(_: Context, target: types.Type, value: types.Integer) -> Intrinsic:
    def write(builder: ir.IRBuilder, target: ir.Value, value: ir.Value) -> None:
        builder.store(value, builder.inttoptr(target, value.type.as_pointer()), align=1)

    return emitting(types.void(types.int64, value), write)


@inlined
def store_integer(target: int, value: int, width: int) -> None:
    """Its lowest `width` bytes, at an address."""
    if width == 8:
        _store(target, types.int64(value))
    elif width == 4:
        _store(target, types.int32(value))
    elif width == 2:
        _store(target, types.int16(value))
    else:
        _store(target, types.int8(value))


def _prefetching(locality: int) -> Intrinsic:
    def write(builder: ir.IRBuilder, address: ir.Value) -> None:
        flags = [cgutils.int32_t(n) for n in (0, locality, 1)]  # to read, as data
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        builder.call(function, [builder.inttoptr(address, cgutils.voidptr_t), *flags])

    return emitting(types.void(types.int64), write)


@intrinsic
def prefetch(_: Context, address: types.Type) -> Intrinsic:
    """Asks for a line of memory to come into the second-level cache. Any address is safe."""
    return _prefetching(2)


@intrinsic
def prefetch_near(_: Context, address: types.Type) -> Intrinsic:
    """Likewise, into the first."""
    return _prefetching(3)


@intrinsic
def stream_line(_: Context, target: types.Type, source: types.Type) -> Intrinsic:
    """Copies `LINE_BYTES` to an aligned address, past the cache. End with a `fence`."""

    def write(builder: ir.IRBuilder, target: ir.Value, source: ir.Value) -> None:
        line = ir.VectorType(ir.IntType(64), LINE_BYTES // 8).as_pointer()
        loaded = builder.load(builder.inttoptr(source, line), align=1)
        stored = builder.store(loaded, builder.inttoptr(target, line), align=LINE_BYTES)
        stored.set_metadata("nontemporal", builder.module.add_metadata([cgutils.int32_t(1)]))

    return emitting(types.void(types.int64, types.int64), write)


@intrinsic
def fence(_: Context) -> Intrinsic:
    """Makes streamed stores visible to other threads."""
    return emitting(types.void(), lambda builder: builder.fence("seq_cst") and None)
