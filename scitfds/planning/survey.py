"""The first stage: from files, folders and globs to what each file holds."""

import collections
import copy
import dataclasses
import functools
import glob
import os
import weakref
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TypeVar

from scitfds.errors import SourceError, UsageError, reading
from scitfds.formats import registry
from scitfds.formats.base import FolderFormat, Format, LocatingFormat
from scitfds.formats.contents import Contents
from scitfds.formats.discovery import find_files, natural_key
from scitfds.formats.tables import Table
from scitfds.formats.zarr.documents import is_store
from scitfds.planning import names, two_formats
from scitfds.planning.choices import Choices
from scitfds.planning.read.end_to_end import EndToEnd
from scitfds.planning.read.views import with_views
from scitfds.planning.split_names import dev_names, knowing_dev, short_names
from scitfds.planning.unpacking import unpacked
from scitfds.support.garbage import without_collections

T = TypeVar("T")
_SYNTHETIC_NOTE = "SYNTHETIC.txt"


@dataclasses.dataclass(frozen=True)
class SourceFiles:
    format: Format
    root: Path
    paths: tuple[Path, ...]
    passed_over: tuple[Path, ...] = ()  # files in the given folders that are no sources
    # Those that are known, since it takes opening a file to tell.
    formats: Mapping[Path, Format] = dataclasses.field(default_factory=dict, compare=False)

    @functools.cached_property
    def by_format(self) -> dict[Format, list[Path]]:
        """There are two for images and masks that are saved in different formats."""
        found = collections.defaultdict(list)
        for path in self.paths:
            known = self.formats.get(path) if self.paths[1:] else self.format
            found[known or registry.format_of(path)].append(path)
        return dict(found)

    def relative(self, path: Path) -> str:
        below = str(path).removeprefix(f"{self.root}/")
        is_below = not below.startswith("/") and ".." not in below
        return below if is_below else os.path.relpath(path, self.root)


