"""Lines up the rows of files that go side by side, by the ids that both have."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar, cast

import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.contents import Array, Contents, IndexedTable
from scitfds.formats.parts import ColumnValues, Field
from scitfds.formats.tables import Table
from scitfds.planning import names
from scitfds.planning.choices import Alternative, Ambiguity, Choices
from scitfds.planning.keys import is_one_value
from scitfds.planning.propose.metadata import Metadata, is_name_list
from scitfds.planning.propose.proposal import Proposal
from scitfds.planning.read.lookup import keys_in
from scitfds.planning.read.one_column import whole_column
from scitfds.planning.read.reordered import Reordered, with_rows
from scitfds.storage.meaning.comparison import spelling_of
from scitfds.support.nests import KeyPath, flatten, joined

_ID = re.compile(
    r"(?i:(.*[^a-z])?(u{0,2}ids?|keys?|names?|filenames?|no|num|number|idx|index|barcodes?))"
    r"|.*[a-z]I[dD]s?|(?i:(obj|object|event|sample|source|patient|subject)(ids?)?|time|date)"
    r"|(?i:(target|spec|gal|galaxy|halo|star|cell|user|item|image|scan|track|run|shot)ids?)"
)
_PLACE = re.compile(r"(row_?)?(no|num|number|idx|index)", re.IGNORECASE)
_TIMES = ("time", "date")
_UNNAMED_INDEX, _STORED_INDEX = ("index",), ("__index_level_0__",)  # by pandas, and in Parquet
_ZEROS = re.compile(r"(?<![0-9.])0+(?=[0-9])")
_DECORATION = re.compile(rf".*[/\\]|{_ZEROS.pattern}|(\.[a-z][a-z0-9]{{1,3}}){{1,2}}$")
_SAME_IDS = "With --beside, the files must hold the same rows, each once. Check them."
ONLY_PAIRED = Alternative("only the rows whose id every file has", {"skip_unpaired": True})
Side = TypeVar("Side", Contents, Table)


class Ids(NamedTuple):
    """A column that may say which row is which."""

    is_text: bool
    is_alone: bool  # so it is the file's data
    length: int
    read: Callable[[], ColumnValues]
    units: str


class _Pair(NamedTuple):
    """A column of the first of two files and one of the other, which may hold the same ids."""

    twin: KeyPath
    name: KeyPath
    wanted: np.ndarray
    held: np.ndarray
    only_count: bool  # the rows of their own files
    are_words: bool = False

    @property
    def are_namesakes(self) -> bool:
        return _letters(self.twin) == _letters(self.name)

    @property
    def is_a_place(self) -> bool:
        return bool(_PLACE.fullmatch(self.name[-1]))


class _Match(NamedTuple):
    pair: _Pair
    rows: np.ndarray  # the other file's, for each row of the first
    kept: np.ndarray | None = None  # the first's, if only these have a partner. Then both rise


class TiedFrame:
    """A pandas frame whose rows are lined up by id, so that its index need not agree."""

    def __init__(self, table: Table, index: Table) -> None:
        self._table, self._index = table, index

    def open(self, keep_index: bool) -> Table:
        return self._table

    def index(self) -> Table:
        return self._index


def is_called_an_id(name: str) -> bool:
    return bool(_ID.fullmatch(name))


def _letters(name: KeyPath) -> str:
    """`PassengerId` is `passenger_id`."""
    return re.sub("[ _-]", "", name[-1].lower())


def lined_up(proposal: Proposal, kind: str, first: Side, other: Side, are_alike: bool) -> Side:
    """`other` with its rows in the order of `first`. It is the same object if no id moves any."""
    if not (found := _match(first, other, proposal.choices, are_alike)):
        if not proposal.is_dated:
            _check_no_order(first, other, proposal.choices)
        return other
    (_, name, wanted, held, *_), rows, kept = found
    if kept is not None:
        cause = f"{len(rows):,} of the {len(held):,} ids in its '{joined(name)}' are among the "
        raise Ambiguity(other.path, f"{cause}{len(wanted):,} of {first.path.name}", [ONLY_PAIRED])
    if (np.diff(rows) < 0).any():
        said = f"The rows of '{kind}' are in another order, so they are joined by '{joined(name)}'."
        proposal.notices.append(said)
    elif not (isinstance(other, Contents) and len(_frames(other, proposal.choices)) == 1):
        return other
    return _with_rows(other, name, rows, proposal.choices)


def _check_no_order(first: Side, other: Side, choices: Choices) -> None:
    """Shuffled numbers of rows may point into the other file, or tell of an order that both had."""
    ours, theirs = (_ids_in(side, choices) for side in (first, other))
    for side, own, rest, beside in (first, ours, theirs, other), (other, theirs, ours, first):
        counts = [n for n in rest.keys() - own.keys() if is_called_an_id(n[-1])]
        for name in sorted(own.keys() - rest.keys()):
            is_index = name == _STORED_INDEX and not isinstance(beside, Contents)
            is_named = is_index or (counts and is_called_an_id(name[-1]))
            if not is_named or any(names.matches(word, name) for word in choices.skip):
                continue
            held = np.asarray(own[name].read()).ravel()
            each = [np.arange(len(held))] if is_index else [rest[n].read() for n in counts]
            is_shuffled = not (_are_arbitrary(held) or _only_count(held)) and _are_distinct(held)
            if is_shuffled and any(_are_shuffled(held, np.asarray(one).ravel()) for one in each):
                cause = f"its '{joined(name)}' may number the rows of {beside.path.name}, which "
                cause += "are then in another order"
                remedy = f"If so, sort the files alike. If not, add --skip {joined(name)}."
                raise SourceError(side.path, cause, remedy)


def paired(proposal: Proposal, by_kind: Mapping[str, Side], are_alike: bool) -> dict[str, Side]:
    """With --skip_unpaired, each keeps only the rows whose id all the others have."""
    sides: dict[str, Side] = dict(by_kind)
    choices = proposal.choices
    # A later pair may take rows from a file of an earlier one.
    for one, other in [*itertools.combinations(sides, 2)] * 2 if choices.skip_unpaired else ():
        found = _match(sides[one], sides[other], choices, are_alike)
        if found and found.kept is not None:
            twin, name, wanted, held, *_ = found.pair
            both = (one, twin, wanted, found.kept), (other, name, held, found.rows)
            for kind, path, ids, kept in both:
                if len(kept) < len(ids):
                    proposal.unpaired[kind] += len(ids) - len(kept)
                    sides[kind] = _with_rows(sides[kind], path, kept, choices)
    return sides


def _with_rows(side: Side, name: KeyPath, rows: np.ndarray, choices: Choices) -> Side:
    """`name` is that of its ids."""
    if not isinstance(side, Contents):
        return with_rows(side, rows)
    frames = _frames(side, choices)
    if choices.ragged or choices.groups or len(frames) > 1:
        cause = f"its '{joined(name)}' are not those of the file beside it, in the same order"
        remedy = "Only plain rows, or one pandas frame a file, are joined by id. Sort them alike."
        raise SourceError(side.path, cause, remedy)
    for key, frame in frames.items():
        tied = TiedFrame(with_rows(frame.open(True), rows), with_rows(frame.index(), rows))
        return dataclasses.replace(side, frames={**side.frames, key: tied})
    ids = _id_arrays(side)[name]

    def moved(array: Array) -> Array:
        axis: int | None = _axis_of(array, ids, choices.axis)
        if axis is None:
            return array
        shape = tuple(len(rows) if n == axis else size for n, size in enumerate(array.shape))
        return dataclasses.replace(array, key=Reordered(array, axis, rows), shape=shape)

    return dataclasses.replace(side, arrays=[*map(moved, side.arrays)])


def _frames(contents: Contents, choices: Choices) -> dict[KeyPath, IndexedTable]:
    each = contents.frames.items()
    return {k: f for k, f in each if not any(names.matches(word, k) for word in choices.skip)}


def _ids_in(side: Contents | Table, choices: Choices) -> dict[KeyPath, Ids]:
    if not isinstance(side, Contents):
        return _of_table(side)
    for frame in _frames(side, choices).values():
        found = _of_table(frame.open(True))
        named = {name: ids for name, ids in found.items() if name != _UNNAMED_INDEX}
        # Beside ids, such an index only tells of an order that the rows once had.
        return named if any(is_called_an_id(name[-1]) for name in named) else found
    return _of_arrays(side)


def _axis_of(array: Array, ids: Array, chosen: int | str | None) -> int | None:
    """Along which it has an item for each id."""
    dim = ids.dimension(ids.shape.index(ids.size))
    if dim and any(array.dimensions):
        return array.dimensions.index(dim) if dim in array.dimensions else None
    axes = [axis for axis, length in enumerate(array.shape) if length == ids.size]
    if isinstance(chosen, int) and axes and chosen % array.ndim in axes:
        return chosen % array.ndim
    return next(iter(axes), None)


def _may_be_ids(name: KeyPath, dtype: np.dtype) -> bool:
    return dtype.kind in "iuO" or (dtype.kind == "f" and is_called_an_id(name[-1]))


def _id_arrays(contents: Contents) -> dict[KeyPath, Array]:
    """Each has one element, so a compound gives one for each of its fields."""
    # Neither the names of classes or channels, nor a list within each of many groups.
    leaves = collections.Counter(array.path[-1] for array in contents.arrays)
    rows = [a for a in contents.arrays if leaves[a.path[-1]] == 1 and not is_name_list(a, True)]
    each = (
        ((*names.without_marker(a.path)[1], *e.path), dataclasses.replace(a, elements=(e,)))
        for a in rows
        for e in a.elements
        if None not in e.steps and e.sequence is None and not e.enum
    )
    return {
        name: array
        for name, array in each
        if array.size in array.shape and array.size > 1
        if array.is_coordinate or _may_be_ids(name, array.elements[0].dtype)
    }


def _of_arrays(contents: Contents) -> dict[KeyPath, Ids]:
    def column(array: Array) -> Ids:
        def read() -> np.ndarray:
            with contents.open() as reader:
                return np.ravel(reader.read(array)[0])

        units = array.elements[0].units or contents.attribute(array.path, "units")
        return Ids(array.is_text, is_alone, array.size, read, str(units))

    is_alone = sum(len(array.elements) for array in contents.arrays) == 1
    return {name: column(array) for name, array in _id_arrays(contents).items()}


def _of_table(table: Table) -> dict[KeyPath, Ids]:
    def column(name: KeyPath, field: Field) -> Ids:
        def read() -> ColumnValues:
            values = whole_column(table, name)
            if not field.class_names:
                return values
            keys, places = keys_in(values, field.class_names)
            return np.array(keys, object)[places]

        is_text = field.dtype.hasobject or bool(field.class_names)
        units = cast(Metadata, table.metadata).get("units", {}).get(joined(name))
        return Ids(is_text, len(table.fields) == 1, table.num_rows, read, str(units))

    return {
        name: column(name, field)
        for name, field in flatten(table.fields).items()
        if is_one_value(field) and _may_be_ids(name, field.dtype) and table.num_rows > 1
        if not field.class_names or 2 * len(field.class_names) > table.num_rows
    }


def _candidates(
    ours: Mapping[KeyPath, Ids], theirs: Mapping[KeyPath, Ids], skipped: Sequence[str]
) -> Iterator[tuple[KeyPath, KeyPath]]:
    """Pairs of columns that may hold the same ids."""
    alike = {_letters(name): name for name in ours}
    for name, ids in theirs.items():
        twin = name if name in ours else alike.get(_letters(name))
        if twin and (ids.is_text or is_called_an_id(name[-1]) or not ids.is_alone):
            yield twin, name
    unwanted = {n for n in (*ours, *theirs) if any(names.matches(word, n) for word in skipped)}
    share_ids = any(is_called_an_id(name[-1]) for name in ours.keys() & theirs.keys())

    def likely(side: Mapping[KeyPath, Ids], beside: Mapping[KeyPath, Ids]) -> list[KeyPath]:
        own = [name for name in side if name not in beside and name not in unwanted]
        called = sorted(name for name in own if is_called_an_id(name[-1]))[:4]
        texts = [name for name in own if side[name].is_text and not side[name].is_alone]
        return called if called or share_ids else texts[:1]

    yield from itertools.product(likely(ours, theirs), likely(theirs, ours))


def _pairs(first: Side, other: Side, choices: Choices, are_alike: bool) -> Iterator[_Pair]:
    ours, theirs = _ids_in(first, choices), _ids_in(other, choices)
    for one, name in _candidates(ours, theirs, choices.skip):
        if ours[one].length != theirs[name].length and (choices.ragged or choices.groups):
            continue
        units = ours[one].units, theirs[name].units
        if " since " in "".join(units) and len({spelling_of("units", u) for u in units}) > 1:
            continue  # equal numbers are other times
        left: ColumnValues = ours[one].read()
        right: ColumnValues = theirs[name].read()
        only_count = bool(_PLACE.fullmatch(name[-1])) and _only_count(left) and _only_count(right)
        if isinstance(left, np.ndarray) and np.array_equal(left, np.asarray(right)):
            yield _Pair(one, name, left.ravel(), left.ravel(), only_count)
            continue
        # In files that are alike, one name is no sign that two columns say the same.
        is_plain = not (theirs[name].is_text or is_called_an_id(name[-1]))
        if is_plain and (are_alike or name not in ours) and not _are_shuffled_ids(left, right):
            continue
        wanted, held = _comparable(left, right)
        are_named = _letters(one) == _letters(name) or all(
            map(is_called_an_id, (one[-1], name[-1]))
        )
        if not (are_named or set(wanted.tolist()) == set(held.tolist())):
            continue
        if is_called_an_id(name[-1]) and (ours[one].is_text or theirs[name].is_text):
            wanted, held = _spelled_alike(wanted, held)
        pair = _Pair(one, name, wanted, held, only_count)
        # Sentences that are mostly the same may be an input and its target.
        are_words = theirs[name].is_text and not theirs[name].is_alone and " " not in "".join(held)
        if pair.are_namesakes or _are_arbitrary(left):
            yield pair._replace(are_words=are_words)


def _comparable(*both: ColumnValues) -> list[np.ndarray]:
    """As text, unless both are integers of one sign."""
    if {one.dtype.kind if isinstance(one, np.ndarray) else "" for one in both} in ({"i"}, {"u"}):
        return [np.asarray(one).ravel() for one in both]
    return [np.array(keys)[places] for keys, places in map(keys_in, both)]


def _spelled_alike(*both: np.ndarray) -> Sequence[np.ndarray]:
    """Without folders, suffixes, case and leading zeros, if only these keep ids from matching."""
    exact = [set(ids.tolist()) for ids in both]
    if exact[0] <= exact[1] or exact[1] <= exact[0]:
        return both
    extra = _ZEROS if exact[0] & exact[1] else _DECORATION  # `a.rep1` may be another than `a.rep2`
    plain = [[extra.sub("", one.lower()) for one in ids.tolist()] for ids in both]
    loose = [set(ids) for ids in plain]
    merges_none = [*map(len, loose)] == [*map(len, exact)]
    is_better = len(loose[0] & loose[1]) > len(exact[0] & exact[1])
    return [*map(np.array, plain)] if merges_none and is_better else both


def _match(first: Side, other: Side, choices: Choices, are_alike: bool) -> _Match | None:
    """None if no id ties their rows together."""
    every = [*_pairs(first, other, choices, are_alike)]
    pairs = [pair for pair in every if not np.array_equal(pair.wanted, pair.held)]
    joins = [(p, rows) for p in pairs if (rows := _joining(p.wanted, p.held)) is not None]
    for pair, rows in joins[1:]:
        if not np.array_equal(rows, joins[0][1]):
            both = names.listed([joins[0][0].name, pair.name])
            cause = f"its {both} tie its rows to different ones of {first.path.name}"
            raise SourceError(other.path, cause, _SAME_IDS)
    if joins:
        return _Match(*joins[-1])
    # As a run and an event in it do.
    repeating = {p.name: p for p in pairs if p.are_namesakes and _are_shuffled(p.wanted, p.held)}
    if len(repeating) > 1:
        sides = zip(*((pair.wanted, pair.held) for pair in repeating.values()), strict=True)
        if (rows := _joining(*map(np.rec.fromarrays, sides))) is not None:
            return _Match(next(iter(repeating.values())), rows)
    shared = filter(None, (_shared(pair, choices) for pair in every))
    found = max(shared, key=lambda one: (not one.pair.is_a_place, one.kept is None), default=None)
    for pair in filter(_are_out_of_step, pairs):
        if not found or (found.kept is None and (found.pair.is_a_place or not pair.is_a_place)):
            cause = f"its '{joined(pair.name)}' differs from that of {first.path.name}"
            raise SourceError(other.path, f"{cause}, and not only in order", _SAME_IDS)
    return found


def _shared(pair: _Pair, choices: Choices) -> _Match | None:
    """Of ids that are the same in both files, or that each has only some of."""
    wanted, held, is_called_so = pair.wanted, pair.held, is_called_an_id(pair.name[-1])
    if pair.only_count or not (_are_distinct(wanted) and _are_distinct(held)):
        return None
    if np.array_equal(wanted, held):
        return _Match(pair, np.arange(len(held))) if is_called_so else None
    if len(wanted) != len(held):  # as two lists of channels may be, which the user can skip
        are_ids = choices.skip_unpaired or not any(
            names.matches(w, pair.name) for w in choices.skip
        )
    elif pair.name[-1].lower() in _TIMES:
        are_ids = choices.skip_unpaired
    else:
        are_ids = is_called_so or pair.are_words or _are_out_of_step(pair)
    kept, rows = map(np.sort, np.intersect1d(wanted, held, True, True)[1:])
    least = 0 if pair.are_namesakes and is_called_so else min(len(wanted), len(held)) // 2
    return _Match(pair, rows, kept) if are_ids and len(rows) > least else None


def _are_shuffled(one: np.ndarray, other: np.ndarray) -> bool:
    return np.array_equal(np.sort(one), np.sort(other))


def _are_distinct(ids: np.ndarray) -> bool:
    return len(set(ids.tolist())) == len(ids)


def _only_count(ids: ColumnValues) -> bool:
    values = np.asarray(ids).ravel()
    return values.dtype.kind in "iuf" and values[0] in (0, 1) and (np.diff(values) == 1).all()


def _joining(wanted: np.ndarray, held: np.ndarray) -> np.ndarray | None:
    """The place in `held` of each that is `wanted`, if both have the same ones, each once."""
    (ours, places), (theirs, sources) = (np.unique(a, return_index=True) for a in (wanted, held))
    if len(theirs) < len(held) or not np.array_equal(ours, theirs):
        return None
    return sources[places.argsort()]


def _are_shuffled_ids(left: ColumnValues, right: ColumnValues) -> bool:
    ours, theirs = (np.asarray(one).ravel() for one in (left, right))
    return _are_arbitrary(ours) and _joining(ours, theirs) is not None


def _are_out_of_step(pair: _Pair) -> bool:
    """Whether ids that cannot be joined show that the rows do not pair up by position either."""
    wanted, held, name = pair.wanted, pair.held, pair.name[-1]
    # An input and its target may well be of different times.
    if name.lower() in _TIMES or len(wanted) != len(held):
        return False
    moved, is_called_so = set(wanted[wanted != held]) & set(held), is_called_an_id(name)
    if pair.are_namesakes and is_called_so:
        return bool(moved)
    are_distinct = len(held) in (len(set(held)), len(set(wanted)))
    return (is_called_so or are_distinct) and len(moved) > len(held) // 4


def _are_arbitrary(ids: ColumnValues) -> bool:
    """Two unrelated columns may well both count the rows."""
    values = np.asarray(ids)
    return values.dtype.kind not in "iuf" or not (values.min() >= 0 and values.max() <= len(values))
