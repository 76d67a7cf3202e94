"""Files that hold different features of the same rows, as if they were one file."""

import dataclasses
import functools
import json
import re
from collections.abc import Mapping, Sequence
from typing import TypeVar, cast

from scitfds.errors import SourceError, UsageError
from scitfds.formats.attributes import attribute_as_json
from scitfds.formats.blocks import block_ranges
from scitfds.formats.contents import Array, Contents, Marks, largest
from scitfds.formats.tables import Table
from scitfds.planning import names
from scitfds.planning.choices import Alternative, Ambiguity
from scitfds.planning.file_sets import Kinds
from scitfds.planning.label_tables import files_named_in
from scitfds.planning.propose import metadata
from scitfds.planning.propose.pairing import are_folders, has_roles, kinds_of, partners
from scitfds.planning.propose.proposal import Proposal
from scitfds.planning.propose.row_ids import is_called_an_id, lined_up, paired
from scitfds.planning.propose.tables import are_equal, same_values
from scitfds.planning.read.tables import Renamed, SideBySide
from scitfds.planning.read.views import InFile
from scitfds.planning.survey import Survey, once_a_survey
from scitfds.storage.meaning.comparison import differences
from scitfds.storage.meaning.coordinates import COORDINATE
from scitfds.storage.meaning.description import Meanings, meanings_in
from scitfds.support.nests import KeyPath, flatten, joined

T = TypeVar("T")
BESIDE = Alternative("the files side by side", {"beside": True})
_SAME_ROWS = "With --beside, the files must hold the same rows. Check them."
_JOINED = "The rows are joined by their ids, which do not need it. Leave it out with --skip."
# What a set of files holds together, and the largest array of each.
Merged = tuple[Contents, list[KeyPath]]


@once_a_survey
def kinds_in(survey: Survey) -> dict[str, list[str]]:
    signatures = {name: _signature(survey, one) for name, one in survey.contents.items()}
    types = {
        name: main_of(one).schema if one.arrays else () for name, one in survey.contents.items()
    }
    return kinds_of(signatures, types, takes_first=survey.is_dated)


def _signature(survey: Survey, contents: Contents) -> frozenset[str]:
    """The names in a file, without what tells its records and splits apart."""
    paths = [*(array.path for array in contents.arrays), *contents.frames]
    if contents.table:
        return frozenset(map(joined, flatten(survey.table_at(contents.path).fields)))
    return frozenset(re.sub("(?<![0-9a-z])[0-9]+$", "", _leaf(path)) for path in paths)


def _leaf(path: KeyPath) -> str:
    return names.without_marker(path)[1][-1]


def seem_beside(survey: Survey) -> bool:
    """True if the files are of several kinds, which have mostly different things in them."""
    with survey.knowing_dev(in_arrays=True):
        return not files_named_in(survey) and _are_unlike(survey, kinds_in(survey))


def _are_unlike(survey: Survey, kinds: Kinds) -> bool:
    firsts = [survey.contents[files[0]] for files in kinds.values()]
    held = [_columns_of_frames(one) or _signature(survey, one) for one in firsts]
    if len({*held}) == len(held[0]) == len(firsts[0].arrays) == 1:
        are_twins = len({one.arrays[0].schema for one in firsts}) == 1 and not has_roles(kinds)
        may_be_classes = are_twins and are_folders(kinds) and len(kinds) < len(survey.contents)
        return len(kinds) > 1 and not may_be_classes and not any(map(str.isdigit, kinds))
    if firsts[0].arrays and all(contents.arrays for contents in firsts):
        mains = [*map(main_of, firsts)]
        are_own = all(sum(_leaf(main.path) in some for some in held) == 1 for main in mains)
        ranks, lengths = {main.ndim for main in mains}, {main.shape[:1] for main in mains}
        return len(kinds) > 1 and (are_own or (len(ranks) == len(kinds) and len(lengths) == 1))
    return 2 * len(frozenset.intersection(*held)) <= min(map(len, held)) + 1 < sum(map(len, held))


def _columns_of_frames(contents: Contents) -> frozenset[str]:
    each = (flatten(frame.open(False).fields) for frame in contents.frames.values())
    return frozenset(joined(name) for some in each for name in some)


def check_not_labels(survey: Survey) -> None:
    """`x.npy` and `y.npy` may have one shape, and are still not more of the same rows."""
    stems = (re.sub("[0-9]+", "", path.stem).strip("_-") for path in survey.files.paths)
    are_labels = [bool(metadata.LABEL.fullmatch(stem)) for stem in stems]
    if any(are_labels) and not all(are_labels) and seem_beside(survey):
        rows = Alternative("their rows, end to end", {"per": "row"})
        path = survey.files.paths[are_labels.index(True)]
        raise Ambiguity(path, "it may hold the labels of the other files", [rows])