class Survey:
    """Reads the headers once, when first asked, however many readings are tried on them."""

    def __init__(
        self, files: SourceFiles, choices: Choices, locate: bool = False, is_dated: bool = False
    ) -> None:
        """
        Args:
            locate: Note where values lie while each file is open.
            is_dated: Read names as the earlier release did, whose dataset this is for.
        """
        self.is_dated = is_dated
        self.files, self._options, self._locates = files, choices.format_options, locate
        self._apart: list[Contents] = []
        self.table_at = functools.cache(self._table_at)
        self.contents_at = functools.cache(self._contents_at)
        self.unpacked = functools.cache(lambda fully, kinds: unpacked(self.contents, fully, kinds))
        self._given_away = set[str]()
        self._of_files = functools.cache(lambda files: Survey(files, choices, locate, is_dated))

    def of(self, paths: Iterable[Path]) -> "Survey":
        """Of some of its files, described without the others: tables get a schema together."""
        files = dataclasses.replace(self.files, paths=tuple(paths))
        return self if files == self.files else self._of_files(files)

    def without(self, table: str | None) -> "Survey":
        """As it would be had `table` been given from the start."""
        files = self.files
        if apart := {path.resolve() for path in files_of_table(table)}:
            paths, others = (
                tuple(path for path in some if path.resolve() not in apart)
                for some in (files.paths, files.passed_over)
            )
            files = dataclasses.replace(files, paths=paths, passed_over=others)
        if files.paths == self.files.paths:  # whose headers have been read
            same = copy.copy(self)
            same.files, same._described, same.contents = files, self._described, self.contents
            return self if files == self.files else same
        return self._of_files(files)

    def knowing_dev(
        self, others: Iterable[str] = (), in_arrays: bool = False
    ) -> AbstractContextManager[None]:
        """`others` are the names of more files. Only `in_arrays` has the files opened."""
        if self.is_dated:
            return knowing_dev(None)
        own = self.contents if in_arrays else map(self.files.relative, self.files.paths)
        files = [name.split("/") for name in (*own, *others)]
        folders = {folder for file in files for folder in file[:-1]}
        within = self._dev_within if in_arrays else {}
        return knowing_dev(dev_names(files) | short_names(folders) | within)

    @functools.cached_property
    def _dev_within(self) -> dict[str, str]:
        held = self.contents.values()
        return dev_names({p for one in held for p in (*(a.path for a in one.arrays), *one.frames)})

    def narrowed(self, contents: dict[str, Contents]) -> "Survey":
        """With only these of its files and arrays."""
        narrow = copy.copy(self)
        narrow.contents, narrow._given_away = contents, self.contents.keys() - contents.keys()
        narrow.unpacked = functools.cache(lambda fully, kinds: unpacked(contents, fully, kinds))
        return narrow

    def retimed(self) -> "Survey":
        """With all times counted from one origin, once it is unpacked."""
        moved = copy.copy(self)
        moved.unpacked = functools.cache(functools.partial(unpacked, self.contents, retimed=True))
        return moved

    def _describe(self, format: Format, paths: Sequence[Path]) -> list[Contents]:
        options = self._options.get(format.options.key, {}) if format.options else {}
        with reading(paths[0] if len(paths) == 1 else self.files.root), without_collections():
            if self._locates and isinstance(format, LocatingFormat):
                return format.locate(paths)
            return format.describe(paths, options)

    @functools.cached_property
    def _described(self) -> list[Contents]:
        files = self.files
        if isinstance(files.format, FolderFormat):
            return files.format.describe_below(files.root, files.paths)
        each = (self._describe(*pair) for pair in files.by_format.items())
        found = {file.path: file for some in each for file in some}
        return [found[path] for path in files.paths]

    def _contents_at(self, path: Path) -> Contents:
        """Of a file that is no source of examples."""
        self._apart += self._describe(registry.format_of(path), [path])
        return with_views(self._apart[-1])

    def _table_at(self, path: Path) -> Table:
        """A table that is no source of examples, but is looked things up in."""
        if path.is_file():
            parts = [self.contents_at(path)]
        else:
            parts = self._of_files(find_sources([str(path)]))._described
        if odd := next((part.path for part in parts if not part.table), None):
            remedy = "Give --table a CSV or Parquet file, or a folder of them."
            raise SourceError(odd, "it is not a table", remedy)
        tables = [part.table() for part in parts if part.table]
        return EndToEnd(tables) if tables[1:] else tables[0]

    @functools.cached_property
    def linked(self) -> list[Path]:
        """The files that hold values for the given ones, through links or virtual datasets."""
        return list(dict.fromkeys(path for file in self._described for path in file.linked))

    @property
    def linked_from_any(self) -> list[Path]:
        """Also from the files that are no sources of examples."""
        return [*self.linked, *(path for file in self._apart for path in file.linked)]

    def forget_layouts(self) -> None:
        """Once the tables' indexes have those that are needed."""
        for file in self._described:
            file.layouts.clear()

    @functools.cached_property
    def contents(self) -> dict[str, Contents]:
        """By relative name. A file that is read through another's links is not read twice."""
        reached = {path.resolve() for path in self.linked}
        own = [file for file in self._described if not (reached and file.path.resolve() in reached)]
        return {self.files.relative(file.path): with_views(file) for file in own or self._described}

    @property
    def possible_notes(self) -> list[Path]:
        """Where a file would say that the sources are synthetic."""
        folders = {str(self.files.root), *map(os.path.dirname, self.files.paths)}
        return [Path(folder, _SYNTHETIC_NOTE) for folder in sorted(folders)]

    @property
    def synthetic(self) -> bool:
        noted = any(path.exists() for path in self.possible_notes)
        return noted or any(file.synthetic for file in self._described)

    @property
    def notices(self) -> list[str]:
        files, notices = self.files, []
        if others := names.listed(map(files.relative, files.passed_over)):
            notices.append(f"Took the {files.format.name} files, and passed over {others}.")
        known = self.contents.keys() | self._given_away
        if reached := [name for name in map(files.relative, files.paths) if name not in known]:
            notices.append(f"Reading {names.listed(reached)} only through the links to them.")
        return notices


def once_a_survey(work_out: Callable[[Survey], T]) -> Callable[[Survey], T]:
    """For what each reading that is tried asks again."""
    known = weakref.WeakKeyDictionary[Survey, T]()

    @functools.wraps(work_out)
    def remembered(survey: Survey) -> T:
        if survey not in known:
            known[survey] = work_out(survey)
        return known[survey]

    return remembered


