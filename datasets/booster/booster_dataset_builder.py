"""Device readings from Fermilab's Booster, on one clock and in time order."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import tensorflow_datasets as tfds

from scitfds import Part, PartsBuilder, Plan
from scitfds.building.features import features_for
from scitfds.datasets.options import require
from scitfds.formats.parts import Block, Field, Rows, Sources
from scitfds.formats.tables import time_units
from scitfds.planning.split_names import check_fractions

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
        timeline.align(config.period_ms and round(config.period_ms * 1e6), self._scratch_dir)
        return Plan(
            splits=timeline.splits(config.split_fractions),
            features=_features(timeline.devices),
            ordered=True,
            synthetic=any(day.synthetic for day in timeline.days),
            metadata={
                "time": {"feature": "time", "step": timeline.step()},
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


def _features(devices: Sequence[str]) -> tfds.features.FeaturesDict:
    time = Field(np.dtype("int64"), doc="The start of the period, in nanoseconds of Unix time.")
    return features_for({"time": time, **dict.fromkeys(devices, Field(np.dtype("float64")))})
