"""Ids, flags and tables of labels as people write them."""

import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import scitfds
from scitfds.errors import SourceError
from tests.planning.helpers import column, numbers, planned
from tests.planning.offered import offered

ORDER = np.array([3, 5, 1, 0, 2, 7, 4, 6])
NAMES = np.array([f"slide_{n}" for n in range(8)])
IDS = {
    "suffix": ({"filename": [f"a/{n}.png" for n in NAMES]}, {"image_id": NAMES[ORDER]}),
    "case": ({"name": np.char.upper(NAMES)}, {"sample": NAMES[ORDER]}),
    "zeros": ({"subject": [f"{n + 96:03}" for n in range(8)]}, {"subject_id": ORDER + 96}),
    "other names": ({"slide": NAMES}, {"accession": NAMES[ORDER]}),
    "counts": ({"PassengerId": range(8)}, {"passenger_id": ORDER}),
    "categories": ({"barcode": pd.Categorical(NAMES)}, {"cell": pd.Categorical(NAMES[ORDER])}),
}


def two_tables(folder, ours, theirs, index=None):
    pd.DataFrame({**ours, "x": np.arange(8.0), "z": 0.5}).to_parquet(folder / "inputs.parquet")
    pd.DataFrame({**theirs, "y": ORDER * 1.0}, index).to_parquet(folder / "targets.parquet")
    return folder


def picture(path, value=0, shape=(4, 5, 3)):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(np.full(shape, value, "u1")).save(path)


@pytest.mark.parametrize("ids", IDS)
def test_ids_that_are_written_differently_are_joined(tmp_path, ids):
    found = planned(two_tables(tmp_path, *IDS[ids]), beside=True)
    assert list(column(found, "x")) == list(column(found, "y")) == [*range(8)]


def test_a_suffix_is_kept_where_other_ids_match_with_it(tmp_path):
    ours = np.char.add(NAMES, ".rep1")
    theirs = np.char.add(NAMES, [".rep1"] * 6 + [".rep2"] * 2)[ORDER]
    two_tables(tmp_path, {"id": ours}, {"id": theirs})
    found = planned(tmp_path, beside=True, skip_unpaired=True)
    assert list(column(found, "x")) == list(column(found, "y")) == [*range(6)]


@pytest.mark.parametrize("name", ["row_id", "__index_level_0__"])
def test_shuffled_row_numbers_are_not_ignored(tmp_path, name):
    theirs, index = ({name: ORDER}, None) if name == "row_id" else ({}, ORDER)
    two_tables(tmp_path, {"id": range(8)}, theirs, index)
    with pytest.raises(SourceError, match=f"may number the rows of inputs.*--skip {name}"):
        planned(tmp_path, beside=True)
    assert list(column(planned(tmp_path, beside=True, skip=[name]), "y")) == list(ORDER)


@pytest.mark.parametrize("no, yes", [("no", "Yes"), ("F", "T"), ("", "1"), ("", "True"), ("", "y")])
def test_flags_as_words_or_among_blanks(tmp_path, cli, no, yes):
    for name, flags in ("a", [no, yes, no, no, yes, no]), ("b", [no] * 7):
        pd.DataFrame({"action": 0.5, "done": flags}).to_csv(tmp_path / f"{name}.csv", index=False)
    steps = column(planned(tmp_path, **offered(cli, tmp_path)[0]), "step")
    assert list(steps) == [0, 1, 0, 1, 2, 0, *range(7)]


def test_flags_as_categories_go_by_their_names(tmp_path):
    done = pd.Categorical(["no", "yes", "no", "no"], ["yes", "no"])
    pd.DataFrame({"x": 0.5, "done": done}).to_parquet(tmp_path / "a.parquet")
    found = planned(tmp_path, ragged=[["/", "done", "last"]], steps=True)
    assert list(column(found, "step")) == [0, 1, 0, 1]


@pytest.mark.parametrize("repeats, is_grey", [(0, "dog/1"), (1, "dog/1"), (1, "dog")])
def test_grey_and_colour_photos_are_sent_to_image_archive(tmp_path, repeats, is_grey):
    for kind in "cat", "dog":
        for n in range(3):
            shape = (4, 5) if is_grey in f"{kind}/{n}" else (4, 5, 3)
            picture(tmp_path / kind / f"{'' if repeats else kind}{n}.png", shape=shape)
    with pytest.raises(SourceError, match="scitfds build image_archive --manual_dir /") as error:
        scitfds.open(tmp_path)
    assert "skip" not in error.value.args[2]


