"""The rows of arrays and of CSV files, where a test set lacks the target."""

import numpy as np
import pandas as pd
import pytest

import scitfds
from scitfds.errors import SourceError
from tests.planning.helpers import numbers, planned, write

X, Y = numbers(5, 3, 2), np.arange(5)
LAYOUTS = {
    "files": lambda x: {"train.h5": {"x": X, "y": Y}, "test.h5": {"x": x}},
    "names": lambda x: {"a.h5": {"x_train": X, "y_train": Y, "x_test": x}},
    "groups": lambda x: {"a.h5": {"train/x": X, "train/y": Y, "test/x": x}},
    "beside": lambda x: {"train_x.h5": {"x": X}, "train_y.h5": {"y": Y}, "test_x.h5": {"x": x}},
}


def whole(opened, split):
    return next(iter(scitfds.batches(opened, split, batch_size=99)))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("rows", [2, 20])
def test_arrays(layout, rows, tmp_path):
    for name, arrays in LAYOUTS[layout](x := numbers(rows, 3, 2, seed=1)).items():
        write(tmp_path / name, arrays)
    opened = scitfds.open(tmp_path, beside=layout == "beside", label="y")
    np.testing.assert_equal(whole(opened, "train"), {"x": X, "y": Y})
    np.testing.assert_equal(whole(opened, "test"), {"x": x})


def test_a_split_whose_files_differ_is_refused(tmp_path):
    write(tmp_path / "train_1.h5", {"x": X, "y": Y})
    for name in ("train_2.h5", "test.h5"):
        write(tmp_path / name, {"x": X})
    with pytest.raises(SourceError, match=r"train_2\.h5 lacks 'y'"):
        planned(tmp_path)


def test_csv_files_get_their_types_together(tmp_path, convert):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/train.csv").write_text("id,survived,fare\n1,0,7\n2,1,9\n")
    (tmp_path / "in/test.csv").write_text("id,fare\n3,1.5\n4,\n")
    stored = convert(tmp_path / "in", label="survived")
    for split in ("train", "test"):
        truth = pd.read_csv(tmp_path / f"in/{split}.csv")
        np.testing.assert_equal(whole(stored.builder, split), {k: truth[k].values for k in truth})
