import numpy as np
import pytest

import scitfds
from scitfds.planning.split_names import marker_in, split_in, split_named
from tests.planning.helpers import column, numbers, planned, write
from tests.planning.pairs import commands


@pytest.mark.parametrize(
    ("name", "exactly", "by_whole_words", "by_any_word"),
    [
        ("Training", "train", "train", "train"),
        ("VAL", "validation", "validation", "validation"),
        ("mnist_train_1s", None, "train", "train"),
        ("test2017.zip", None, "test", "test"),
        ("val_validation", None, "validation", "validation"),
        ("FreightTrain", None, None, "train"),
        ("Xtest", None, None, "test"),
        ("validy", None, None, "validation"),
        ("train_EnumTest", None, "train", None),
        ("train_test", None, None, None),
        ("latest", None, None, None),
        ("", None, None, None),
    ],
)
def test_how_much_of_a_name_must_be_the_marker(name, exactly, by_whole_words, by_any_word):
    assert split_named(name) == exactly
    assert split_in(name, whole_words=True) == by_whole_words
    assert split_in(name) == by_any_word


@pytest.mark.parametrize(
    ("name", "rest"),
    [("train", ""), ("train_x", "x"), ("x_train", "x"), ("a_train_b", "a_b"), ("Xtrain", "X")],
)
def test_what_is_left_without_the_marker(name, rest):
    assert marker_in(name) == ("train", rest)


@pytest.mark.parametrize(
    "files, splits",
    [
        (["train_a.h5", "dev_a.h5", "test_a.h5"], {"train", "validation", "test"}),
        (["Train/1.h5", "DEV/1.h5"], {"train", "validation"}),
        (["ptb.train.0-of-4.h5", "ptb.Dev.0-of-1.h5"], {"train", "validation"}),
        (["XTest.h5", "XDev.h5"], {"test", "validation"}),
        (["dev/shm/a.h5", "data/train.h5"], {"train"}),
        (["train.h5", "std_dev.h5", "device.h5"], {"train"}),
        (["dev_1.h5", "dev_2.h5"], {"train"}),
        (["dev/train.h5", "prod/train.h5"], {"train"}),
    ],
)
def test_dev_is_the_validation_split_beside_its_twin(files, splits, tmp_path):
    for name in files:
        write(tmp_path / name, {"x": numbers(2, 3), "y": numbers(2)})
    assert planned(tmp_path).counts.keys() == splits


def test_dev_in_the_names_of_arrays_and_in_a_column(tmp_path):
    arrays = {"x_train": numbers(30, 3), "x_dev": numbers(20, 3), "std_dev": numbers(3)}
    found = planned(write(tmp_path / "a.h5", arrays))
    assert found.counts == {"train": 30, "validation": 20} and "std_dev" in found.metadata["arrays"]
    (tmp_path / "a.csv").write_text("x,part\n1,train\n2,Dev\n")
    assert planned(tmp_path / "a.csv", split_from="part").counts == {"train": 1, "validation": 1}


def test_dev_files_of_two_kinds_take_one_command(tmp_path, cli):
    for n, split in enumerate(["train", "dev", "test"]):
        np.savez(tmp_path / f"{split}_maps.npz", data=np.full((3, 2, 2), n))
        np.savez(tmp_path / f"{split}_sums.npz", data=np.full(3, -n))
    found = planned(tmp_path, **commands(cli, tmp_path)[0][0])
    assert column(found, "sums", "validation") == [-1] * 3 and len(found.counts) == 3


def test_dev_stays_train_in_a_dataset_of_an_earlier_release(tmp_path, cli, monkeypatch):
    where = {"name": "old", "data_dir": tmp_path / "data"}
    for name in ("train_1.h5", "dev_1.h5"):
        write(tmp_path / "in" / name, {"x": numbers(2, 3), "y": numbers(2)})
    with monkeypatch.context() as patch:  # which named no `raw`, and knew no `dev`
        patch.setattr("scitfds.building.converted.Converted._names_raw", False)
        patch.setattr("scitfds.building.converted.Converted._is_dated", True)
        scitfds.convert(tmp_path / "in", overwrite=True, **where)
    write(tmp_path / "in/dev_2.h5", {"x": numbers(2, 3), "y": numbers(2)})
    grown = scitfds.convert(tmp_path / "in", append=True, **where)
    assert scitfds.info(grown).splits == {"train": 6}
    assert cli("verify", grown.data_dir, "--manual_dir", tmp_path / "in").code == 0
