"""Sources that declare far more than they hold, or nest deeper than TFDS can."""

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr

from scitfds.errors import SourceError
from scitfds.formats import contents
from scitfds.planning.choices import Choices
from scitfds.planning.screening import refuse_if_hollow
from scitfds.planning.survey import find_sources
from tests.planning.helpers import planned, write

ROWS = 10**10


def unwritten(folder, **options):
    with h5py.File(folder / "a.h5", "w") as file:
        file.create_dataset("x", (ROWS, 3), "f4", **options)


def chunked(folder):
    unwritten(folder, chunks=(100, 3))


def virtual(folder):
    write(folder / ".part.h5", {"x": np.arange(6)})
    layout = h5py.VirtualLayout((ROWS,), "i8")
    layout[:6] = h5py.VirtualSource(".part.h5", "x", (6,))
    with h5py.File(folder / "a.h5", "w") as file:
        file.create_virtual_dataset("x", layout)


def store(folder):
    zarr.create_array(folder / "a.zarr", shape=(ROWS,), chunks=(100,), dtype="u1")[:100] = 1


def npy(folder):
    np.save(folder / "a.npy", np.empty((ROWS, 0)))


def frame(folder):
    pd.DataFrame({"x": [1.0]}).to_hdf(folder / "a.h5", key="k", format="table", index=False)
    with h5py.File(folder / "a.h5", "r+") as file:
        file["k/table"].resize((ROWS,))


def parquet(folder):
    def i64_field(number):
        groups = [(2 * number >> shift) & 127 for shift in range(0, number.bit_length() + 1, 7)]
        return bytes([0x16, *(group | 128 for group in groups[:-1]), groups[-1]])

    pq.write_table(pa.table({"x": np.zeros(1234)}), path := folder / "a.parquet")
    data = path.read_bytes()
    start = len(data) - 8 - pq.read_metadata(path).serialized_size
    footer = data[start:-8].replace(i64_field(1234), i64_field(ROWS))
    path.write_bytes(data[:start] + footer + len(footer).to_bytes(4, "little") + b"PAR1")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("make", [unwritten, chunked, virtual, store, npy, frame, parquet])
def test_a_tiny_file_of_ten_billion_rows_is_refused(tmp_path, make):
    make(tmp_path)
    with pytest.raises(SourceError, match=r"declares 10,000,000,000 rows in .*the limit is"):
        planned(tmp_path)
    with pytest.raises(SourceError, match="declares 10,000,000,000 rows"):
        refuse_if_hollow(find_sources([str(tmp_path)]), Choices())


def test_the_files_behind_a_virtual_dataset_count_as_its_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(contents, "_VAST_LENGTH", 1000)
    write(tmp_path / "part.h5", {"x": np.zeros((10**6, 2), "u1")})
    layout = h5py.VirtualLayout((10**6, 2), "u1")
    layout[:] = h5py.VirtualSource("part.h5", "x", (10**6, 2))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    assert planned(tmp_path / "a.h5").counts == {"train": 10**6}


def in_groups(folder, depth):
    return write(folder / "a.h5", {"y": np.arange(3), "g/" * depth + "x": np.ones((3, 2))}), {}


def in_fields(folder, depth):
    dtype = np.dtype("f4")
    for _ in range(depth):
        dtype = np.dtype([("f", dtype)])
    return write(folder / "a.h5", {"y": np.arange(3), "x": np.zeros(3, dtype)}), {}


def in_a_store(folder, depth):
    group = zarr.open_group(folder / "a.zarr", mode="w")
    group["y"], group["g/" * depth + "x"] = np.arange(3), np.ones((3, 2))
    return folder / "a.zarr", {}


def by_a_new_name(folder, depth):
    return in_groups(folder, 0)[0], {"rename": {"x": "g/" * depth + "x"}}


@pytest.mark.parametrize("make", [in_groups, in_fields, in_a_store, by_a_new_name])
def test_a_feature_may_be_nested_as_deep_as_tfds_can_describe(tmp_path, convert, make):
    source, options = make(tmp_path, 32)
    assert max(name.count("/") for name in convert(source, **options).names) == 32
    for depth in (33, 63):
        source, options = make(tmp_path, depth)
        with pytest.raises(SourceError, match=f"nested {depth} deep, past the limit of 32"):
            planned(source, **options)


def test_structs_are_nested_as_deep_or_skipped_by_name(tmp_path, convert):
    def nested(depth):
        return {"s": nested(depth - 1)} if depth else 1

    pq.write_table(pa.table({"x": [nested(32)], "y": [nested(33)]}), tmp_path / "a.parquet")
    stored = convert(tmp_path / "a.parquet")
    assert stored.names == {"x" + "/s" * 32} and list(stored.metadata["skipped"]) == [
        "y" + "/s" * 33
    ]
