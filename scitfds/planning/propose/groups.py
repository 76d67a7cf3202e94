"""Finds the records in a file: sibling groups or numbered arrays that are alike."""

import collections
import dataclasses
import functools
import re
from collections.abc import Hashable, Iterable, Sequence

from scitfds.errors import SourceError
from scitfds.formats.attributes import attribute_as_json
from scitfds.formats.contents import Array, Contents, absolute, largest, total_bytes
from scitfds.formats.discovery import natural_key
from scitfds.planning import names
from scitfds.planning.choices import (
    EACH_ARRAY,
    STACKED,
    WHOLE_FILE,
    Alternative,
    Ambiguity,
    Choices,
)
from scitfds.planning.propose import metadata
from scitfds.planning.propose.proposal import Partition
from scitfds.planning.propose.records import outside
from scitfds.planning.propose.rows import main_signal
from scitfds.planning.read.arrays import Record
from scitfds.storage.meaning.description import gives_meaning
from scitfds.support.nests import KeyPath, joined

_MANY_ARRAYS = 8
_CLASS = re.compile(r"(.*_)?(class|category|target|label)", re.I)
_OF_A_COLUMN = re.compile(
    r"(.*_)?(name|title|label|desc|description|doc|comment|quantity|min|max|mean|std|range)", re.I
)
_COLUMN_STEM = re.compile(r"[a-z]|col|column|feat|feature|field|var|attr|ch|chan|channel", re.I)


@dataclasses.dataclass(frozen=True)
class SiblingGroups:
    """Each group that matches `pattern`, and holds half or more of `expected`, is a record."""

    pattern: str
    expected: frozenset[KeyPath] = frozenset()
    # The last arrays and their records: finding, choosing and using a grouping each ask for them.
    _last: list[tuple[Sequence[Array], list[Record]]] = dataclasses.field(
        default_factory=list, init=False, repr=False, compare=False
    )

    noun = "group"

    @property
    def wanted(self) -> str:
        return f"group matches '{self.pattern}'"

    def records(self, arrays: Sequence[Array]) -> list[Record]:
        if not (self._last and self._last[0][0] is arrays):
            given = tuple(self.pattern.strip("/").split("/"))
            # The arrays' names have lost their split markers.
            unmarked = names.without_marker(given)[1]
            found = self._matching(arrays, given) or self._matching(arrays, unmarked)
            self._last[:] = [(arrays, found)]
        return list(self._last[0][1])

    def _matching(self, arrays: Sequence[Array], pattern: KeyPath) -> list[Record]:
        depth, anchored = len(pattern), absolute(pattern)
        found = []
        for name, some in _by_group(arrays, depth).items():
            group = some[0].path[: len(some[0].path) - len(some[0].name) + depth]
            inside = [array.named(array.name[depth:]) for array in some]
            shared = self.expected.intersection(array.name for array in inside)
            if names.matches(anchored, name) and 2 * len(shared) >= len(self.expected):
                found.append(Record(joined(group), inside, group))
        return _in_order(found)


@dataclasses.dataclass(frozen=True)
class NumberedArrays:
    """Arrays with the same number in their names are a record. With no `stems`, each array is."""

    stems: frozenset[KeyPath] = frozenset()

    noun, wanted = "array", "array fits"

    def records(self, arrays: Sequence[Array]) -> list[Record]:
        if not self.stems:
            unnamed = (array.named((names.UNNAMED,)) for array in arrays if array.ndim)
            return _in_order(Record(joined(array.path), [array]) for array in unnamed)
        by_number = collections.defaultdict(list)
        for array in arrays:
            stem, number = _stem(array)
            if stem in self.stems:
                by_number[number].append(array.named(stem))
        return _in_order(
            Record(number if len(self.stems) > 1 else joined(some[0].path), some)
            for number, some in by_number.items()
        )


Grouping = SiblingGroups | NumberedArrays


def is_one_record(partition: Partition, choices: Choices) -> bool:
    """True for a file of scalars or of one image, with no rows or groups to be the examples."""
    images = [array.name[-1] for array in partition.arrays if array.is_image]
    if images and largest(partition.arrays).is_image:
        is_open = not (choices.per or choices.groups or _cuts(choices))
        return is_open and len(set(images)) == len(images)
    if any(array.ndim for array in partition.arrays) or choices.per_record or choices.groups:
        return False
    if choices.per or choices.row_options:
        cause = "it holds only scalars, so no rows"
        raise SourceError(partition.contents.path, cause, "Use --per file.")
    return _find_groups(partition.arrays, insist=False) is None


def _cuts(choices: Choices) -> set[str]:
    """With --steps, two of the options for rows say where a record's steps are."""
    return set(choices.row_options) - ({"rows_of", "axis"} if choices.steps else set())


