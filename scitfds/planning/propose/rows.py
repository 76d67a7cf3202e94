"""Examples that are rows, windows or ragged runs of arrays: which arrays, and along which axis."""

import dataclasses
import functools
import json
from collections.abc import Hashable, Iterable, Sequence

from scitfds.errors import SourceError
from scitfds.formats.contents import Array, Contents, largest, total_bytes
from scitfds.formats.tables import Table
from scitfds.planning import names
from scitfds.planning.choices import Alternative, Ambiguity, Choices
from scitfds.planning.propose import metadata, ragged
from scitfds.planning.propose.ambiguities import (
    SPACE_AXIS,
    Candidate,
    is_slower_signal,
)
from scitfds.planning.propose.categories import unified_arrays
from scitfds.planning.propose.frames import check_not_frames
from scitfds.planning.propose.metadata import is_name_list
from scitfds.planning.propose.offsets import items_axis
from scitfds.planning.propose.proposal import (
    Partition,
    Proposal,
    RecordPlace,
    SourceTable,
    check_same_arrays,
    model_of,
)
from scitfds.planning.propose.row_axes import axis_of, main_array, sharing_axis
from scitfds.planning.propose.steps import TIME, settle_steps
from scitfds.planning.read.arrays import OddArrays, SlicedArray, SliceTable, shared_group
from scitfds.planning.read.extended import Repeated
from scitfds.planning.read.indexes import FixedWindows
from scitfds.support.nests import KeyPath, joined


@dataclasses.dataclass(frozen=True)
class Slicing:
    """How to cut arrays into examples. It is settled on one file, and applied to all by name."""

    example: str
    axes: dict[KeyPath, int]  # the axis to cut, for each array that is a feature
    windows: dict[KeyPath, int]  # the items in one example, for those that are cut into windows
    aliases: dict[KeyPath, KeyPath]  # the arrays that are a feature under another name
    notice: str = ""  # says so if it is a guess
    along: str = ""  # the name of the axis


def propose_rows(proposal: Proposal, partitions: Sequence[Partition], noun: str = "") -> None:
    """`noun` says what the partitions are, if they are stacked records."""
    choices, first = proposal.choices, partitions[0]
    # The largest is the least likely to have two lengths that are equal by chance.
    model = model_of(proposal, partitions)
    if not any(array.ndim for array in model.arrays):
        cause = f"{model.label} holds only scalars, so no rows"
        raise SourceError(model.contents.path, cause, "Use --per group or --per file.")
    of_rows = functools.partial(_slicing, is_dated=proposal.is_dated)
    settle = _ragged_slicing if choices.ragged else of_rows
    slicing = settle(model, [array for array in model.arrays if array.ndim], choices)
    holders = [(p.contents.path, p.label, _feature_names(p, model, slicing)) for p in partitions]
    holder = noun or ("file" if first.label == first.file else "split")
    check_same_arrays(holders, holder, [*map(proposal.split_of, partitions)])
    proposal.example, proposal.along = slicing.example, slicing.along
    proposal.notices += filter(None, [slicing.notice])
    stepping = None
    if choices.steps:
        rest = [array for array in model.arrays if array.name not in slicing.axes]
        stepping = settle_steps(proposal, model.contents, _sliced(model, slicing, choices), rest)
    for alias, name in slicing.aliases.items():
        proposal.skipped[joined(alias)] = f"it is another name for '{joined(name)}'"
    files = {partition.file: partition.contents for partition in partitions}
    others = {file: metadata.other_attributes(contents) for file, contents in files.items()}
    unified = unified_arrays(proposal, [(p.contents, p.arrays) for p in partitions], pairs=True)
    for partition, arrays in zip(partitions, unified, strict=True):
        partition = dataclasses.replace(partition, arrays=arrays)
        contents = partition.contents
        sliced, whole, starts = _sliced(partition, slicing, choices), list[SlicedArray](), None
        place = RecordPlace(0, _home(partition, [one.array for one in sliced]), partition.record)
        rest = [a for a in arrays if a.name not in slicing.axes and a.name not in slicing.aliases]
        indexes = [a for a in rest if any(names.picks(words[1], a) for words in choices.ragged)]
        proposal.skipped.update({joined(a.path): "it only says where rows end" for a in indexes})
        rest = [array for array in rest if array not in indexes]
        if stepping:
            sliced, whole, starts = stepping.cut(contents, sliced, rest)
            rest = [array for array in rest if not stepping.takes(array)]
        group = shared_group(one.array for one in (*sliced, *whole))
        tables = [SliceTable(contents, some, group) for some in (sliced, whole) if some]
        features = {array: some for one in tables for array, some in one.features.items()}
        table: Table = tables[0]
        if whole and starts is not None:
            table = Repeated(table, tables[1], starts)
        owners = [*arrays, *partition.shared, *(features if stepping else ())]
        said = others[partition.file] | metadata.attributes_of(contents, owners)
        described = proposal.describe(contents, features, said, [*rest, *partition.shared])
        source = SourceTable(
            partition, partition.label, partition.split, table, described, partition.record
        )
        proposal.add(dataclasses.replace(source, places=[place], sequences=starts), noun)
    wants_rows = choices.carry or choices.ragged or choices.label == "file"
    if slicing.notice and not (noun or wants_rows):
        if len(files) == len(partitions) and not choices.from_path:
            _check_parameters(proposal)
        # An append goes on as the dataset began, and a file is kept together only if it is cut.
        if not (proposal.earlier or choices.split_by == "file"):
            check_not_frames(partitions, largest(a for a in model.arrays if a.name in slicing.axes))


