"""The cases in which rows along one axis are not clearly what the user wants."""

import collections
import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from scitfds.formats.contents import Array, Contents, absolute, largest, total_bytes
from scitfds.planning import names
from scitfds.planning.choices import EACH_ARRAY, STACKED, WHOLE_FILE, Alternative, Ambiguity
from scitfds.planning.propose import ragged_offers
from scitfds.planning.propose.frames import FRAME_SIDE, is_frame
from scitfds.planning.propose.metadata import LABEL, SHORT, TINY, is_minor, is_name_list
from scitfds.planning.propose.offsets import long_side
from scitfds.planning.propose.transitions import is_an_agents
from scitfds.support.nests import joined

_LONG_SIGNAL = 1024
_MOST_CHANNELS = 256
_MOST_LENGTHS_OFFERED = 4
_MOST_ARRAYS_NAMED = 3

RECORD_AXIS = re.compile(
    r"t|(.*_)?n?(time|date|day|month|year|step|frame|sample|example|record|event|obs|observation"
    r"|station|profile|trajectory|batch|index)s?(_.*|[0-9]*)",
    re.IGNORECASE,
)
SPACE_AXIS = re.compile(
    r"(.*_)?n?([xyzijk]|r?lat|latitude|r?lon|longitude|p?lev|level|depth|height|altitude|row|col"
    r"|column|line|scanline|scan|pixel|band|north|east)s?(_.*|[0-9]*)",
    re.IGNORECASE,
)
CHANNEL_AXIS = re.compile(r"(.*_)?n?bands?(_.*|[0-9]*)", re.IGNORECASE)
_RATE = re.compile(r"(sampl(e|ing)_?)(rate|freq|frequency)|fs|sfreq|rate", re.I)
_SPACING = re.compile(r"xspacing|dt|delta_?t|sampl(e|ing)_?(interval|period)", re.I)