def choose_grouping(partition: Partition, choices: Choices) -> Grouping | None:
    """None for rows."""
    contents, arrays = partition.contents, partition.arrays
    if choices.groups:
        return SiblingGroups(choices.groups)
    if choices.per == "array":
        return _find_numbered(arrays, insist=True)
    if choices.per == "group":
        if siblings := _find_groups(arrays, insist=True):
            return siblings
        cause = "no set of sibling groups holds most of it"
        raise SourceError(contents.path, cause, "Name them with --groups 'parent/*'.")
    if contents.marks.is_one_table:
        return None
    if not choices.stack and (choices.per or _cuts(choices)):
        return None
    if not choices.stack and contents.marks.is_model:
        raise Ambiguity(contents.path, "it holds the weights of a model", [WHOLE_FILE])
    # `input/0001` and `target/0001` are two series of numbered arrays, not two groups.
    both: Sequence[Grouping | None]
    with_rows = [array for array in arrays if array.ndim]
    are_examples = _look_like_examples(contents, with_rows)
    numbered = _find_numbered(arrays, False) or (NumberedArrays() if are_examples else None)
    both = _find_groups(arrays, False), numbered
    candidates = [(grouping, grouping.records(arrays)) for grouping in both if grouping]
    found, records = max(candidates, key=lambda pair: len(pair[1]), default=(None, []))
    # Entries with a signal each are examples; monitors or detectors beside one are not.
    if main_signal(contents, arrays) and not all(main_signal(contents, r.arrays) for r in records):
        found = None
    if choices.stack:
        # With neither, only files are stacked, as they always are.
        alike = len({array.schema for array in arrays if array.ndim}) == 1 < len(arrays)
        return found or _find_groups(arrays, True) or (NumberedArrays() if alike else None)
    if isinstance(found, NumberedArrays):
        labels = names.listed(array.path for record in records for array in record.arrays)
        columns = Alternative("each row, with the arrays as its columns", {"per": "row"})
        cause = f"{labels} may be shards, columns or examples"
        ways = [STACKED, columns, EACH_ARRAY]
        raise Ambiguity(contents.path, cause, ways[::-1] if are_examples else ways)
    return found


def records_in(partition: Partition, grouping: Grouping, choices: Choices) -> list[Record]:
    path, records = partition.contents.path, grouping.records(partition.arrays)
    if not records:
        remedy = "See `scitfds inspect` for its names."
        raise SourceError(path, f"no {grouping.wanted} in it", remedy)
    rest = outside(records, partition.arrays)
    large = rest and metadata.too_large(rest, total_bytes(partition.arrays) - total_bytes(rest))
    if large and not (choices.per or choices.groups or choices.stack):
        cause = f"its groups are alike, but {names.listed(large)} outside them are large too"
        ways = [Alternative(f"each {per}", {"per": per}) for per in ("group", "row")]
        raise Ambiguity(path, cause, [*ways, WHOLE_FILE])
    return records


def stacked(whole: Partition, records: Sequence[Record]) -> list[Partition]:
    shared = [*whole.shared, *outside(records, whole.arrays)]
    part = functools.partial(dataclasses.replace, whole, shared=shared)
    return [part(label=f"{whole.file}/{r.label}", arrays=r.arrays, record=r.label) for r in records]


def _in_order(records: Iterable[Record]) -> list[Record]:
    return sorted(records, key=lambda record: natural_key(record.label))


def _by_group(arrays: Sequence[Array], depth: int) -> dict[KeyPath, list[Array]]:
    groups = collections.defaultdict(list)
    for array in arrays:
        if len(array.name) > depth:
            groups[array.name[:depth]].append(array)
    return groups


def _stem(array: Array) -> tuple[KeyPath | None, str]:
    numbered = names.without_number(array.name[-1])
    if numbered is None:
        return None, ""
    stem, number = numbered
    return ((*array.name[:-1], stem) if stem else array.name[:-1] or (names.UNNAMED,)), number


def _find_groups(arrays: Sequence[Array], insist: bool) -> SiblingGroups | None:
    """The outermost sibling groups that share a schema and hold most of the bytes.

    With `insist`, one group is enough, and other arrays are no reason to think otherwise.
    """
    half = total_bytes(arrays) // 2
    for least in (2, 1) if insist else (2,):
        for depth in range(1, max(len(array.name) for array in arrays)):
            groups = _groups_at(arrays, depth, least, 0 if insist else half)
            records = groups.records(arrays) if groups else []
            held = [array for record in records for array in record.arrays]
            enough = len(records) >= least and total_bytes(held) > half
            if enough and (insist or not _are_columns(records, held, arrays)):
                return groups
    return None


