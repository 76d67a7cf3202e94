"""The cases in which rows along one axis are not clearly what the user wants."""

import collections
import dataclasses
import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from scitfds.formats.hdf5 import files as hdf5
from scitfds.planning import conventions, names
from scitfds.planning.arrays import Array, largest, total_bytes
from scitfds.planning.attributes import text
from scitfds.planning.choices import Answer, Choices, Question
from scitfds.planning.survey import Tree
from scitfds.planning.tie_search import TieSearch, item_count
from scitfds.support import nests

# An array with more values than this is too large to be metadata.
MAX_METADATA_VALUES = 1 << 18
_SHORT_LENGTH = 256
_TINY_LENGTH = 16
_LONG_SIGNAL = 1024
_FRAME_SIDE = 64
_FRAME_ASPECT = 4
_MOST_CHANNELS = 256
_MOST_LENGTHS_OFFERED = 4
_MOST_ARRAYS_NAMED = 3

CLASS_LIST = re.compile(r"(list_)?(classes|categories)|(class|label|target|category)_?names", re.I)
COLUMN_LIST = re.compile(r"columns|(col|column|feature|channel|variable|field)_?names", re.I)
LABEL = re.compile(r"y|(.*_)?(label|target|class)(s|es)?|.*_y|y_.*", re.I)
_RATE = re.compile(r"(sampl(e|ing)_?)(rate|freq|frequency)|fs|sfreq|rate", re.I)
_SPACING = re.compile(r"xspacing|dt|delta_?t|sampl(e|ing)_?(interval|period)", re.I)
WHOLE_FILE = Answer("the whole file", {"per": "file"})
SHARDS = Answer("their rows, end to end", {"stack": True})


@dataclasses.dataclass(frozen=True)
class Case:
    """Rows along `axis` of `anchor`, which would make `features` of some of `arrays`."""

    tree: Tree
    arrays: Sequence[Array]
    anchor: Array
    axis: int
    features: Sequence[Array]

    @property
    def length(self) -> int:
        return self.anchor.shape[self.axis]

    @property
    def rest(self) -> list[Array]:
        taken = {array.identity for array in self.features}
        return [array for array in self.arrays if array.identity not in taken]

    @property
    def subject(self) -> str:
        return f"'{nests.joined(self.anchor.name)}' {self.anchor.shape}"

    @property
    def is_alone(self) -> bool:
        """Nothing of another shape, such as a label, confirms that the rows are examples."""
        return all(a.is_scale or a.shape == self.anchor.shape for a in self.features)

    def question(self, cause: str, *answers: Answer) -> Question:
        return Question(self.tree.path, cause, answers)


def called(arrays: Sequence[Array]) -> str:
    if len(arrays) <= _MOST_ARRAYS_NAMED:
        return names.listed(array.name for array in arrays)
    group = nests.joined(names.common_group(array.name for array in arrays))
    return f"{len(arrays):,} arrays" + f" in '{group}'" * bool(group)


def is_name_list(array: Array, strictly: bool = False) -> bool:
    """A short list of strings. `strictly`: one that is called a list of classes or columns."""
    if not array.is_text or not array.ndim or array.count > MAX_METADATA_VALUES:
        return False
    called = CLASS_LIST.fullmatch(array.name[-1]) or COLUMN_LIST.fullmatch(array.name[-1])
    # One called `classes` may be each row's class, and ends up a feature if it is as long as them.
    if strictly:
        return bool(called) and array.name[-1].lower() not in ("classes", "categories")
    return bool(called) or (not array.varies and array.count <= _TINY_LENGTH)


def is_slower_signal(array: Array, length: int) -> bool:
    count = item_count(array)
    fits = _TINY_LENGTH // 2 <= count < length and length % count == 0
    return fits and array.is_numbers and math.prod(array.shape) == count


def is_minor(array: Array, main_bytes: int) -> bool:
    """Small enough beside the examples to be a note about them."""
    if not array.ndim or array.count <= 1 or is_name_list(array):
        return True
    if array.count > MAX_METADATA_VALUES:
        return False
    is_tiny = array.count <= _TINY_LENGTH and math.prod(array.shape) in array.shape
    if is_tiny or (array.is_text and array.count <= _SHORT_LENGTH):
        return array.is_text or 2 * array.nbytes <= main_bytes
    return 10 * array.nbytes < main_bytes