@without_collections()
def find_sources(given: Sequence[str], *but: str | None) -> SourceFiles:
    """`but` are files that are no sources, though a folder or a glob may hold them."""
    apart = {Path(path).resolve() for one in but if one for path in expanded(one)}
    apart = {*apart, *(part.resolve() for one in but for part in files_of_table(one))}
    matches = [Path(os.path.abspath(path)) for one in given for path in expanded(one)]
    homes = {path.parent for path in apart} if matches[1:] else set()

    def is_apart(path: Path) -> bool:
        held = find_files(path, ["*"], is_store) if path in homes else [path]
        return apart.issuperset(one.resolve() for one in held)

    matches = [path for path in matches if not (apart and is_apart(path.resolve()))]
    if not matches:
        raise UsageError("No source is given. Name a file, a folder or a glob.")
    if matches == sorted(matches):  # a shell's order, which has 10 before 2
        matches.sort(key=natural_key)
    formats: dict[Path, Format] = {}
    folders = {match for match in matches if match.is_dir() and not is_store(match)}
    shared, passed_over = os.path.commonpath(matches), list[Path]()
    for match in matches:
        if registry.is_unfinished(match.relative_to(shared)):  # a glob took it in
            passed_over.append(match)
            continue
        found, others = _in_folder(match, apart) if match in folders else ([match], [])
        formats.update({path: registry.format_of(path) for path in found})
        passed_over += others
    if not formats:
        raise SourceError(matches[0], "it is what an unfinished job left", "Run the job again.")
    # Two names for one file would give every example twice.
    real_folder = functools.cache(os.path.realpath)

    def real(path: Path) -> str:
        folder, name = os.path.split(path)
        if os.path.islink(path):
            return os.path.realpath(path)
        return os.path.join(real_folder(folder), name)

    paths = tuple({real(path): path for path in reversed(formats)}.values())[::-1]
    format = formats[paths[0]]
    own, rest = ([p for p in paths if (formats[p] is format) == is_own] for is_own in (True, False))
    for path in () if {*formats.values()} <= registry.OF_ONE_FAMILY else rest[:1]:
        if len({*formats.values()}) > 2 or not two_formats.are_pairs(Path(shared), own, rest):
            cause = f"it is {formats[path].name}, but {paths[0]} is {format.name}"
            raise SourceError(path, cause, "Convert one kind of file at a time.")
    root = os.path.commonpath([match if match in folders else match.parent for match in matches])
    if isinstance(format, FolderFormat):
        # A partition that a wildcard stands for is a column, even if it has only one value.
        spelled = os.path.commonpath([root, *map(_before_wildcards, given)])
        root = spelled if "=" in os.path.relpath(root, spelled) else root
    return SourceFiles(format, Path(root), paths, tuple(passed_over), formats)


def files_of_table(given: str | None) -> Sequence[Path]:
    """Of a file, or of a folder or a glob of parts."""
    if not given or os.path.isfile(given):
        return [Path(given)] if given else []
    return find_sources([given]).paths


def _before_wildcards(given: str) -> Path:
    path = Path(os.path.abspath(os.path.expanduser(given)))
    return next(place for place in (path, *path.parents) if os.path.lexists(place))


def expanded(given: str) -> list[str]:
    if "://" in given:
        raise SourceError(given, "sources must be local files", "Download or mount it first.")
    path = os.path.expanduser(given)
    found = [path] if os.path.lexists(path) else sorted(glob.glob(path, recursive=True))
    if not found:
        cause = "nothing matches it" if glob.has_magic(path) else "no such file or folder"
        raise SourceError(given, cause, "Check the path.")
    return found


def _in_folder(folder: Path, apart: Collection[Path]) -> tuple[list[Path], list[Path]]:
    """The sources in a folder, and the other files. Built datasets in it are neither."""
    every = find_files(folder, ["*"], is_whole=is_store)
    built = {path.parent for path in every if path.name == "dataset_info.json"} - {folder}
    every = [path for path in every if path.parent not in built and path.name != _SYNTHETIC_NOTE]
    every = [path for path in every if path.is_file() or path.is_dir() or not path.exists()]
    rest = [path for path in every if not apart or path.resolve() not in apart]
    # A table that is set apart may be what shows that the other files are the data.
    for told_by in (every, rest):
        if found := set(two_formats.sources_in(folder, told_by)).intersection(rest):
            return [p for p in rest if p in found], [p for p in rest if p not in found]
    held = names.listed(path.name for path in rest) or "nothing"
    cause = f"it holds no {registry.all_names()} files, but {held}"
    raise SourceError(folder, cause, "Check the path. For pictures, build image_archive.")
