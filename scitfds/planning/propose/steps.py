"""Examples that are the steps of sequences: which arrays have steps, and along which axis."""

import collections
import dataclasses
import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.contents import Array, Contents, absolute, largest
from scitfds.formats.tables import Table
from scitfds.planning import names
from scitfds.planning.choices import Alternative, Ambiguity, Choices
from scitfds.planning.propose import transitions
from scitfds.planning.propose.metadata import is_name_list
from scitfds.planning.propose.proposal import Proposal, SourceTable
from scitfds.planning.propose.transitions import tells, with_next
from scitfds.planning.read.arrays import Record, SlicedArray
from scitfds.planning.read.columns import shapes_in
from scitfds.planning.read.extended import Numbered
from scitfds.planning.read.one_column import column_blocks
from scitfds.planning.read.sequences import ONE_SEQUENCE, Cycled, Exploded, Flattened, steps_in
from scitfds.support.nests import KeyPath, flatten, joined

TIME = re.compile(r"(.*[_-])?n?(t|times?|timestamps?|(time_?)?steps?|frames?)([_-].*)?", re.I)
# Not `start_time` or `cooling_time`, which may have a value for each step by chance.
CLOCK = re.compile(
    r"((sim|valid)_)?(t|times?|timestamps?|(time_?)?steps?|frames?)"
    r"([_-]?(coords?|coordinates?|axis|grid|index|values|[mun]?s))?",
    re.IGNORECASE,
)
EPISODE_FILE = re.compile(r"(episode|demo|rollout)[_-]?[0-9]+\.\w+$", re.I)


@dataclasses.dataclass(frozen=True)
class Stepping:
    """How rows of arrays become steps. It is settled on one file, and applied to all by name."""

    axes: dict[KeyPath, int]  # the axis of steps, for each array that has one beside its rows
    clocks: Sequence[KeyPath] = ()  # the times that all sequences share
    # For each array with one item more than steps, the name of its next item.
    following: Mapping[KeyPath, KeyPath] = dataclasses.field(default_factory=dict)

    def takes(self, array: Array) -> bool:
        """Whether it has steps, even if it has no rows."""
        return array.name in self.clocks or array.name in self.following

    def cut(
        self, contents: Contents, sliced: Sequence[SlicedArray], rest: Sequence[Array]
    ) -> tuple[list[SlicedArray], list[SlicedArray], np.ndarray]:
        """The arrays with a row a step, those with a row a sequence, and where sequences start."""
        if any(one.index for one in sliced):
            return self._cut_runs(contents, sliced, rest)
        if not self.axes:
            return list(sliced), [], ONE_SEQUENCE
        stepped = [
            (array, one.axis, axis)
            for one in sliced
            if (axis := self.axes.get(one.array.name)) is not None
            for array in with_next(one.array, axis, self.following)
        ]
        shared = [array for array in rest if array.name in self.clocks]
        clocks = [clock for a in shared for clock in with_next(a, a.item_axis, self.following)]
        lengths = {steps_in(array, axis) for array, _, axis in stepped} | {a.size for a in clocks}
        if len(sizes := {(a.shape[rows], n) for a, rows, _ in stepped for n in lengths}) > 1:
            stored = [*(one.array for one in sliced if one.array.name in self.axes), *shared]
            shapes = ", ".join(f"'{joined(array.path)}' is {array.shape}" for array in stored)
            cause = f"its arrays differ in their numbers of sequences or steps: {shapes}"
            raise SourceError(contents.path, cause, "Mend the file, or leave one out with --skip.")
        count, steps = sizes.pop()
        flat = [Flattened.of(array, (rows, axis)) for array, rows, axis in stepped]
        flat += [Cycled.of(array, count) for array in clocks]
        whole = [one for one in sliced if one.array.name not in self.axes]
        return [SlicedArray(array, 0, None) for array in flat], whole, np.arange(count) * steps

    def _cut_runs(
        self, contents: Contents, sliced: Sequence[SlicedArray], rest: Sequence[Array]
    ) -> tuple[list[SlicedArray], list[SlicedArray], np.ndarray]:
        each = _edges(contents, sliced)
        edges = min(each.values(), key=lambda some: some[-1])
        longer = edges + np.arange(len(edges))
        wanted = {one: longer if one.array.name in self.following else edges for one in each}
        if not all(np.array_equal(each[one], wanted[one]) for one in each):
            cause = "the indexes given to --ragged cut their arrays into different steps"
            raise SourceError(contents.path, cause, "With --steps, keep one of them.")
        states = [SlicedArray(a, a.item_axis, None) for a in rest if a.name in self.following]
        if odd := next((one for one in states if one.rows != longer[-1]), None):
            cause = f"'{joined(odd.array.path)}' has {odd.rows:,} rows, not one for each step and "
            cause += f"one more for each sequence ({longer[-1]:,})"
            raise SourceError(contents.path, cause, "Mend the file, or leave it out with --skip.")
        items = [
            SlicedArray(array, one.axis, None)
            for one in (*each, *states)
            for array in with_next(one.array, one.axis, self.following, edges[:-1])
        ]
        return items, [one for one in sliced if not one.index], edges[:-1]


