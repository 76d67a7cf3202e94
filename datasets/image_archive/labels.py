"""The split and the label of every image."""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from scitfds.datasets.image_archive import image_hdf5
from scitfds.datasets.image_archive.image_batches import Batch
from scitfds.datasets.image_archive.image_folders import (
    Folder,
    Meaning,
    interpret,
    printable,
    split_in,
)
from scitfds.datasets.image_archive.image_hdf5 import Stack
from scitfds.errors import SourceError
from scitfds.formats.parts import Sources
from scitfds.support.console import notice

from . import imagenet
from .survey import Survey

UNLABELLED = -1
Placement = tuple[str | None, int]  # the split, or None to leave the image out, and the label


@dataclasses.dataclass(frozen=True)
class Labelling:
    classes: Sequence[str] | int  # their names, or only their number
    place: Callable[[Batch], list[Placement]]


def _paths(sources: Sources, batch: Batch) -> list[str]:
    """Of the batch's images, below the source folder and through any archives."""
    prefix = "" if batch.kind == "files" else f"{sources.relative(batch.path)}/"
    return [prefix + name for name in batch.names]


def _folder(path: str) -> Folder:
    return tuple(path.split("/")[:-1])


def from_folders(sources: Sources, survey: Survey, label_list: Path | None) -> Labelling:
    folders: set[Folder] = set()
    numbered: set[Folder] = set()
    for examined in survey.batches:
        for path in _paths(sources, examined.batch):
            folders.add(_folder(path))
            if imagenet.validation_number(path):
                numbered.add(_folder(path))
    # A class keeps its number even if all its images are skipped.
    lost = [sources.relative(path) for path in survey.skipped]
    meanings = interpret(sources.root, folders | set(map(_folder, lost)))
    flat = _flat_validation(meanings, numbered, label_list is not None)
    listed = {}
    if flat:
        every = (path for e in survey.batches for path in _paths(sources, e.batch))
        names = [path for paths in (every, lost) for path in paths if _folder(path) in flat]
        listed = imagenet.validation_classes(names, label_list)
    named = [meaning for folder, meaning in meanings.items() if folder not in flat]
    classes = sorted({m.class_name for m in named if m.class_name} | set(listed.values()))
    numbers = {name: number for number, name in enumerate(classes)}
    labelled = {meaning.split for meaning in named if meaning.class_name}

    def place(path: str) -> Placement:
        if path in listed:
            return "validation", numbers[listed[path]]
        meaning = meanings[_folder(path)]
        if meaning.class_name:
            return meaning.split, numbers[meaning.class_name]
        return None if meaning.split in labelled else meaning.split, UNLABELLED

    return Labelling(classes, lambda batch: list(map(place, _paths(sources, batch))))


def _flat_validation(
    meanings: Mapping[Folder, Meaning], numbered: set[Folder], has_list: bool
) -> set[Folder]:
    """The folders whose images take their labels from a list."""
    names = {meanings[folder].class_name or "" for folder in numbered}
    if len(names) == 1 and not re.fullmatch(r"n\d{8}", names.pop()):
        return numbered
    loose = Meaning("validation", None)
    return {folder for folder, meaning in meanings.items() if has_list and meaning == loose}


@dataclasses.dataclass(frozen=True)
class StackLabels:
    classes: Sequence[str] | int
    splits: list[str]  # one for each stack
    labels: list[np.ndarray]


def from_stacks(sources: Sources, stacks: Sequence[Stack]) -> StackLabels:
    splits = [_split_of(sources, stack) for stack in stacks]
    columns = [image_hdf5.read_labels(stack) for stack in stacks]
    for stack, split in list(zip(stacks, splits, strict=True))[:12]:
        labels = f"labels {stack.label_key!r}" if stack.label_key else "no labels"
        order = ", channels first" * stack.channels_first
        name = printable(sources.relative(stack.path))
        notice(f"{name!r}: images {stack.key!r}{order}, {labels}, split {split}.")
    present = [(s, c) for s, c in zip(stacks, columns, strict=True) if c is not None]
    for stack, column in present:
        if (column.dtype, stack.class_names) != (present[0][1].dtype, present[0][0].class_names):
            cause = f"its labels or class names are not of the same kind as in {present[0][0].path}"
            raise SourceError(stack.path, cause, "Build the files apart.")
    classes: Sequence[str] | int
    if present and present[0][1].dtype == object:
        classes = sorted({name for _, column in present for name in column})
        names = np.array(classes, object)
        columns = [None if c is None else np.searchsorted(names, c) for c in columns]
    else:
        count = max((int(column.max(initial=-1)) + 1 for _, column in present), default=0)
        classes = (present and present[0][0].class_names) or count
    filled = [
        np.full(stack.count, UNLABELLED) if column is None else column
        for stack, column in zip(stacks, columns, strict=True)
    ]
    return StackLabels(classes, splits, filled)


def _split_of(sources: Sources, stack: Stack) -> str:
    names = f"{sources.relative(stack.path)}/{stack.key}".split("/")
    return next(filter(None, map(split_in, reversed(names))), "train")
