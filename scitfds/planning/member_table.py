"""A `Table` with one row for each group, array or file."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.hdf5 import blocks as hdf5_blocks
from scitfds.formats.hdf5 import files as hdf5
from scitfds.formats.parts import Field
from scitfds.planning import slots
from scitfds.planning.arrays import Array, total_bytes
from scitfds.planning.elements import Shape
from scitfds.planning.members import Member
from scitfds.planning.schema import check_example_size, nested_fields
from scitfds.planning.slots import Slot
from scitfds.planning.views import CutTable
from scitfds.support import nests

_MAX_BLOCK_ARRAYS = 4096


@dataclasses.dataclass(frozen=True)
class Template:
    """What one array is in every member."""

    array: Array
    shape: Shape
    slots: tuple[Slot, ...]

    def key_in(self, array: Array) -> bytes | None:
        """None for an empty array of another type, as `[]` is when NumPy saves it."""
        return array.key if array.kind == self.array.kind else None

    def read(self, file: h5py.File, key: bytes | None) -> list[np.ndarray]:
        if key is not None:
            return dataclasses.replace(self.array, key=key).read(file)
        shape = [length or 0 for length in self.shape]
        kinds = ((e.shape, object if e.inner else e.dtype) for e in self.array.elements)
        return [np.empty((*shape, *inside), dtype) for inside, dtype in kinds]


@dataclasses.dataclass
class MemberTable(CutTable):
    templates: Sequence[Template]
    keys: list[tuple[bytes | None, ...]]
    known: dict[nests.KeyPath, list[Any]]  # features that the headers gave: names, attributes

    def read(self, start: int, stop: int) -> Iterator[dict[str, Any]]:
        with hdf5.open_file(self.path) as file:
            for rows in self.cuts_within(start, stop):
                yield self._block(file, slice(*rows))

    def _block(self, file: h5py.File, rows: slice) -> dict[str, Any]:
        block: dict[nests.KeyPath, Any] = {}
        for place, template in enumerate(self.templates):
            read = [template.read(file, keys[place]) for keys in self.keys[rows]]
            for slot, values in zip(template.slots, zip(*read, strict=True), strict=True):
                block.update(slot.columns(values))
        return nests.nest({**block, **{name: some[rows] for name, some in self.known.items()}})


def templates_for(members: Sequence[tuple[Path, Member]]) -> list[Template]:
    """One for each array of the members, which all have the same names."""
    by_name: dict[nests.KeyPath, list[tuple[Path, Array]]] = {}
    for path, member in members:
        for array in member.arrays:
            by_name.setdefault(array.name, []).append((path, array))
    models = [next((a for _, a in some if a.count), some[0][1]) for some in by_name.values()]
    group = slots.shared_group(models)
    templates = []
    for model in models:
        shape = _common_shape(model, by_name[model.name])
        template = Template(model, shape, slots.slots_of(model, shape, group))
        templates.append(_with_class_names(template, by_name[model.name]))
    return templates


def _common_shape(model: Array, arrays: Sequence[tuple[Path, Array]]) -> Shape:
    shape: list[int | None] = list(model.shape)
    for path, array in arrays:
        if array.kind == model.kind and _enums(array) == _enums(model):
            shape = [a if a == b else None for a, b in zip(shape, array.shape, strict=True)]
        elif model.ndim and not array.count:
            shape[0] = None
        else:
            one, other = (f"'{nests.joined(a.path)}' is {a.summary}" for a in (array, model))
            cause = f"the schemas differ: {one}, but {other}"
            raise SourceError(path, cause, "Convert them apart, or leave it out with --skip.")
    return tuple(shape)


def _enums(array: Array) -> list[Any]:
    return [element.enum for element in array.elements]


def _with_class_names(template: Template, arrays: Sequence[tuple[Path, Array]]) -> Template:
    def blocks(place: int) -> Iterator[np.ndarray]:
        for path, array in arrays:
            with hdf5.open_file(path) as file:
                yield array.read(file)[place]

    checked = (slots.with_class_names(s, blocks(place)) for place, s in enumerate(template.slots))
    return dataclasses.replace(template, slots=tuple(checked))


def member_table(
    path: Path,
    members: Sequence[Member],
    templates: Sequence[Template],
    known: Mapping[nests.KeyPath, tuple[Field, list[Any]]],
) -> MemberTable:
    sizes = [total_bytes(member.arrays) for member in members]
    check_example_size(path, max(sizes))
    keys = []
    for member in members:
        arrays = {array.name: array for array in member.arrays}
        keys.append(tuple(t.key_in(arrays[t.array.name]) for t in templates))
    unseen = path.stat().st_size if any(t.array.varies for t in templates) else 0
    # A part also stays short enough in arrays to share the work among threads.
    least = hdf5_blocks.BLOCK_BYTES * len(templates) // _MAX_BLOCK_ARRAYS
    filled = np.cumsum([0, *(max(size + unseen // len(sizes), least) for size in sizes[:-1])])
    edges = [0, *(np.flatnonzero(np.diff(filled // hdf5_blocks.BLOCK_BYTES)) + 1).tolist()]
    fields = slots.all_fields([slot for template in templates for slot in template.slots])
    fields += [(name, field) for name, (field, _) in known.items()]
    return MemberTable(
        path=path,
        fields=nested_fields(path, fields),
        num_rows=len(members),
        templates=templates,
        keys=keys,
        known={name: values for name, (_, values) in known.items()},
        cuts=list(zip(edges, [*edges[1:], len(members)], strict=True)),
    )