def _edges(contents: Contents, sliced: Sequence[SlicedArray]) -> dict[SlicedArray, np.ndarray]:
    with contents.open() as reader:
        indexes = {one.index for one in sliced if one.index}
        edges = {index: index.offsets(reader, 0, index.rows) for index in indexes}
    return {one: edges[one.index] for one in sliced if one.index}


def settle_steps(
    proposal: Proposal, contents: Contents, sliced: Sequence[SlicedArray], rest: Sequence[Array]
) -> Stepping:
    choices = proposal.choices
    if choices.ragged:
        return _settle_runs(proposal, sliced, rest)
    named = [s for s in sliced if choices.rows_of and names.picks(choices.rows_of, s.array)]
    main = max(named or sliced, key=lambda one: (one.array.ndim > 1, one.array.nbytes))
    array, subject = main.array, f"'{joined(main.array.name)}' {main.array.shape}"
    timed = [n for n, dim in enumerate(array.dims) if TIME.fullmatch(dim)]
    if array.ndim == 1 or timed == [main.axis]:
        proposal.example += ", as a step of its file"
        return Stepping({})
    second = main.axis + 1 if main.axis + 1 < array.ndim else main.axis - 1
    axis = next((n for n in timed if n != main.axis), second)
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
        at = one.axis + axis - main.axis
        if array.dimension(axis) and any(one.array.dimensions):
            # Two lengths cannot share a dimension, so states and actions have a time each.
            is_timed = 0 <= at < one.array.ndim and TIME.fullmatch(one.array.dimension(at))
            return at if is_timed and abs(one.array.shape[at] - steps) == 1 else -1
        return at

    places = {s.array: place(s) for s in sliced if 0 <= place(s) < s.array.ndim}
    gaps = {a: a.shape[at] - steps for a, at in places.items()}
    near = {a: gap for a, gap in gaps.items() if abs(gap) == 1 and tells(a, steps, a.ndim - 1)}
    gap = _agreed_gap(contents, array, near, choices)
    axes = {a.name: at for a, at in places.items() if gaps[a] in (0, gap)}
    longer = [a.name for a in places if gap and gaps[a] == max(0, gap)]
    vectors = [a for a in rest if a.ndim and a.length == a.size and len(a.elements) == 1]
    vectors = [a for a in vectors if CLOCK.fullmatch(a.name[-1]) or (dim and dim in a.dims)]
    clocks = [a.name for a in vectors if a.size - steps in (0, gap)]
    longer += [a.name for a in vectors if gap and a.size - steps == max(0, gap)]
    following = _following(proposal, longer, [*(one.array.name for one in sliced), *clocks])
    proposal.example = _described([*axes, *clocks], following)
    return Stepping(axes, clocks, following)


def _settle_runs(
    proposal: Proposal, sliced: Sequence[SlicedArray], rest: Sequence[Array]
) -> Stepping:
    totals = {one.array: one.index.total for one in sliced if one.index}
    steps, indexes = min(totals.values()), [words[1] for words in proposal.choices.ragged]
    free = [a for a in rest if a.ndim and not (a.span() or a.is_coordinate or is_name_list(a))]
    free = [a for a in free if not any(names.picks(index, a) for index in indexes)]
    lengths = {**totals, **{a: a.length for a in free if tells(a, steps, a.ndim)}}
    longer = [a.name for a, length in lengths.items() if steps < length == steps + sliced[0].rows]
    following = _following(proposal, longer, [*(one.array.name for one in sliced), *longer])
    items = names.listed(dict.fromkeys([*(a.name for a in totals), *longer, *following.values()]))
    proposal.example = f"one item of {items}, with what belongs to its whole row"
    return Stepping({}, following=following)


