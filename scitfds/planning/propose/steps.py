"""Examples that are the steps of sequences: which arrays have steps, and along which axis."""

import collections
import dataclasses
import re
from collections.abc import Mapping, Sequence

import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.contents import Array, Contents, absolute, largest
from scitfds.formats.tables import Table, flat_blocks
from scitfds.planning import names
from scitfds.planning.choices import Alternative, Ambiguity, Choices
from scitfds.planning.propose.metadata import is_name_list
from scitfds.planning.propose.proposal import Proposal, SourceTable
from scitfds.planning.read.arrays import Record, SlicedArray
from scitfds.planning.read.extended import Numbered
from scitfds.planning.read.sequences import Cycled, Exploded, Flattened, steps_in
from scitfds.planning.read.tables import narrowed
from scitfds.support.nests import KeyPath, flatten, joined

TIME = re.compile(r"(.*[_-])?n?(t|times?|timestamps?|(time_?)?steps?|frames?)([_-].*)?", re.I)
# Not `start_time` or `cooling_time`, which may have a value for each step by chance.
CLOCK = re.compile(
    r"((sim|valid)_)?(t|times?|timestamps?|(time_?)?steps?|frames?)"
    r"([_-]?(coords?|coordinates?|axis|grid|index|values|[mun]?s))?",
    re.IGNORECASE,
)
ONE_SEQUENCE = np.zeros(1, np.int64)
EPISODE_FILE = re.compile(r"(episode|demo|rollout)[_-]?[0-9]+\.\w+$", re.I)
# A vector with one value more or less than a shorter sequence has steps may be so by chance.
_TELLING_STEPS = 8


@dataclasses.dataclass(frozen=True)
class Stepping:
    """How rows of arrays become steps. It is settled on one file, and applied to all by name."""

    axes: dict[KeyPath, int]  # the axis of steps, for each array that has one beside its rows
    clocks: Sequence[KeyPath] = ()  # the times that all sequences share

    def cut(
        self, contents: Contents, sliced: Sequence[SlicedArray], rest: Sequence[Array]
    ) -> tuple[list[SlicedArray], list[SlicedArray], np.ndarray]:
        """The arrays with a row a step, those with a row a sequence, and where sequences start."""
        if indexes := list(dict.fromkeys(one.index for one in sliced if one.index)):
            with contents.open() as reader:
                edges, *others = (index.offsets(reader, 0, index.rows) for index in indexes)
            if not all(np.array_equal(edges, other) for other in others):
                cause = "the indexes given to --ragged cut their arrays into different steps"
                raise SourceError(contents.path, cause, "With --steps, keep one of them.")
            items = [dataclasses.replace(one, index=None) for one in sliced if one.index]
            return items, [one for one in sliced if not one.index], edges[:-1]
        if not self.axes:
            return list(sliced), [], ONE_SEQUENCE
        stepped = [one for one in sliced if one.array.name in self.axes]
        clocks = [array for array in rest if array.name in self.clocks]
        lengths = {one.array: steps_in(one.array, self.axes[one.array.name]) for one in stepped}
        lengths |= {array: array.size for array in clocks}
        if len(sizes := {(one.rows, n) for one in stepped for n in lengths.values()}) > 1:
            shapes = ", ".join(f"'{joined(array.path)}' is {array.shape}" for array in lengths)
            cause = f"its arrays differ in their numbers of sequences or steps: {shapes}"
            raise SourceError(contents.path, cause, "Mend the file, or leave one out with --skip.")
        count, steps = sizes.pop()
        flat = [Flattened.of(s.array, (s.axis, self.axes[s.array.name])) for s in stepped]
        flat += [Cycled.of(array, count) for array in clocks]
        whole = [one for one in sliced if one.array.name not in self.axes]
        return [SlicedArray(array, 0, None) for array in flat], whole, np.arange(count) * steps


