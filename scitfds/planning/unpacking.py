"""--unpack: the same files, with arrays of physical values and of times from one origin."""

import collections
import contextlib
import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from scitfds.errors import SourceError
from scitfds.formats.attributes import Attributes, text
from scitfds.formats.contents import Array, Contents, Element, along
from scitfds.formats.exact import InexactError, cast_exactly
from scitfds.formats.hdf5.blocks import block_ranges
from scitfds.planning import names
from scitfds.planning.read.packing import Clock, Packing, Retimed, Unpacked
from scitfds.support.nests import KeyPath, joined

PACKING = ("scale_factor", "add_offset", "_Unsigned", "_FillValue", "missing_value")
_LIMITS = ("valid_range", "valid_min", "valid_max")
_SECOND = 10**9
_TICKS = {"seconds": _SECOND, "milliseconds": 10**6, "microseconds": 10**3, "nanoseconds": 1}
_UNITS = {
    "weeks?": 7 * 86400 * _SECOND,
    "days?|d": 86400 * _SECOND,
    "hours?|hrs?|h": 3600 * _SECOND,
    "minutes?|mins?": 60 * _SECOND,
    "seconds?|secs?|s": _SECOND,
    "millisec(ond)?s?|msecs?|ms": 10**6,
    "microsec(ond)?s?|us": 10**3,
    "nanosec(ond)?s?|ns": 1,
}
_SINCE = re.compile(
    r"(?P<unit>\w+) +since +(?P<year>-?\d{1,6})-(?P<month>\d\d?)-(?P<day>\d\d?)"
    r"(?:(?:T| +)(?P<hour>\d\d?)(?::(?P<minute>\d\d?)(?::(?P<second>\d\d?)"
    r"(?:\.(?P<fraction>\d{0,9})0*)?)?)?)?"
    r" *(?:Z|UTC|GMT)? *(?:(?P<sign>[-+]|(?<= ))(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?",
    re.IGNORECASE,
)
_GREGORIAN = "proleptic_gregorian"


def unpacked(files: Mapping[str, Contents]) -> tuple[dict[str, Contents], list[str]]:
    """With notices of what was done. An array has one type in all files, and times one unit."""
    each = {name: _File(contents) for name, contents in files.items()}
    types: dict[KeyPath, np.dtype] = {}
    for file in each.values():
        for array, packing in file.packings.items():
            if array not in file.clocks and any(key in file.said(array) for key in PACKING):
                types[array.path] = np.result_type(packing.dtype, types.get(array.path, bool))
    for array, packing in (item for file in each.values() for item in file.packings.items()):
        if array.path in types:
            types[array.path] = np.result_type(packing.dtype, types[array.path])
    unit = _common_unit(each.values())
    by_type = collections.defaultdict(list)
    for path, dtype in types.items():
        by_type[dtype.name].append(path)
    notices = [
        f"Unpacked {names.listed(some)} to {name}"
        + ", with NaN for fill values" * ("f" in name)
        + "."
        for name, some in by_type.items()
    ]
    if times := dict.fromkeys(array.path for file in each.values() for array in file.clocks):
        notices.append(f"The times in {names.listed(times)} are int64 {unit} since 1970-01-01.")
    notices += dict.fromkeys(notice for file in each.values() for notice in file.notices)
    done = {name: file.unpacked(types, unit) for name, file in each.items()}
    return done, notices or ["--unpack found no packing, fill values or time origins."]


