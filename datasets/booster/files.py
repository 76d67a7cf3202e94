"""The layouts of Booster files: which to use, and where each device and its times are."""

import dataclasses
import json
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from scitfds import hdf5
from scitfds.errors import SourceError
from scitfds.formats.csv import CsvOptions, open_csv
from scitfds.formats.exact import InexactError, cast_exactly
from scitfds.formats.hdf5.files import is_synthetic
from scitfds.formats.pandas.store import frame_keys, open_frame
from scitfds.formats.tables import Table, flat_blocks, listed
from scitfds.support.nests import flatten
from scitfds.support.types import NOT_A_TIME

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_LAST_SECOND = 2**63 // 10**9 - 86400
_COPY_NAME = re.compile(r"(.*?)(?:\.h5|\.hdf5?)?(_processed)?\.(h5|hdf5?|csv|csv\.gz)", re.I)
_MOVE_IT = "Move it out of the source folder; `scitfds convert` takes other layouts."


@dataclasses.dataclass
class Stream:
    """Devices that share a column of times."""

    table: Table
    time: str
    columns: dict[str, str]  # by device
    is_aligned: bool  # a processed file's rows, not one device's samples

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Nanoseconds, and a matrix with a column for each device."""
        for columns in flat_blocks(self.table, 0, self.table.num_rows):
            block = {name: np.asarray(column) for name, column in columns.items()}
            try:
                values = [cast_exactly(block[name,], float) for name in self.columns.values()]
            except InexactError as error:
                raise SourceError(self.table.path, f"a reading of {error}", _MOVE_IT) from error
            yield self._nanoseconds(block[self.time,]), np.column_stack(values)

    def _nanoseconds(self, times: np.ndarray) -> np.ndarray:
        unit = _date_unit(self.table, self.time)
        known = times != NOT_A_TIME if unit else np.isfinite(times)
        scale = _NANOSECONDS[unit or "s"]
        times = np.where(known, times, 0)
        if (np.abs(times) > _LAST_SECOND * (10**9 // scale)).any():
            largest = np.abs(times).max()
            cause = f"'{self.time}' holds {largest}, which is not a Unix time in seconds"
            raise SourceError(self.table.path, cause, "Write the times as seconds or as dates.")
        whole = np.floor(times) if times.dtype.kind == "f" else times
        # Samples fall into the bins that pandas gives them. Aligned rows get back the decimal
        # that was written: float64 cannot tell less than a microsecond at these dates.
        fraction = np.round((times - whole).astype(float), 6 if self.is_aligned else 9)
        counts = whole.astype(np.int64) * scale + np.rint(fraction * scale).astype(np.int64)
        return np.where(known, counts, NOT_A_TIME)


@dataclasses.dataclass
class Day:
    """One source file."""

    path: Path
    streams: list[Stream]
    synthetic: bool
    notices: list[str]

    @property
    def devices(self) -> list[str]:
        return [device for stream in self.streams for device in stream.columns]

    def streams_of(self, devices: Sequence[str]) -> list[Stream]:
        kept = (
            dataclasses.replace(s, columns={d: c for d, c in s.columns.items() if d in devices})
            for s in self.streams
        )
        streams = [stream for stream in kept if stream.columns]
        for stream in streams:
            fields = flatten(stream.table.fields)
            for name in (stream.time, *stream.columns.values()):
                if fields[name,].dtype.kind not in "biuf":
                    notices = stream.table.notices
                    why = "".join(f" ({n[:-1]})" for n in notices if f"'{name}' is" in n)
                    remedy = "Mend the file, or leave the device out with the option `devices`."
                    cause = f"'{name}' of {listed(list(stream.columns))} is not numbers or dates"
                    raise SourceError(self.path, cause + why, remedy)
        return streams


def copies(paths: Sequence[Path]) -> dict[Path, Path]:
    """For each file that its name marks as a copy, the nearer one to the source that is there."""
    families: dict[tuple[object, ...], list[tuple[tuple[bool, int], Path]]] = {}
    for path in paths:
        if match := _COPY_NAME.fullmatch(path.name):
            stem, suffix = match[1].replace(":", "_"), match[3].lower()
            # The grabber's names hold a time stamp, so they match across folders.
            folder = None if re.match(r"ML(Param)?Data_\d", stem) else path.parent
            rank = bool(match[2]), ("csv" in suffix) + ("gz" in suffix)
            families.setdefault((folder, stem), []).append((rank, path))
    ranked = ((min(family), *member) for family in families.values() for member in family)
    return {path: original for (best, original), rank, path in ranked if rank > best}


def open_day(path: Path) -> Day | None:
    """None for a file of clock events."""
    if path.name.startswith("MLEventData"):
        return None
    tables: dict[str, Table]
    if re.search(r"\.csv(\.gz)?$", path.name, re.I):
        (table,) = open_csv([path], CsvOptions())
        tables, notices = {path.stem: table}, list(table.notices)
        synthetic = (path.parent / "SYNTHETIC.txt").exists()
    else:
        with hdf5.open_file(path) as file:
            keys, synthetic, notices = frame_keys(file), is_synthetic(file), []
        if keys and all(re.fullmatch(r"Event[0-9a-fA-F]{2}", key) for key in keys):
            return None
        tables = {key: open_frame(path, key, keep_index=True) for key in keys}
    streams = [s for key, table in tables.items() for s in _streams(key, table, notices)]
    day = Day(path, streams, synthetic, notices)
    if not streams:
        cause = "it holds no Booster readings: no table with `utc_seconds` or `time` and a device"
        raise SourceError(path, cause, _MOVE_IT)
    if twice := sorted({device for device in day.devices if day.devices.count(device) > 1}):
        raise SourceError(path, f"it holds {listed(twice)} more than once", _MOVE_IT)
    return day


def _date_unit(table: Table, name: str) -> str | None:
    units = flatten(table.metadata).get(("units", name), "")
    match = re.match(r"([mun]?s) since 1970", str(units))
    return match[1] if match else None


def _streams(key: str, table: Table, notices: list[str]) -> list[Stream]:
    names = [name for name, field in table.fields.items() if not isinstance(field, dict)]
    if {"utc_seconds", "value"} <= set(names):
        return [Stream(table, "utc_seconds", {key: "value"}, is_aligned=False)]
    clocks = [name for name in names if re.match(r"utc_seconds|time$|time_", name)]
    dates = [name for name in names if _date_unit(table, name)]
    values = [n for n in names if n not in (*clocks, *dates, "index", "column_1", "Unnamed: 0")]
    shared = ["time", "utc_seconds", *(name for name in dates if name not in clocks)]
    common = next((name for name in shared if name in names), None)
    if common:
        streams = [Stream(table, common, {name: name for name in values}, is_aligned=True)]
    else:
        streams = [
            Stream(table, clock, {name: name}, is_aligned=False)
            for name in values
            for clock in (f"utc_seconds{name}", f"time_{name}")
            if clock in names
        ]
    used = {"index", *(name for s in streams for name in (s.time, *s.columns.values()))}
    if unused := [name for name in (*table.fields, *table.skipped) if name not in used]:
        notices.append(f"Passed over {listed(unused)}: neither a device with times nor its clock.")
    return [stream for stream in streams if stream.columns]


def choose_devices(days: Sequence[Day], wanted: Sequence[str] | None) -> list[str]:
    everywhere = [d for d in days[0].devices if all(d in day.devices for day in days)]
    anywhere = list(dict.fromkeys(device for day in days for device in day.devices))
    if wanted is not None:
        if unknown := [device for device in wanted if device not in anywhere]:
            remedy = f"Choose `devices` from {listed(anywhere, 60)}."
            raise SourceError(days[0].path.parent, f"no file has {listed(unknown)}", remedy)
        return list(wanted)
    for day in days:
        if absent := [device for device in anywhere if device not in day.devices]:
            config = json.dumps({"name": "common", "devices": everywhere or day.devices})
            cause = f"it lacks {listed(absent)}, which other files have"
            remedy = "Choose the devices, and files that lack one are passed over"
            raise SourceError(day.path, cause, f"{remedy}: --config {shlex.quote(config)}")
    return anywhere