def _home(partition: Partition, features: Sequence[Array]) -> KeyPath:
    """The group that holds the rows: that of their record, if they are in one."""
    common = names.common_group(array.path for array in features)
    record = tuple(partition.record.split("/"))
    return record if features[0].path[: len(record)] == record else common


def _feature_names(partition: Partition, model: Partition, slicing: Slicing) -> set[KeyPath]:
    """The arrays that are features, or that would have been if the model had them."""
    features = [array for array in partition.arrays if array.name in slicing.axes]
    lengths = {a.shape[slicing.axes[a.name]] for a in features if slicing.axes[a.name] < a.ndim}
    known, main_bytes = {array.name for array in model.arrays}, total_bytes(features)

    def is_extra(array: Array) -> bool:
        has_rows = array.ndim > 0 and array.shape[0] in lengths
        has_rows = has_rows and not (array.span() or is_name_list(array))
        return array.name not in known and (has_rows or not metadata.is_minor(array, main_bytes))

    return {array.name for array in (*features, *filter(is_extra, partition.arrays))}


def _sliced(partition: Partition, slicing: Slicing, choices: Choices) -> list[SlicedArray]:
    indexes = ragged.named_indexes(partition.contents, partition.arrays, choices.ragged)
    sliced = []
    for array in (array for array in partition.arrays if array.name in slicing.axes):
        axis, window = slicing.axes[array.name], slicing.windows.get(array.name)
        runs, fault = indexes.get(array), ""
        if axis >= array.ndim:
            fault = "fewer axes"
        elif runs and runs.total != array.shape[axis]:
            fault = "its items along another axis"
        if fault:
            cause = f"'{joined(array.path)}' has shape {array.shape}, with {fault} than elsewhere"
            remedy = "Convert it apart, or leave the array out with --skip."
            raise OddArrays(partition.contents.path, cause, remedy, [array])
        index = FixedWindows(window, array.shape[axis]) if window else runs
        sliced.append(SlicedArray(array, axis, index))
    return sliced


def _check_parameters(proposal: Proposal) -> None:
    """One volume a file, each with parameters of its own, is more likely one example a file."""
    short = [source.metadata.get("arrays", {}) for source in proposal.tables]
    differing = [key for key in short[0] if len({json.dumps(s.get(key)) for s in short}) > 1]
    named = proposal.choices.named
    if differing and not any(names.matches(word, (key,)) for word in named for key in differing):
        cause = f"each file has its own {names.listed(differing)}, so it may be one example"
        rows = Alternative(proposal.example, {"per": "row"})
        whole = Alternative("each file", {"per": "file"})
        carried = Alternative("each row, with its file's own", {"carry": [*differing]})
        raise Ambiguity(proposal.tables[0].table.path, cause, [whole, rows, carried])


def _ragged_slicing(partition: Partition, arrays: Sequence[Array], choices: Choices) -> Slicing:
    contents = partition.contents
    indexes = ragged.named_indexes(contents, arrays, choices.ragged)
    counts = {joined(index.vector.name): index.rows for index in indexes.values()}
    if len(kinds := set(map(ragged.rows_of, indexes.values()))) != 1:
        what = "numbers of rows" if len(set(counts.values())) != 1 else "kinds of rows"
        cause = f"the indexes given to --ragged differ in their {what}: {counts}"
        raise SourceError(contents.path, cause, "Keep those that describe the same rows.")
    rows, span = kinds.pop()
    axes = {a.name: a.item_axis for a in arrays if a in indexes or _has_one_each(a, rows, span)}
    axes |= {array.name: items_axis(array, index.total) or 0 for array, index in indexes.items()}
    example = f"one row of {names.listed(counts)}, with the items that belong to it"
    if matrix := ragged.by_columns(contents, indexes.values()):
        notice = (
            f"'{matrix}' is stored by column, so each example is a column (in AnnData: a gene, not "
            "a cell). For rows, save it by row first: adata.X = adata.X.tocsr()."
        )
        return Slicing(f"one column of '{matrix}', not a row", axes, {}, {}, notice)
    return Slicing(example, axes, windows={}, aliases={})