def record_steps(proposal: Proposal, every: list[tuple[Contents, Record]]) -> dict[KeyPath, int]:
    """The axis of steps, for each array that has as many as the largest in every record.

    An array with one more is replaced in `every` by two: each step's own item, and the next.
    """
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
    gaps = {name: _gap(lengths[name], steps) for name in axes}

    def is_near(name: KeyPath) -> bool:
        apart = np.abs(np.subtract(lengths[name], steps))
        if len(set(lengths[name])) > 1 and 2 * np.count_nonzero(apart) <= len(apart):
            return True  # it has the steps of most records
        is_telling = len(set(steps)) > 1 or tells(models[name], steps[0], models[name].ndim)
        return apart.max() == 1 and is_telling

    near = {models[name]: gap for name, gap in gaps.items() if gap != 0 and is_near(name)}
    main = largest(models[name] for name, gap in gaps.items() if gap == 0)
    gap = _agreed_gap(contents, main, near, choices)
    found = {name: axis for name, axis in axes.items() if gaps[name] in (0, gap)}
    following = _following(proposal, [n for n in found if gap and gaps[n] == max(0, gap)], models)
    for place, (holder, record) in enumerate(every if following else ()):
        arrays = [
            one for a in record.arrays for one in with_next(a, axes.get(a.name, 0), following)
        ]
        every[place] = holder, dataclasses.replace(record, arrays=arrays)
    proposal.example = _described(list(found), following)
    return found | {later: found[name] for name, later in following.items()}


def _gap(lengths: Sequence[int], steps: Sequence[int]) -> int | None:
    """By how much it is longer in every record that holds anything, if by the same."""
    gaps = {own - other for own, other in zip(lengths, steps, strict=True) if own or other}
    return None if len(gaps) > 1 else max(gaps, default=0)


def _steps_axis(array: Array, given: int | str | None) -> int | None:
    if not array.ndim or array.span() or is_name_list(array, strictly=True):
        return None
    if isinstance(given, int):
        return given % array.ndim if -array.ndim <= given < array.ndim else None
    named = (
        n for n, dim in enumerate(array.dims) if (dim == given if given else TIME.fullmatch(dim))
    )
    return next(named, None if given else array.item_axis)


def _agreed_gap(
    contents: Contents, main: Array, near: Mapping[Array, int | None], choices: Choices
) -> int:
    """1 if the `near` arrays all have one item more than `main`, -1 if one less, 0 if none has.

    Otherwise they cannot share rows, since no step is dropped or made up.
    """
    if not near or choices.rows_of:
        return 0
    if (gaps := set(near.values())) in ({1}, {-1}):
        return gaps.pop() or 0
    others, name = names.listed(array.name for array in near), joined(main.name)
    # Without those that fit no gap, the others may agree on one.
    odd = [array.name for array, gap in near.items() if gap not in (1, -1)]
    odd = odd or [array.name for array in near]
    without = Alternative(f"without {names.listed(odd)}", {"skip": [*map(names.anywhere, odd)]})
    whole = Alternative(
        f"with the whole of {others} in every step", {"rows_of": absolute(main.name)}
    )
    raise Ambiguity(contents.path, f"{others} and '{name}' differ in their steps", [without, whole])


def _following(
    proposal: Proposal, longer: Sequence[KeyPath], every: Collection[KeyPath]
) -> dict[KeyPath, KeyPath]:
    following = transitions.next_names(longer, every)
    proposal.notices += transitions.described(following)
    return following


def _described(stepped: Sequence[KeyPath], following: Mapping[KeyPath, KeyPath] = {}) -> str:
    every = [one for name in stepped for one in (name, following.get(name)) if one]
    return f"one step of {names.listed(every)}, with what belongs to its whole sequence"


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
        rank = len(flatten(table.fields)[name].shape)
        each = (shapes_in(block, rank)[:, 0] for block in column_blocks(table, name))
        return np.concatenate([np.empty(0, int), *each])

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
