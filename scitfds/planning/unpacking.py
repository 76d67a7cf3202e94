"""The same files, with arrays of physical values and, for --unpack, of times from one origin."""

import collections
import contextlib
import dataclasses
import functools
import json
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.attributes import Attributes, attribute_as_json, text
from scitfds.formats.blocks import block_ranges
from scitfds.formats.contents import Array, Contents, along
from scitfds.formats.exact import InexactError, cast_exactly
from scitfds.planning import names
from scitfds.planning.read.packing import Clock, Packing, Retimed, Unpacked
from scitfds.storage.meaning.description import CF_FILLS, CF_SCALING
from scitfds.storage.meaning.times import Moment
from scitfds.support.cf_time import SECOND, TimeUnits, calendar_name
from scitfds.support.nests import KeyPath, joined

_PACKING = (*CF_SCALING, *CF_FILLS)
_LIMITS = ("valid_range", "valid_min", "valid_max")
_TICKS = {"seconds": SECOND, "milliseconds": 10**6, "microseconds": 10**3, "nanoseconds": 1}
_FLOAT64 = np.dtype(np.float64)


def unpacked(
    files: Mapping[str, Contents],
    fully: bool,
    kinds: Sequence[Iterable[str]],
    retimed: bool = False,
) -> tuple[dict[str, Contents], list[str]]:
    """With notices of what was done. An array has one type in all files, and times one unit.

    `fully` is --unpack: it moves times too, and makes floats of integers that have a fill value.
    `retimed` moves only the times.
    `kinds` has the files of each kind for --beside, where one name is not one feature.
    """
    each = {name: _Unpacker(contents, fully, fully or retimed) for name, contents in files.items()}
    for kind in kinds or [files]:
        _settle_types([each[name] for name in kind])
    unit = _common_unit(each.values())
    by_type = collections.defaultdict[str, dict[KeyPath, None]](dict)
    for file in each.values():
        for array, dtype in file.types.items():
            if file.is_said_to_be_packed(array):
                by_type[dtype.name][array.path] = None
    notices = []
    for name, some in by_type.items():
        fills = ", with NaN for fill values" if "float" in name else ""
        notices.append(f"Unpacked {names.listed(some)} to {name}{fills}.")
    if notices and not fully:
        notices.append("To keep the stored numbers, add --raw.")
    if times := dict.fromkeys(array.path for file in each.values() for array in file.clocks):
        notices.append(f"The times in {names.listed(times)} are int64 {unit} since 1970-01-01.")
    notices += dict.fromkeys(notice for file in each.values() for notice in file.notices)
    if fully and not notices:
        notices.append("--unpack found no packing, fill values or time origins.")
    return {name: file.unpacked(unit) for name, file in each.items()}, notices


