"""Gives a class one number in all sources, where their format ties its name to its code."""

import dataclasses
import graphlib
import itertools
from collections.abc import Container, Hashable, Sequence
from pathlib import Path
from typing import TypeVar, cast

import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.attributes import as_json
from scitfds.formats.contents import Array, Contents, Element
from scitfds.formats.parts import Field
from scitfds.planning import names
from scitfds.planning.propose.metadata import Section, overlaid
from scitfds.planning.propose.proposal import Proposal, SourceTable
from scitfds.planning.read.classes import AllClasses, Numbering, Renumbered, RenumberedColumn
from scitfds.support.nests import KeyPath, flatten, joined

Name = TypeVar("Name", bound=Hashable)
# A source's arrays, by `Array.name`.
Holder = tuple[Contents, dict[KeyPath, Array]]


def unified_arrays(
    proposal: Proposal, sources: Sequence[tuple[Contents, Sequence[Array]]], pairs: bool
) -> list[list[Array]]:
    """Of enums and, with `pairs`, of the codes and lists of classes that AnnData keeps apart."""
    holders = [(contents, {array.name: array for array in some}) for contents, some in sources]
    fullest = max((arrays for _, arrays in holders), key=len)
    for name, array in list(fullest.items()) if not proposal.choices.allow_mixed else ():
        some = [holder for holder in holders if name in holder[1]]  # a split may lack it
        for element in (e for e in array.elements if e.enum and not e.sequence):
            _unify_enum(proposal, some, name, element.path)
        if pairs and (listing := classes_of(name, fullest)):
            _unify_pair(proposal, some, name, listing)
    return [list(arrays.values()) for _, arrays in holders]


def classes_of(codes: KeyPath, among: Container[KeyPath]) -> KeyPath | None:
    """Where AnnData lists the classes, in its current layout or in that of version 0.7."""
    places = [(*codes[:-1], "categories")] if codes[-1] == "codes" else []
    places.append((*codes[:-1], "__categories", codes[-1]))
    return next((place for place in places if place in among), None)


def _unify_enum(
    proposal: Proposal, holders: Sequence[Holder], name: KeyPath, path: KeyPath
) -> None:
    each = [e for _, some in holders for e in some[name].elements if e.path == path and e.enum]
    if len(each) < len(holders) or len({element.enum for element in each}) == 1:
        return
    every = _union(proposal, holders[0][0].path, (*name, *path), [[*dict(e.enum)] for e in each])
    enum, dtype = tuple(every.items()), _wide(each, len(every))
    for (_, arrays), own in zip(holders, each, strict=True):
        codes = {code: every[member] for member, code in own.enum}
        new = dataclasses.replace(own, enum=enum, dtype=dtype)
        arrays[name] = _renumbered(arrays[name], new, codes, len(every))


def _unify_pair(
    proposal: Proposal, holders: Sequence[Holder], name: KeyPath, listing: KeyPath
) -> None:
    lists, is_ordered = [], False
    for contents, arrays in holders:
        codes, classes = arrays[name], arrays.get(listing)
        if not (
            classes and classes.ndim == 1 and codes.is_numbers and codes.elements[0].is_integer
        ):
            return
        with contents.open() as reader:
            lists.append(cast(list, as_json(reader.read(classes)[0])))
        is_ordered |= any(contents.attribute(p, "ordered") for p in (codes.path[:-1], classes.path))
    if all(some == lists[0] for some in lists):
        return
    every = _union(proposal, holders[0][0].path, name, lists, is_ordered)
    dtype = _wide([arrays[name].elements[0] for _, arrays in holders], len(every))
    values = np.array(list(every), object)
    for (_, arrays), own in zip(holders, lists, strict=True):
        codes_of = {code: every[member] for code, member in enumerate(own)}
        arrays[name] = _renumbered(arrays[name], Element((), dtype), codes_of, len(every))
        key = AllClasses(arrays[listing], values)
        arrays[listing] = dataclasses.replace(arrays[listing], key=key, shape=values.shape)


def _renumbered(array: Array, new: Element, codes: dict[int, int], count: int) -> Array:
    key = Renumbered(array, {new.path: Numbering((*array.path, *new.path), codes, count)})
    elements = tuple(new if element.path == new.path else element for element in array.elements)
    return dataclasses.replace(array, key=key, elements=elements)


def _wide(elements: Sequence[Element], count: int) -> np.dtype:
    dtype = np.result_type(*(element.dtype for element in elements))
    return dtype if dtype.kind != "f" and count <= np.iinfo(dtype).max else np.dtype(np.int64)


def unified_columns(proposal: Proposal, sources: Sequence[SourceTable]) -> list[SourceTable]:
    """Of the tables' own categorical columns. The classes of a list are in the metadata."""
    unified, each = list(sources), [flatten(source.table.fields) for source in sources]
    for name in max(each, key=len):
        places = [place for place, some in enumerate(each) if name in some]
        lists = [_classes(sources[place], name, each[place][name]) for place in places]
        if len(set(lists)) == 1 or not all(lists):
            continue
        said = (s.metadata.get("attributes", {}).get(joined(name), {}) for s in sources)
        is_ordered = any(cast(Section, some).get("ordered") for some in said)
        every = _union(proposal, sources[0].table.path, name, lists, is_ordered)
        for place, own in zip(places, lists, strict=True):
            source = unified[place]
            field, described = each[place][name], source.metadata
            if field.class_names:
                field = dataclasses.replace(field, class_names=tuple(every))
            else:
                described = overlaid(described, {"class_names": {joined(name): [*every]}})
            codes = {code: every[member] for code, member in enumerate(own)}
            table = RenumberedColumn(source.table, field, Numbering(name, codes, len(every)))
            unified[place] = dataclasses.replace(source, table=table, metadata=described)
    return unified


def _classes(source: SourceTable, name: KeyPath, field: Field) -> tuple[str, ...]:
    listed = source.metadata.get("class_names", {}).get(joined(name), []) if field.shape else []
    return field.class_names or tuple(cast(list[str], listed))


def _union(
    proposal: Proposal,
    path: Path,
    name: KeyPath,
    lists: Sequence[Sequence[Name]],
    is_ordered: bool = False,
) -> dict[Name, int]:
    """A list that has every class keeps its numbers. Otherwise they go by first appearance."""
    every = list(dict.fromkeys(itertools.chain(*lists)))
    every = next((list(some) for some in lists if len(some) == len(every)), every)
    if is_ordered and not (every := _in_order(lists)):
        cause = f"the classes of '{joined(name)}' are ranked, but the sources give no one ranking"
        raise SourceError(path, cause, "Give every file the full list, or --skip the feature.")
    shown = names.listed(map(str, every))
    proposal.notices.append(f"Numbered the classes of '{joined(name)}' alike by name: {shown}.")
    return {member: code for code, member in enumerate(every)}


def _in_order(lists: Sequence[Sequence[Name]]) -> list[Name]:
    """Empty unless exactly one order agrees with all the lists."""
    neighbours = {pair for some in lists for pair in itertools.pairwise(some)}
    sorter = graphlib.TopologicalSorter({member: () for some in lists for member in some})
    for lower, higher in neighbours:
        sorter.add(higher, lower)
    try:
        order = list(sorter.static_order())
    except graphlib.CycleError:
        return []
    return order if neighbours >= set(itertools.pairwise(order)) else []
