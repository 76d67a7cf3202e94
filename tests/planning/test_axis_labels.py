"""HDF5's dimension labels name axes, but tie no arrays together as dimension scales do."""

import h5py
import numpy as np
import pytest

from scitfds.formats.hdf5.format import Hdf5
from tests.planning.helpers import column, numbers, planned, write


def labelled(path, arrays, **labels):
    with h5py.File(write(path, arrays), "r+") as file:
        for name, words in labels.items():
            for axis, word in zip(file[name].dims, words.split(","), strict=True):
                axis.label = word
    return path


def test_a_scale_names_its_axis_before_a_label(tmp_path):
    path = labelled(tmp_path / "a.h5", {"x": numbers(4, 3, 2), "t": numbers(4)}, x="when,,höhe")
    with h5py.File(path, "r+") as file:
        file["x"].dims[0].attach_scale(file["t"])
    x = Hdf5().describe([path], {})[0].arrays[-1]
    assert (x.dims, x.dimensions) == (("t", "", "höhe"), ("t", "", ""))


@pytest.mark.parametrize(
    "labels",
    [
        {"x": "trial,time,channel", "y": "trial"},
        {"x": "trial,channel,sample", "y": "example"},
        {"x": "row,y,x"},
    ],
)
def test_labels_do_not_move_the_examples(tmp_path, labels):
    arrays = {"x": numbers(20, 5, 3), "y": numbers(20)}
    plain = planned(write(tmp_path / "plain.h5", arrays))
    found = planned(labelled(tmp_path / "a.h5", arrays, **labels))
    assert (found.fields, found.counts) == (plain.fields, plain.counts)


def test_labels_tell_axes_of_one_length_apart(tmp_path):
    arrays = {"x": numbers(6, 6, 9), "z": numbers(6, 6, seed=1), "gain": numbers(6)}
    path = labelled(tmp_path / "a.h5", arrays, x="shot,probe,", z="probe,shot", gain="probe")
    found = planned(path, keep_order=True)
    assert set(found.fields) == {("x",), ("z",)}
    np.testing.assert_array_equal(column(found, "z"), arrays["z"].T)
    across = planned(path, axis="probe", keep_order=True)
    np.testing.assert_array_equal(column(across, "x"), arrays["x"].swapaxes(0, 1))
    np.testing.assert_array_equal(column(across, "z"), arrays["z"])
