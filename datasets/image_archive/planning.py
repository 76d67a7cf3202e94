"""From the files under the source folder to the parts of the build."""

import collections
import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from scitfds import Part, Plan
from scitfds.building.features import features_for
from scitfds.datasets.image_archive import image_batches
from scitfds.datasets.image_archive.image_batches import Batch
from scitfds.datasets.image_archive.image_folders import printable
from scitfds.datasets.image_archive.image_hdf5 import Stack
from scitfds.datasets.image_archive.images import NEEDS_CONVERSION, Trait
from scitfds.errors import SourceError, UsageError
from scitfds.formats.parts import Field, Sources
from scitfds.support.console import notice, warn

from . import labels, survey
from .survey import Survey

_SPLITS = ("train", "validation", "test")


def features(image: Any, classes: Sequence[str] | int) -> Any:
    how = (
        {"num_classes": classes or 0}
        if isinstance(classes, int) or not classes
        else {"names": classes}
    )
    return tfds.features.FeaturesDict(
        {
            "image": image,
            "label": tfds.features.ClassLabel(**how, doc="-1 where the source has none."),
            "filename": tfds.features.Text(doc="The path in the folder or archive, or FILE:ROW."),
        }
    )


def encoded_image(bit_depth: int) -> Any:
    if bit_depth == 16:
        return tfds.features.Image(dtype=np.uint16, encoding_format="png", doc="RGB, 16 bits.")
    return tfds.features.Image(doc="RGB.")


def stack_name(sources: Sources, stack: Stack, stacks: Sequence[Stack]) -> str:
    alone = sum(other.path == stack.path for other in stacks) == 1
    return printable(sources.relative(stack.path) + ("" if alone else f":{stack.key}"))


def plan_hdf5(sources: Sources, stacks: Sequence[Stack], config: Any) -> Plan:
    first = stacks[0]
    for stack in stacks:
        if _pixel_type(stack) != _pixel_type(first):
            cause = (
                f"'{stack.key}' holds {_pixel_type(stack)}, but '{first.key}' in {first.path} "
                f"holds {_pixel_type(first)}"
            )
            raise SourceError(stack.path, cause, "Build them apart, or set the option image_key.")
    found = labels.from_stacks(sources, stacks)
    names = [stack_name(sources, stack, stacks) for stack in stacks]
    if first.shape is None:
        plan = _plan_rows(sources, stacks, names, found, config)
    else:
        plan = _plan_pixels(stacks, names, found, config)
    synthetic = plan.synthetic or any(stack.synthetic for stack in stacks)
    return dataclasses.replace(plan, synthetic=synthetic)


def _pixel_type(stack: Stack) -> str:
    return f"{stack.shape[-1]}-channel {stack.dtype} pixels" if stack.shape else "encoded images"


def _plan_pixels(
    stacks: Sequence[Stack], names: Sequence[str], found: labels.StackLabels, config: Any
) -> Plan:
    if config.bit_depth:
        raise UsageError("Pixel arrays keep their own type. Drop the option bit_depth.")
    splits: dict[str, list[Part]] = collections.defaultdict(list)
    for stack, name, split, column in zip(stacks, names, found.splits, found.labels, strict=True):
        for start, stop in stack.blocks:
            detail = (stack.key, stack.channels_first, name, column[start:stop])
            splits[split].append(Part(stack.path, start, stop, detail))
    axes = zip(*(stack.shape or () for stack in stacks), strict=True)
    shape = tuple(lengths[0] if len(set(lengths)) == 1 else None for lengths in axes)
    field = Field(np.dtype(stacks[0].dtype), shape, doc="Height, width, channels.")
    image = features_for({"image": field})["image"]
    return Plan(splits=_in_order(splits), features=features(image, found.classes))


def _plan_rows(
    sources: Sources,
    stacks: Sequence[Stack],
    names: Sequence[str],
    found: labels.StackLabels,
    config: Any,
) -> Plan:
    batches = (
        image_batches.in_hdf5(stack.path, name, stack.key, stack.count)
        for stack, name in zip(stacks, names, strict=True)
    )
    size = sum(path.stat().st_size for path in {stack.path for stack in stacks})
    surveyed = survey.examine_all(itertools.chain.from_iterable(batches), size, config)
    numbers = {(stack.path, stack.key): number for number, stack in enumerate(stacks)}

    def place(batch: Batch) -> list[labels.Placement]:
        number = numbers[batch.path, batch.key]
        column = found.labels[number][batch.places[:, 0]]
        return [(found.splits[number], label) for label in column.tolist()]

    return plan_encoded(sources, surveyed, labels.Labelling(found.classes, place), config)