class _File:
    def __init__(self, contents: Contents) -> None:
        self.contents, self.problems = contents, dict(contents.problems)
        self.packings: dict[Array, Packing] = {}
        self.clocks: dict[Array, Clock] = {}
        self.notices: list[str] = []
        # The edges of a time's cells are counted as it is.
        self._bounded = {
            (*path[:-1], text(some.get(key))): {
                k: some[k] for k in ("units", "calendar") if k in some
            }
            for path, some in contents.attributes.items()
            for key in ("bounds", "climatology")
            if " since " in text(some.get("units"))
        }
        for array in contents.arrays:
            element = array.elements[0]
            if array.is_numbers and element.dtype.kind != "c" and not element.units:
                try:
                    self.packings[array] = _packing(element.dtype, self.said(array))
                except InexactError as error:
                    cause = f"'{joined(array.path)}' cannot be unpacked: {error}"
                    remedy = "Mend the attribute, drop --unpack, or --skip the array."
                    self.problems[array.path] = SourceError(contents.path, cause, remedy)
                else:
                    self._find_clock(array)

    def said(self, array: Array) -> Attributes:
        return self._bounded.get(array.path, {}) | self.contents.attributes.get(array.path, {})

    def _find_clock(self, array: Array) -> None:
        if " since " not in (units := text(self.said(array).get("units")).strip()).lower():
            return
        try:
            self.clocks[array] = Clock(self.packings[array], *_parse(units, self._calendar(array)))
        except ValueError as error:
            self.notices.append(f"'{joined(array.path)}' keeps its '{units}': {error}.")

    def _calendar(self, array: Array) -> str:
        return text(self.said(array).get("calendar")).strip().lower() or "standard"

    def times(self) -> Iterator[tuple[Array, Clock, np.ndarray]]:
        """The known counts of each array of times, a block at a time."""
        for array, clock in self.clocks.items():
            rows = array.shape[0] if array.ndim else 1
            with self.contents.open() as reader:
                for some in block_ranges([(array.nbytes // max(1, rows), 1)], 0, rows):
                    (stored,) = reader.read(array, *along(0, *some)[: array.ndim])
                    counts, missing = clock.counts(np.ravel(stored))
                    yield array, clock, counts[~missing]

    def unpacked(self, types: Mapping[KeyPath, np.dtype], unit: str) -> Contents:
        arrays, attributes = [], dict(self.contents.attributes)
        for array in self.contents.arrays:
            said, packing = self.said(array), self.packings.get(array)
            kept = {key: value for key, value in said.items() if key not in PACKING}
            key: Retimed | Unpacked
            if array in self.clocks:
                key, dtype = Retimed(array, self.clocks[array], _TICKS[unit]), np.dtype(np.int64)
                calendar = re.sub("^(standard|gregorian)$", _GREGORIAN, self._calendar(array))
                kept = {k: v for k, v in kept.items() if k not in (*_LIMITS, "actual_range")}
                kept |= {"units": f"{unit} since 1970-01-01", "calendar": calendar}
            elif packing and array.path in types:
                key, dtype = Unpacked(array, packing), types[array.path]
                for name in kept.keys() & _LIMITS:
                    # Limits of the packed type are packed too.
                    if (limits := np.asarray(kept[name])).dtype.kind == array.elements[
                        0
                    ].dtype.kind:
                        kept[name] = dataclasses.replace(packing, fills=()).unpack(limits)
            else:
                arrays.append(array)
                continue
            arrays.append(dataclasses.replace(array, key=key, elements=(Element((), dtype),)))
            attributes[array.path] = kept
        return dataclasses.replace(
            self.contents, arrays=arrays, attributes=attributes, problems=self.problems
        )


def _packing(stored: np.dtype, said: Attributes) -> Packing:
    def numbers(key: str) -> np.ndarray:
        values = np.ravel(said.get(key, []))  # type: ignore[arg-type]
        if values.dtype.kind not in "iuf":
            try:
                return np.array([float(text(value)) for value in values])
            except ValueError:
                raise InexactError(f"its {key} is no number") from None
        return values

    def factor(key: str) -> np.generic | None:
        if len(values := numbers(key)) > 1 or not np.all(np.isfinite(values)):
            raise InexactError(f"its {key} is not one finite number")
        return values[0] if len(values) else None

    sign = {"true": "u", "false": "i"}.get(text(said.get("_Unsigned")).lower(), stored.kind)
    packed = np.dtype(f"{sign}{stored.itemsize}") if stored.kind in "iu" else stored
    fills: list[np.generic] = []
    for fill in (*numbers("_FillValue"), *numbers("missing_value")):
        # A fill value that the type cannot hold marks nothing. Floats are rounded, as when stored.
        for spelling in (stored, packed):
            with contextlib.suppress(InexactError), np.errstate(over="ignore"):
                value = fill if stored.kind == "f" else cast_exactly(fill, spelling)
                fills.extend(np.ravel(value).astype(packed))
    return Packing(packed, tuple(fills), factor("scale_factor"), factor("add_offset"))


def _parse(units: str, calendar: str) -> tuple[int, int]:
    """The unit and the origin in nanoseconds. cftime's parser passes over zones such as -6:00."""
    import cftime

    if not (found := _SINCE.fullmatch(units)):
        raise ValueError("that is not the CF form of an origin")
    lengths = [n for pattern, n in _UNITS.items() if re.fullmatch(pattern, found["unit"].lower())]
    if not lengths:
        raise ValueError("its unit has no fixed length")
    year, month, day, hour, minute, second, hours, minutes = (
        int(found[key] or 0) for key in found.groupdict() if key not in ("unit", "fraction", "sign")
    )
    first, last = (
        cftime.datetime(*d, calendar=calendar) for d in ((1970, 1, 1), (year, month, day))
    )
    zone = (hours * 60 + minutes) * (-1 if found["sign"] == "-" else 1)
    seconds = (((last - first).days * 24 + hour) * 60 + minute - zone) * 60 + second
    return lengths[0], seconds * _SECOND + int((found["fraction"] or "").ljust(9, "0"))


def _common_unit(files: Iterable[_File]) -> str:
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