def merged(proposal: Proposal, survey: Survey, every: Mapping[str, Contents]) -> dict[str, Merged]:
    """By the name of the first file of each set."""
    kinds = kinds_in(survey)
    if len(kinds) < 2:
        raise UsageError("--beside needs files of two kinds or more, such as x.h5 and y.h5.")
    sets = partners(kinds, survey.files.root)
    full = max(sets, key=len)
    are_alike = len({_signature(survey, survey.contents[name]) for name in full.values()}) == 1
    if len(survey.files.by_format) > 1:  # each of which has its own word for a file's one array
        are_alike |= all(len(every[name].arrays) == 1 for name in full.values())
    if next(iter(every.values())).table:
        every = _tables_by_kind(survey, kinds)
    found, usual = {}, {kind: every[name] for kind, name in full.items()}
    for files in sets:
        held = {kind: every[name] for kind, name in files.items()}
        first = next(iter(held.values()))
        if first.table:
            table = functools.partial(_table, proposal, held, are_alike)
            one: Merged = dataclasses.replace(first, table=table), []
        else:
            one = _arrays(proposal, paired(proposal, held, are_alike), are_alike, usual)
            # The groups and arrays that are called after the kinds are no examples.
            is_flat = all(len(a.path) == 1 for some in held.values() for a in some.arrays)
            are_kinds = _has_groups(one[0]) or len(one[0].arrays) == len(held)
            one[0].marks.is_one_table |= is_flat and are_kinds and not survey.is_dated
        found[survey.files.relative(first.path)] = one
    more = f", and {len(sets) - 1:,} more such sets" if len(sets) > 1 else ""
    proposal.notices.append(f"Put {names.listed(full.values())} side by side{more}.")
    return found


def _has_groups(contents: Contents) -> bool:
    return any(len(array.path) > 1 for array in contents.arrays)


def _tables_by_kind(survey: Survey, kinds: Kinds) -> dict[str, Contents]:
    """Tables that are described together get one schema."""
    surveys = (survey.of(survey.contents[name].path for name in some) for some in kinds.values())
    return {name: contents for one in surveys for name, contents in one.contents.items()}


def _table(proposal: Proposal, held: Mapping[str, Contents], are_alike: bool) -> Table:
    opened = {kind: contents.table() for kind, contents in held.items() if contents.table}
    opened = paired(proposal, opened, are_alike)
    first, owners, tables = next(iter(opened.values())), dict[KeyPath, Table](), []
    said: list[metadata.Metadata] = []
    for kind, given in opened.items():
        table = given if given is first else lined_up(proposal, kind, first, given, are_alike)
        remedy = _SAME_ROWS if table is given else _JOINED
        if table.num_rows != first.num_rows:
            cause = f"it has {table.num_rows:,} rows, but {first.path.name} has {first.num_rows:,}"
            raise SourceError(table.path, cause, _SAME_ROWS)
        new: dict[KeyPath, KeyPath | None] = {}
        for name in (columns := flatten(table.fields)):
            if are_alike and (len(columns) == 1 or not _identifies_rows(name)):
                new[name] = (kind, *name)
            elif owners.setdefault(name, table) is not table:
                new[name], pair = None, (owners[name], table)
                alone = (
                    Renamed(t, {n: None for n in flatten(t.fields) if n != name}, {}) for t in pair
                )
                if not (proposal.skips(name) or are_equal(*alone)):
                    cause = f"its '{joined(name)}' differs from that of {owners[name].path.name}"
                    raise SourceError(table.path, cause, remedy)
        tables += [Renamed(table, new, {})] if any(new.get(n, n) for n in columns) else []
        said.append(metadata.renamed(cast(metadata.Metadata, table.metadata), new))
    together = SideBySide(tables)
    together.metadata = metadata.overlaid(*said)
    together.notices = [notice for table in opened.values() for notice in table.notices]
    together.skipped = {k: why for table in opened.values() for k, why in table.skipped.items()}
    return together


def _identifies_rows(path: KeyPath) -> bool:
    return bool(COORDINATE.fullmatch(re.split("[_ -]", path[-1])[-1]))


def main_of(contents: Contents, is_dated: bool = False) -> Array:
    """Not a list of ids beside anything else, which an earlier release did not look at."""
    arrays = [array for array in contents.arrays if not array.is_coordinate] or contents.arrays
    arrays = [array for array in arrays if array.ndim and not array.is_text] or arrays
    main = largest(arrays)
    if is_dated or not _lists_ids(main):
        return main
    return largest([array for array in arrays if not _lists_ids(array)] or arrays)


def _lists_ids(array: Array) -> bool:
    return array.ndim == 1 and is_called_an_id(array.path[-1])


