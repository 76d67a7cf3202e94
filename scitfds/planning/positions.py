"""A feature as positions on a line: plain numbers, or times in any units and calendar."""

import contextlib
import functools
import math
import re
from collections.abc import Mapping
from fractions import Fraction
from typing import NoReturn, cast

import numpy as np

from scitfds.errors import SourceError, UsageError
from scitfds.formats.attributes import text
from scitfds.formats.parts import Part
from scitfds.formats.tables import flat_blocks
from scitfds.planning.keys import is_one_value
from scitfds.planning.propose.proposal import SourceTable
from scitfds.planning.read.parts import kept_rows
from scitfds.planning.read.tables import narrowed
from scitfds.planning.typed_dates import typed_date
from scitfds.storage.meaning.description import CF_SCALING, FILL
from scitfds.storage.meaning.times import TimeScale
from scitfds.support.nests import KeyPath, flatten, joined
from scitfds.support.types import NOT_A_TIME, Json

_OF_TEXT = TimeScale.parse("us since 1970-01-01")
_NUMBER = re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)(e[-+]?\d{1,3})?", re.IGNORECASE)
_FARTHEST = Fraction(10**308)  # that a float holds
_EXAMPLES = "Write a date such as 2020, 2020-06 or 2020-06-01T12:00."


class Positions:
    """Of one table. `scale` is None for plain numbers."""

    def __init__(self, source: SourceTable, feature: KeyPath) -> None:
        field, self.name = flatten(source.table.fields).get(feature), joined(feature)
        if field is None:
            raise UsageError(f"--split_at needs '{self.name}', which {source.label} lacks.")
        own = {key: some.get(self.name) for key, some in source.metadata.items()}
        said = cast(Mapping[str, Json], own.get("attributes") or {})
        if not is_one_value(field) or field.dtype.kind not in "iufO" or field.class_names:
            raise UsageError(
                f"--split_at needs one number or date an example, but '{self.name}' is "
                f"{field.summary}. Name another feature."
            )
        if said.keys() & {*CF_SCALING}:
            raise UsageError(
                f"--split_at cannot compare '{self.name}' while it is packed. Drop --raw."
            )
        self._table, self._feature = narrowed(source.table, feature), feature
        self._fills = [value for key, value in said.items() if FILL.fullmatch(key)]
        self._fills.append(own.get("default_fills"))
        self._dtype = np.dtype(np.int64) if field.dtype.hasobject else field.dtype
        self.scale = _OF_TEXT if field.dtype.hasobject else None
        with contextlib.suppress(ValueError):
            scale = TimeScale.parse(str(own.get("units")), str(said.get("calendar") or ""))
            scale.count_at(scale.origin)  # which its calendar may lack
            self.scale = self.scale or scale

    def read(self, part: Part) -> np.ndarray:
        """Of all rows in its range. Refuses a missing value in any that it keeps."""
        values = self._read(part.start, part.stop or 0)
        if (rows := np.flatnonzero(self._are_missing(values) & kept_rows(part))).size:
            self._refuse(f"has no value in row {part.start + rows[0]:,}, so that is in no split")
        return values

    def known(self, start: int, stop: int) -> np.ndarray:
        values = self._read(start, stop)
        return values[~self._are_missing(values)]

    def _read(self, start: int, stop: int) -> np.ndarray:
        blocks = flat_blocks(self._table, start, stop)
        return np.concatenate([np.empty(0, self._dtype), *map(self._numbers, blocks)])

    def _are_missing(self, values: np.ndarray) -> np.ndarray:
        fills = [fill for some in self._fills for fill in np.ravel(np.array(some)).tolist()]
        fills = [fill for fill in fills if isinstance(fill, int | float)]
        if values.dtype.kind == "f":
            return np.isnan(values) | np.isin(values, np.array(fills).astype(values.dtype))
        return np.isin(values, [NOT_A_TIME, *(int(fill) for fill in fills if fill % 1 == 0)])

    def _numbers(self, block: Mapping[KeyPath, object]) -> np.ndarray:
        values = np.ravel(cast(np.ndarray, block[self._feature]))
        if values.dtype.kind in "iuf":
            return values
        count = functools.cache(self._count_of)
        return np.array([count(text(value)) for value in values.tolist()], np.int64)

    def _count_of(self, word: str) -> int:
        try:
            return int(_OF_TEXT.count_at(typed_date(word))) if word.strip() else NOT_A_TIME
        except ValueError as error:
            self._refuse(f"holds the text '{word}' ({error})")

    def _refuse(self, cause: str) -> NoReturn:
        remedy = "Mend the source, or give --split_at another feature."
        raise SourceError(self._table.path, f"'{self.name}' {cause}", remedy)

    def of_word(self, word: str) -> Fraction:
        """The position that a user means."""
        if not self.scale:
            if _NUMBER.fullmatch(word):
                return Fraction(word.replace("_", ""))
            raise UsageError(
                f"--split_at cannot use '{word}': '{self.name}' holds plain numbers, with no units "
                "such as 'days since 2020-01-01'. Give a number."
            )
        try:
            moment = typed_date(word)
        except ValueError as error:
            raise UsageError(f"--split_at cannot use '{word}': {error}. {_EXAMPLES}") from None
        try:
            return self.scale.count_at(moment)
        except ValueError:
            raise UsageError(
                f"--split_at cannot use '{word}': the {self.scale.calendar} calendar of "
                f"'{self.name}' has no such day. Choose another."
            ) from None

    def reached(self, values: np.ndarray, position: Fraction) -> np.ndarray:
        """Which of them are at `position` or after. A float32 0.1 is at 0.1."""
        if values.dtype.kind == "f":
            with np.errstate(over="ignore"):
                return values >= values.dtype.type(float(max(-_FARTHEST, min(position, _FARTHEST))))
        first, limits = math.ceil(position), np.iinfo(values.dtype)
        return (values >= values.dtype.type(min(max(first, limits.min), limits.max))) & (
            first <= limits.max
        )

    def spelled(self, value: np.generic) -> str:
        """As `of_word` reads it."""
        with contextlib.suppress(ValueError, OverflowError):
            if self.scale:
                date = str(self.scale.dates(np.array([value]))[0]).replace(" ", "T")
                return re.sub(r"\.0+$", "", date).removesuffix("T00:00:00")
        return str(value)
