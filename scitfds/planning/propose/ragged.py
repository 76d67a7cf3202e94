"""The indexes that --ragged names, and the arrays that each of them cuts."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from scitfds.errors import SourceError
from scitfds.formats.contents import Array, Contents, largest
from scitfds.planning import names
from scitfds.planning.propose import flags
from scitfds.planning.propose.offsets import Vectors, items_axis, vectors_of
from scitfds.planning.read.indexes import FlagIndex, IntVector, RaggedIndex
from scitfds.support.nests import joined


def by_columns(contents: Contents, indexes: Iterable[RaggedIndex]) -> str:
    """The name of a sparse matrix that one of `indexes` cuts into columns, if any."""
    for array in (index.vector.array for index in indexes):
        if array.divides and array.divides.by_columns:
            return joined(array.path[:-1]) or contents.path.name
    return ""


def rows_of(index: RaggedIndex) -> tuple[int, str]:
    """How many rows it gives, and their span."""
    array = index.vector.array
    return index.rows, array.divides.rows if array.divides else array.span()


def named_indexes(
    contents: Contents, arrays: Sequence[Array], ragged: Sequence[Sequence[str]]
) -> dict[Array, RaggedIndex]:
    """The index of each array that the values of --ragged mean.

    The first that fits an array's first axis counts, or else the first. Flags add up.
    """
    if not ragged:
        return {}
    with contents.open() as reader:
        search = Vectors(reader, arrays)
        found = [_named(search, contents.path, *words) for words in ragged]
    pairs = [pair for some in found for pair in some.items()]
    pairs.sort(key=lambda pair: pair[0].length != pair[1].total)
    marks = [index for index in dict.fromkeys(i for _, i in pairs) if isinstance(index, FlagIndex)]
    totals = {index.total for index in marks}
    united = {n: flags.together([index for index in marks if index.total == n]) for n in totals}
    return {a: united[i.total] if isinstance(i, FlagIndex) else i for a, i in reversed(pairs)}


def _named(
    search: Vectors, path: Path, target: str, name: str, form: str | None = None
) -> dict[Array, RaggedIndex]:
    """What `--ragged target name [form]` means."""

    def called(array: Array, vectors: Iterable[IntVector]) -> list[IntVector]:
        return [v for v in vectors if names.picks(name, array) or names.matches(name, v.name)]

    holders = {array: called(array, vectors) for array, vectors in search.vectors.items()}
    holder = min(filter(holders.get, holders), key=lambda array: len(array.name), default=None)
    matched = [array for array in search.vectors if names.picks(target, array)]
    markers = [(a, one) for a in search.arrays for one in called(a, _possible_flags(a))]
    marking, marker = min(markers, key=lambda pair: len(pair[0].name), default=(None, None))
    if marking and marker and matched and _are_flags(search, marker, matched, form):
        index = flags.flag_index(search.reader, path, marker, form)
        if cut := _cut_by(index, matched):
            return cut | {marking: index}  # which flag ended a run is worth keeping
        cause = f"'{name}' has {index.total:,} flags, and no array of '{target}' has as many rows"
        raise SourceError(path, cause, "Check both names.")
    if holder is None or not matched:
        missing = target if (holder or marker) and not matched else name
        cause = f"--ragged names '{missing}', which is no fitting array here"
        raise SourceError(path, cause, "See `scitfds inspect`.")
    if len(matched) > 1:  # a group, which may hold more that is as long by chance
        items = holder.divides.items if holder.divides else holder.span()
        matched = [array for array in matched if array.span() == items]
    form = form or (holder.divides.form if holder.divides else None)
    if form == "ids":
        found = search.by_id(holders[holder][0])
    else:
        matched = [array for array in matched if array is not holder]
        found = _offsets(search, holders[holder], matched, form)
    if not found:
        cause = f"'{name}' as {form or 'offsets or counts'} does not give every item of "
        cause += f"'{target}' to exactly one row, in order"
        raise SourceError(path, cause, "Check both names, and the form.")
    if len(forms := dict.fromkeys(index.form for index in found)) > 1:
        cause = f"'{name}' could hold {' or '.join(forms)}"
        raise SourceError(path, cause, f"Add one: --ragged ARRAYS INDEX {found[0].form}")
    return _cut_by(found[0], matched)


def _offsets(
    search: Vectors, vectors: Sequence[IntVector], arrays: Sequence[Array], form: str | None
) -> list[RaggedIndex]:
    """The readings that fit a first axis, or else a later one."""
    later = {n for a in arrays for n in a.shape if not a.span() and items_axis(a, n) is not None}
    for totals in ({array.length for array in arrays}, later):
        found = search.fitting(vectors, sorted(totals))
        if found := [one for one in found if one.form == form] if form else search.plausible(found):
            return found
    return []


def _cut_by(index: RaggedIndex, arrays: Sequence[Array]) -> dict[Array, RaggedIndex]:
    def has_items(array: Array) -> bool:
        if array.length == index.total:
            return True
        is_one_a_row = array.length == index.rows and len(arrays) > 1
        return not (is_one_a_row or array.span()) and items_axis(array, index.total) is not None

    return dict.fromkeys(filter(has_items, arrays), index)


def _possible_flags(array: Array) -> list[IntVector]:
    numbers = (e for e in array.elements if e.dtype.kind in "biuf" and e.sequence is None)
    return [vector for element in numbers for vector in vectors_of(array, element, most=1)]


def _are_flags(search: Vectors, vector: IntVector, cut: Sequence[Array], form: str | None) -> bool:
    """Without a form: zeros and ones, one for each item. Counts are one for each row."""
    if form:
        return form in flags.FLAG_FORMS
    if items_axis(largest(cut), len(vector)) is None:
        return False
    flagged = flags.flagged_rows(vector.stored_blocks(search.reader))
    if flagged is None or not vector.array.elements[0].is_integer:
        return flagged is not None
    is_named = flags.form_by_name(joined(vector.name))
    return bool(is_named) or not _offsets(search, [vector], cut, None)
