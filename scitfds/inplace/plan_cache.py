"""Plans that are kept in a `cache_dir`, each for as long as nothing that it came from changes."""

import contextlib
import fcntl
import functools
import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from stat import S_ISDIR

import h5py
import numpy as np
import xxhash

import scitfds
from scitfds.inplace import plan_coding
from scitfds.planning.plan_file import ConversionRequest
from scitfds.planning.survey import expanded
from scitfds.support.files import atomic_path, walk_once

# Hidden, so that it is never taken for a source.
FOLDER = ".scitfds_plans"
# HDF5 finds the files that others link to by these, and by the working directory.
_SEARCH_PATHS = ("HDF5_EXT_PREFIX", "HDF5_VDS_PREFIX", "HDF5_EXTFILE_PREFIX")
_DIGEST_BYTES = 32


class PlanEntry:
    """One file for each request, which a plan of changed sources replaces.

    It has a digest of the rest, a line that says what the plan came from, and the plan.
    """

    def __init__(self, cache_dir: Path, request: ConversionRequest) -> None:
        self._folder = Path(cache_dir).expanduser().absolute() / FOLDER
        with contextlib.suppress(OSError):  # first, since it may lie among the sources
            self._folder.mkdir(parents=True, exist_ok=True)
        sources = [os.path.abspath(os.path.expanduser(one)) for one in request.sources]
        asked = _digest([sources, request.choices.given()])
        self._path = self._folder / f"{asked}.plan"
        # From before the planning, so that a change during it is seen the next time.
        given = [*request.sources, *request.choices.files_apart]
        found = (os.path.abspath(path) for one in given for path in expanded(one))
        self._sources = _digest([asked, _code(), [*_marks_below(found)]])
        self.state, self._others = self._sources, (list[str](), list[str]())

    @property
    def room(self) -> Path:
        """A folder for what else follows from the same sources and choices. It may not exist."""
        return self._folder / self.state

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Of ranks that start together, one plans, where the file system has locks."""
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):
                lock = stack.enter_context(open(self._path.with_suffix(".lock"), "ab"))
                fcntl.flock(lock, fcntl.LOCK_EX)
                stack.callback(fcntl.flock, lock, fcntl.LOCK_UN)  # a fork may have it open too
            yield

    def load(self) -> object:
        """None for one that is missing, stale or damaged."""
        with contextlib.suppress(Exception), open(self._path, "rb") as file:
            digest, head = file.read(_DIGEST_BYTES), file.readline()
            state, *others = json.loads(head)
            if state == self._state_with(*others):
                data = file.read()
                if digest == _checksum(head, data):
                    self.state = state
                    return plan_coding.loads(data)
        return None

    def note(self, linked: Sequence[Path], notes: Iterable[Path]) -> None:
        """What else the plan came from: files behind links, and whether some notes are there."""
        self._others = [*map(str, linked)], [*map(str, notes)]
        self.state = self._state_with(*self._others)

    def save(self, plan: object) -> None:
        head = f"{json.dumps([self.state, *self._others])}\n".encode()
        with (
            contextlib.suppress(OSError, plan_coding.Unwritable),
            atomic_path(self._path) as temporary,
            open(temporary, "wb") as file,
        ):
            data = plan_coding.dumps(plan)
            file.writelines([_checksum(head, data), head, data])

    def _state_with(self, linked: Sequence[str], notes: Sequence[str]) -> str:
        marks: list[object] = [self._sources, *map(os.path.exists, notes)]
        if linked:
            marks += [os.getcwd(), *map(os.environ.get, _SEARCH_PATHS), *_marks_below(linked)]
            # A virtual dataset grows with each new file that fits its pattern.
            for folder in dict.fromkeys(map(os.path.dirname, linked)):
                with contextlib.suppress(OSError):
                    marks.append(sorted(os.listdir(folder)))
        return _digest(marks)


def _marks_below(paths: Iterable[str]) -> Iterator[str]:
    """Unlike the time of a change of contents, that of a change of status cannot be set back."""
    for path in paths:
        try:
            stat = os.stat(path)
        except OSError:
            yield path
            continue
        if not S_ISDIR(stat.st_mode):
            yield f"{path} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
            continue
        for folder, subfolders, names in walk_once(Path(path)):
            subfolders[:] = sorted(name for name in subfolders if name not in (FOLDER, ".git"))
            yield folder
            yield from _marks_below(f"{folder}/{name}" for name in sorted(names))


@functools.cache
def _code() -> str:
    """By its contents, since each machine may have an install of its own."""
    root, digest = Path(scitfds.__file__).parent, xxhash.xxh3_128()
    for package in ("formats", "planning", "inplace", "storage", "support"):
        for folder, _, names in sorted(os.walk(root / package)):
            for name in sorted(name for name in names if name.endswith(".py")):
                with open(f"{folder}/{name}", "rb") as file:
                    digest.update(file.read())
    return _digest([digest.hexdigest(), sys.version_info[:2], np.__version__, h5py.__version__])


def _digest(value: object) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(value).encode())


def _checksum(head: bytes, data: bytes) -> bytes:
    digest = xxhash.xxh3_128(head)
    digest.update(data)
    return digest.hexdigest().encode()