class Candidate:
    """Rows along `axis` of `main`, which would make `features` of some of `arrays`."""

    def __init__(
        self, contents: Contents, arrays: list[Array], main: Array, axis: int, features: list[Array]
    ) -> None:
        self.contents, self.arrays, self.features = contents, arrays, features
        self.main, self.axis = main, axis
        taken = {array.identity for array in features}
        self._length, self._dim = main.shape[self.axis], main.dimension(self.axis)
        self._rest = [array for array in self.arrays if array.identity not in taken]
        self._subject = f"'{joined(main.name)}' {main.shape}"
        # Nothing of another shape, such as a label, confirms that the rows are examples.
        self._is_alone = all(a.is_coordinate or a.shape == main.shape for a in self.features)

    def describe(self, window: int | None) -> str:
        dim, axis = self._dim, self.axis
        along = f"along '{dim}' in" if dim else f"along axis {axis} of" if axis else "of"
        unit = "row" if along == "of" else "step"
        if window:
            return f"a window of {window:,} {unit}s {along} {_called([self.main])}"
        return f"one {unit} {along} {_called(self.features)}"

    def _ambiguity(self, cause: str, *alternatives: Alternative) -> Ambiguity:
        return Ambiguity(self.contents.path, cause, alternatives)

    def check_lengths(self, per: str | None, window: int | None) -> None:
        """Stops at arrays of another length that an index links in, or that are no metadata."""
        self._check_dimension()
        competing, indexed = self._competing(), []
        if self._rest and not window:
            targets = [*self.features, *competing]
            indexed = ragged_offers.alternatives(self.contents, self.arrays, targets)
        if not indexed and not per:
            self._check_whole()
        if not indexed and not competing:
            return
        windows = [] if indexed or per or window else self._windows(competing)
        by_length = collections.defaultdict(list)
        for array in dict.fromkeys([*competing, *self._keyed_tables(competing)]):
            by_length[array.length, array.span()].append(array)
        tables = (some for some in by_length.values() if some[0].whole is None)
        ranked = sorted(tables, key=total_bytes, reverse=True)
        offered = [self.main, *map(largest, ranked)][:_MOST_LENGTHS_OFFERED]
        lengths = ", ".join(f"{array.length:,} in '{joined(array.name)}'" for array in offered)
        cause = f"its arrays have different numbers of rows ({lengths})"
        if len({array.length for array in offered}) == 1:
            cause = f"its arrays lie along different axes, which are as long by chance ({lengths})"
        if len(offered) == 1 and competing:
            cause = f"it also holds {names.listed(array.name for array in competing)}"
        if indexed:
            cause = "offsets, counts or ids tie arrays of different lengths together"
        ways = [*indexed, *windows, *self._as_episode(competing), *self._other_axes()]
        # Beside an index, the 2 of (2, E) and the 3 of (3, N) are no rows.
        for array in (a for a in offered if not (indexed and a.length <= 3 and long_side(a))):
            meaning = f"only the arrays of {array.length:,} rows"
            ways.append(Alternative(meaning, {"rows_of": absolute(array.name)}))
        one_schema = len({array.schema for array in (*self.features, *competing)}) == 1
        if one_schema:
            ways.append(EACH_ARRAY)
        if one_schema or per == "row":
            ways.append(STACKED)
        raise self._ambiguity(cause, *ways, WHOLE_FILE)

    def _as_episode(self, competing: Sequence[Array]) -> Iterator[Alternative]:
        near = [array for array in competing if abs(array.length - self._length) == 1]
        is_marked = any(array.span() for array in self.arrays)  # AnnData has an `obs` too
        if near and not is_marked and any(map(is_an_agents, [*self.features, *near])):
            yield Alternative("each step of a file, with the next", {"per": "file", "steps": True})

    def _check_whole(self) -> None:
        """The parts of an object that has no index, such as a sparse matrix in COO form."""
        if self.main.whole is not None:
            name = joined(self.main.whole) or self.contents.path.name
            cause = f"'{name}' is one object, such as a sparse matrix, whose parts have no rows"
            entries = Alternative("each stored entry", {"rows_of": absolute(self.main.name)})
            ways = [WHOLE_FILE, entries] if len(self.features) > 1 else [WHOLE_FILE]
            raise self._ambiguity(cause, *ways)

    def _keyed_tables(self, competing: Sequence[Array]) -> list[Array]:
        """A column of ids with others of its length, in a group of their own, is a table."""
        taken = {array.name[:-1] for array in competing}
        rest = [a for a in self._rest if a.name[:-1] not in taken and not a.span()]
        columns = collections.Counter((array.name[:-1], array.length) for array in rest)
        ids = (a for a in rest if a.ndim == 1 < len(a.name) and a.name[-1].lower() == "id")
        return [array for array in ids if columns[array.name[:-1], array.length] > 1]

    def _check_dimension(self) -> None:
        """netCDF lets the variables of an unlimited dimension be written to different lengths."""
        along = [a for a in self.arrays if self._dim and self._dim in a.dimensions and a.size]
        along.sort(key=lambda array: (not array.is_coordinate, array.nbytes))
        by_length = {array.shape[array.dims.index(self._dim)]: array for array in along}
        if len(by_length) < 2:
            return
        offered = sorted(by_length.items(), reverse=True)[:_MOST_LENGTHS_OFFERED]
        lengths = ", ".join(f"{length:,} in '{joined(array.name)}'" for length, array in offered)
        ways = (
            Alternative(
                f"only the variables with {length:,} steps",
                {"rows_of": absolute(array.name), "axis": self._dim},
            )
            for length, array in offered
        )
        cause = f"its variables have different numbers of steps along '{self._dim}' ({lengths})"
        raise self._ambiguity(cause, *ways, WHOLE_FILE)

    def _competing(self) -> list[Array]:
        """The arrays of other lengths whose rows might be the examples."""
        main_bytes, rows = total_bytes(self.features), self._length
        shapes = {
            tuple(n for place, n in enumerate(array.shape) if n != 1 and (n != rows or place))
            for array in self.features
        }
        # Arrays of these shapes describe an example's axes: wavelengths, a mask, a mean.
        inner = {s[a:b] for s in shapes for a in range(len(s)) for b in range(a + 1, len(s) + 1)}

        def describes_axes(array: Array) -> bool:
            if self.main.whole is not None:  # the axes of a part are not those of its object
                return bool(array.span())
            shape = tuple(n for n in array.shape if n != 1)
            is_names = is_name_list(array, strictly=True)
            return array.is_coordinate or shape in inner or is_names or not (array.size and shape)

        span = self.main.span(self.axis)
        of_these_rows = {
            array.divides.items
            for array in self._rest
            if array.divides and array.divides.rows == span
            if array.length - (array.divides.form == "bounds") == rows
        }
        rest = [a for a in self._rest if a.whole is not None or not describes_axes(a)]
        columns = collections.Counter(array.length for array in rest if array.span() == span)

        def competes(array: Array) -> bool:
            length = array.length
            if array.span() != span:  # the format says what it is, whatever its length
                # Beside one part of an object, any ordinary rows are as good a reading.
                is_rival = self.main.whole is not None and not array.span()
                is_large = not (is_name_list(array) or is_minor(array, main_bytes))
                return is_rival or is_large or array.span() in of_these_rows
            # Short arrays that would each be metadata may together be a table.
            if columns[length] > 1 and length > max(rows, TINY // 4) and rows > 1:
                return True
            if is_name_list(array):
                return False
            near = length > TINY // 2 and 0.8 <= length / max(rows, 1) <= 1.25
            is_labels = not array.is_text and LABEL.fullmatch(array.name[-1]) and length > TINY
            is_long = length > max(SHORT, rows // 10)
            return bool(near or is_labels or is_long or not is_minor(array, main_bytes))

        return list(filter(competes, rest))

    def check_shape(self) -> str:
        """Stops at a frame, a scene, a long signal or another axis. Returns a notice, if any."""
        main, subject, dim = self.main, self._subject, self._dim
        rows = Alternative(f"each of its {self._length:,} rows", {"per": "row"})
        if self._is_space_axis() and main.ndim > 1:
            what = "holds its channels" if CHANNEL_AXIS.fullmatch(dim) else "is an axis of space"
            cause = f"{subject} is one scene: '{dim}' {what}"
            raise self._ambiguity(cause, WHOLE_FILE, rows)
        if dim and (self.axis in main.unlimited or RECORD_AXIS.fullmatch(dim)):
            return ""
        if {array.name[-1] for array in self.features} >= {"row", "col", "data"}:
            cause = "it holds a sparse matrix, as rows, columns and values"
            raise self._ambiguity(cause, WHOLE_FILE, rows._replace(meaning="each stored entry"))
        if not self._is_alone or not main.is_numbers:
            return ""
        if along := list(self._other_axes()):
            cause = f"other arrays are as long as axis {along[0].changes['axis']} of {subject}"
            raise self._ambiguity(cause, *along, rows, WHOLE_FILE)
        self._check_signal(rows)
        if is_frame(self.contents, main):
            raise self._ambiguity(f"{subject} may be one frame, or a table", WHOLE_FILE, rows)
        if main.ndim == 1:
            return ""
        return (
            f"Took each of the {self._length:,} slices of {subject} as one example. If the whole "
            "file is one example, add --per file; for another axis, --axis N."
        )

    def _is_space_axis(self) -> bool:
        dim, path, marks = self._dim, self.main.path, self.contents.marks
        marked = marks.axes.get((*path[:-1], dim))
        # In NeXus, a first axis called x is the motor of a scan.
        if not dim or marked == "T" or RECORD_AXIS.fullmatch(dim) or path in marks.signals:
            return False
        return marked in ("X", "Y", "Z") or bool(SPACE_AXIS.fullmatch(dim))

    def _other_axes(self) -> Iterator[Alternative]:
        """Axes of `main` that labels, or other arrays with examples last, are as long as."""
        shape, axes = self.main.shape, set[int]()
        for array in (array for array in self._rest if self._is_alone and not array.span()):
            is_labels, count = LABEL.fullmatch(array.name[-1]), math.prod(array.shape)
            length = max(array.shape) if count in array.shape else array.shape[-1]
            stands_out = is_labels or length > max(shape[:-1], default=0)
            # Integers in another branch of the file, such as a table's ids, only happen to fit.
            is_near = self.main.name[: len(array.name) - 1] == array.name[:-1]
            if length == count and (is_labels or (is_near and array.elements[0].is_integer)):
                fitting = (axis for axis, n in enumerate(shape) if n == length > 2)
                axes.update(() if array.is_coordinate else fitting)
            elif array.ndim > 1 and length == shape[-1] and stands_out:
                axes.add(len(shape) - 1)
        for axis in sorted(axes - {self.axis}):
            yield Alternative(f"each step along axis {axis}", {"axis": axis})

    def _check_signal(self, rows: Alternative) -> None:
        shape, length, rate = self.main.shape, self._length, self._sampling_rate()
        channels = sum(not array.is_coordinate for array in self.features)
        if math.prod(shape) == length >= _LONG_SIGNAL and (channels == 1 or rate):
            slower = [array for array in self._rest if is_slower_signal(array, length)]
            windows = self._windows(slower) or [_window(rate, length)]
            # Single samples are no examples of a signal whose sampling the file describes.
            singly = [] if slower or rate else [rows]
            cause = f"{self._subject} is one long signal"
            raise self._ambiguity(cause, *windows, WHOLE_FILE, *singly)
        wide = len(shape) == 2 and not self.axis and shape[1] >= _LONG_SIGNAL * max(shape[0], 8)
        if wide and shape[0] <= _MOST_CHANNELS:
            meaning, changes = _window(rate, shape[1])
            across = Alternative(f"{meaning} of all rows", {"axis": 1, **changes})
            cause = f"{self._subject} may be the channels of one long signal"
            raise self._ambiguity(cause, across, rows, WHOLE_FILE)

    def _windows(self, others: Sequence[Array]) -> list[Alternative]:
        """One window for each sample of the slowest signal among `others`."""
        slower = {array.length: array for array in others if is_slower_signal(array, self._length)}
        if not slower or self.main.ndim != 1 or self._length < _LONG_SIGNAL:
            return []
        size, name = self._length // min(slower), joined(slower[min(slower)].name)
        meaning = f"each window of {size:,} samples, with its '{name}'"
        return [Alternative(meaning, {"window": size})]

    def _sampling_rate(self) -> float:
        """Samples a second, by the attributes of `main` or a group above it; 0 if unknown."""
        path = self.main.path
        for depth in range(len(path), -1, -1):
            for name, value in self.contents.attributes.get(path[:depth], {}).items():
                number = np.asarray(value).ravel()
                if number.shape == (1,) and number.dtype.kind in "iuf" and 0 < number[0] < np.inf:
                    if _RATE.fullmatch(name):
                        return float(number[0])
                    if _SPACING.fullmatch(name):
                        return 1 / float(number[0])
        return 0


def is_slower_signal(array: Array, length: int) -> bool:
    fits = TINY // 2 <= array.length < length and length % array.length == 0 and not array.span()
    return fits and array.is_numbers and math.prod(array.shape) == array.length


def _window(rate: float, length: int) -> Alternative:
    """A second's worth, or else a size near 1,024 that divides the signal if one does."""
    dividing = (size for size in range(_LONG_SIGNAL, FRAME_SIDE, -1) if length % size == 0)
    size = round(rate) if 2 <= rate <= length / 2 else next(dividing, _LONG_SIGNAL)
    return Alternative(f"each window of {size:,} samples", {"window": size})


def _called(arrays: Sequence[Array]) -> str:
    if len(arrays) <= _MOST_ARRAYS_NAMED:
        return names.listed(array.name for array in arrays)
    group = joined(names.common_group(array.name for array in arrays))
    return f"{len(arrays):,} arrays" + (f" in '{group}'" if group else "")
