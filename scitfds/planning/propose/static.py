"""--static: sets apart the arrays that all rows share, and ties them to the features' grid."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, cast

from scitfds.errors import SourceError, UsageError
from scitfds.formats.attributes import text
from scitfds.formats.contents import UNNAMED, Array, Contents
from scitfds.planning import names
from scitfds.planning.choices import Choices
from scitfds.planning.propose import metadata
from scitfds.planning.propose.ambiguities import RECORD_AXIS
from scitfds.planning.propose.meanings import Claimant, check_agreement
from scitfds.planning.propose.metadata import Metadata, Section
from scitfds.planning.propose.proposal import Proposal, SourceTable
from scitfds.planning.read.arrays import ArrayFeature
from scitfds.planning.read.static import Copy, StaticTable
from scitfds.planning.read.tables import Fields
from scitfds.planning.survey import Survey
from scitfds.planning.unpacking import unpacked
from scitfds.storage.meaning.coordinates import COORDINATE
from scitfds.storage.meaning.description import Meaning, meanings_in
from scitfds.support.nests import KeyPath, joined

# So much of a field's copies is compared while planning. A build compares them all.
_MOST_COMPARED_BYTES = 64 << 20
# The attributes in which CF names the arrays that only say where values lie.
_REFERENCES = ("coordinates", "bounds")


class Apart(NamedTuple):
    rows: Survey  # what is left to make examples of
    choices: Choices  # for those
    held: dict[str, Contents]  # by file: its static arrays, and what may be their coordinates
    chosen: dict[tuple[str, KeyPath], KeyPath]  # the name of each static array, by file and path
    unused: list[str]  # the other arrays of files that give no examples


class Grid(NamedTuple):
    """The axes of a feature. A name is "" where the source gives none."""

    axes: tuple[str, ...]
    shape: tuple[int | None, ...]


def set_apart(survey: Survey, choices: Choices) -> Apart:
    if not (choices.static or choices.static_files):
        return Apart(survey, choices, {}, {}, [])
    own = {
        survey.files.relative(path): survey.contents_at(path)
        for path in map(Path, choices.static_files)
    }
    files = own | survey.contents
    chosen = {
        (label, path): name
        for label, contents in files.items()
        for path, name in _chosen(contents, choices, is_named=label in own)
    }
    _check_found(choices, files, own, chosen)
    holders = {label for label, _ in chosen}
    left = {
        label: [a for a in contents.arrays if (label, a.path) not in chosen]
        for label, contents in files.items()
    }
    # A file is the static fields' own if it has nothing else, or nothing that the others have.
    usual = {a.path for label in files.keys() - holders for a in data_arrays(files[label])}
    rows = {}
    for label, contents in survey.contents.items():
        others = {array.path for array in data_arrays(contents)} & {a.path for a in left[label]}
        if label not in holders or contents.frames or (others & usual if usual else others):
            rows[label] = dataclasses.replace(contents, arrays=left[label])
    if not rows:
        raise UsageError("--static leaves nothing to make examples of. Name fewer arrays.")
    rest = [a for label in files if label not in rows for a in data_arrays(files[label])]
    skip = [word for word in choices.skip if not _is_only_in(rest, rows, word)]
    unused = [
        joined(array.path)
        for label in files.keys() - rows.keys()
        for array in data_arrays(files[label])
        if array in left[label] and not any(names.picks(word, array) for word in choices.skip)
    ]
    held = {label: contents for label, contents in files.items() if label in holders}
    choices = dataclasses.replace(choices, skip=skip)
    return Apart(survey.narrowed(rows), choices, held, chosen, sorted(unused))


def data_arrays(contents: Contents) -> list[Array]:
    """Those that are neither scalars nor coordinates, nor the bounds of any."""
    said = (some.get(key) for some in contents.attributes.values() for key in _REFERENCES)
    named = {word for value in said if value is not None for word in text(value).split()}

    def is_coordinate(array: Array) -> bool:
        is_called_one = array.ndim == 1 and COORDINATE.fullmatch(array.path[-1])
        return bool(array.is_coordinate or is_called_one or array.path[-1] in named)

    return [array for array in contents.arrays if array.ndim and not is_coordinate(array)]


def _is_only_in(arrays: Sequence[Array], rows: Mapping[str, Contents], word: str) -> bool:
    others = (array for contents in rows.values() for array in contents.arrays)
    picked = functools.partial(names.picks, word)
    return any(map(picked, arrays)) and not any(map(picked, others))


def _chosen(contents: Contents, choices: Choices, is_named: bool) -> list[tuple[KeyPath, KeyPath]]:
    """The path and the name of each static array. A file that `is_named` gives all by default."""
    for path, problem in contents.problems.items():
        if any(names.matches(word, path) for word in choices.static):
            raise problem
    found = {}
    for array in contents.arrays:
        depths = (names.depth_of(word, array.path) for word in choices.static)
        if (depth := next((n for n in depths if n is not None), None)) is not None:
            found[array.path] = array.path[depth:]
    if is_named and not found:
        for path, problem in contents.problems.items():
            if not any(names.matches(word, path) for word in choices.skip):
                raise problem
        arrays = [array for array in data_arrays(contents) if not array.is_text]
        found = {a.path: (contents.path.stem,) if a.path == UNNAMED else a.path for a in arrays}
    return [(p, n) for p, n in found.items() if not any(names.matches(w, p) for w in choices.skip)]


def _check_found(
    choices: Choices,
    files: Mapping[str, Contents],
    own: Mapping[str, Contents],
    chosen: Mapping[tuple[str, KeyPath], KeyPath],
) -> None:
    for word in choices.static:
        if not any(names.matches(word, path) for _, path in chosen):
            known = names.listed({a.path: None for one in files.values() for a in data_arrays(one)})
            raise UsageError(
                f"--static names '{word}', which is no file, and no array that is kept. Give the "
                f"path of a file of arrays{f', or choose from {known}' if known else ''}."
            )
    for label in own.keys() - {label for label, _ in chosen}:
        remedy = "Give --static a file of arrays. For a table, use --table."
        raise SourceError(own[label].path, "it holds no array that could be static", remedy)


def fields_of(
    apart: Apart, proposal: Proposal, sources: Sequence[SourceTable], fields: Fields
) -> tuple[list[StaticTable], Metadata]:
    """The static fields, and what describes them. `fields` are the features of `sources`."""
    if not apart.chosen:
        return [], {}
    choices, first = apart.choices, sources[0]
    grids = grids_of(first.metadata, fields)
    rows = {source.partition.file: source.table.num_rows for source in sources}
    by_name: dict[KeyPath, list[Copy]] = {}
    for label, contents in _physical(apart, proposal).items():
        for array in contents.arrays:
            if name := apart.chosen.get((label, array.path)):
                _check_numbers(contents, array)
                place = label if array.path == name else f"{label} ({joined(array.path)})"
                is_repeated = _is_repeated(array, grids, rows.get(label))
                by_name.setdefault(name, []).append(
                    Copy(place, contents, array.named(name), is_repeated)
                )
    tables, said = [], []
    for name, copies in by_name.items():
        if any(name[: len(other)] == other[: len(name)] for other in fields):
            cause = f"its static field '{joined(name)}' has the name of a feature"
            raise SourceError(copies[0].contents.path, cause, "Rename one, or --skip it.")
        each = [_described(proposal, copy) for copy in copies]
        if not choices.allow_mixed:
            meanings = (meanings_in(one, ()) for one in each)
            pairs = zip(copies, meanings, strict=True)
            check_agreement([Claimant(c.contents.path, c.label, m) for c, m in pairs], joined(name))
        tables.append(StaticTable(name, copies))
        tables[-1].check_copies(_MOST_COMPARED_BYTES)
        said.append(_on_the_grid(proposal, tables[-1], each[0], first, grids))
    shown = ", ".join(f"'{one.name}' {one.dtype} {one.shape}" for one in tables)
    proposal.notices.append(f"Static, so stored once for all examples: {shown}.")
    proposal.skipped.update(dict.fromkeys(apart.unused, "--static does not name it"))
    return tables, metadata.overlaid(*said)


def grids_of(described: Metadata, fields: Fields) -> list[Grid]:
    axes = cast(dict[str, list[str]], described.get("axes", {}))
    each = ((axes.get(joined(name), ()), field.shape) for name, field in fields.items())
    return [
        Grid((*own,) if len(own) == len(shape) else ("",) * len(shape), shape)
        for own, shape in each
    ]


def _physical(apart: Apart, proposal: Proposal) -> dict[str, Contents]:
    """Each file with only its static arrays and what may be their coordinates, unpacked."""
    held, choices = {}, apart.choices
    for label, contents in apart.held.items():
        own = [array for array in contents.arrays if (label, array.path) in apart.chosen]
        dims = {dim for a in own for dim in a.dimensions if not RECORD_AXIS.fullmatch(dim)}
        data = set(data_arrays(contents))
        near = [a for a in contents.arrays if a.ndim and a not in data and a not in own]
        near = [a for a in near if {*a.dimensions} <= {"", *dims}]
        held[label] = dataclasses.replace(contents, arrays=[*own, *near])
    if not choices.raw:
        held, notices = unpacked(held, choices.unpack, ())
        proposal.notices += (notice for notice in notices if not notice.startswith("--unpack"))
    for label, path in apart.chosen:
        if problem := held[label].problems.get(path):
            raise problem
        proposal.notices += held[label].gaps.get(path, ())
    return held


def _check_numbers(contents: Contents, array: Array) -> None:
    element = array.elements[0]
    if element.steps or element.shape or element.dtype.hasobject or not array.size:
        cause = f"--static takes arrays of numbers, but '{joined(array.path)}' is {array.summary}"
        raise SourceError(contents.path, cause, "Leave it as metadata, or use --carry.")


def _is_repeated(array: Array, grids: Sequence[Grid], rows: int | None) -> bool:
    """As ERA5 gives its constants one time, and WRF writes its terrain at every time."""
    if array.ndim < 2:
        return False
    if dim := array.dimension(0):
        is_time = 0 in array.unlimited or RECORD_AXIS.fullmatch(dim)
        return bool(is_time) and not any(dim in grid.axes for grid in grids)
    is_whole, is_inner = (_ending_in(grids, array.shape[n:]) for n in (0, 1))
    return array.shape[0] == rows and bool(is_inner) and not is_whole


def _ending_in(grids: Sequence[Grid], shape: tuple[int, ...]) -> list[Grid]:
    return [grid for grid in grids if shape and grid.shape[-len(shape) :] == shape]


def _described(proposal: Proposal, copy: Copy) -> Metadata:
    array, contents = copy.array, copy.contents
    axes = array.dims[copy.is_repeated :]
    features = {array: [ArrayFeature(array.name, array.elements[0], copy.shape, None, axes)]}
    data = set(data_arrays(contents))
    near = [a for a in contents.arrays if a not in data and a.path != array.path]
    said = {a.name: contents.attributes.get(a.path, {}) for a in (array, *near)}
    return proposal.describe(contents, features, said, near)


def _on_the_grid(
    proposal: Proposal, table: StaticTable, said: Metadata, rows: SourceTable, grids: Sequence[Grid]
) -> Metadata:
    """`said`, with the features' names for its axes. Refuses a grid that is not theirs."""
    name, label = table.name, table.copies[0].label
    axes = own = tuple(cast(list[str], said.get("axes", {}).get(name, [""] * len(table.shape))))
    lengths = {a: n for grid in grids for a, n in zip(*grid, strict=True) if a and n}
    if not lengths.keys() & {*own}:
        alike = {grid.axes[-len(own) :] for grid in _ending_in(grids, table.shape)}
        if len(alike) == 1 and all(*alike):
            axes = alike.pop()
            proposal.notices.append(f"Took the axes of '{name}' for {names.listed(axes)}.")
        elif not alike and table.shape:
            proposal.notices.append(f"'{name}' {table.shape} is not on the grid of any feature.")
    for axis, length in zip(axes, table.shape, strict=True):
        if lengths.get(axis, length) != length:
            cause = f"'{name}' has {length:,} values along '{axis}', but the features of "
            cause += f"{rows.label} have {lengths[axis]:,}"
            raise SourceError(table.path, cause, "Put it on their grid first.")
    renamed = dict(zip(own, axes, strict=True))
    vectors = cast(dict[str, Section], said.get("coordinates", {}).get(name, {}))
    vectors = {renamed.get(key, key): summary for key, summary in vectors.items()}
    theirs = {
        k: v for m in meanings_in(rows.metadata, ()).values() for k, v in m.coordinates.items()
    }
    if not proposal.choices.allow_mixed:
        of_rows = Claimant(rows.table.path, rows.label, {name: Meaning(coordinates=theirs)})
        its_own = Claimant(table.path, f"{label} (static)", {name: Meaning(coordinates=vectors)})
        check_agreement([of_rows, its_own], name)
    vectors = {key: {**theirs.get(key, summary)} for key, summary in vectors.items()}
    vectors |= {axis: {**theirs[axis]} for axis in axes if axis in theirs}
    placed: Metadata = {"axes": {name: [*axes]}} if any(axes) else {}
    return metadata.overlaid(said, placed, {"coordinates": {name: {**vectors}}} if vectors else {})
