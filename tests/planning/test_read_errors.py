"""A source that cannot be read is named, with the true cause."""

import errno
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import scitfds
from scitfds import hdf5
from scitfds.building import converted
from scitfds.errors import DatasetError, SourceError
from scitfds.formats.parquet.opening import PartFiles
from tests.planning.helpers import numbers, planned, write

HDF5_2 = Path(__file__).parents[1] / "formats" / "hdf5_2"
before_hdf5_2 = pytest.mark.skipif(h5py.version.hdf5_version_tuple >= (2,), reason="it reads them")


def failing(*arguments):
    def fail(*_, **__):
        raise OSError(*arguments)

    return fail


def virtual(path, name, key="x"):
    layout = h5py.VirtualLayout((6,), "i8")
    layout[:] = h5py.VirtualSource(name, key, (6,))
    with h5py.File(path, "a") as file:
        file.create_virtual_dataset("v", layout)
    return path


@pytest.mark.parametrize("error", [(errno.EIO, "Input/output error"), ("no conversion path",)])
def test_a_build_and_verify_blame_the_part_that_is_read(tmp_path, monkeypatch, cli, error):
    source = write(tmp_path / "in" / "a.h5", {"x": numbers(4, 2), "y": numbers(4)})
    where = ["--data_dir", tmp_path / "data"]
    assert cli("convert", source, "--name", "kept", *where).code == 0
    monkeypatch.setattr(converted, "read_part", failing(*error))
    for words in (
        ["convert", source, "--name", "new"],
        ["convert", source, "--name", "new", "--file_format", "array_record"],
        ["verify", "kept", "--manual_dir", source],
    ):
        done = cli(*words, *where)
        assert done.code == 1 and f"{source}: it cannot be read ({error[-1]})" in done.err, done.err


def test_a_full_disk_is_not_the_sources_fault(tmp_path, monkeypatch):
    source = write(tmp_path / "a.h5", {"x": numbers(4, 2), "y": numbers(4)})
    monkeypatch.setattr(converted, "read_part", failing(errno.ENOSPC, "No space left on device"))
    with pytest.raises(DatasetError, match="could not write"):
        scitfds.convert(source, name="a", data_dir=tmp_path / "data")


def test_planning_blames_the_file_that_is_read(tmp_path, monkeypatch, cli):
    for number in range(2):
        np.savez(tmp_path / f"{number}.npz", x=numbers(40, 2), y=numbers(40), note=numbers(1))
    monkeypatch.setattr(os, "preadv", failing(errno.EIO, "Input/output error"))
    done = cli("inspect", tmp_path)
    assert done.code == 1 and "0.npz: it cannot be read (Input/output error)" in done.err


@before_hdf5_2
@pytest.mark.parametrize("name", ["layout.h5", "datatype.h5", "attribute.h5"])
def test_a_file_of_hdf5_2_is_not_called_damaged(tmp_path, name):
    new = shutil.copy(HDF5_2 / name, tmp_path)
    linked = write(tmp_path / "linked.h5", {"x": h5py.ExternalLink(name, "x")})
    for source in (new, linked, virtual(tmp_path / "master.h5", name)):
        with pytest.raises(SourceError, match=r"format of HDF5 2.*below 3\.15.*-U h5py") as caught:
            planned(source)
        assert "damaged" not in str(caught.value) and "gone" not in str(caught.value)
    with pytest.raises(SourceError, match="format of HDF5 2"), hdf5.open_file(new) as file:
        dict(hdf5.require(file, "x").attrs)


def test_a_damaged_header_is_not_taken_for_a_newer_one(tmp_path):
    data = write(tmp_path / "a.h5", {"x": np.arange(6)}, libver="latest").read_bytes()
    for place in range(start := data.rindex(b"OHDR"), start + 80):
        (tmp_path / "a.h5").write_bytes(data[:place] + bytes([data[place] ^ 5]) + data[place + 1 :])
        with pytest.raises(SourceError, match="is damaged") as caught:
            planned(tmp_path / "a.h5")
        assert "HDF5 2" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("hub.h5", "direct"),
        ("hub.h5", "group/x"),
        ("hub.h5", "soft"),
        ("hub.h5", "far"),
        (".", "own"),
    ],
)
def test_a_virtual_dataset_names_the_file_behind_a_broken_link(tmp_path, name, key):
    lost = h5py.ExternalLink("lost.h5", "/x")
    links = {"direct": lost, "group": h5py.ExternalLink("lost.h5", "/")}
    links |= {"soft": h5py.SoftLink("/group/x"), "far": h5py.ExternalLink("next.h5", "/x")}
    write(tmp_path / "hub.h5", links)
    write(tmp_path / "next.h5", {"x": lost})
    master = virtual(write(tmp_path / "master.h5", {"own": lost}), name, key)
    with pytest.raises(SourceError, match=r"'/v' needs lost\.h5, which is gone"):
        planned(master, skip=["own"])


def test_no_changed_byte_of_a_parquet_footer_ends_the_process(tmp_path):
    table = pa.table({"n": [1, 2], "lists": [["a"], None]})
    pq.write_table(table, path := tmp_path / "a.parquet", store_schema=False)
    data, refused = path.read_bytes(), 0
    for place in range(len(data) - 8 - pq.read_metadata(path).serialized_size, len(data) - 8):
        for change in (2, 16):
            path.write_bytes(data[:place] + bytes([data[place] ^ change]) + data[place + 1 :])
            try:
                (found,) = PartFiles([path]).tables
                list(found.read(0, found.num_rows))
            except SourceError:
                refused += 1
    assert refused > 100
