"""Booleans as PyTables writes them from 3.12 on: bitfields with one significant bit."""

import contextlib
import struct

import h5py
import numpy as np
import pytest
import tables

from scitfds.formats.hdf5 import blocks, raw
from scitfds.formats.hdf5.format import Hdf5
from tests.formats.reading import arrays_in

RECORD = np.dtype([("a", "?"), ("v", "?", (3,)), ("n", [("x", "f4"), ("y", "?")]), ("s", "S3")])


def bitfield(size=1, offset=0, precision=1, big_endian=False):
    header = bytes([3, 0, 0x14, big_endian, 0, 0])
    return h5py.h5t.decode(header + struct.pack("<IHH", size, offset, precision))


def contents_of(path):
    return Hdf5().describe([path], {})[0]


@pytest.mark.parametrize("rows", [7, 5000])
@pytest.mark.parametrize("reads", [contextlib.nullcontext, blocks.plain_reads])
def test_every_kind_of_pytables_node(tmp_path, rows, reads):
    flags = np.random.default_rng(0).random((rows, 3)) < 0.5
    records = np.zeros(rows, RECORD)
    records["a"], records["v"], records["n"]["y"] = flags[:, 0], flags, flags[:, 1]
    records["n"]["x"], records["s"] = np.arange(rows), b"abc"
    with tables.open_file(path := tmp_path / "a.h5", "w") as file:
        file.create_array("/", "plain", flags)
        file.create_carray("/", "zipped", obj=flags, filters=tables.Filters(1))
        file.create_carray("/", "triples", tables.BoolAtom(shape=(3,)), (rows,))[:] = flags
        file.create_table("/", "table", records)
        lists = file.create_vlarray("/", "lists", tables.BoolAtom())
        for length in (2, 0, 3):
            lists.append(flags[length, :length])
    with reads():
        found = arrays_in(contents_of(path))
    for name in ("plain", "zipped", "triples", "table/v"):
        np.testing.assert_array_equal(found[name], flags)
    np.testing.assert_array_equal(found["table/a"], flags[:, 0])
    np.testing.assert_array_equal(found["table/n/y"], flags[:, 1])
    np.testing.assert_array_equal(found["table/n/x"], np.arange(rows))
    assert set(found["table/s"]) == {b"abc"}
    assert [list(one) for one in found["lists"]] == [list(flags[n, :n]) for n in (2, 0, 3)]


def test_attributes(tmp_path):
    with tables.open_file(path := tmp_path / "a.h5", "w") as file:
        attributes = file.create_array("/", "x", np.arange(3)).attrs
        attributes.yes, attributes.no = True, False
        attributes.several, attributes.records = np.array([True, False]), np.ones(2, RECORD)
        file.root._v_attrs.synthetic = True
    contents = contents_of(path)
    found = contents.attributes["x",]
    assert (found["yes"], found["no"], list(found["several"])) == (1, 0, [1, 0])
    assert found["records"]["n"]["y"].tolist() == [1, 1]
    assert contents.synthetic and not contents.lost_attributes


@pytest.mark.parametrize(
    "size, offset, precision, big_endian", [(1, 0, 1, 0), (1, 3, 2, 0), (2, 5, 7, 1), (4, 0, 32, 0)]
)
def test_padding_bits_are_no_part_of_a_value(tmp_path, size, offset, precision, big_endian):
    kind = bitfield(size, offset, precision, big_endian)
    noise = np.random.default_rng(0).integers(256**size, size=(40, 50)).astype(kind.dtype)
    pair = h5py.h5t.create(h5py.h5t.COMPOUND, 2 * size)
    pair.insert(b"both", 0, h5py.h5t.array_create(kind, (2,)))
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        for name, stored, shape in ((b"x", kind, (40, 50)), (b"pairs", pair, (40, 25))):
            space = h5py.h5s.create_simple(shape)
            h5py.h5d.create(file.id, name, stored, space).write(space, space, noise, stored)
            h5py.h5a.create(file.id, name, stored, space).write(noise, stored)
    with h5py.File(path) as file:
        # HDF5's own conversion to a whole bitfield.
        truth = np.empty_like(noise)
        whole = bitfield(size, 0, 8 * size, big_endian)
        file["x"].id.read(h5py.h5s.ALL, h5py.h5s.ALL, truth, whole)
        assert truth.max() < 2**precision
        np.testing.assert_array_equal(raw.read(file["x"], [slice(3, 9)]), truth[3:9])
        np.testing.assert_array_equal(raw.read(file["pairs"], [])["both"].reshape(40, 50), truth)
        np.testing.assert_array_equal(blocks.read(file["x"], slice(1, 30, 4)), truth[1:30:4])
        with blocks.plain_reads():
            np.testing.assert_array_equal(blocks.read(file["pairs"])["both"].reshape(40, 50), truth)
    attributes = contents_of(path).attributes[()]
    np.testing.assert_array_equal(attributes["x"], truth)
    np.testing.assert_array_equal(attributes["pairs"]["both"].reshape(40, 50), truth)


@pytest.mark.parametrize("rows", [7, 5000])
def test_a_virtual_dataset_that_h5py_made_of_them(tmp_path, rows):
    flags = np.arange(rows) % 3 == 0
    with tables.open_file(tmp_path / "part.h5", "w") as file:
        file.create_array("/", "x", flags)
    with h5py.File(tmp_path / "part.h5") as part, h5py.File(tmp_path / "a.h5", "w") as file:
        layout = h5py.VirtualLayout((rows,), part["x"].dtype)
        layout[:] = h5py.VirtualSource(part["x"])
        file.create_virtual_dataset("x", layout)
    np.testing.assert_array_equal(arrays_in(contents_of(tmp_path / "a.h5"))["x"], flags)
