"""Reading many files on all cores: their headers, or their values for `verify`.

h5py has one lock, so it takes processes. They are new interpreters that import only scitfds: a
fork is unsafe beside threads, and `multiprocessing` runs the user's script again, and is refused
to a DataLoader's worker. Whatever goes wrong in one is left to the caller's process, which so
raises the errors that it would have raised alone.
"""

import collections
import contextlib
import contextvars
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

import psutil

from scitfds.support.machine import usable_cores

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

T = TypeVar("T")
Item = TypeVar("Item")
_SECONDS_FOR_HELPER = 0.75  # of work, to repay its start
_BYTES_FOR_HELPER = 128 << 20
_MOST_HELPERS = 31
_SECONDS_A_TURN = 0.1
_START = f"import sys; sys.path[:] = sys.argv[2:]; import {__name__} as m; m.serve(sys.argv[1])"
# The cores are taken then, so work within work stays where it is.
_is_shared = contextvars.ContextVar("is_shared", default=False)


def describe_each(
    describe: Callable[[Item], T],
    items: Sequence[Item],
    *,
    weight: float = 1,
    report: Callable[[T], object] = id,
) -> list[T]:
    """`describe` must pickle. What it gives should too, and is never false.

    Args:
        weight: How many times the time and memory of one that reads headers a helper takes.
        report: Is given each answer as it comes, on any thread.
    """

    def at_home(item: Item) -> T:
        report(answer := describe(item))
        return answer

    found = [at_home(item) for item in items[:1]]  # with the imports, which are not timed
    start = time.perf_counter()
    for item in items[1:]:
        found.append(at_home(item))
        if (seconds := time.perf_counter() - start) > _SECONDS_A_TURN:
            each, rest = seconds / (len(found) - 1), items[len(found) :]
            wanted = int(each * len(rest) / (weight * _SECONDS_FOR_HELPER))
            affordable = int(psutil.virtual_memory().available / (weight * _BYTES_FOR_HELPER))
            count = min(wanted, affordable, usable_cores() - 1, len(rest) - 1, _MOST_HELPERS)
            count = 0 if _is_shared.get() else count
            return found + _shared(describe, at_home, report, rest, count, len(found) - 1)
    return found


def _shared(
    describe: Callable[[Item], T],
    at_home: Callable[[Item], T],
    report: Callable[[T], object],
    items: Sequence[Item],
    count: int,
    step: int,
) -> list[T]:
    turns = [items[first : first + step] for first in range(0, len(items), step)]
    waiting = collections.deque(range(len(turns)))
    answers: dict[int, Sequence[T | None]] = {}
    busy: dict[int, threading.Event] = {}
    lock = threading.Lock()

    def feed(helper: "Connection") -> None:
        with contextlib.suppress(Exception), helper:
            helper.send(describe)
            helper.recv()  # none is waited for unless it has started
            while True:
                with lock:
                    turn = waiting.popleft()  # raises when all are taken
                    done = busy[turn] = threading.Event()
                try:
                    helper.send(turns[turn])
                    answers[turn] = helper.recv()
                    for answer in filter(None, answers[turn]):
                        report(answer)
                finally:
                    done.set()

    def own_turn() -> int | None:
        with lock:
            return waiting.popleft() if waiting else None

    with contextlib.ExitStack() as stack:
        stack.callback(_is_shared.reset, _is_shared.set(count > 0 or _is_shared.get()))
        with contextlib.suppress(OSError):
            for _ in range(count if sys.executable and not hasattr(sys, "frozen") else 0):
                threading.Thread(target=feed, args=[_started(stack)], daemon=True).start()
        found: list[T] = []
        fault: tuple[int, Exception] | None = None
        while not fault and (turn := own_turn()) is not None:
            try:
                answers[turn] = [*map(at_home, turns[turn])]
            except Exception as error:  # a helper may hold an earlier one
                fault = turn, error
        for turn, some in enumerate(turns):
            if fault and fault[0] == turn:
                raise fault[1]
            if turn in busy:
                busy[turn].wait()
            known = answers.get(turn, [None] * len(some))
            found += (one or at_home(item) for one, item in zip(known, some, strict=True))
        return found


def _started(stack: contextlib.ExitStack) -> "Connection":
    from multiprocessing import Pipe

    ours, theirs = Pipe()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-c", _START, str(theirs.fileno()), *map(str, sys.path)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            start_new_session=True,  # Ctrl-C is for the process that it serves
        )
    stack.callback(process.wait)
    stack.callback(process.kill)
    return ours


def serve(descriptor: str) -> None:
    """Ends with an error when the process that it serves does."""
    from multiprocessing.connection import Connection

    _is_shared.set(True)
    served = Connection(int(descriptor))
    describe = served.recv()
    served.send(None)
    while True:
        answers = [_if_faultless(describe, item) for item in served.recv()]
        try:
            served.send(answers)
        except Exception:  # as for an attribute that is a reference
            served.send([None] * len(answers))


def _if_faultless(describe: Callable[[Item], T], item: Item) -> T | None:
    """The caller may have a filter or a codec that this process lacks."""
    with contextlib.suppress(Exception), warnings.catch_warnings(record=True) as warned:
        found = describe(item)
        return None if warned or getattr(found, "problems", None) else found
    return None
