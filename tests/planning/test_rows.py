"""Rows, metadata and splits in files that need no flag."""

import h5py
import numpy as np
import pytest

from scitfds.planning.split_names import marker_in
from tests.planning.helpers import numbers, texts, write


def test_rows_follow_the_length_with_most_bytes_and_the_rest_is_metadata(tmp_path, convert):
    arrays = {
        "run/x": numbers(40, 3),
        "run/truth/label": numbers(40, dtype="u1") % 2,
        "run/class_names": texts("cat", "dog"),
        "run/mean": np.array([0.1, np.nan, 3]),
        "version": 2,
    }
    attributes = {
        "/": {"author": "Zoë", "seed": np.uint64(2**64 - 1)},
        "run/x": {"units": "m", "columns": ["a", "b", "c"], "_FillValue": np.array([-9], "f4")},
        "config": {"gain": 1.5},
    }
    stored = convert(write(tmp_path / "a.h5", arrays, attributes), raw=True)
    assert stored.names == {"x", "truth/label"}
    stored.assert_holds("x", arrays["run/x"])
    found = stored.metadata
    assert (found["units"], found["columns"]) == ({"x": "m"}, {"x": ["a", "b", "c"]})
    assert found["class_names"] == {"truth/label": ["cat", "dog"]}
    assert found["attributes"]["/"] == attributes["/"]
    assert found["attributes"]["x"]["_FillValue"] == -9
    assert found["attributes"]["/config"] == {"gain": 1.5}
    np.testing.assert_array_equal(found["arrays"]["run/mean"], arrays["run/mean"])
    assert found["arrays"]["version"] == 2 and found["synthetic"] is False


def test_files_join_in_natural_order_across_many_blocks(tmp_path, convert, monkeypatch):
    monkeypatch.setattr("scitfds.formats.blocks.BLOCK_BYTES", 64)
    x = numbers(30, 2)
    for number, rows in {2: slice(0, 20), 9: slice(0, 0), 10: slice(20, 30)}.items():
        arrays = {"x": x[rows], "scale": [1.0, 2.0]}
        marks = {"x": {"units": "m", "run": number}, "/": {"synthetic": True}}
        write(tmp_path / "in" / f"part_{number}.bin", arrays, marks)
    (tmp_path / "in" / "notes.txt").write_text("not data")
    stored = convert(tmp_path / "in")
    stored.assert_holds("x", x)
    assert stored.metadata["units"] == {"x": "m"} and stored.metadata["synthetic"] is True
    assert stored.metadata["by_source"]["part_10.bin"] == {"attributes": {"x": {"run": 10}}}
    convert(str(tmp_path / "in" / "part_?.bin")).assert_holds("x", x[:20])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("X_train", ("train", "X")),
        ("train_set_x", ("train", "set_x")),
        ("trainY", ("train", "Y")),
        ("xtest", ("test", "x")),
        ("ply_data_test0.h5", ("test", "ply_data0.h5")),
        ("images_VAL_small", ("validation", "images_small")),
        ("latest", None),
        ("values", None),
        ("constraint", None),
        ("train_test", None),
    ],
)
def test_split_markers(name, expected):
    assert marker_in(name) == expected


@pytest.mark.parametrize("spelling", ["{split}/{name}", "{name}_{split}", "d/{split}_{name}"])
def test_splits_in_group_and_array_names(spelling, tmp_path, convert):
    sizes = {"train": 9, "val": 3, "test": 3}
    arrays = {
        spelling.format(split=split, name=name): numbers(size, *shape, seed=len(split))
        for split, size in sizes.items()
        for name, shape in (("x", (4,)), ("y", ()))
    }
    stored = convert(write(tmp_path / "a.h5", {**arrays, "classes": texts("a", "b", "c")}))
    assert stored.counts == {"train": 9, "validation": 3, "test": 3}
    assert stored.names == {"x", "y"}
    stored.assert_holds(("x", "validation"), numbers(3, 4, seed=3))
    assert stored.metadata["arrays"] == {"classes": ["a", "b", "c"]}