def _is_rival(array: Array, case: Case, main_bytes: int, axes: set[tuple[int, ...]]) -> bool:
    shape = tuple(length for length in array.shape if length != 1)
    if array.is_scale or not array.count or not shape or shape in axes or is_name_list(array):
        return False
    length = item_count(array)
    near = length > _TINY_LENGTH // 2 and 0.8 <= length / max(case.length, 1) <= 1.25
    is_labels = not array.is_text and LABEL.fullmatch(array.name[-1]) and length > _TINY_LENGTH
    is_long = length > max(_SHORT_LENGTH, case.length // 10)
    return bool(near or is_labels or is_long or not is_minor(array, main_bytes))


def _other_axes(case: Case) -> set[tuple[int, ...]]:
    """The shapes of arrays that would describe an example's axes: wavelengths, a mask, a mean."""
    shapes = {
        tuple(n for place, n in enumerate(a.shape) if n != 1 and (n != case.length or place))
        for a in case.features
    }
    return {s[a:b] for s in shapes for a in range(len(s)) for b in range(a + 1, len(s) + 1)}


def ask_about_lengths(case: Case, choices: Choices) -> None:
    """Stops at arrays of another length that are tied in, or that are too large to be notes."""
    rest, main_bytes, axes = case.rest, total_bytes(case.features), _other_axes(case)
    rivals = [array for array in rest if _is_rival(array, case, main_bytes, axes)]
    tied = []
    if rest and not choices.window:
        with hdf5.open_file(case.tree.path) as file:
            tied = TieSearch(file, case.arrays).answers([*case.features, *rivals])
    if not tied and not rivals:
        return
    windows = [] if tied or choices.per or choices.window else [*_windows(case, rivals)]
    plain = [*_lengths(case, rivals, choices)]
    lengths = ", ".join(
        f"{item_count(a):,} in '{nests.joined(a.name)}'" for a in _leaders(case, rivals)
    )
    cause = f"its arrays have different numbers of rows ({lengths})"
    if tied:
        cause = "offsets, counts or ids tie arrays of different lengths together"
    alike = len({array.kind for array in (*case.features, *rivals)}) == 1
    others = [Answer("each array", {"per": "array"})] * alike
    others += [SHARDS] * (alike or choices.per == "row")
    raise case.question(cause, *tied, *windows, *_other_readings(case), *plain, *others, WHOLE_FILE)


def _leaders(case: Case, rivals: Sequence[Array]) -> list[Array]:
    by_length = collections.defaultdict(list)
    for array in rivals:
        by_length[item_count(array)].append(array)
    ranked = sorted(by_length.values(), key=total_bytes, reverse=True)
    return [case.anchor, *map(largest, ranked)][:_MOST_LENGTHS_OFFERED]


def _lengths(case: Case, rivals: Sequence[Array], choices: Choices) -> Iterator[Answer]:
    for array in _leaders(case, rivals):
        unit = "window" if choices.window else "row"
        fellows = [other for other in case.arrays if item_count(other) == item_count(array)]
        meaning = f"each {unit} of {called(fellows)}, without the arrays of other lengths"
        yield Answer(meaning, {"rows_of": names.absolute(array.name)})


def ask_about_shape(case: Case) -> list[str]:
    """Stops at a frame, a scene, a long signal or a rival axis. Returns notices otherwise."""
    anchor, rows = case.anchor, Answer(f"each of its {case.length:,} rows", {"per": "row"})
    if conventions.is_space_axis(case.tree, anchor, case.axis) and anchor.ndim > 1:
        cause = f"{case.subject} is one scene: '{anchor.dims[case.axis]}' is an axis of space"
        raise case.question(cause, WHOLE_FILE, rows)
    if conventions.is_record_axis(anchor, case.axis):
        return []
    if conventions.is_sparse_triplets(case.features):
        entries = Answer("each stored entry", {"per": "row"})
        raise case.question(
            "it holds a sparse matrix, as rows, columns and values", WHOLE_FILE, entries
        )
    if not case.is_alone or not anchor.is_numbers:
        return []
    if along := [*_other_readings(case)]:
        cause = f"other arrays are as long as axis {along[0].changes['axis']} of {case.subject}"
        raise case.question(cause, *along, rows, WHOLE_FILE)
    _ask_about_signal(case, rows)
    if _is_frame(case):
        raise case.question(f"{case.subject} may be one frame, or a table", WHOLE_FILE, rows)
    if anchor.ndim == 1:
        return []
    return [
        f"Took each of the {case.length:,} slices of {case.subject} as one example. If the whole "
        "file is one example, add --per file; for another axis, --axis N."
    ]


def _other_readings(case: Case) -> Iterator[Answer]:
    """Axes of the anchor that labels, or other arrays with examples last, are as long as."""
    shape, axes = case.anchor.shape, set()
    for array in case.rest if case.is_alone else ():
        is_labels = LABEL.fullmatch(array.name[-1])
        length = max(array.shape) if math.prod(array.shape) in array.shape else array.shape[-1]
        if length == math.prod(array.shape) and (is_labels or array.elements[0].is_integer):
            axes |= {axis for axis, n in enumerate(shape) if n == length > 2 and not array.is_scale}
        elif (
            array.ndim > 1
            and length == shape[-1]
            and (is_labels or length > max(shape[:-1], default=0))
        ):
            axes.add(len(shape) - 1)
    for axis in sorted(axes - {case.axis}):
        yield Answer(f"each step along axis {axis}", {"axis": axis})


def _ask_about_signal(case: Case, rows: Answer) -> None:
    shape, others = case.anchor.shape, [a for a in case.features if not a.is_scale]
    if math.prod(shape) == case.length >= _LONG_SIGNAL and (len(others) == 1 or _rate(case)):
        slower = [array for array in case.rest if is_slower_signal(array, case.length)]
        windows = [*_windows(case, slower)] or [_window(_rate(case), case.length)]
        # Single samples are no examples of a signal whose sampling the file describes.
        singly = [] if slower or _rate(case) else [rows]
        raise case.question(f"{case.subject} is one long signal", *windows, WHOLE_FILE, *singly)
    wide = len(shape) == 2 and not case.axis and shape[1] >= _LONG_SIGNAL * max(shape[0], 8)
    if wide and shape[0] <= _MOST_CHANNELS:
        window = _window(_rate(case), shape[1])
        across = Answer(f"{window.meaning} of all rows", {"axis": 1, **window.changes})
        cause = f"{case.subject} may be the channels of one long signal"
        raise case.question(cause, across, rows, WHOLE_FILE)


def _windows(case: Case, slower: Sequence[Array]) -> Iterator[Answer]:
    counts = {item_count(a): a for a in slower if is_slower_signal(a, case.length)}
    if counts and case.anchor.ndim == 1 and case.length >= _LONG_SIGNAL:
        size, name = case.length // min(counts), nests.joined(counts[min(counts)].name)
        yield Answer(f"each window of {size:,} samples, with its '{name}'", {"window": size})


def _window(rate: float, length: int) -> Answer:
    """A second's worth, or else a size near 1,024 that divides the signal if one does."""
    dividing = (size for size in range(_LONG_SIGNAL, _FRAME_SIDE, -1) if length % size == 0)
    size = round(rate) if 2 <= rate <= length / 2 else next(dividing, _LONG_SIGNAL)
    return Answer(f"each window of {size:,} samples", {"window": size})


def _rate(case: Case) -> float:
    """Samples a second, by the attributes of the anchor or a group above it; 0 if unknown."""
    path = case.anchor.path
    for depth in range(len(path), -1, -1):
        for name, value in case.tree.attributes.get(path[:depth], {}).items():
            number = np.ravel(value)
            if number.shape == (1,) and number.dtype.kind in "iuf" and 0 < number[0] < np.inf:
                if _RATE.fullmatch(name):
                    return float(number[0])
                if _SPACING.fullmatch(name):
                    return 1 / float(number[0])
    return 0


def _is_frame(case: Case) -> bool:
    shape, path = case.anchor.shape, case.anchor.path
    marks = (text(case.tree.attribute(path, name)) for name in ("interpretation", "IMAGE_VERSION"))
    if len(shape) == 3 and shape[2] in (3, 4) and case.anchor.elements[0].dtype == np.uint8:
        shape = shape[:2]  # one colour picture
    if len(shape) != 2:
        return False
    like_a_frame = min(shape) >= _FRAME_SIDE and max(shape) <= _FRAME_ASPECT * min(shape)
    return like_a_frame or any(mark in ("image", "1.2") for mark in marks)