def _groups_at(arrays: Sequence[Array], depth: int, least: int, size: int) -> SiblingGroups | None:
    """Needs `least` groups that are alike, and hold over `size` bytes together."""
    groups = _by_group(arrays, depth)
    alike: dict[Hashable, list[KeyPath]] = collections.defaultdict(list)
    # An empty array, whose type is often NumPy's default, takes that of its namesakes.
    own = {array: array.schema for array in arrays if array.size}
    types = {array.name[depth:]: schema for array, schema in own.items()}
    sizes = {name: total_bytes(some) for name, some in groups.items()}
    for name, some in groups.items():
        schema = {a.name[depth:]: own.get(a) or types.get(a.name[depth:]) for a in some}
        numbered = names.without_number(name[-1])
        # Groups that are numbered alike belong together even if their schemas have drifted.
        alike[numbered[0] if numbered else None, depth].append(name)
        alike[frozenset(schema.items())].append(name)
    alike.pop((None, depth), None)
    candidates = (some for some in alike.values() if len(some) >= least)
    sized = ((sum(map(sizes.__getitem__, some)), some) for some in candidates)
    held, best = max(sized, default=(0, []))
    if held <= size:
        return None
    schemas = collections.Counter(frozenset(a.name[depth:] for a in groups[name]) for name in best)
    parents = names.common_group(best)
    pattern = absolute((*parents, *["*"] * (depth - len(parents))))
    return SiblingGroups(pattern, schemas.most_common(1)[0][0])


def _are_columns(records: Sequence[Record], held: Sequence[Array], arrays: Sequence[Array]) -> bool:
    """`obs/*` and `next_obs/*` beside `actions` of the same length are parts of the same rows."""
    lengths = {array.shape[:1] for array in held}
    keys = {array.key for array in held}
    outside = (a for a in arrays if a.key not in keys and a.ndim and not a.is_coordinate)
    same_rows = [array for array in outside if {array.shape[:1]} == lengths]
    numbered = (names.without_number(record.label) for record in records)
    return bool(same_rows) and not (len(records) >= _MANY_ARRAYS and all(numbered))


def _find_numbered(arrays: Sequence[Array], insist: bool) -> NumberedArrays | None:
    """Arrays of one type, numbered or many, that hold most of the bytes."""
    arrays = [array for array in arrays if array.ndim or insist]
    by_stem = collections.defaultdict(list)
    for array in arrays:
        by_stem[_stem(array)[0]].append(array)
    series = {
        stem: some
        for stem, some in by_stem.items()
        if stem and len(some) > 1 and len({array.schema for array in some if array.size}) == 1
    }
    numbers = {frozenset(_stem(array)[1] for array in some) for some in series.values()}
    held = [array for some in series.values() for array in some]
    if len(numbers) == 1 and 2 * total_bytes(held) > total_bytes(arrays):
        stems = frozenset(series)
        return NumberedArrays(stems) if insist or not _are_features(stems, held, arrays) else None
    shapes = {array.shape for array in arrays}
    many = len(arrays) >= _MANY_ARRAYS and _are_siblings(arrays)
    varied = many and (len(shapes) > 2 or (arrays[0].ndim > 1 and len(arrays) >= 2 * _MANY_ARRAYS))
    return (
        NumberedArrays()
        if insist or (varied and not any(any(a.dimensions) for a in arrays))
        else None
    )


def _look_like_examples(contents: Contents, arrays: Sequence[Array]) -> bool:
    """Alike siblings are hardly columns if each has an id in its name, or facts of its own."""
    if not _are_siblings(arrays) or any(any(array.dimensions) for array in arrays):
        return False
    # A vector is usually a column, and a sensor or a wavelength has a short number.
    are_vectors, stems = arrays[0].ndim == 1, {_stem(array)[0] for array in arrays}
    digits = min(sum(map(str.isdigit, array.name[-1])) for array in arrays)
    if len(stems) > 1 and digits >= (6 if are_vectors else 3):
        return True
    each = [contents.attributes.get(array.path, {}) for array in arrays]
    for name in set(each[0]).intersection(*each):
        distinct = len({repr(attribute_as_json(some[name])) for some in each})
        is_fact = not (are_vectors or _OF_A_COLUMN.fullmatch(name) or gives_meaning(name))
        if _CLASS.fullmatch(name) and 1 < distinct < len(arrays):  # titles would not repeat
            return True
        if is_fact and distinct > 1 and len(arrays) >= _MANY_ARRAYS // 2:
            return True
    return False


def _are_siblings(arrays: Sequence[Array]) -> bool:
    return len({(array.schema, array.name[:-1]) for array in arrays}) == 1 < len(arrays)


def _are_features(stems: frozenset[KeyPath], held: list[Array], arrays: Sequence[Array]) -> bool:
    """`x1` and `x2` are columns if they are called so, or share their rows with a `y`."""
    lengths = {array.shape[0] for array in held}
    if len(lengths) > 1:
        return False
    called_columns = all(_COLUMN_STEM.fullmatch(stem[-1]) for stem in stems)
    same_rows = sum(array.shape[0] in lengths for array in arrays) > len(held)
    return (
        same_rows or (called_columns and all(a.ndim == 1 for a in held)) or any(held[0].dimensions)
    )