def plan_encoded(sources: Sources, found: Survey, labelling: labels.Labelling, config: Any) -> Plan:
    deep = found.count(Trait.SIXTEEN_BIT)
    bit_depth = config.bit_depth or (16 if deep and deep == found.count() else 8)
    notes = survey.report(found, bit_depth)
    pieces: dict[str, list[_Piece]] = collections.defaultdict(list)
    strays = []
    for examined in found.batches:
        splits, numbers = map(np.array, zip(*labelling.place(examined.batch), strict=True))
        for split in dict.fromkeys(splits.tolist()):
            rows = np.flatnonzero(splits == split)
            batch = examined.batch.take(rows)
            if split is None:
                strays += [printable(batch.shown(name)) for name in batch.names]
            else:
                traits, marks = examined.traits[rows], examined.fingerprints[rows]
                pieces[split].append(_Piece(batch, numbers[rows].astype(np.int32), traits, marks))
    if strays:
        warn(
            f"{len(strays):,} of the images ({survey.some(strays)}) "
            "lie outside the class folders, and are left out."
        )
        notes["outside_class_folders"] = strays
    for split, some in pieces.items():
        _refuse_repeats(some)
        if all(np.all(piece.labels == labels.UNLABELLED) for piece in some):
            notice(f"The images of '{split}' have no class, so their label is -1.")
    return Plan(
        splits=_in_order({split: _parts(sources, some) for split, some in pieces.items()}),
        features=features(encoded_image(bit_depth), labelling.classes),
        synthetic=found.count(Trait.SYNTHETIC) > 0,
        notes=notes,
    )


@dataclasses.dataclass(frozen=True)
class _Piece:
    """The images of a batch that go to one split."""

    batch: Batch
    labels: np.ndarray
    traits: np.ndarray
    fingerprints: np.ndarray


def _parts(sources: Sources, pieces: Sequence[_Piece]) -> list[Part]:
    """A part for each piece, but a single one for all that must be streamed from one archive."""
    groups: dict[Path | int, list[_Piece]] = collections.defaultdict(list)
    for number, piece in enumerate(pieces):
        groups[piece.batch.path if piece.batch.kind == "stream" else number].append(piece)
    parts = []
    for group in groups.values():
        batch = group[0].batch
        path = batch.path / batch.names[0] if batch.kind == "files" else batch.path
        container = printable(sources.relative(batch.path))
        kept = (p.batch.places[p.traits & int(NEEDS_CONVERSION) == 0, 1] for p in group)
        parts.append(
            Part(
                path,
                detail=[(container, p.batch, p.labels, p.traits) for p in group],
                num_examples=sum(len(piece.labels) for piece in group),
                nbytes=sum(int(sizes.sum()) for sizes in kept),
            )
        )
    return parts


def _refuse_repeats(pieces: Sequence[_Piece]) -> None:
    """Finds a name that one archive has twice, and an archive beside its unpacked copy."""
    containers: dict[Path, int] = {}
    sizes = [len(piece.labels) for piece in pieces]
    origin = np.repeat(
        [containers.setdefault(p.batch.path, len(containers)) for p in pieces], sizes
    )
    firsts = np.cumsum([0, *sizes])

    def shown(place: int) -> str:
        number = int(np.searchsorted(firsts, place, "right")) - 1
        batch = pieces[number].batch
        return printable(batch.shown(batch.names[place - firsts[number]]))

    names = (survey.fingerprint(name) for piece in pieces for name in piece.batch.names)
    for first, _ in _equal_pairs(np.fromiter(names, np.int64) ^ origin):
        raise SourceError(shown(first), "the archive has it twice", "Pack the archive afresh.")
    contents = np.concatenate([piece.fingerprints ^ piece.labels for piece in pieces])
    pairs = _equal_pairs(contents)
    for first, second in pairs[origin[pairs[:, 0]] != origin[pairs[:, 1]]]:
        remedy = "If one is an unpacked copy, point --manual_dir at one of the two."
        raise SourceError(shown(first), f"the same image is also {shown(second)}", remedy)


def _equal_pairs(values: np.ndarray) -> np.ndarray:
    order = np.argsort(values, kind="stable")
    same = np.flatnonzero(np.diff(values[order]) == 0)
    return np.stack([order[same], order[same + 1]], axis=1)


def _in_order(splits: Mapping[str, list[Part]]) -> dict[str, list[Part]]:
    return {name: splits[name] for name in _SPLITS if name in splits}
