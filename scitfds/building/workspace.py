"""The hidden folder where a build works, its lock, and the swap that publishes the result."""

import contextlib
import dataclasses
import errno
import json
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import filelock

from scitfds.building import ownership
from scitfds.errors import DatasetError
from scitfds.storage.manifest import FILENAME, Shard, Split
from scitfds.support.console import notice, warn
from scitfds.support.files import TEMPORARY, atomic_path

T = TypeVar("T")


def write_receipt(path: Path, finished: Shard | Split) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(json.dumps(dataclasses.asdict(finished)))


def read_receipt(path: Path, parse: Callable[[dict], T]) -> T | None:
    try:
        return parse(json.loads(path.read_text()))
    except (FileNotFoundError, ValueError):
        return None


class Workspace:
    """TFDS never looks in this folder, so nothing half-built can be loaded."""

    def __init__(self, target: Path) -> None:
        self.target = target = target.resolve() if target.is_symlink() else target
        self.root = target.with_name(f".{target.name}.building")
        self.scratch = self.root / "scratch"
        self.spill = self.root / "spill"
        self.receipts = self.root / "receipts"
        self.staged = self.root / "staged"
        self._replaced = self.root / "replaced"
        self._stamp = self.root / "digest"
        self._lock = self.root / "lock"
        self._folders = self.scratch, self.spill, self.receipts, self.staged

    @contextlib.contextmanager
    def locked(self) -> Iterator["Workspace"]:
        """Holds the lock, which the system frees if the process dies. Keeps only finished work."""
        created = [folder for folder in self.root.parents if not folder.exists()]
        # A marker file in place of `flock` would outlive a build killed on another machine.
        lock = filelock.FileLock(self._lock, fallback_to_soft=False)
        try:
            self._acquire(lock)
        except OSError as error:
            if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                cause = f"cannot write here ({error.strerror})"
                raise DatasetError(self.root.parent, cause, "Choose another --data_dir.") from error
            warn(f"{self.root.parent} has no file locks. Run one build of a dataset at a time.")
        try:
            self._settle_swap()
            shutil.rmtree(self.scratch, ignore_errors=True)
            for folder in self._folders:
                folder.mkdir(exist_ok=True)
                for leftover in folder.glob(f"*{TEMPORARY}"):
                    leftover.unlink()
            yield self
        finally:
            self._settle_swap()
            if not self.has_finished_work():
                self._remove(created)
            lock.release()

    def _acquire(self, lock: filelock.BaseFileLock) -> None:
        waiting = False
        while not lock.is_locked:
            self.root.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(blocking=waiting)
            except filelock.Timeout:
                notice(f"Another build of {self.target} is running. Waiting for it to finish.")
                waiting = True
            except FileNotFoundError:  # the other build has finished, and removed the folder
                continue

    def _remove(self, created_parents: list[Path]) -> None:
        for folder in self._folders:
            shutil.rmtree(folder, ignore_errors=True)
        self._stamp.unlink(missing_ok=True)
        self._lock.unlink()
        for folder in (self.root, *created_parents):
            with contextlib.suppress(OSError):  # in use by now
                folder.rmdir()

    def _settle_swap(self) -> None:
        """Undoes a swap that was cut short, or moves the user's files into the new folder."""
        if not self._replaced.exists():
            return
        if not self.target.exists():
            self._replaced.rename(self.target)
            return
        needed = ownership.written_files(self.target)
        written = ownership.written_files(self._replaced, needed)
        for name in ownership.names_in(self._replaced) - written:
            if os.path.lexists(self.target / name):
                cause = f"it belongs in {self.target}, where its name is taken"
                raise DatasetError(self._replaced / name, cause, "Move it, and build again.")
            (self._replaced / name).rename(self.target / name)
        # Last, since the manifest says which the others are.
        for name in sorted(written, key=FILENAME.__eq__):
            (self._replaced / name).unlink()
        self._replaced.rmdir()

    def has_finished_work(self) -> bool:
        return any(self.spill.glob("*.index")) or any(self.receipts.glob("*.json"))

    def keep_only(self, spill_stems: set[str], build_digest: str) -> None:
        """Drops work that was done for other sources or options."""
        for path in self.spill.iterdir():
            if path.stem not in spill_stems:
                path.unlink()
        if not self._stamp.exists() or self._stamp.read_text() != build_digest:
            self.clear(self.receipts, self.staged)
            self._stamp.write_text(build_digest)

    def clear(self, *folders: Path) -> None:
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()

    def publish(self, folder: Path) -> None:
        """Makes a folder of this workspace the dataset. Old data stays until the new is on disk."""
        if self.target.exists():
            ownership.check_room(self.target, ownership.names_in(folder))
            for path in folder.iterdir():
                with open(path, "rb") as file:
                    os.fsync(file.fileno())
            self.target.rename(self._replaced)
        folder.rename(self.target)
        self._settle_swap()
        self.clear(self.receipts, self.spill)