def _has_one_each(array: Array, rows: int, span: str = "") -> bool:
    return (array.length, array.span()) == (rows, span) and not is_name_list(array, strictly=True)


def _slicing(
    partition: Partition, arrays: list[Array], choices: Choices, is_dated: bool
) -> Slicing:
    """Raises an `Ambiguity` where another reading is as likely."""
    contents = partition.contents
    signal = None if choices.rows_of else main_signal(contents, arrays)
    if signal:
        arrays = _with_signal_axes(contents, arrays, signal)
        main = next(array for array in arrays if array.key == signal.key)
    else:
        main = main_array(contents, arrays, choices)
    # NeXus puts the points of a scan first, whatever the axes are called.
    given = 0 if signal and choices.axis is None else choices.axis
    axis = axis_of(contents, main, arrays, given, is_dated)
    if choices.steps and choices.axis is None and TIME.fullmatch(main.dimension(axis)):
        axis = axis if SPACE_AXIS.fullmatch(main.dimension(0)) else 0  # the members of an ensemble
    axes, windows = sharing_axis(main, axis, arrays), {}
    if choices.window:
        count = FixedWindows(choices.window, main.shape[axis]).rows
        windows = _slower_windows(arrays, main.shape[axis], choices.window)
        windows.update(dict.fromkeys(axes, choices.window))
        axes = {a: a.item_axis for a in arrays if a in windows or _has_one_each(a, count)} | axes
    if other := next((a for a in arrays if a.path in partition.mains and a not in axes), None):
        cause = f"'{joined(main.path)}' has {main.shape[axis]:,} rows, but '{joined(other.path)}' "
        cause += f"beside it has the shape {other.shape}"
        raise SourceError(contents.path, cause, "With --beside, the files must hold the same rows.")
    aliases = _aliases(main, axes)
    features = [array for array in axes if array.name not in aliases]
    rows = Candidate(contents, arrays, main, axis, features)
    if not signal and not choices.rows_of:
        rows.check_lengths(choices.per, choices.window)
    return Slicing(
        rows.describe(choices.window),
        {array.name: axes[array] for array in features},
        {array.name: size for array, size in windows.items()},
        aliases,
        "" if choices.per or choices.row_options or choices.steps else rows.check_shape(),
        main.dimension(axis),
    )


def main_signal(contents: Contents, arrays: Iterable[Array]) -> Array | None:
    """The array that the file marks as its data: the default one, or else the largest."""
    signals = [array for array in arrays if array.ndim and array.path in contents.marks.signals]
    default = contents.marks.default_group
    signals = [array for array in signals if array.path[: len(default)] == default] or signals
    return largest(signals) if signals else None


def _with_signal_axes(contents: Contents, arrays: list[Array], signal: Array) -> list[Array]:
    """Names the signal's axes, so that one of them is not taken for another as long."""
    group, dims = signal.path[:-1], contents.marks.signals[signal.path]
    axes = {a.identity: a.path[-1] for a in arrays if a.path[:-1] == group and a.path[-1] in dims}

    def marked(array: Array) -> Array:
        if array is signal:
            return dataclasses.replace(array, dims=dims, labels=frozenset())
        if array.identity in axes and array.ndim == 1:
            own = (axes[array.identity],)
            return dataclasses.replace(array, dims=own, labels=frozenset(), is_coordinate=True)
        return array

    return [*map(marked, arrays)] if len(dims) == signal.ndim else arrays


def _slower_windows(arrays: Sequence[Array], length: int, size: int) -> dict[Array, int]:
    """Slower signals get as many items a window as fall in it."""
    count, left = divmod(length, size)
    slower = [a for a in arrays if is_slower_signal(a, length) and count > 1 and not left]
    return {a: a.length // count for a in slower if a.length > count and a.length % count == 0}


def _aliases(main: Array, arrays: dict[Array, int]) -> dict[KeyPath, KeyPath]:
    """Of several links to one array, the one beside `main` is kept."""
    first: dict[Hashable, KeyPath] = {}
    for array in sorted(arrays, key=lambda a: (a is not main, a.path[:-1] != main.path[:-1])):
        first.setdefault(array.identity, array.name)
    return {a.name: first[a.identity] for a in arrays if first[a.identity] != a.name}
