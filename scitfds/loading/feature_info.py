"""What `scitfds.info` says of one feature."""

import dataclasses

import numpy as np
from numpy.typing import ArrayLike

from scitfds.errors import UsageError
from scitfds.storage.meaning.description import CF_FILLS
from scitfds.storage.meaning.times import TimeScale
from scitfds.support.types import NOT_A_TIME, Json, Shape


@dataclasses.dataclass(frozen=True, eq=False)
class Coordinate:
    """Where the values along an axis lie.

    Attributes:
        values: None if they differ between the sources, or were too many to keep. Those of a
            curved grid have several axes.
        attributes: Such as its calendar.
    """

    values: np.ndarray | None
    units: str | None
    attributes: dict[str, Json]


@dataclasses.dataclass(frozen=True, eq=False)
class FeatureInfo:
    """One example's part of a feature. What the dataset does not say is None or empty.

    Attributes:
        shape: With None for a length that varies.
        dtype: `object` for text. It and `shape` are None if only its own TFDS class decodes it.
        optional: An example may lack it.
        static: All examples share it, and it is stored once.
        classes: The name of each value of a label. `num_classes` may be known without them.
        columns: The names along its last axis.
        axes: The name of each axis, or "".
        coordinates: By name.
        attributes: The attributes that say what a number means: fill values, packing, calendar and
            flags.
        mixed: Which of the above differ between the sources, after a conversion with
            `--allow_mixed`.
    """

    shape: Shape | None
    dtype: np.dtype | None
    optional: bool
    static: bool
    units: str | None
    classes: tuple[str, ...]
    num_classes: int | None
    columns: tuple[str, ...]
    axes: tuple[str, ...]
    coordinates: dict[str, Coordinate]
    attributes: dict[str, Json]
    mixed: tuple[str, ...]

    def dates(self, values: ArrayLike) -> np.ndarray:
        """The dates that its numbers stand for: `datetime64`, or cftime's in other calendars."""
        if {"units", "calendar"} & {*self.mixed}:
            raise UsageError("Its sources count time in different ways. Convert with --unpack.")
        counts = np.asarray(values)
        try:
            scale = TimeScale.parse(self.units or "", str(self.attributes.get("calendar") or ""))
            said = (np.array(self.attributes.get(key, [])) for key in CF_FILLS)
            fills = np.concatenate([*map(np.ravel, said)])
            none = np.nan if counts.dtype.kind == "f" else np.int64(NOT_A_TIME)
            return scale.dates(np.where(np.isin(counts, fills), none, counts))
        except ValueError as error:
            raise UsageError(
                f"Numbers in the units {self.units!r} are no dates: {error}."
            ) from None