def _arrays(
    proposal: Proposal, held: Mapping[str, Contents], are_alike: bool, usual: Mapping[str, Contents]
) -> Merged:
    """`usual` has a file of each kind, so that a split that lacks one gets the same names."""
    first = next(iter(held.values()))
    marks = Marks(default_group=first.marks.default_group, is_one_table=first.marks.is_one_table)
    one = Contents(first.path, open=first.open, marks=marks)
    owners: dict[KeyPath, tuple[Contents, Array]] = {}
    mains = []
    for kind, given in held.items():
        others = [other for name, other in {**usual, **held}.items() if name != kind]
        contents = given if given is first else lined_up(proposal, kind, one, given, are_alike)
        remedy = _SAME_ROWS if contents is given else _JOINED
        new = _new_paths(kind, contents, others, are_alike, proposal.is_dated)
        for array in contents.arrays:
            path = new.get(array.path, array.path)
            if path in owners:
                if not proposal.skips(path):
                    _check_same(*owners[path], contents, array, remedy)
                continue
            owners[path] = contents, array
            if contents is not first:
                key = InFile(array, contents.path, contents.open)
                array = dataclasses.replace(array, key=key, identity=(kind, array.identity))
            one.arrays.append(dataclasses.replace(array, path=path, name=path))
        if contents.arrays and not contents.frames:
            mains.append(new.get(main_of(contents).path, main_of(contents).path))
        _add_descriptions(one, kind, contents, new)
    _check_dimensions(list(owners.values()))
    return one, mains


def _new_paths(
    kind: str, contents: Contents, others: Sequence[Contents], are_alike: bool, is_dated: bool
) -> dict[KeyPath, KeyPath]:
    """Features that would have one name are called after their kinds of file."""
    if contents.frames or not contents.arrays:
        return {
            key: (kind, *key) if len(contents.frames) > 1 else (kind,) for key in contents.frames
        }
    taken = {array.path for other in others for array in other.arrays}
    mains = {_leaf(main_of(one, is_dated).path) for one in (contents, *others) if one.arrays}
    own = [
        array.path
        for array in contents.arrays
        if (are_alike or array.path in taken) and not array.is_coordinate
        if _leaf(array.path) in mains or (are_alike and not _identifies_rows(array.path))
    ]
    is_one_name = len({path[-1] for path in own}) == 1
    return {path: (*path[:-1], kind, *(() if is_one_name else path[-1:])) for path in own}


def _add_descriptions(
    one: Contents, kind: str, contents: Contents, new: Mapping[KeyPath, KeyPath]
) -> None:
    def moved(entries: Mapping[KeyPath, T]) -> dict[KeyPath, T]:
        return {new.get(path, path): value for path, value in entries.items()}

    for field in ("frames", "skipped", "problems", "pieces", "gaps", "default_fills"):
        getattr(one, field).update(moved(getattr(contents, field)))
    one.marks.signals.update(moved(contents.marks.signals))
    one.marks.axes.update(moved(contents.marks.axes))
    one.lost_attributes += [(new.get(path, path), name) for path, name in contents.lost_attributes]
    for path, some in moved(contents.attributes).items():
        for name, value in some.items():
            kept = one.attributes.setdefault(path, {}).setdefault(name, value)
            if json.dumps(attribute_as_json(kept)) != json.dumps(attribute_as_json(value)):
                one.attributes.setdefault((*path, kind), {})[name] = value


def _check_same(one: Contents, first: Array, other: Contents, second: Array, remedy: str) -> None:
    def meaning(contents: Contents, array: Array) -> Meanings:
        said = {k: attribute_as_json(v) for k, v in contents.attributes.get(array.path, {}).items()}
        return meanings_in({"attributes": {"": said}, "axes": {"": list(array.dims)}}, ())

    rows = first.shape[0] if first.ndim else 1
    ranges = block_ranges([(first.nbytes // max(1, rows), 1)], 0, rows)
    with one.open() as left, other.open() as right:
        cuts = ([slice(*some)][: first.ndim] for some in ranges)
        pairs = ((left.read(first, *cut), right.read(second, *cut)) for cut in cuts)
        alike = (first.shape, len(first.elements)) == (second.shape, len(second.elements))
        alike &= not differences({"one": meaning(one, first), "other": meaning(other, second)})
        if not (alike and all(all(map(same_values, *pair)) for pair in pairs)):
            what = "values" if alike else "shape, units or packing"
            cause = f"its '{joined(second.path)}' differs in {what} from that of {one.path.name}"
            raise SourceError(other.path, cause, remedy)


def _check_dimensions(arrays: Sequence[tuple[Contents, Array]]) -> None:
    seen: dict[str, tuple[Contents, int]] = {}
    for contents, array in arrays:
        for dim, length in zip(array.dimensions, array.shape, strict=False):
            owner, known = seen.setdefault(dim, (contents, length))
            if dim and owner is not contents and known != length:
                cause = (
                    f"its '{dim}' is {length:,} long, but that of {owner.path.name} is {known:,}"
                )
                raise SourceError(contents.path, cause, _SAME_ROWS)
