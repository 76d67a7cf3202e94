"""The hidden folder where a build works, and its lock."""

import contextlib
import dataclasses
import errno
import json
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import filelock

from scitfds.building import swapping
from scitfds.errors import DatasetError
from scitfds.storage.locating import aside_folder
from scitfds.storage.manifest import ManifestSplit, Shard
from scitfds.support.console import notice
from scitfds.support.files import TEMPORARY, atomic_path

T = TypeVar("T")
_MARKER_SECONDS = 2


def write_receipt(path: Path, finished: Shard | ManifestSplit) -> None:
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
        self.root = aside_folder(target).parent
        self.scratch = self.root / "scratch"
        self.spill = self.root / "spill"
        self.placed = self.root / "placed"  # shards that are filled part by part
        self.receipts = self.root / "receipts"
        self.staged = self.root / "staged"
        self._stamp = self.root / "digest"
        self._lock = target.with_name(f".{target.name}.lock")  # not in a folder that builds remove
        self._folders = self.scratch, self.spill, self.placed, self.receipts, self.staged

    @contextlib.contextmanager
    def locked(self) -> Iterator["Workspace"]:
        """Holds the lock, which the system frees if the process dies. Keeps only finished work."""
        created = [folder for folder in self.root.parents if not folder.exists()]
        with contextlib.ExitStack() as stack:
            stack.callback(_remove_if_empty, created)
            try:
                stack.callback(self._acquire().release)
                stack.callback(self._lock.unlink, missing_ok=True)
                self.root.mkdir(exist_ok=True)
            except OSError as error:
                cause = f"cannot write here ({error.strerror})"
                raise DatasetError(self.root.parent, cause, "Choose another --data_dir.") from error
            stack.callback(self._tidy)
            swapping.settle(self.target)
            shutil.rmtree(self.scratch, ignore_errors=True)
            for folder in self._folders:
                folder.mkdir(exist_ok=True)
                for leftover in folder.glob(f"*{TEMPORARY}"):
                    leftover.unlink()
            yield self

    def _acquire(self) -> filelock.BaseFileLock:
        lock = filelock.FileLock(self._lock, fallback_to_soft=False)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            notice(f"Another build of {self.target} is running. Waiting for it to finish.")
            try:
                lock.acquire()
            except FileNotFoundError:  # it was the first, failed, and left no dataset folder
                return self._acquire()
        except OSError as error:
            if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                raise
            return self._acquire_marker()
        return lock

    def _acquire_marker(self) -> filelock.BaseFileLock:
        """Without `flock`. It outlives a build killed on another machine, so nobody waits long."""
        marker = filelock.SoftFileLock(self._lock.with_suffix(".marker"))
        try:
            marker.acquire(timeout=_MARKER_SECONDS)
        except filelock.Timeout:
            cause = "it marks another build, and this file system has no locks to wait for that"
            remedy = "Try again once it has finished. If none is running, delete this file."
            raise DatasetError(marker.lock_file, cause, remedy) from None
        return marker

    def _tidy(self) -> None:
        swapping.settle(self.target)
        if not self.has_finished_work():
            for folder in self._folders:
                shutil.rmtree(folder, ignore_errors=True)
            for file in self._stamp, self.root / "lock":  # the last release's lock
                file.unlink(missing_ok=True)
            _remove_if_empty([self.root])

    def has_finished_work(self) -> bool:
        kinds = (self.spill, "*.index"), (self.placed, "*/*/*.placed"), (self.receipts, "*.json")
        return any(any(folder.glob(pattern)) for folder, pattern in kinds)

    def drop_work(self) -> None:
        self.clear(self.spill, self.placed, self.receipts)

    def keep_only(self, spill_stems: set[str], build_digest: str) -> None:
        """Drops work that was done for other sources or options."""
        for path in self.spill.iterdir():
            if path.stem not in spill_stems:
                path.unlink()
        if not self._stamp.exists() or self._stamp.read_text() != build_digest:
            self.clear(self.receipts, self.staged)
            self._stamp.write_text(build_digest)

    def keep_placed(self, splits: set[str]) -> None:
        for folder in self.placed.iterdir():
            if folder.name not in splits:
                shutil.rmtree(folder)

    def clear(self, *folders: Path) -> None:
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()

    def publish(self, folder: Path) -> None:
        """Makes a folder of this workspace the dataset. Old data stays until the new is on disk."""
        if self.target.exists():
            swapping.replace(self.target, folder)
        else:
            folder.rename(self.target)
        self.drop_work()


def _remove_if_empty(folders: list[Path]) -> None:
    for folder in folders:
        with contextlib.suppress(OSError):
            folder.rmdir()
