"""From a folder of files to one run of rows in time order, with an account of what was left out."""

import bisect
import collections
import itertools
from collections.abc import Sequence
from pathlib import Path

from scitfds.errors import SourceError
from scitfds.formats.parts import Part, Sources
from scitfds.formats.tables import listed
from scitfds.planning.split_names import SPLITS
from scitfds.support.console import notice, progress
from scitfds.support.types import Json

from . import clock, files

DEFAULT_PERIOD = 66_000_000  # nanoseconds
_PART_ROWS = 1 << 15


class Timeline:
    def __init__(self, sources: Sources, wanted: Sequence[str] | None, start: int = 0) -> None:
        """The files before `start` are stored already, and are not read."""
        self._sources, self._start = sources, start
        self.passed_over: dict[str, str] = {}  # the reason by file
        self.dropped: dict[str, dict[str, int]] = {}  # by file, the counts by reason
        self.notes: dict[str, Json] = {"passed_over": self.passed_over, "dropped": self.dropped}
        days = self._open_days()
        self.devices = files.choose_devices(days, wanted) if days else []
        self.days = []
        for day in days:
            if absent := [device for device in self.devices if device not in day.devices]:
                self._pass_over(day.path, f"it lacks {listed(absent)}")
            else:
                self.days.append(day)
        self.pieces: list[clock.Aligned] = []

    def _open_days(self) -> list[files.Day]:
        copies, days = files.copies(self._sources.files), []
        for path in self._sources.files[self._start :]:
            if path in copies:
                self._pass_over(path, f"it is a copy of {self._sources.relative(copies[path])}")
            elif day := files.open_day(path):
                days.append(day)
                for text in day.notices:
                    notice(f"{self._sources.relative(path)}: {text}")
            else:
                self._pass_over(path, "it holds clock events, not device readings")
        if not (days or self._start):
            cause = "it holds only event files"
            raise SourceError(self._sources.root, cause, "Add the MLParamData files.")
        return days

    def _pass_over(self, path: Path, reason: str) -> None:
        name = self._sources.relative(path)
        self.passed_over[name] = reason
        notice(f"Passing over {name}: {reason}.")

    def align(self, period: int | None, scratch: Path, covered: int = -(2**63)) -> None:
        """Reads every file, for the rows after `covered`. With no `period`, processed ones stay."""
        streams = [day.streams_of(self.devices) for day in self.days]
        with progress("Aligning", len(streams), "files") as bar:
            for number, own in enumerate(streams):
                as_it_is = len(own) == 1 and own[0].is_aligned
                step = period or (None if as_it_is else DEFAULT_PERIOD)
                path = scratch / f"booster-{number}"
                self.pieces.append(clock.Aligned(own, self.devices, step, path))
                bar.update()
        self.pieces.sort(key=lambda piece: (piece.first_time, -piece.num_rows))
        for piece in self.pieces:
            if piece.num_rows:
                piece.start = bisect.bisect_right(range(piece.num_rows), covered, key=piece.time_of)
                covered = max(covered, piece.last_time)
            self._account_for(piece)
        if not (self.num_rows or self._start):
            remedy = "Choose fewer `devices`, or a longer `period_ms`, with --config."
            cause = f"at no time do all of {listed(self.devices)} have a finite reading"
            raise SourceError(self._sources.root, cause, remedy)

    def _account_for(self, piece: clock.Aligned) -> None:
        sparsest = "".join(f", most often {name}" for name, _ in piece.absences.most_common(1))
        counts = {
            "not_finite": (piece.not_finite, "source row(s) with a missing or infinite value"),
            "incomplete": (piece.incomplete, f"period(s) without a device{sparsest}"),
            "repeated": (piece.repeated, "repeated row(s)"),
            "overlapping": (piece.start, "row(s) at times that an earlier file covers"),
        }
        if dropped := {key: count for key, (count, _) in counts.items() if count}:
            name = self._sources.relative(piece.source)
            self.dropped[name] = dropped
            what = "; ".join(f"{count:,} {label}" for count, label in counts.values() if count)
            notice(f"{name}: kept {piece.num_rows - piece.start:,} rows, and dropped {what}.")

    @property
    def num_rows(self) -> int:
        return sum(piece.num_rows - piece.start for piece in self.pieces)

    def step(self) -> int:
        """The clock's period, or the commonest step of processed files."""
        steps = sum((piece.steps for piece in self.pieces), collections.Counter[int]())
        step = steps.most_common(1)[0][0] if steps else DEFAULT_PERIOD
        uneven = sum(rows for other, rows in steps.items() if abs(other - step) >= step / 2)
        if 10 * uneven > steps.total():
            notice(
                f"The rows are not evenly spaced, and windows break wherever two are not about "
                f"{step / 1e6:g} ms apart. The option `period_ms` puts them on one clock."
            )
        return step

    def splits(self, fractions: Sequence[float]) -> dict[str, list[Part]]:
        """Consecutive runs of rows. A part's detail is its scratch file and its first key."""
        ends = [int(round(share * self.num_rows, 6)) for share in itertools.accumulate(fractions)]
        last = max(place for place, share in enumerate(fractions) if share)
        bounds = itertools.pairwise([0, *ends[:last], self.num_rows])
        return {
            name: self._parts(*rows)
            for name, share, rows in zip(SPLITS, fractions, bounds, strict=False)
            if share
        }

    def _parts(self, begin: int, end: int) -> list[Part]:
        parts, before = [], 0
        for piece in self.pieces:
            shift = before - piece.start  # from a row of the piece to a row of the timeline
            stop = min(piece.num_rows, end - shift)
            for start in range(max(piece.start, begin - shift), stop, _PART_ROWS):
                detail = str(piece.path), start + shift
                parts.append(Part(piece.source, start, min(start + _PART_ROWS, stop), detail))
            before += piece.num_rows - piece.start
        return parts
