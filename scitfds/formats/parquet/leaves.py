"""An Arrow schema as its plain values, and how to take each out of a batch."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TypeGuard

import numpy as np
import pyarrow as pa

from scitfds.formats.attributes import text
from scitfds.formats.parquet.huggingface import Classes, classes_by_column
from scitfds.formats.parts import ColumnValues
from scitfds.formats.runs import Runs
from scitfds.support.nests import KeyPath
from scitfds.support.types import Json, Shape

MAX_DEPTH, MAX_AXES = 32, 16
NO_VALUES = "it holds no values"
_COUNTS = pa.int64()
# Arrow cannot filter these.
_VIEWS = {"string_view": "large_string", "binary_view": "large_binary"}
# A list in a schema: the name of its column or member, and the number of steps to it.
ListPlace = tuple[KeyPath, int]


@dataclasses.dataclass(frozen=True)
class ParquetLeaf:
    """The numbers or strings at one place in a column. Structs and maps have several."""

    name: KeyPath
    column: int
    steps: tuple[int | None, ...] = ()  # the way to it: places in structs, and None to enter a list
    shape: Shape = ()  # in one row, as stored
    inner_list: tuple[int, int] | None = None  # the step and axis of its last list within a list
    free_lists: tuple[ListPlace, ...] = ()  # those on the way to it that may have any length
    order: tuple[int, ...] = ()  # the stored axis for each of a transposed tensor's own
    type: pa.DataType = dataclasses.field(default_factory=pa.null)
    stored: int = 0  # its place among Parquet's own flat columns
    is_lengths: bool = False  # it stands for the lengths of the lists that `steps` lead to
    attributes: Mapping[str, Json] = dataclasses.field(default_factory=dict)
    classes: Classes = ()  # what its integers stand for, by the file's metadata
    unusable: str = ""  # why it cannot be a feature, if so

    @property
    def example_shape(self) -> Shape:
        return tuple(self.shape[axis] for axis in self.order) or self.shape

    def flat(self, column: pa.Array) -> tuple[pa.Array, np.ndarray, int]:
        """Its values in a batch, where each row's begin and end, and how many lists are null."""
        array, bounds, null_lists = _storage(column), np.arange(len(column) + 1), 0
        for step in self.steps:
            if step is not None:
                array = array.flatten()[step]  # unlike `field`, this hands nulls down
            elif pa.types.is_fixed_size_list(array.type):
                array, bounds = _fixed_items(array), bounds * array.type.list_size
            else:
                null_lists += array.null_count
                bounds = np.append(0, np.cumsum(_lengths(array)))[bounds]
                array = _as_list(array).flatten()
            array = _storage(array)
        return pa.array(_lengths(array)) if self.is_lengths else array, bounds, null_lists

    def rows(self, values: np.ndarray, bounds: np.ndarray) -> ColumnValues:
        """`flat`'s values, once they are NumPy's, with an entry for each row."""
        if None not in self.shape:
            stacked = values.reshape(len(bounds) - 1, *filter(_is_fixed, self.shape))
            return stacked.transpose(0, *(n + 1 for n in self.order)) if self.order else stacked
        inner = tuple(filter(_is_fixed, self.shape))
        size = math.prod(inner)
        items = values.reshape(len(values) // size, *inner)
        return Runs(items.transpose(self.order) if self.order else items, bounds // size)


def _is_fixed(length: int | None) -> TypeGuard[int]:
    return length is not None


def _storage(array: pa.Array) -> pa.Array:
    array = array.storage if isinstance(array, pa.ExtensionArray) else array
    plain = _VIEWS.get(str(array.type))
    return array.cast(plain) if plain else array


def _as_list(array: pa.Array) -> pa.Array:
    return array.view(pa.list_(array.type.field(0))) if pa.types.is_map(array.type) else array


def _lengths(lists: pa.Array) -> np.ndarray:
    return _as_list(lists).value_lengths().fill_null(0).to_numpy().astype(np.int64)


def _fixed_items(lists: pa.FixedSizeListArray) -> pa.Array:
    """A null list counts as a list of nulls."""
    if not lists.null_count:
        return lists.flatten()
    present = np.repeat(lists.is_valid().to_numpy(zero_copy_only=False), lists.type.list_size)
    return lists.flatten().take(pa.array(np.cumsum(present) - 1, mask=~present))


def leaves_of(schema: pa.Schema, fixed: Mapping[ListPlace, int]) -> Iterator[ParquetLeaf]:
    """`fixed` has the lengths of the lists that are known to have only one."""
    tops = (ParquetLeaf((field.name or f"column_{n + 1}",), n) for n, field in enumerate(schema))
    fields = (_walk(field, top, fixed) for field, top in zip(schema, tops, strict=True))
    named = classes_by_column(schema.metadata)
    for stored, leaf in enumerate(itertools.chain.from_iterable(fields)):
        classes = named.get(leaf.name, ()) if pa.types.is_integer(leaf.type) else ()
        yield from _storable(replace(leaf, stored=stored, classes=classes))


def own_metadata(metadata: Mapping[bytes, bytes] | None) -> dict[str, Json]:
    """Without the schemas and field numbers that Arrow and pandas keep for themselves."""
    hidden = (b"ARROW:schema", b"pandas", b"PARQUET:field_id")
    return {text(k): text(value) for k, value in (metadata or {}).items() if k not in hidden}


def _walk(
    field: pa.Field, at: ParquetLeaf, fixed: Mapping[ListPlace, int]
) -> Iterator[ParquetLeaf]:
    kind, said = field.type, {**at.attributes, **own_metadata(field.metadata)}
    at = replace(at, attributes=said)
    if isinstance(kind, pa.FixedShapeTensorType):
        depth, own = len(at.shape), kind.permutation or range(len(kind.shape))
        order = (*range(depth), *(depth + axis for axis in own))
        said |= {"dims": [kind.dim_names[axis] for axis in own]} if kind.dim_names else {}
        at = replace(at, steps=(*at.steps, None), shape=(*at.shape, *kind.shape))
        at = replace(at, order=order if list(order) != sorted(order) else ())
        yield from _walk(kind.storage_type.field(0), at, fixed)
    elif isinstance(kind, pa.BaseExtensionType):
        # As Arrow itself describes a type that no imported library has registered.
        said["ARROW:extension:name"] = kind.extension_name
        if isinstance(kind, pa.ExtensionType):
            said["ARROW:extension:metadata"] = text(kind.__arrow_ext_serialize__())
        yield from _walk(field.with_type(kind.storage_type), at, fixed)
    elif pa.types.is_struct(kind):
        for place, member in enumerate(kind):
            name = (*at.name, member.name or f"field_{place + 1}")
            yield from _walk(member, replace(at, name=name, steps=(*at.steps, place)), fixed)
    elif kind.num_fields:  # a list, or a map, which is a list of keys and values
        here = at.name, len(at.steps)
        length = kind.list_size if pa.types.is_fixed_size_list(kind) else fixed.get(here)
        if length is None and not pa.types.is_map(kind):
            at = replace(at, free_lists=(*at.free_lists, here))
        if length is None and at.shape:
            at = replace(at, inner_list=(len(at.steps), len(at.shape)))
        at = replace(at, steps=(*at.steps, None), shape=(*at.shape, length))
        yield from _walk(kind.field(0), at, fixed)
    else:
        yield replace(at, type=kind)


def _storable(leaf: ParquetLeaf) -> Iterator[ParquetLeaf]:
    """No tensor holds lists of lists, so they become `values` and `lengths`, as in HDF5."""
    step, axis = leaf.inner_list or (0, 0)
    if len(leaf.steps) > MAX_DEPTH or len(leaf.shape) > MAX_AXES:
        yield replace(leaf, unusable=f"it has over {MAX_DEPTH} levels or {MAX_AXES} axes")
    elif 0 in leaf.shape:
        yield replace(leaf, unusable=NO_VALUES)
    elif None in leaf.shape[1:axis]:
        yield replace(leaf, unusable="it holds lists of varying length, three deep")
    elif len(leaf.order) not in (0, len(leaf.shape)) or (leaf.order and leaf.inner_list):
        yield replace(leaf, unusable="it holds transposed tensors among nested lists")
    elif leaf.inner_list:
        yield replace(leaf, name=(*leaf.name, "values"), shape=leaf.shape[axis:])
        name, steps, shape = (*leaf.name, "lengths"), leaf.steps[:step], leaf.shape[:axis]
        yield ParquetLeaf(
            name, leaf.column, steps, shape, type=_COUNTS, stored=leaf.stored, is_lengths=True
        )
    else:
        yield leaf