def settle_steps(
    proposal: Proposal, contents: Contents, sliced: Sequence[SlicedArray], rest: Sequence[Array]
) -> Stepping:
    choices = proposal.choices
    if choices.ragged:
        items = names.listed(one.array.name for one in sliced if one.index)
        proposal.example = f"one item of {items}, with what belongs to its whole row"
        return Stepping({})
    named = [s for s in sliced if choices.rows_of and names.picks(choices.rows_of, s.array)]
    main = max(named or sliced, key=lambda one: (one.array.ndim > 1, one.array.nbytes))
    array, subject = main.array, f"'{joined(main.array.name)}' {main.array.shape}"
    timed = [n for n, dim in enumerate(array.dims) if TIME.fullmatch(dim)]
    if array.ndim == 1 or timed == [main.axis]:
        proposal.example += ", as a step of its file"
        return Stepping({})
    following = main.axis + 1 if main.axis + 1 < array.ndim else main.axis - 1
    axis = next((n for n in timed if n != main.axis), following)
    steps, dim = array.shape[axis], array.dims[axis] if array.dims else ""
    if not (choices.per or timed):
        if EPISODE_FILE.search(contents.path.name):
            ways = [Alternative("each file is a sequence", {"per": "file"})]
            ways.append(Alternative("each row is a sequence", {"per": "row"}))
            raise Ambiguity(contents.path, "it is named as one episode is", ways)
        proposal.notices.append(
            f"Took {subject} as {main.rows:,} sequences of {steps:,} steps. If the file is one "
            "sequence, add --per file."
        )

    def place(one: SlicedArray) -> int:
        if dim and dim in one.array.dims:
            return one.array.dims.index(dim)
        if array.dimension(axis) and any(one.array.dimensions):
            return -1
        return one.axis + axis - main.axis

    lengths = {s.array: s.array.shape[place(s)] for s in sliced if 0 <= place(s) < s.array.ndim}
    near = [a for a, n in lengths.items() if abs(n - steps) == 1 and _tells(steps, a.ndim - 1)]
    _check_near(contents, array, near, choices)
    axes = {one.array.name: place(one) for one in sliced if lengths.get(one.array) == steps}
    vectors = (a for a in rest if a.ndim and a.length == a.size == steps and len(a.elements) == 1)
    clocks = [a.name for a in vectors if CLOCK.fullmatch(a.name[-1]) or (dim and dim in a.dims)]
    proposal.example = _described([*axes, *clocks])
    return Stepping(axes, clocks)


def record_steps(
    proposal: Proposal, every: Sequence[tuple[Contents, Record]]
) -> dict[KeyPath, int]:
    """The axis of steps, for each array that has as many as the largest in every record."""
    choices, contents = proposal.choices, every[0][0]
    by_name = collections.defaultdict(list)
    for array in (a for _, record in every for a in record.arrays):
        by_name[array.name].append(array)
    models = {name: largest(some) for name, some in by_name.items()}
    axes = {
        n: axis for n, a in models.items() if (axis := _steps_axis(a, choices.axis)) is not None
    }
    lengths = {n: tuple(steps_in(array, axis) for array in by_name[n]) for n, axis in axes.items()}
    held: dict[tuple[int, ...], int] = collections.Counter()
    for name in (n for n in axes if not choices.rows_of or names.picks(choices.rows_of, models[n])):
        held[lengths[name]] += models[name].nbytes
    if not held:
        cause = f"no array of '{every[0][1].label}' has the axis that --steps needs"
        raise SourceError(contents.path, cause, "Check --rows_of and --axis, or drop --steps.")
    steps = max(held, key=held.__getitem__)
    # Beside a matrix with steps along a later axis, a vector has them along its only one.
    for name in (n for n, array in models.items() if array.ndim == 1 and n not in axes):
        if models[name].span():
            continue
        axes[name], lengths[name] = 0, tuple(steps_in(array, 0) for array in by_name[name])
    found = {name: axis for name, axis in axes.items() if lengths[name] == steps}

    def is_near(name: KeyPath) -> bool:
        gaps = np.abs(np.subtract(lengths[name], steps))
        if len(set(lengths[name])) > 1 and 2 * np.count_nonzero(gaps) <= len(gaps):
            return True  # it has the steps of most records
        is_telling = len(set(steps)) > 1 or _tells(steps[0], models[name].ndim)
        return gaps.max() == 1 and is_telling

    near = [models[name] for name in axes if name not in found and is_near(name)]
    _check_near(contents, largest(models[name] for name in found), near, choices)
    proposal.example = _described(list(found))
    return found


