"""Which files, and which of their records, a pattern and a split stand for."""

import contextlib
import dataclasses
import glob
import itertools
import numbers
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import tensorflow as tf

import scitfds.formats.tfrecord.files
from scitfds.errors import SourceError, UsageError
from scitfds.formats.discovery import find_files, natural_key
from scitfds.formats.tables import listed
from scitfds.formats.tfrecord.keys import MANY_FILES
from scitfds.storage import slices
from scitfds.support.types import PathLike

Pattern = PathLike | Sequence[PathLike]
_FIELD = "{split}"
# What lies beside records. Anything else that matches is read, and refused if it must be.
_SIDECARS = (".csv", ".idx", ".index", ".json", ".log", ".md", ".md5", ".npy", ".txt", ".yaml")


@dataclasses.dataclass(frozen=True)
class SplitFiles:
    """A split or slice, and the files of each split that it names."""

    text: str
    groups: dict[str, list[str]]
    test_fraction: float | None

    @property
    def paths(self) -> list[str]:
        return list(itertools.chain.from_iterable(self.groups.values()))

    def spans(self, counts: Sequence[int]) -> list[tuple[int, int]]:
        """The chosen `(start, stop)`s, with the records of `paths` numbered through."""
        bounds, remaining, stop = {}, iter(counts), 0
        for name, paths in self.groups.items():
            start, stop = stop, stop + int(sum(itertools.islice(remaining, len(paths))))
            bounds[name] = range(start, stop)
        if self.test_fraction is not None:
            cut = stop - round(stop * self.test_fraction)
            bounds = {"train": range(cut), "test": range(cut, stop)}
        sizes = {name: slices.SplitSize([len(records)]) for name, records in bounds.items()}
        try:
            pieces = slices.resolve(self.text, sizes)
        except ValueError as error:
            raise _bad_split(self.text, error) from error
        chosen = [bounds[name][some.start : some.stop] for name, some in pieces]
        if not any(chosen):
            raise UsageError(f"{self.text!r} selects none of the {stop:,} records. Widen it.")
        return [(some.start, some.stop) for some in chosen]


def _bad_split(text: str, error: Exception) -> UsageError:
    cause = " ".join(str(error).split())
    return UsageError(f"{text!r} is not a split such as 'train' or 'train[:80%]' ({cause}).")


def record_files(pattern: Pattern, split: str = "train") -> list[str]:
    """The files that `load_records` reads for a split, in its order."""
    return list(dict.fromkeys(resolve(pattern, split, None).paths))


def resolve(pattern: Pattern, split: str, test_fraction: float | None) -> SplitFiles:
    given = pattern if isinstance(pattern, Sequence) and not isinstance(pattern, str) else [pattern]
    if not given or not all(isinstance(one, str | os.PathLike) for one in given):
        raise UsageError(f"pattern must be a path, a glob or a list of those. Got {pattern!r}.")
    patterns = [os.path.expanduser(one) for one in given]
    try:
        names = slices.names_in(split)
    except ValueError as error:
        raise _bad_split(split, error) from error
    with_field = [_FIELD in one for one in patterns]
    if any(with_field):
        if test_fraction is not None or not all(with_field):
            raise UsageError(f"Give either {_FIELD} in every pattern, or a test_fraction.")
        return SplitFiles(split, {name: _files(patterns, name) for name in names}, None)
    known = ["train"] if test_fraction is None else ["train", "test"]
    if test_fraction is not None and not (
        isinstance(test_fraction, numbers.Real) and 0 < test_fraction < 1
    ):
        raise UsageError(f"test_fraction must be between 0 and 1. Got {test_fraction!r}.")
    if unknown := set(names).difference(known):
        raise UsageError(
            f"These records have no split '{min(unknown)}', only {listed(known)}. Put {_FIELD} in "
            "the pattern, or give a test_fraction to get 'train' and 'test'."
        )
    return SplitFiles(split, {"train": _files(patterns, "train")}, test_fraction)


def _files(patterns: Sequence[str], split: str) -> list[str]:
    files = []
    for pattern in patterns:
        filled = pattern.replace(_FIELD, split)
        if not (found := _matches(filled)):
            others = _matches(pattern.replace(_FIELD, "*")) if _FIELD in pattern else []
            remedy = f"Choose another split; there is {others[0]}." if others else "Check the path."
            raise SourceError(filled, "no files match", remedy)
        files += sorted(found, key=lambda path: (natural_key(path), path))
    return list(dict.fromkeys(files))


def _matches(pattern: str) -> list[str]:
    if "://" in pattern:
        return _remote_matches(pattern)
    matches = [pattern] if os.path.lexists(pattern) else glob.glob(pattern, recursive=True)
    # A look at each of very many matches would keep a parallel file system busy for minutes.
    few, files = len(matches) <= MANY_FILES, []
    for match in map(os.path.abspath, _records_among(matches) or matches):
        inside = few and os.path.isdir(match)
        files += _records_among(find_files(Path(match), ["*"])) if inside else [match]
    return files


@contextlib.contextmanager
def _open_url(url: str) -> Iterator[IO[bytes]]:
    try:
        with tf.io.gfile.GFile(url, "rb") as file:
            yield file
    except tf.errors.OpError as error:
        raise OSError(error.message) from error


scitfds.formats.tfrecord.files.open_url = _open_url


def _remote_matches(pattern: str) -> list[str]:
    try:
        if glob.has_magic(pattern) or not tf.io.gfile.isdir(pattern):
            return tf.io.gfile.glob(pattern)
        return _records_among(tf.io.gfile.glob(f"{pattern.rstrip('/')}/*"))
    except tf.errors.NotFoundError:
        return []
    except tf.errors.OpError as error:
        cause = f"cannot list the files ({error.message})"
        raise SourceError(pattern, cause, "Check the address and your access to it.") from error


def _records_among(paths: Sequence[PathLike]) -> list[str]:
    return [os.fspath(path) for path in paths if not os.fspath(path).lower().endswith(_SIDECARS)]