class _Unpacker:
    def __init__(self, contents: Contents, fully: bool, retimed: bool) -> None:
        self.contents, self.problems, self._fully = contents, dict(contents.problems), fully
        self._is_retimed = retimed
        self.packings: dict[Array, Packing] = {}
        self.types: dict[Array, np.dtype] = {}  # of those that are unpacked, but for times
        self.clocks: dict[Array, Clock] = {}
        self.notices: list[str] = []
        self._inherited = {path: _shared(some) for path, some in contents.pieces.items()}
        # The edges of a time's cells are counted as it is.
        for path, some in contents.attributes.items() if retimed else ():
            for key in ("bounds", "climatology") if " since " in text(some.get("units")) else ():
                counted: Attributes = {k: some[k] for k in ("units", "calendar") if k in some}
                self._inherited.setdefault((*path[:-1], text(some.get(key))), {}).update(counted)
        for array in contents.arrays:
            if (self.said(array) or array.path in contents.default_fills) and not array.is_text:
                self._find_packing(array)

    def said(self, array: Array) -> Attributes:
        said = self._inherited.get(array.path, {}) | self.contents.attributes.get(array.path, {})
        if self._fully and array.is_image and "nodata" in said:
            said["_FillValue"] = said.pop("nodata")
        return said

    def is_said_to_be_packed(self, array: Array) -> bool:
        """xarray gives every float a fill value of NaN, which changes nothing."""
        said, packing = self.said(array), self.packings.get(array)
        is_changed = packing and not packing.leaves_alone(array.elements[0].dtype)
        return bool(is_changed) and any(key in said for key in _PACKING)

    def _find_packing(self, array: Array) -> None:
        said, default = self.said(array), self.contents.default_fills.get(array.path)
        try:
            if not _is_real(array):
                return _check_not_scaled(array, said)
            packing = _packing(array.elements[0].dtype, said, default)
            packing = _shifted(packing) if array.path in self.contents.marks.shifted else packing
        except InexactError as error:
            cause = f"'{joined(array.path)}' cannot be unpacked: {error}"
            remedy = "Mend the attribute, keep the stored numbers with --raw, or --skip the array."
            self.problems[array.path] = SourceError(self.contents.path, cause, remedy)
            return
        self.packings[array] = packing
        units = text(said.get("units")).strip() if self._is_retimed and array.is_numbers else ""
        if " since " in units.lower():
            try:
                self.clocks[array] = Clock(packing, *_origin(units, self._calendar(array)))
                return
            except ValueError as error:
                self.notices.append(f"'{joined(array.path)}' keeps its '{units}': {error}.")
        has_fill = any(key in said for key in CF_FILLS)
        if packing.packed.kind == "f" and (has_fill or packing.fills):
            self.types[array] = np.result_type(packing.dtype, np.float32)
        elif packing.is_scaled or (self._fully and has_fill):
            self.types[array] = packing.dtype
        elif "_Unsigned" in said or packing.is_shifted:
            self.types[array] = packing.packed

    def _calendar(self, array: Array) -> str:
        return calendar_name(text(self.said(array).get("calendar")))

    def times(self) -> Iterator[tuple[Array, Clock, np.ndarray]]:
        """The known counts of each array of times, a block at a time."""
        for array, clock in self.clocks.items():
            rows = array.shape[0] if array.ndim else 1
            with self.contents.open() as reader:
                for some in block_ranges([(array.nbytes // max(1, rows), 1)], 0, rows):
                    (stored,) = reader.read(array, *along(0, *some)[: array.ndim])
                    counts, missing = clock.counts(np.ravel(stored))
                    yield array, clock, counts[~missing]

    def packing_of(self, array: Array) -> Packing:
        return self.packings.get(array) or Packing(array.elements[0].dtype, (), None, None)

    def unpacked(self, unit: str) -> Contents:
        arrays, attributes = [], dict(self.contents.attributes)
        defaults = dict(self.contents.default_fills)
        for array in self.contents.arrays:
            if array in self.clocks:
                array, attributes[array.path] = self._retimed(array, unit)
                defaults.pop(array.path, None)
            elif array in self.types:
                default = defaults.pop(array.path, None)
                if default is not None and self.types[array].kind != "f":
                    defaults[array.path] = default.astype(self.packing_of(array).packed)
                array, attributes[array.path] = self._physical(array)
            elif self._inherited.get(array.path) and array in self.packings:
                attributes[array.path] = self.said(array)
            arrays.append(array)
        changes = {"attributes": attributes, "default_fills": defaults, "problems": self.problems}
        return dataclasses.replace(self.contents, arrays=arrays, **changes)  # type: ignore[arg-type]

    def _retimed(self, array: Array, unit: str) -> tuple[Array, Attributes]:
        outdated = (*_PACKING, *_LIMITS, "actual_range")
        kept = {key: value for key, value in self.said(array).items() if key not in outdated}
        calendar = self._calendar(array).replace("standard", "proleptic_gregorian")
        kept |= {"units": f"{unit} since 1970-01-01", "calendar": calendar}
        return _viewed(Retimed(array, self.clocks[array], _TICKS[unit]), np.dtype(np.int64)), kept

    def _physical(self, array: Array) -> tuple[Array, Attributes]:
        said, packing, dtype = self.said(array), self.packing_of(array), self.types[array]
        stored, unmasked = array.elements[0].dtype, dataclasses.replace(packing, fills=())
        kept = {key: value for key, value in said.items() if key not in _PACKING}
        if packing.is_shifted:
            del kept["BZERO"]
        for name in kept.keys() & _LIMITS:
            # Limits of the packed type are packed too.
            if (limits := np.asarray(kept[name])).dtype.kind == stored.kind:
                kept[name] = unmasked.unpack(limits)
        if dtype.kind != "f":  # it has no NaN, so its fill values stay, with their sign mended
            for key in (key for key in CF_FILLS if key in said):
                fills = _fills(stored, packing.packed, _numbers(said, key))
                kept[key] = np.array(packing.fills if packing.is_shifted else fills)
            packing = unmasked
        if dtype == stored and packing.leaves_alone(stored):
            return array, kept
        return _viewed(Unpacked(array, packing), dtype), kept


def _is_real(array: Array) -> bool:
    """Each of its items may be several numbers, as in rows of varying length."""
    element = array.elements[0]
    return element.dtype.kind in "iuf" and not (element.path or element.enum or element.units)


def _check_not_scaled(array: Array, said: Attributes) -> None:
    for key, neutral in (("scale_factor", 1), ("add_offset", 0)):
        if any(value != neutral for value in _numbers(said, key)):
            raise InexactError(f"it is {array.summary}, but {key} is for plain real numbers")


def _viewed(view: Retimed | Unpacked, dtype: np.dtype) -> Array:
    element = dataclasses.replace(view.stored.elements[0], dtype=dtype, swapped=False)
    return dataclasses.replace(view.stored, key=view, elements=(element,))


def _shared(pieces: Mapping[str, Attributes]) -> Attributes:
    """The packing that all sources of a virtual dataset have, which HDF5 does not pass on."""
    first, *others = pieces.values()

    def plain(said: Attributes, key: str) -> str:
        return json.dumps(attribute_as_json(said.get(key)))

    keys = (key for key in _PACKING if key in first)
    return {k: first[k] for k in keys if all(plain(o, k) == plain(first, k) for o in others)}


def _settle_types(files: Sequence[_Unpacker]) -> None:
    """Arrays that may be one feature get one type, whether or not each of them is packed."""
    packed = [(file, array) for file in files for array in file.types]
    widened = {_namesake(a) for file, a in packed if file.packings[a].would_merge}
    types: dict[Hashable, np.dtype] = {}
    for file, array in packed:
        is_wide = file.packings[array].is_scaled and _namesake(array) in widened
        own, place = _FLOAT64 if is_wide else file.types[array], _place(array)
        types[place] = np.result_type(own, types.get(place, own))
    leaves = {array.path[-1] for _, array in packed}
    others = (
        (file, array)
        for file in files
        for array in file.contents.arrays
        if array.path[-1] in leaves and array not in file.clocks and _is_real(array)
    )
    alike = [(file, array, place) for file, array in others if (place := _place(array)) in types]
    for file, array, place in alike:
        packing = file.packing_of(array)
        own = packing.dtype if types[place].kind == "f" else packing.packed
        types[place] = np.result_type(own, types[place])
    for file, array, place in (*alike, *((file, a, _place(a)) for file, a in packed)):
        file.types[array] = types[place]


def _place(array: Array) -> Hashable:
    """Equal for one array in several files, splits or numbered groups."""
    return _unnumbered(array.path), array.ndim


@functools.lru_cache(maxsize=1024)
def _unnumbered(path: KeyPath) -> KeyPath:
    *groups, last = names.without_marker(path)[1]
    return *(re.sub("[0-9]+", "", group) for group in groups), last


def _namesake(array: Array) -> Hashable:
    return re.sub("[0-9]+", "", array.path[-1]), array.elements[0].dtype


def _numbers(said: Attributes, key: str) -> list[np.generic]:
    """Those of an attribute, which may be spelled as text."""
    if key not in said:
        return []
    values = np.ravel(said[key])  # type: ignore[arg-type]
    if values.dtype.kind in "iuf":
        return list(values)
    try:
        return [np.float64(text(value)) for value in values]
    except ValueError:
        if key in CF_FILLS:  # a word such as "none" equals no number
            return []
        raise InexactError(f"its {key} is no number") from None


def _fills(stored: np.dtype, packed: np.dtype, given: Iterable[np.generic]) -> list[np.generic]:
    """One that the type cannot hold marks nothing. Floats are rounded, as when stored."""
    fills: dict[np.generic, None] = {}
    for fill in given:
        for spelling in {stored, packed}:
            with contextlib.suppress(InexactError), np.errstate(over="ignore"):
                value = fill if stored.kind == "f" else cast_exactly(fill, spelling)
                fills.update(dict.fromkeys(np.ravel(value).astype(packed)))
    return [fill for fill in fills if not np.isnan(fill)]


def _packing(stored: np.dtype, said: Attributes, default: np.generic | None) -> Packing:
    def factor(key: str) -> np.generic | None:
        if len(values := _numbers(said, key)) > 1 or not np.all(np.isfinite(values)):
            raise InexactError(f"its {key} is not one finite number")
        return values[0] if values else None

    sign = {"true": "u", "false": "i"}.get(text(said.get("_Unsigned")).lower(), stored.kind)
    packed = np.dtype(f"{sign}{stored.itemsize}") if stored.kind in "iu" else stored
    given = [fill for key in CF_FILLS for fill in _numbers(said, key)]
    if default is not None:
        given.append(default)
    fills = tuple(_fills(stored, packed, given))
    return Packing(packed, fills, factor("scale_factor"), factor("add_offset"))


def _shifted(packing: Packing) -> Packing:
    stored = packing.packed
    other = np.dtype(f"{'i' if stored.kind == 'u' else 'u'}{stored.itemsize}")
    moved = dataclasses.replace(packing, packed=other, is_shifted=True)
    return dataclasses.replace(moved, fills=tuple(moved.signed(np.array(packing.fills, stored))))


def _origin(units: str, calendar: str) -> tuple[int, int]:
    """The unit, and the origin after the start of 1970, in nanoseconds."""
    counted = TimeUnits.parse(units)
    return counted.unit, Moment(counted.date, counted.time_of_day).since_1970(calendar)


def _common_unit(files: Iterable[_Unpacker]) -> str:
    """The coarsest in which every time is whole, or else the finest in which all fit."""
    possible, whole = dict(_TICKS), set(_TICKS)
    for file in files:
        for array, clock, counts in file.times():
            ends = [counts.min().item(), counts.max().item()] if counts.size else []
            reach = max((abs(end * clock.unit + clock.origin) for end in ends), default=0)
            for unit, tick in list(possible.items()):
                if clock.unit % tick or clock.origin % tick or reach / tick >= 0.999 * 2**63:
                    del possible[unit]
                elif not clock.is_whole(counts, tick):
                    whole.discard(unit)
            if not possible:
                cause = f"the times in '{joined(array.path)}' do not fit 64 bits from 1970"
                raise SourceError(
                    file.contents.path, cause, "Check its fill value, or drop --unpack."
                )
    return next((unit for unit in possible if unit in whole), list(possible)[-1])
