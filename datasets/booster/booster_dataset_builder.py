"""Device readings from Fermilab's Booster, on one clock and in time order."""

import dataclasses
from collections.abc import Sequence
from typing import cast

import numpy as np
import tensorflow_datasets as tfds

import scitfds
from scitfds import Part, PartsBuilder, Plan
from scitfds.building.features import features_for
from scitfds.building.growth import Growth
from scitfds.datasets.options import require
from scitfds.formats.parts import Block, Field, Rows, Sources
from scitfds.formats.tables import time_units
from scitfds.planning.split_names import SPLITS, check_fractions, in_last_split
from scitfds.storage.dataset import StoredDataset
from scitfds.support.console import notice

from . import clock
from .timeline import Timeline

_DESCRIPTION = """
Readings and settings of devices in Fermilab's Booster synchrotron, which cycles at 15 Hz. One
example is one tick of a common clock, with a value for each device. Examples are stored and split
in time order, to be read as windows: the task is to predict the next values from the last ones.
"""
_HOMEPAGE = "https://github.com/fermilab-accelerator-ai/workflow"
_HOUR_MS = 3_600_000


@dataclasses.dataclass(eq=False)
class Config(tfds.core.BuilderConfig):
    """Options.

    Attributes:
        devices: The devices to keep. Default: all, which must be the same in every file.
        period_ms: Take means over this period. Default: 66 for raw files, while processed ones
            stay as they are.
        split_fractions: Shares of the rows for train, validation and test, in time order.
    """

    devices: Sequence[str] | None = None
    period_ms: float | None = None
    split_fractions: Sequence[float] = (0.8, 0.0, 0.2)

    def __post_init__(self) -> None:
        devices, period = self.devices, self.period_ms
        names = isinstance(devices, list | tuple) and all(isinstance(d, str) for d in devices)
        valid = devices is None or (names and len(set(devices)) == len(devices) > 0)
        require(self, "devices", valid, 'a list of distinct names, such as ["B:VIMIN"]')
        valid = period is None or (type(period) in (int, float) and 0.001 <= period <= _HOUR_MS)
        require(self, "period_ms", valid, f"from 0.001 to {_HOUR_MS}")
        check_fractions(self.split_fractions)

    @property
    def period(self) -> int | None:
        """In nanoseconds."""
        return round(self.period_ms * 1e6) if self.period_ms else None


class Builder(PartsBuilder, skip_registration=True):
    _shared: Sequence[str]
    name = "booster_timeseries"
    VERSION = tfds.core.Version("1.0.0")
    BUILDER_CONFIGS = [Config(name="default", description="Every device, in means over 66 ms.")]
    SOURCE_PATTERNS = ("*.h5", "*.hdf5", "*.hdf", "*.csv", "*.csv.gz")
    MANUAL_DOWNLOAD_INSTRUCTIONS = """
    Point --manual_dir at daily MLParamData_*.h5 files or their processed HDF5 or CSV copies, or
    write small synthetic ones with `scitfds sample booster_timeseries --out DIR`.
    """

    def _info(self) -> tfds.core.DatasetInfo:
        return tfds.core.DatasetInfo(
            builder=self,
            description=_DESCRIPTION,
            features=_features(self.builder_config.devices or ()),
            homepage=_HOMEPAGE,
            disable_shuffling=True,
        )

    def _plan(self, sources: Sources) -> Plan:
        config = self.builder_config
        timeline = Timeline(sources, config.devices)
        timeline.align(config.period, self._scratch_dir)
        return self._planned(timeline, config.split_fractions, timeline.step())

    def _plan_added(self, growth: Growth) -> Plan:
        config, info = self.builder_config, growth.info
        *others, last = (name for name in SPLITS if growth.counts.get(name))
        begun, covered = _last_file_times(growth, last)
        timeline = Timeline(growth.whole, config.devices, len(growth.stored.files))
        timeline.align(config.period, self._scratch_dir, covered)
        if early := [p for p in timeline.pieces if p.num_rows and p.first_time <= begun]:
            raise growth.out_of_order(early[0].source)
        if others:
            notice(in_last_split(last))
        if not timeline.num_rows:
            timeline.devices = [name for name in info.features if name != "time"]
        stored = info.metadata["time"]["step"]
        step = timeline.step() if timeline.num_rows else stored
        shares = [float(name == last) for name in SPLITS]
        return self._planned(timeline, shares, stored if abs(step - stored) < stored / 10 else step)

    def _planned(self, timeline: Timeline, fractions: Sequence[float], step: int) -> Plan:
        return Plan(
            splits=timeline.splits(fractions),
            features=_features(timeline.devices),
            ordered=True,
            synthetic=any(day.synthetic for day in timeline.days),
            metadata={
                "time": {"feature": "time", "step": step},
                "units": {"time": time_units("ns", utc=True)},
            },
            notes=timeline.notes,
            shared=timeline.devices,
        )

    def _generate_examples(self, part: Part) -> Rows:
        (aligned, first_key), devices = part.detail, self._shared
        assert part.stop is not None
        rows = clock.read_rows(aligned, len(devices), part.start, part.stop)
        columns = {"time": rows["time"], **dict(zip(devices, rows["values"].T, strict=True))}
        return Rows([Block(range(first_key, first_key + len(rows)), columns)])


def _last_file_times(growth: Growth, split: str) -> list[int]:
    """Of the first and the last row that the latest stored file has in the last split."""
    stored, count = StoredDataset(growth.folder), growth.counts[split]
    starts = stored.manifest.splits[split].file_starts if stored.manifest else []
    rows = max((row for row in starts if row < count), default=0), count - 1
    source = scitfds.data_source(growth.folder, split, features=["time"])
    return [int(cast(int, source[row]["time"])) for row in rows]


def _features(devices: Sequence[str]) -> tfds.features.FeaturesDict:
    time = Field(np.dtype("int64"), doc="The start of the period, in nanoseconds of Unix time.")
    return features_for({"time": time, **dict.fromkeys(devices, Field(np.dtype("float64")))})
