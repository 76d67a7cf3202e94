"""Splits that keep equal keys together, and those that the source names itself."""

import numpy as np
import pandas as pd
import pytest

import scitfds
from scitfds.errors import SourceError, UsageError
from tests.planning.helpers import column, numbers, planned, texts, write

SHARES = {"train": 0.8, "test": 0.2}
# Of the keys 0 to 19, those whose XXH3 hash is in the last fifth. Stored datasets depend on it.
PINNED = [2, 4, 5, 10, 15, 16]


def jets(path, first, count, dtype="i8"):
    rows = np.arange(first, first + count)
    return write(path, {"event": (rows // 3 % 500).astype(dtype), "row": rows})


def by_split(found, name):
    return {split: column(found, name, split) for split in found.parts}


def test_equal_keys_stay_together_when_files_are_added(tmp_path, convert, cli):
    jets(tmp_path / "in" / "b.h5", 0, 1000)
    before = by_split(planned(tmp_path / "in", splits=SHARES, split_by="event"), "row")
    jets(tmp_path / "in" / "a.h5", 1000, 1000)
    stored = convert(tmp_path / "in", splits=SHARES, split_by="event", keep_order=False)
    assert not set(stored["event", "train"]) & set(stored["event", "test"])
    assert sorted(stored["row", "train"] + stored["row", "test"]) == list(range(2000))
    assert all(set(rows) < set(stored["row", split]) for split, rows in before.items())
    assert 300 < stored.counts["test"] < 500
    where = ["--data_dir", tmp_path / "data", "--manual_dir", tmp_path / "in"]
    assert cli("verify", stored.info.name, *where).code == 0


def test_the_split_of_a_key_is_fixed_and_ignores_its_type(tmp_path):
    for dtype in ("u2", "f8", "S3"):
        found = planned(jets(tmp_path / "a.h5", 0, 60, dtype), splits=SHARES, split_by="event")
        assert sorted({row // 3 for row in column(found, "row", "test")}) == PINNED
    assert any(f"test {3 * len(PINNED)} (" in notice for notice in found.notices)


@pytest.mark.parametrize("key, steps", [("file", False), ("sequence", True)])
def test_files_and_sequences_are_keys(key, steps, tmp_path):
    def held():
        found = planned(tmp_path, splits={"a": 0.5, "b": 0.5}, split_by=key, steps=steps)
        return {split: set(np.ravel(rows).tolist()) for split, rows in by_split(found, "u").items()}

    for n in range(1, 12):
        write(tmp_path / f"{n}.h5", {"u": [[n] * 3, [n + 100 * steps] * 3]})
    before = held()
    write(tmp_path / "0.h5", {"u": np.zeros((2, 3), int)})
    assert not before["a"] & before["b"]
    assert {split: values - {0} for split, values in held().items()} == before


def test_an_empty_split_and_a_wrong_key_are_refused(tmp_path):
    path = jets(tmp_path / "a.h5", 0, 3)
    with pytest.raises(UsageError, match=r"leaves '\w+' empty"):
        planned(path, splits=SHARES, split_by="event")
    with pytest.raises(UsageError, match="need --steps"):
        planned(path, splits=SHARES, split_by="sequence")


def test_no_window_spans_rows_that_went_elsewhere(tmp_path):
    options = {"splits": SHARES, "split_by": "event", "keep_order": True}
    scitfds.convert(jets(tmp_path / "a.h5", 0, 90), name="j", data_dir=tmp_path, **options)
    windows = scitfds.Windows(1, 1)
    (batch,) = scitfds.batches("j", "train", data_dir=tmp_path, batch_size=99, windows=windows)
    assert set(np.ravel(batch["future"]["row"] - batch["past"]["row"])) == {1}


def demos(path, **lists):
    arrays = {f"data/demo_{n}/act": numbers(n + 2, 30) for n in range(5)}
    return write(path, arrays | {f"mask/{name}": values for name, values in lists.items()})


def test_lists_of_members(tmp_path, offers):
    path = demos(
        tmp_path / "a.h5", train=texts("demo_3", "demo_0"), valid=np.array(["demo_4"], "S")
    )
    stored = offers(path, "--split_from")
    members = {"train": [0, 3], "validation": [4], "unassigned": [1, 2]}
    assert {split: stored["group", split] for split in stored.counts} == {
        split: [b"data/demo_%d" % n for n in some for _ in range(n + 2)]
        for split, some in members.items()
    }
    assert planned(path, split_from="mask").counts == {k: len(v) for k, v in members.items()}
    counts = {"train": 7, "validation": 6, "unassigned": 7}
    assert planned(path, split_from="mask", stack=True).counts == counts


@pytest.mark.parametrize(
    "train, test",
    [
        ([5, 0, 2, 3], [1, 4]),
        (np.array([1, 0, 1, 1, 0, 1], bool), np.array([0, 1, 0, 0, 1, 0], bool)),
        (texts(*"facd"), texts(*"eb")),
        (None, [4.0, 1.0]),
    ],
)
def test_lists_of_rows(train, test, tmp_path):
    arrays = {"x": np.arange(6), "name": texts(*"abcdef"), "idx_test": test}
    arrays |= {} if train is None else {"idx_train": train}
    found = planned(write(tmp_path / "a.h5", arrays), split_from="idx_*")
    assert by_split(found, "x") == {"train": [0, 2, 3, 5], "test": [1, 4]}
    assert set(found.inferred) == {"x", "name"}


@pytest.mark.parametrize(
    "lists, cause",
    [
        ({"train": [0, 1], "test": [5]}, "'mask/test' holds 5, but there are 5"),
        ({"train": texts("demo_0", "demo_9"), "test": texts("demo_1")}, "such as 'demo_9'"),
        ({"train": [0, 1], "test": [1, 2]}, "share 1 of their examples"),
        ({"train": [0, 1], "test": [2], "half_train": [0]}, "--skip /mask/half_train"),
    ],
)
def test_lists_that_do_not_fit_are_refused(lists, cause, tmp_path):
    with pytest.raises(SourceError, match=cause):
        planned(demos(tmp_path / "a.h5", **lists), split_from="mask")


def test_a_column_of_names_as_people_type_them(tmp_path, offers, small_blocks):
    path = tmp_path / "a.csv"
    path.write_text("v,Split\n0,Train\n1,val\n2,TRAIN \n3,hold-out\n4,\n5,train\n6,training\n")
    stored = offers(path, "--split_from")
    held = {"train": [0, 2, 5, 6], "validation": [1], "hold_out": [3], "unassigned": [4]}
    assert {split: stored["v", split] for split in stored.counts} == held
    halves = planned(path, split_from="Split", splits={"train": 0.5, "test": 0.5}, keep_order=True)
    assert by_split(halves, "v") == held | {"train": [0, 2], "test": [5, 6]}


def test_other_columns_of_splits(anndata, tmp_path):
    obs = pd.DataFrame({"split": pd.Categorical(["test", "train"] * 9), "fold": [0, 1, 1] * 6})
    anndata.AnnData(numbers(18, 5), obs.set_index(obs.index.astype(str))).write_h5ad(
        tmp_path / "a.h5"
    )
    assert planned(tmp_path / "a.h5", split_from="obs/split").counts == {"train": 9, "test": 9}
    assert planned(tmp_path / "a.h5", split_from="fold").counts == {"fold_0": 6, "fold_1": 12}
    (tmp_path / "t.csv").write_text("fold,use\n0,test\n1,train\n")
    found = planned(tmp_path / "a.h5", table=tmp_path / "t.csv", on="fold", split_from="use")
    assert found.counts == {"train": 12, "test": 6}
    with pytest.raises(SourceError, match="at most 64"):
        planned(jets(tmp_path / "j.h5", 0, 99), split_from="row")