def test_splits_in_file_and_folder_names(tmp_path, convert):
    for split, size in (("train", 5), ("test", 2)):
        write(tmp_path / "a" / f"{split}_cats.h5", {f"{split}_set_x": numbers(size, 2)})
        write(tmp_path / "b" / split / "0.h5", {"x": numbers(size, 2)})
    by_file = convert(tmp_path / "a")
    assert (by_file.counts, by_file.names) == ({"train": 5, "test": 2}, {"set_x"})
    assert convert(tmp_path / "b").counts == {"train": 5, "test": 2}
    assert convert(tmp_path / "b", no_splits=True).counts == {"train": 7}


@pytest.mark.parametrize(
    "columns",
    [
        ("time", "val"),
        ("x", "train_mask", "test_mask"),
        ("epoch", "train_loss", "val_loss"),
        ("EnumTest",),
        ("x1", "x2", "y"),
        ("col0", "col1"),
    ],
)
def test_columns_that_only_look_like_splits_or_shards(columns, tmp_path, convert):
    stored = convert(write(tmp_path / "a.h5", {name: numbers(6) for name in columns}))
    assert (stored.counts, stored.names) == ({"train": 6}, set(columns))


def test_unmarked_arrays_beside_marked_ones_are_for_training(tmp_path, convert):
    arrays = {"x": numbers(8, 2), "x_test": numbers(3, 2)}
    assert convert(write(tmp_path / "a.h5", arrays)).counts == {"train": 8, "test": 3}


def test_fractions_are_exact_spread_and_repeatable(tmp_path, convert, monkeypatch):
    monkeypatch.setattr("scitfds.formats.blocks.MAX_BLOCK_ROWS", 64)
    path = write(tmp_path / "a.h5", {"row": np.arange(200), "y": np.arange(200) // 50})
    fractions = {"train": 0.7, "validation": 0.1, "test": 0.2}
    stored = convert(path, splits=fractions, keep_order=False)
    assert stored.counts == {"train": 140, "validation": 20, "test": 40}
    assert sorted(row for split in fractions for row in stored["row", split]) == [*range(200)]
    assert all(8 <= count <= 12 for count in np.bincount(stored["y", "test"]))
    monkeypatch.undo()
    again = convert(path, splits=fractions, keep_order=False, workers=1)
    assert again["row", "test"] == stored["row", "test"]
    by_position = convert(path, splits=fractions)
    assert by_position["row", "validation"] == [*range(140, 160)]


def test_fractions_divide_the_training_split(tmp_path, convert):
    path = write(tmp_path / "a.h5", {"train/x": numbers(10), "test/x": numbers(3)})
    stored = convert(path, splits={"train": 0.8, "validation": 0.2})
    assert stored.counts == {"train": 8, "validation": 2, "test": 3}


def test_label_sets_supervised_keys_even_when_nested(tmp_path, convert):
    arrays = {"x": numbers(4, 2), "truth/y": np.arange(4), "truth/weight": numbers(4)}
    path = write(tmp_path / "a.h5", arrays)
    one = convert(path, label="y", arrays=["x"]).builder
    x, y = next(iter(one.as_dataset("train", as_supervised=True).batch(4).as_numpy_iterator()))
    assert x.tolist() == arrays["x"].tolist() and y.tolist() == [0, 1, 2, 3]
    several = convert(path, label="truth/y").info.supervised_keys
    assert several == ({"x": "x", "truth": "truth"}, "truth/y")


def test_choosing_fields_of_a_compound(tmp_path, convert):
    table = np.array([(1, 2.0, 3), (4, 5.0, 6)], [("a", "i4"), ("b", "f8"), ("c", "u1")])
    stored = convert(write(tmp_path / "a.h5", {"t": table}), skip=["t/b"])
    assert stored.names == {"a", "c"} and stored["c"] == [3, 6]


def test_links_and_virtual_datasets_are_followed_once(tmp_path, convert):
    x, folder = numbers(6, 2), tmp_path / "in"
    write(folder / "frames.h5", {"frames": x, "y": np.arange(6)})
    links = {"y": h5py.ExternalLink("frames.h5", "/y"), "z": h5py.SoftLink("/x")}
    with h5py.File(write(folder / "main.h5", {**links, "gone": h5py.SoftLink("/no")}), "a") as file:
        layout = h5py.VirtualLayout(x.shape, x.dtype)
        layout[:] = h5py.VirtualSource("frames.h5", "frames", x.shape)
        file.create_virtual_dataset("x", layout)
    stored = convert(folder)
    assert stored.names == {"x", "y"} and set(stored.metadata["skipped"]) == {"z", "gone"}
    stored.assert_holds("x", x)
