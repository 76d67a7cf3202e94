"""Which split and class the folders above an image stand for. An archive counts as a folder."""

import dataclasses
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from scitfds.errors import SourceError
from scitfds.formats.parts import Sources
from scitfds.planning.split_names import split_in, split_named

from . import imagenet
from .checking import Findings
from .config import UNLABELLED
from .containers import ImageBatch, printable
from .nested_archives import archive_stem, is_archive

Folder = tuple[str, ...]
Placement = tuple[str | None, int]  # the split, or None to leave the image out, and the label
MAX_FOLDER_DEPTH = 64


@dataclasses.dataclass(frozen=True)
class Meaning:
    split: str | None  # None: outside the split folders, where there are some
    class_name: str | None


class FolderLabels:
    """The split and the label of every image."""

    def __init__(
        self,
        sources: Sources,
        found: Findings,
        label_list: Path | None,
        stored: Sequence[ImageBatch],
    ) -> None:
        """`stored` are in the dataset already. Only their names count."""

        def every_path() -> Iterator[str]:
            batches = (*stored, *(examined.batch for examined in found.usable))
            return (path for batch in batches for path in self._paths(batch))

        self._sources = sources
        # A class keeps its number even if all its images are skipped.
        lost = [sources.relative(path) for path in found.skipped]
        folders = set(map(_folder, itertools.chain(every_path(), lost)))
        self._meanings = interpret(sources.root, folders)
        numbered = {_folder(path) for path in every_path() if imagenet.validation_number(path)}
        flat = _flat_validation(self._meanings, numbered, label_list is not None)
        self._listed = {}
        if flat:
            names = [path for path in itertools.chain(every_path(), lost) if _folder(path) in flat]
            self._listed = imagenet.validation_classes(names, label_list)
        named = [meaning for folder, meaning in self._meanings.items() if folder not in flat]
        self.classes = sorted(
            {m.class_name for m in named if m.class_name} | {*self._listed.values()}
        )
        self._numbers = {name: number for number, name in enumerate(self.classes)}
        self._labelled = {meaning.split for meaning in named if meaning.class_name}

    def of(self, batch: ImageBatch) -> list[Placement]:
        return list(map(self._placement, self._paths(batch)))

    def _paths(self, batch: ImageBatch) -> list[str]:
        """Of the batch's images, below the source folder and through any archives."""
        prefix = "" if batch.kind == "files" else f"{self._sources.relative(batch.path)}/"
        return [prefix + name for name in batch.names]

    def _placement(self, path: str) -> Placement:
        if path in self._listed:
            return "validation", self._numbers[self._listed[path]]
        meaning = self._meanings[_folder(path)]
        if meaning.class_name:
            return meaning.split, self._numbers[meaning.class_name]
        return None if meaning.split in self._labelled else meaning.split, UNLABELLED


def _folder(path: str) -> Folder:
    return tuple(path.split("/")[:-1])


def _flat_validation(
    meanings: Mapping[Folder, Meaning], numbered: set[Folder], has_list: bool
) -> set[Folder]:
    """The folders whose images take their labels from a list."""
    names = {meanings[folder].class_name or "" for folder in numbered}
    if len(names) == 1 and not re.fullmatch(r"n\d{8}", names.pop()):
        return numbered
    loose = Meaning("validation", None)
    return {folder for folder, meaning in meanings.items() if has_list and meaning == loose}


def interpret(root: Path, folders: Iterable[Folder]) -> dict[Folder, Meaning]:
    """`folders` are those that hold images, as paths below `root`."""
    folders = sorted(folders)
    if folder := next((folder for folder in folders if len(folder) > MAX_FOLDER_DEPTH), None):
        cause = f"folders are nested deeper than {MAX_FOLDER_DEPTH}"
        raise SourceError(root.joinpath(*folder[:3]), cause, "Flatten them.")
    placed = list(_place(root, folders, 0, None, 0, settled=False))
    any_split = any(split for _, split, _ in placed)
    trails = {f: _trail(f[start:]) for f, split, start in placed if split or not any_split}
    wrappers = _count_wrappers([trail for trail in trails.values() if trail])
    meanings = {}
    for folder, split, _ in placed:
        trail = trails.get(folder, ())[wrappers:]
        # macOS writes accents in another form, and labels must agree across archives.
        name = unicodedata.normalize("NFC", printable(trail[0])) if trail else None
        meanings[folder] = Meaning(split if any_split else "train", name)
    return meanings


def _place(
    root: Path, folders: list[Folder], depth: int, split: str | None, start: int, settled: bool
) -> Iterator[tuple[Folder, str | None, int]]:
    """Each folder with its split, and the depth at which its path goes on below the split."""
    children: dict[str, list[Folder]] = {}
    for folder in folders:
        if len(folder) == depth:
            yield folder, split, start
        else:
            children.setdefault(folder[depth], []).append(folder)
    splits = _split_folders(root, children, depth)
    if settled and set(splits.values()) != {split}:
        splits = {}
    for name, below in children.items():
        if name in splits:
            is_settled = len(splits) > 1 or settled
            yield from _place(root, below, depth + 1, splits[name], depth + 1, is_settled)
        elif len(children) > 1 and not is_archive(name):  # a class, whatever is in it
            yield from ((folder, split, start) for folder in below)
        else:
            yield from _place(root, below, depth + 1, split, start, settled)


def _split_folders(root: Path, children: dict[str, list[Folder]], depth: int) -> dict[str, str]:
    """Siblings are all splits, or none is: `train` beside `bus` is a class."""
    splits = {name: split for name in children if (split := split_in(name, whole_words=True))}
    flat = [name for name in splits if all(len(f) == depth + 1 for f in children[name])]
    if len(splits) == len(children):
        lookalikes = len(flat) == len(splits) > 1 and len(set(splits.values())) == 1
        return {} if lookalikes else splits
    if named := [n for n in splits if n not in flat and (split_named(n) or is_archive(n))]:
        name = named[0]
        other = next(other for other in children if other not in splits)
        raise SourceError(
            root.joinpath(*children[name][0][:depth], other),
            f"it holds images and lies beside '{name}', but is not named after a split",
            "Move it away, or put train, validation or test in its name.",
        )
    return {}


def _trail(folder: Folder) -> Folder:
    """An archive names a class only if the images lie directly in it."""
    inner = tuple(name for name in folder[:-1] if not is_archive(name))
    return inner + tuple(map(archive_stem, folder[-1:]))


def _count_wrappers(trails: list[Folder]) -> int:
    """How many folders, like `photos/` in `photos/cat/`, enclose all the classes."""
    count = 0
    while len({trail[count] for trail in trails}) == 1:
        deeper = [trail for trail in trails if len(trail) > count + 1]
        if len(deeper) < len(trails) and len({trail[count + 1] for trail in deeper}) < 2:
            break
        trails, count = deeper, count + 1
    return count
