"""The share of this process's CPU time that is spent holding Python's lock.

Each thread gets a timer on its own CPU clock. At every tick of the kernel that finds the thread
running, a signal handler in machine code asks Python whether that thread holds the lock. So
waiting counts for neither side, and other processes change nothing.
"""

import contextlib
import ctypes
import os
import signal
import struct
from collections.abc import Iterator

from llvmlite import binding

_SIGEV_THREAD_ID, _THREAD_CPU_CLOCK = 4, 6
_EVERY_NANOSECONDS = 10_000  # far less than a tick
_HANDLER = """
define void @sample(i32 %signal) {{
  %held = call i32 inttoptr (i64 {check} to ptr)()
  %count = getelementptr i64, ptr inttoptr (i64 {counts} to ptr), i32 %held
  %before = atomicrmw add ptr %count, i64 1 monotonic
  ret void
}}
"""


class LockSampler:
    """`free` and `held` count the samples."""

    def __init__(self) -> None:
        self._counts, self._libc = (ctypes.c_int64 * 2)(), ctypes.CDLL(None)
        check = ctypes.cast(ctypes.pythonapi.PyGILState_Check, ctypes.c_void_p).value
        code = _HANDLER.format(check=check, counts=ctypes.addressof(self._counts))
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        machine = binding.Target.from_default_triple().create_target_machine()
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(code), machine)
        self._engine.finalize_object()
        handler = ctypes.c_void_p(self._engine.get_function_address("sample"))
        self._libc.signal(signal.SIGPROF.value, handler)

    @property
    def share(self) -> float:
        free, held = self._counts
        return held / max(1, free + held)

    @contextlib.contextmanager
    def sampling(self) -> Iterator[None]:
        """Of the threads that exist now."""
        timers, period = [], struct.pack("4l", 0, _EVERY_NANOSECONDS, 0, _EVERY_NANOSECONDS)
        for thread in map(int, os.listdir("/proc/self/task")):
            event = struct.pack("P3i", 0, signal.SIGPROF, _SIGEV_THREAD_ID, thread).ljust(64, b"\0")
            clock, timer = ~thread << 3 | _THREAD_CPU_CLOCK, ctypes.c_void_p()
            if self._libc.timer_create(clock, event, ctypes.byref(timer)) == 0:  # or it has ended
                self._libc.timer_settime(timer, 0, period, None)
                timers.append(timer)
        try:
            yield
        finally:
            for timer in timers:
                self._libc.timer_delete(timer)
