"""Wrote the synthetic files beside it, under h5py 3.16.0 with HDF5 2.0.0."""

import h5py
import numpy as np

with h5py.File("layout.h5", "w", libver="latest") as file:
    file.create_dataset("x", data=np.arange(6), compression="gzip")
with h5py.File("datatype.h5", "w", libver="latest") as file:
    file["x"] = np.arange(6) > 2
with h5py.File("attribute.h5", "w", libver="latest") as file:
    file["x"] = np.arange(6)
    file["x"].attrs["synthetic"] = True
