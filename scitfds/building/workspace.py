"""The hidden folder where a build works, its lock, and the swap that publishes the result."""

import contextlib
import errno
import fcntl
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

from scitfds.errors import DatasetError
from scitfds.support.console import notice, warn

_TEMPORARY = ".partial"


@contextlib.contextmanager
def atomic_path(path: Path, folder: Path | None = None) -> Iterator[Path]:
    """A fresh name to write to, which becomes `path` if the block succeeds."""
    temporary = (folder or path.parent) / f"{uuid.uuid4().hex}{_TEMPORARY}"
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


class Workspace:
    """TFDS never looks in this folder, so nothing half-built can be loaded."""

    def __init__(self, target: Path) -> None:
        self.target = target
        self.root = target.with_name(f".{target.name}.building")
        self.scratch = self.root / "scratch"
        self.spill = self.root / "spill"
        self.receipts = self.root / "receipts"
        self.staged = self.root / "staged"
        self._replaced = self.root / "replaced"
        self._lock = self.root / "lock"

    @contextlib.contextmanager
    def locked(self) -> Iterator["Workspace"]:
        """Holds the lock, which the system frees if the process dies. Keeps only finished work."""
        created = [folder for folder in self.root.parents if not folder.exists()]
        try:
            fd = self._acquire()
        except OSError as error:
            cause = f"cannot write here ({error.strerror})"
            raise DatasetError(self.root.parent, cause, "Choose another --data_dir.") from None
        try:
            self._undo_half_swap()
            for leftover in self.root.rglob(f"*{_TEMPORARY}"):
                leftover.unlink()
            shutil.rmtree(self.scratch, ignore_errors=True)
            for folder in (self.scratch, self.spill, self.receipts, self.staged):
                folder.mkdir(exist_ok=True)
            yield self
        finally:
            self._undo_half_swap()
            if not self.has_finished_work():
                self._remove(created)
            os.close(fd)

    def _acquire(self) -> int:
        while True:
            self.root.mkdir(parents=True, exist_ok=True)
            try:
                fd = os.open(self._lock, os.O_RDWR | os.O_CREAT, 0o666)
            except FileNotFoundError:
                continue
            self._wait_for(fd)
            # The build we waited for removes the lock file when it succeeds.
            with contextlib.suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(fd), self._lock.stat()):
                    return fd
            os.close(fd)

    def _wait_for(self, fd: int) -> None:
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            notice(f"Another build of {self.target} is running. Waiting for it to finish.")
            fcntl.flock(fd, fcntl.LOCK_EX)
        except OSError as error:
            if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                raise
            warn(f"{self.root.parent} has no file locks. Run one build of a dataset at a time.")

    def _remove(self, created_parents: list[Path]) -> None:
        for child in self.root.iterdir():
            if child != self._lock:
                shutil.rmtree(child, ignore_errors=True) if child.is_dir() else child.unlink()
        self._lock.unlink()
        for folder in (self.root, *created_parents):
            with contextlib.suppress(OSError):  # in use by now
                folder.rmdir()

    def _undo_half_swap(self) -> None:
        if self._replaced.exists() and not self.target.exists():
            self._replaced.rename(self.target)
        shutil.rmtree(self._replaced, ignore_errors=True)

    def has_finished_work(self) -> bool:
        return any(self.spill.glob("*.index")) or any(self.receipts.glob("*.json"))

    def keep_only(self, spill_stems: set[str], build_digest: str) -> None:
        """Drops work that was done for other sources or options."""
        for path in self.spill.iterdir():
            if path.stem not in spill_stems:
                path.unlink()
        stamp = self.root / "digest"
        if not stamp.exists() or stamp.read_text() != build_digest:
            self.clear(self.receipts, self.staged)
            stamp.write_text(build_digest)

    def clear(self, *folders: Path) -> None:
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()

    def publish(self) -> None:
        """Makes the staged folder the dataset. Old data stays until the new is on disk."""
        if self.target.exists():
            for path in self.staged.iterdir():
                with open(path, "rb") as file:
                    os.fsync(file.fileno())
            self.target.rename(self._replaced)
        self.staged.rename(self.target)
        self.clear(self.receipts, self.spill)
