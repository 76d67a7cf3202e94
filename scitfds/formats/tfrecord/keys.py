"""Learning which keys some records have."""

import dataclasses
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.tfrecord import files
from scitfds.storage.tfrecord import examples
from scitfds.support.console import progress
from scitfds.support.machine import usable_cores

T = TypeVar("T")

SAMPLE_FILES = 8
SAMPLE_RECORDS = 256  # from each file
_SAMPLE_BYTES = 4 << 20
# Past either of these, opening every file is too slow to do unasked.
MANY_FILES = 1024
MANY_INFLATED_BYTES = 64 << 20
MAX_KEYS = 10_000


@dataclasses.dataclass
class Seen:
    """One key, over the records that have it.

    Attributes:
        counts: The lengths of its list. Only whether they differ matters, so at most two.
        sizes: Likewise, the bytes in its first value.
    """

    kind: str | None = None
    records: int = 0
    counts: set[int] = dataclasses.field(default_factory=set)
    sizes: set[int] = dataclasses.field(default_factory=set)
    is_binary: bool = False


@dataclasses.dataclass
class KeyCensus:
    """
    Attributes:
        path: The first file with a record, for messages.
        is_complete: Every record was looked at.
        one_each: Each file that was looked at holds exactly one record.
    """

    path: str
    num_files: int
    keys: dict[str, Seen] = dataclasses.field(default_factory=dict)
    records: int = 0
    nbytes: int = 0
    is_complete: bool = True
    one_each: bool = True
    compressions: set[str] = dataclasses.field(default_factory=set)

    @property
    def record_bytes(self) -> int:
        return self.nbytes // max(1, self.records)

    @property
    def is_compressed(self) -> bool:
        return self.compressions != {files.PLAIN}

    @property
    def stands_for_all(self) -> bool:
        """Whether to take every file to hold one record, and check that only on reading it."""
        large = self.is_compressed and self.num_files * self.record_bytes > MANY_INFLATED_BYTES
        return self.one_each and (self.is_complete or large or self.num_files > MANY_FILES)

    def add_file(self, path: str, whole: bool) -> None:
        self.compressions.add(files.compression_of(path))
        count = size = 0
        for record in files.read_records(path):
            if not whole and count and (count >= SAMPLE_RECORDS or size > _SAMPLE_BYTES):
                self.is_complete = self.one_each = False
                break
            self._add(path, count, record)
            count, size = count + 1, size + len(record)
        self.one_each &= count == 1

    def _add(self, path: str, number: int, record: bytes) -> None:
        self.path = self.path if self.records else path
        self.records += 1
        self.nbytes += len(record)
        for key, (kind, stored) in files.parse(path, number, record).items():
            seen = self.keys.get(key) or self.keys.setdefault(key, Seen())
            count = len(stored.value)
            if kind and seen.kind not in (None, kind):
                cause = f"has '{key}' as a {kind}, where an earlier record has a {seen.kind}"
                raise files.bad_record(path, number, cause, "Read such files separately.")
            seen.kind = kind or seen.kind
            seen.records += 1
            if len(seen.counts) < 2:
                seen.counts.add(count)
            if kind == examples.BYTES and count and len(seen.sizes) < 2:
                value = stored.value[0]
                seen.sizes.add(len(value))
                seen.is_binary = seen.is_binary or min(value[:256], default=32) < 9
        if len(self.keys) > MAX_KEYS:
            cause = f"the records have more than {MAX_KEYS:,} different keys"
            raise SourceError(path, cause, "Rewrite them with the varying names as values.")


def count_keys(paths: Sequence[str], whole: bool) -> KeyCensus:
    """Looks at every record, or else at the first ones of a few files from first to last."""
    found = KeyCensus(paths[0], len(paths))
    places = np.linspace(0, len(paths) - 1, len(paths) if whole else SAMPLE_FILES)
    chosen = [paths[place] for place in np.unique(places.round().astype(int))]
    found.is_complete = len(chosen) == len(paths)
    with progress("Reading records", len(chosen), "files", shown=len(chosen) > MANY_FILES) as bar:
        for path in chosen:
            found.add_file(path, whole)
            bar.update()
    if not found.records and not found.is_complete:
        return count_keys(paths, whole=True)
    if not found.records:
        cause = "it holds no records" + (", nor do the other files" if len(paths) > 1 else "")
        raise SourceError(paths[0], cause, "Check that whatever wrote it finished.")
    if not found.keys:
        cause = "its records have no features, so they are not usable as tf.train.Example"
        raise SourceError(found.path, cause, "Check what wrote it.")
    return found


def map_files(function: Callable[[str], T], paths: Sequence[str]) -> list[T]:
    """A pass over every file, in threads. A long one shows its progress."""
    results = []
    pool = ThreadPoolExecutor(max(4, usable_cores()))
    try:
        with progress("Counting records", len(paths), "files", shown=len(paths) > 64) as bar:
            for result in pool.map(function, paths):
                results.append(result)
                bar.update()
    finally:
        pool.shutdown(cancel_futures=True)
    return results
