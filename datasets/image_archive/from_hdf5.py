"""A build from stacks of images in HDF5 files."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from scitfds import Part, Plan, hdf5
from scitfds.building.features import features_for
from scitfds.errors import SourceError, UsageError
from scitfds.formats.parts import Block, Field, Rows, Sources
from scitfds.planning.split_names import SPLITS
from scitfds.support.console import notice

from . import containers, encoded
from .checking import Findings
from .config import Config, features
from .containers import ImageBatch, printable
from .folders import Placement
from .stacks import Stack, read_labels


def plan(sources: Sources, stacks: Sequence[Stack], config: Config) -> Plan:
    first = stacks[0]
    if stack := next((stack for stack in stacks if stack.holds != first.holds), None):
        expected = f"'{first.key}' in {first.path} holds {first.holds}"
        cause = f"'{stack.key}' holds {stack.holds}, but {expected}"
        raise SourceError(stack.path, cause, "Build them apart, or set the option image_key.")
    for stack in stacks[:12]:
        labels = f"labels {stack.label_key!r}" if stack.label_key else "no labels"
        order = ", channels first" if stack.channels_first else ""
        name = printable(sources.relative(stack.path))
        notice(f"{name!r}: images {stack.key!r}{order}, {labels}, split {stack.split}.")
    made = _plan_pixels(stacks, config) if first.shape else _plan_encoded(sources, stacks, config)
    return dataclasses.replace(made, synthetic=made.synthetic or any(s.synthetic for s in stacks))


def _plan_encoded(sources: Sources, stacks: Sequence[Stack], config: Config) -> Plan:
    classes, columns = read_labels(stacks)
    by_array = {(s.path, s.key): (s.split, c) for s, c in zip(stacks, columns, strict=True)}

    def place(batch: ImageBatch) -> list[Placement]:
        split, labels = by_array[batch.path, batch.key]
        return [(split, label) for label in labels[batch.places[:, 0]].tolist()]

    batches = (b for s in stacks for b in containers.in_hdf5(s.path, s.name, s.key, s.count))
    size = sum(path.stat().st_size for path in {stack.path for stack in stacks})
    return encoded.plan(sources, Findings(batches, size, config), classes, place, config)


def _plan_pixels(stacks: Sequence[Stack], config: Config) -> Plan:
    if config.bit_depth:
        raise UsageError("Pixel arrays keep their own type. Drop the option bit_depth.")
    classes, columns = read_labels(stacks)
    splits: dict[str, list[Part]] = {name: [] for name in SPLITS}
    for stack, labels in zip(stacks, columns, strict=True):
        for start, stop in stack.blocks:
            detail = (stack.key, stack.channels_first, stack.name, labels[start:stop])
            splits[stack.split].append(Part(stack.path, start, stop, detail))
    axes = zip(*(stack.shape or () for stack in stacks), strict=True)
    shape = tuple(lengths[0] if len(set(lengths)) == 1 else None for lengths in axes)
    field = Field(np.dtype(stacks[0].dtype), shape, doc="Height, width, channels.")
    return Plan(
        splits={name: parts for name, parts in splits.items() if parts},
        features=features(features_for({"image": field})["image"], classes),
    )


def pixel_examples(part: Part) -> Rows:
    """With channels last."""
    key, channels_first, name, labels = part.detail
    with hdf5.open_file(part.path) as file:
        pixels = hdf5.read(file[key], slice(part.start, part.stop))
    if channels_first:
        pixels = np.ascontiguousarray(np.moveaxis(pixels, 1, -1))
    pixels = pixels[..., None] if pixels.ndim == 3 else pixels
    names = [f"{name}:{part.start + row}" for row in range(len(labels))]
    return Rows([Block(names, {"image": pixels, "label": labels, "filename": names})])