def _steps_axis(array: Array, given: int | str | None) -> int | None:
    if not array.ndim or array.span() or is_name_list(array, strictly=True):
        return None
    if isinstance(given, int):
        return given % array.ndim if -array.ndim <= given < array.ndim else None
    named = (
        n for n, dim in enumerate(array.dims) if (dim == given if given else TIME.fullmatch(dim))
    )
    return next(named, None if given else array.item_axis)


def _tells(steps: int, ndim: int) -> bool:
    return steps >= _TELLING_STEPS or ndim > 1


def _check_near(contents: Contents, main: Array, near: Sequence[Array], choices: Choices) -> None:
    """T + 1 states and T actions cannot share rows, and no step is dropped or made up."""
    if near and not choices.rows_of:
        others, name = names.listed(array.name for array in near), joined(main.name)
        without = Alternative(f"without {others}", {"skip": [names.anywhere(a.name) for a in near]})
        whole = {"rows_of": absolute(main.name)}
        ways = [without, Alternative(f"with the whole of {others} in every step", whole)]
        raise Ambiguity(contents.path, f"{others} and '{name}' differ in their steps", ways)


def _described(stepped: Sequence[KeyPath]) -> str:
    return f"one step of {names.listed(stepped)}, with what belongs to its whole sequence"


def table_steps(proposal: Proposal, sources: Sequence[SourceTable]) -> list[SourceTable]:
    """A row with lists is a sequence. Otherwise the table is one."""
    fields, choices = flatten(sources[0].table.fields), proposal.choices
    lists = [name for name, field in fields.items() if field.shape and choices.per != "file"]
    if not lists:
        proposal.example += ", as a step of its table"
        return [dataclasses.replace(source, sequences=ONE_SEQUENCE) for source in sources]
    each = [_list_lengths(source.table, lists) for source in sources]
    main = max(lists, key=lambda name: (fields[name].shape[0] is None, each[0][name].sum()))
    stepped = [name for name in lists if all(np.array_equal(n[name], n[main]) for n in each)]
    proposal.example = _described(stepped)
    proposal.notices.append("Took each row as a sequence. If each file is one, add --per file.")
    edges = [np.cumsum(np.r_[0, lengths[main]]) for lengths in each]
    return [
        dataclasses.replace(source, table=Exploded(source.table, stepped, at), sequences=at[:-1])
        for source, at in zip(sources, edges, strict=True)
    ]


def _list_lengths(table: Table, lists: Sequence[KeyPath]) -> Mapping[KeyPath, np.ndarray]:
    def lengths(name: KeyPath) -> np.ndarray:
        if (fixed := flatten(table.fields)[name].shape[0]) is not None:
            return np.full(table.num_rows, fixed)
        blocks = flat_blocks(narrowed(table, name), 0, table.num_rows)
        return np.array([len(np.asarray(row)) for block in blocks for row in block[name]], int)

    return {name: lengths(name) for name in lists}


def number_steps(proposal: Proposal) -> None:
    taken = proposal.tables[0].table.fields
    added = (names.unused("sequence", taken),), (names.unused("step", taken),)
    proposal.origins += added
    first, empty = proposal.num_sequences, 0
    for place, source in enumerate(proposal.tables):
        starts = ONE_SEQUENCE if source.sequences is None else source.sequences
        table = Numbered(source.table, added, starts, first)
        proposal.tables[place] = dataclasses.replace(source, table=table)
        empty += int(np.count_nonzero(np.diff(starts, append=table.num_rows) == 0))
        first += len(starts)
    proposal.num_sequences = first
    if empty:
        proposal.notices.append(f"{empty:,} of {first:,} sequences have no steps, so give no rows.")
    if added != (("sequence",), ("step",)):
        proposal.notices.append(f"The steps are counted in {names.listed(added)}.")
