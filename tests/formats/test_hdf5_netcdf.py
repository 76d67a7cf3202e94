"""netCDF's default fill values, against the netCDF4 library."""

import itertools

import h5py
import netCDF4
import numpy as np

from scitfds.formats.hdf5.format import Hdf5

TYPES = [kind for kind in netCDF4.default_fillvals if kind[0] in "iuf"]
WAYS = {
    "plain": ({}, {}),
    "unfilled": ({"fill_value": False}, {}),
    "own": ({"fill_value": 7}, {}),
    "missing": ({}, {"missing_value": 7}),
    "unsigned": ({}, {"_Unsigned": "true"}),
}


def default_fills(path):
    return Hdf5().describe([path], {})[0].default_fills


def test_they_are_what_netcdf4_masks(tmp_path):
    with netCDF4.Dataset(path := tmp_path / "a.nc", "w") as file:
        file.createDimension("n", 1)
        group = file.createGroup("g")
        for kind, (way, (options, attributes)) in itertools.product(TYPES, WAYS.items()):
            variable = group.createVariable(f"{way}_{kind}", kind, ("n",), **options)
            variable[:] = np.array([netCDF4.default_fillvals[kind]], kind)
            variable.setncatts(attributes)
        group.createVariable("text", str, ("n",))
    with netCDF4.Dataset(path) as file:
        masked = {
            ("g", name): variable.dtype.type(netCDF4.default_fillvals[variable.dtype.str[1:]])
            for name, variable in file["g"].variables.items()
            if np.ma.is_masked(variable[:])
        }
    found = default_fills(path)
    assert found == masked and ("g", "unfilled_u2") in found and ("g", "plain_u1") not in found
    assert all(type(found[name]) is type(fill) for name, fill in masked.items())


def test_an_older_file_is_known_by_its_dimensions(tmp_path):
    with netCDF4.Dataset(path := tmp_path / "a.nc", "w") as file:
        file.createDimension("n", 2)
        file.createVariable("x", ">i2", ("n",), endian="big")
    with h5py.File(path, "r+") as file:
        del file.attrs["_NCProperties"]
    assert default_fills(path) == {("x",): -32767}


def test_plain_hdf5_has_none(tmp_path):
    with h5py.File(path := tmp_path / "a.nc", "w") as file:
        file.create_dataset("n", data=np.arange(2)).make_scale()
        file.create_dataset("x", (2,), "u2", fillvalue=65535).dims[0].attach_scale(file["n"])
    assert default_fills(path) == {}
