"""Synthetic raw files: a few minutes of each day, in the layout that the data logger writes."""

import datetime
import pickle
from pathlib import Path

import h5py
import numpy as np

from scitfds.formats.hdf5.files import SYNTHETIC_ATTRIBUTE

# The level of each device and the size of its swings. Settings, named with "_", do not swing.
_DEVICES = {
    "B:VIMIN": (103.38, 0.02),
    "B_VIMIN": (103.38, 0.0),
    "B:IMINER": (0.0, 0.5),
    "B:LINFRQ": (0.0, 20.0),
    "I:IB": (3500.0, 3000.0),
    "I:MDAT40": (3400.0, 2900.0),
}
_FIRST_DAY = datetime.datetime(2020, 3, 10, 5, tzinfo=datetime.UTC)  # Chicago's midnight
_PERIOD = 0.066
_ROW = np.dtype([("index", "i8"), ("values_block_0", "f8", (2,))])
_COLUMNS = ["utc_seconds", "value"]


def write_sample(out: Path, *, count: int = 2, size: int = 3000, seed: int = 0) -> None:
    """Writes `count` days, with about `size` readings of each device."""
    out.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        rng = np.random.default_rng([seed, number])
        start = _FIRST_DAY + datetime.timedelta(days=number)
        days = (f"{start + datetime.timedelta(days=n):%Y-%m-%d}+00_00_00" for n in (0, 1))
        name = f"MLParamData_{start.timestamp():.0f}_From_MLrn_{'_to_'.join(days)}.h5"
        # The logger stops for a moment in the middle.
        cycles = np.arange(size) + 40 * (np.arange(size) >= size // 2)
        drive = np.sin(cycles / 14 + rng.uniform(0, 7)) + 0.3 * np.sin(cycles / 3.3)
        with h5py.File(out / name, "w") as file:
            file.attrs[SYNTHETIC_ATTRIBUTE] = True
            _describe(file, CLASS="GROUP", VERSION="1.0", PYTABLES_FORMAT_VERSION="2.1")
            for lag, (device, (level, swing)) in enumerate(_DEVICES.items()):
                seconds = start.timestamp() + 0.06 + cycles * _PERIOD + rng.uniform(0, 0.02, size)
                values = level + swing * (np.roll(drive, lag) + rng.normal(0, 0.05, size))
                if device == "B:IMINER":
                    values[size // 5] = np.nan
                _write_frame(file.create_group(device), seconds.round(3), values)


def _write_frame(group: h5py.Group, seconds: np.ndarray, values: np.ndarray) -> None:
    """What `DataFrame.to_hdf(append=True)` writes, less the optional PyTables index."""
    rows = np.empty(len(seconds), _ROW)
    rows["index"], rows["values_block_0"] = np.arange(len(rows)), np.column_stack([seconds, values])
    table = group.create_dataset("table", data=rows, chunks=(2730,), maxshape=(None,))
    _describe(
        group,
        CLASS="GROUP",
        VERSION="1.0",
        pandas_type="frame_table",
        pandas_version="0.15.2",
        table_type="appendable_frame",
        encoding="UTF-8",
        errors="strict",
        nan_rep="nan",
        levels=1,
        index_cols=[(0, "index")],
        values_cols=["values_block_0"],
        data_columns=[],
        non_index_axes=[(1, _COLUMNS)],
        info={1: {"names": [None], "type": "Index"}, "index": {}, "values_block_0": {}},
    )
    _describe(
        table,
        CLASS="TABLE",
        VERSION="2.7",
        NROWS=len(rows),
        FIELD_0_NAME="index",
        FIELD_1_NAME="values_block_0",
        index_kind="integer",
        values_block_0_kind=_COLUMNS,
        values_block_0_dtype="float64",
        values_block_0_meta=None,
    )


def _describe(node: h5py.HLObject, **attributes: object) -> None:
    """PyTables stores text as fixed-length UTF-8, and pickles all else but numbers."""
    for name, value in attributes.items():
        if isinstance(value, str):
            node.attrs.create(name, value, dtype=h5py.string_dtype("utf-8", len(value)))
        else:
            is_number = isinstance(value, int)
            node.attrs[name] = value if is_number else np.bytes_(pickle.dumps(value, protocol=0))