@pytest.mark.parametrize("other", ["test", "val"])
def test_the_first_offer_has_the_true_labels(tmp_path, cli, other):
    for split, ids in ("train", range(70)), (other, range(70, 75)):
        for n in ids:
            picture(tmp_path / f"{split}_images/im{n}.png", n)
        table = pd.DataFrame({"id": [f"im{n}" for n in ids], "age": 30, "label": ids})
        if split == "test":
            table.assign(label=0).to_csv(tmp_path / "sample_submission.csv", index=False)
            del table["label"]
        table.to_csv(tmp_path / f"{split}.csv", index=False)
    dataset = scitfds.open(tmp_path, **offered(cli, tmp_path)[0])
    for split in ["train", "validation"] if other == "val" else ["train"]:
        (batch,) = scitfds.batches(dataset, split, batch_size=99)
        assert (batch["label"] == batch["image"][:, 0, 0, 0]).all()


def test_a_form_to_submit_is_no_part_of_the_tables(tmp_path):
    (tmp_path / "train.csv").write_text("id,fare,survived\n1,7,0\n2,9,1\n")
    (tmp_path / "test.csv").write_text("id,fare\n3,1\n")
    (tmp_path / "SampleSubmission.csv").write_text("id,survived\n3,0\n")
    assert planned(tmp_path).counts == {"train": 2, "test": 1}


def test_labels_do_not_hide_the_arrays_beside_them(tmp_path, cli):
    np.savez(tmp_path / "embeddings.npz", name=NAMES, x=numbers(8, 16))
    pd.DataFrame({"name": NAMES[ORDER], "y": ORDER}).to_csv(tmp_path / "labels.csv", index=False)
    found = planned(tmp_path, **offered(cli, tmp_path)[0])
    np.testing.assert_equal(np.array(column(found, "x")), numbers(8, 16))
    assert list(column(found, "y")) == [*range(8)]


def test_an_attribute_names_the_split_that_lacks_the_labels(tmp_path, cli):
    for n, split in enumerate(["test", "train", "train"]):
        with h5py.File(tmp_path / f"{n}.h5", "w") as file:
            file["x"], file.attrs["subset"] = numbers(4, 5, 6), split
            file.update({"y": np.arange(4)} if split == "train" else {})
    assert offered(cli, tmp_path)[0] == {"split_from": "@subset"}


@pytest.mark.parametrize("table", ["train.csv", "train/metadata.csv"])
def test_a_table_of_one_split_labels_no_namesake_in_another(tmp_path, cli, table):
    for name in [*(f"train/{n}" for n in range(9)), "test/0", "test/1"]:
        picture(tmp_path / f"{name}.png", int(name[-1]))
    rows = pd.DataFrame({"id": [f"{n}.png" for n in ORDER] + ["8.png"], "label": [*ORDER, 8]})
    rows.to_csv(tmp_path / table, index=False)
    dataset = scitfds.open(tmp_path, **offered(cli, tmp_path)[0])
    (train,), (test,) = (scitfds.batches(dataset, s, batch_size=99) for s in ("train", "test"))
    assert (train["label"] == train["image"][:, 0, 0, 0]).all() and "label" not in test


@pytest.mark.parametrize("header", ["label\n", ""])
def test_a_table_without_a_key_goes_by_position(tmp_path, offers, header):
    (source := tmp_path / "source").mkdir()
    np.save(source / "features.npy", numbers(8, 40))
    (source / "labels.csv").write_text(header + "".join(f"{n}\n" for n in ORDER))
    examples = offers(source, "position").examples()
    (label,) = examples[0].keys() - {"data"}
    assert [one[label] for one in examples] == [*ORDER]
    np.testing.assert_equal(np.array([one["data"] for one in examples]), numbers(8, 40))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"id": np.arange(8)}, {"id": ORDER + 1}),
        ({"shot": np.arange(8)}, {"shot": ORDER + 1}),
        ({"slide": NAMES.astype("S")}, {"accession": NAMES[ORDER]}),
    ],
)
def test_position_is_no_way_around_a_key_or_a_count(tmp_path, cli, ours, theirs):
    with h5py.File(source := tmp_path / "inputs.h5", "w") as file:
        file.update({"x": numbers(8, 40), **ours})
    table = pd.DataFrame({**theirs, "label": ORDER})
    table.to_csv(tmp_path / "labels.csv", index=False)
    assert all(words.get("on") != "position" for words in offered(cli, tmp_path))
    table[1:].to_csv(tmp_path / "labels.csv", index=False)
    with pytest.raises(SourceError, match="7 rows, for 8 examples"):
        planned(source, table=str(tmp_path / "labels.csv"), on="position")


def test_a_table_still_tells_what_the_data_is_once_it_is_set_apart(tmp_path, cli):
    for n, name in enumerate(NAMES):
        picture(tmp_path / "images" / f"{name}.png", n)
    pd.DataFrame({"id": NAMES[ORDER], "y": ORDER}).to_csv(tmp_path / "train.csv", index=False)
    pd.DataFrame({"id": ["other"]}).to_csv(tmp_path / "test.csv", index=False)
    (batch,) = scitfds.batches(scitfds.open(tmp_path, **offered(cli, tmp_path)[0]), batch_size=8)
    assert batch["y"].tolist() == batch["image"][:, 0, 0, 0].tolist() == [*range(8)]
