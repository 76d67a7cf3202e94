"""OME-Zarr images, each with several resolutions and its labels (versions 0.1 to 0.5)."""

import collections
import contextlib
import dataclasses
import json
from collections.abc import Collection, Sequence
from typing import NamedTuple

from scitfds.errors import SourceError
from scitfds.formats.contents import Array, Contents, absolute, total_bytes
from scitfds.formats.discovery import natural_key
from scitfds.planning.choices import Choices
from scitfds.planning.propose.proposal import Partition, Proposal
from scitfds.planning.propose.records import propose_records
from scitfds.planning.read.arrays import Record
from scitfds.support.nests import KeyPath, joined

_IMAGE, _LABELS = "image", "labels"
# Before version 0.3, every image had these.
_OLD_AXES = ("t", "c", "z", "y", "x")


class _Pyramid(NamedTuple):
    levels: list[KeyPath]  # the finest first
    axes: tuple[str, ...]


def may_be_images(choices: Choices) -> bool:
    # --per file takes every level, but no tile can be cut alike from several.
    is_open = not choices.per or (choices.per_record and choices.tile)
    return bool(is_open) and not (choices.groups or choices.row_options or choices.steps)


def has_any(contents: Contents) -> bool:
    return bool(_pyramids(contents))


def with_axis_names(contents: Contents) -> Contents:
    """Before version 0.5, only the group says what the axes of its levels are called."""
    axes = {level: one.axes for one in _pyramids(contents).values() for level in one.levels}

    def named(array: Array) -> Array:
        dims = axes.get(array.path, ())
        if any(array.dims) or len(dims) != array.ndim:
            return array
        return dataclasses.replace(array, dims=dims, labels=frozenset(dims))

    return (
        dataclasses.replace(contents, arrays=[*map(named, contents.arrays)]) if axes else contents
    )


def holds_images(partition: Partition, choices: Choices) -> bool:
    """True if most of it is in pyramids, and the user has asked for no other examples."""
    if not may_be_images(choices):
        return False
    records, coarser = _images(partition)
    held = total_bytes(array for record in records for array in record.arrays)
    return bool(records) and 2 * (held + total_bytes(coarser)) > total_bytes(partition.arrays)


def propose_images(proposal: Proposal, partitions: Sequence[Partition]) -> None:
    """One example is the finest level that --arrays and --skip leave, with its labels."""
    held, is_pyramid = [], False
    for partition in partitions:
        records, coarser = _images(partition)
        if not records:
            cause = "it holds no OME-Zarr image, unlike other sources"
            raise SourceError(partition.contents.path, cause, "Convert it apart.")
        arrays = [array for array in partition.arrays if array not in coarser]
        held.append((dataclasses.replace(partition, arrays=arrays), records))
        is_pyramid = is_pyramid or bool(coarser)
    are_files = all(record.group == () for _, records in held for record in records)
    propose_records(proposal, held, "file" if are_files else "group")
    image, *labels = held[0][1][0].arrays
    proposal.example = f"one image at level {image.path[-1]}" + (" with its labels" * bool(labels))
    if is_pyramid:
        proposal.notices.append(
            f"Took the finest level of each image, such as '{absolute(image.path)}', and left out "
            "the others. To take the next, leave this one out with --skip."
        )
    if unlike := [label for label in labels if not _fits(label, image)]:
        proposal.notices.append(
            f"No level of '{joined(unlike[0].name)}' has the image's size: it is "
            f"{unlike[0].shape}, and the image is {image.shape}."
        )


def _images(partition: Partition) -> tuple[list[Record], set[Array]]:
    """A record for each image, and the levels that are in none."""
    contents, by_path = partition.contents, {array.path: array for array in partition.arrays}
    levels = {
        group: [by_path[path] for path in one.levels if path in by_path]
        for group, one in _pyramids(contents).items()
    }
    owned = collections.defaultdict(list)
    for group in sorted(filter(levels.get, levels), key=lambda path: natural_key(joined(path))):
        owned[_owner(group, levels)].append(group)
    records = []
    for group in owned[None]:
        image = levels[group][0]
        arrays = [image.named((_IMAGE,))]
        for label in owned[group]:
            level = next((one for one in levels[label] if _fits(one, image)), levels[label][0])
            arrays.append(level.named(label[len(group) :]))
        records.append(Record(joined(group) or partition.file, arrays, group))
    taken = {array.path for record in records for array in record.arrays}
    return records, {a for some in levels.values() for a in some if a.path not in taken}


def _fits(label: Array, image: Array) -> bool:
    """Writers leave out an axis, or give it the length 1, where the labels do not depend on it."""
    if label.dims and image.dims:
        lengths = dict(zip(image.dims, image.shape, strict=True))
        return all(
            n in (1, lengths.get(dim)) for dim, n in zip(label.dims, label.shape, strict=True)
        )
    return label.shape[-2:] == image.shape[-2:]


def _owner(group: KeyPath, pyramids: Collection[KeyPath]) -> KeyPath | None:
    """The image that it labels. Its group `labels` should list it, but need not."""
    above = (group[:depth] for depth, name in enumerate(group) if name == _LABELS)
    return next((image for image in above if image in pyramids), None)


def _pyramids(contents: Contents) -> dict[KeyPath, _Pyramid]:
    """Of several in one group, the first counts. One that breaks the specification is none."""
    found = {}
    for group, some in contents.attributes.items():
        if not some.keys() & {"ome", "multiscales"}:
            continue
        with contextlib.suppress(ValueError, LookupError, TypeError):
            # From version 0.5 on, everything is within `ome`. What is nested comes as JSON text.
            if "ome" in some:
                first = json.loads(str(some["ome"]))["multiscales"][0]
            else:
                first = json.loads(str(some["multiscales"]))[0]
            levels = [
                (*group, *str(level["path"]).strip("/").split("/")) for level in first["datasets"]
            ]
            axes = (
                one if isinstance(one, str) else one["name"] for one in first.get("axes", _OLD_AXES)
            )
            found[group] = _Pyramid(levels, tuple(map(str, axes)))
    return found
