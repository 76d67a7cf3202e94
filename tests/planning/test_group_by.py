"""--group_by, against pandas."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import scitfds
from scitfds.errors import SourceError, UsageError
from scitfds.planning.choices import Ambiguity
from scitfds.planning.read.handles import open_table
from scitfds.planning.read.regrouped import stable_order
from tests.planning.helpers import column, commands_in, planned, write


def parquet(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return path


def plain(frame):
    return {name: np.array(frame[name].tolist()) for name in frame}


def as_hdf5(frame):
    return {k: v.astype("S") if v.dtype.kind == "U" else v for k, v in plain(frame).items()}


WRITERS = {
    "parquet": lambda path, frame: parquet(path, plain(frame), row_group_size=11),
    "csv": lambda path, frame: frame.to_csv(path, index=False),
    "h5": lambda path, frame: write(path, as_hdf5(frame)),
    "compound.h5": lambda path, frame: write(
        path, {"rows": np.rec.fromarrays(as_hdf5(frame).values(), names=[*frame])}
    ),
    "pandas.h5": lambda path, frame: frame.astype({"note": object}).to_hdf(path, key="rows"),
    "npz": lambda path, frame: np.savez(path, **plain(frame)),
}


def listed(values):
    def item(value):
        return value.decode() if isinstance(value, bytes) else value

    return [[*map(item, np.atleast_1d(np.asarray(one, object)).tolist())] for one in values]


@pytest.mark.filterwarnings("ignore:serializing objects with pickle")
@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("seed", range(4))
def test_groups_are_those_of_pandas(tmp_path, small_blocks, monkeypatch, kind, seed):
    monkeypatch.setattr("scitfds.formats.blocks.MAX_BLOCK_BYTES", 4000)
    rng = np.random.default_rng(seed)
    shot = rng.integers(-3, 14, 120) * [1, 2**40, 1, 1][seed]
    frame = pd.DataFrame({"shot": np.sort(shot) if seed % 2 else shot, "x": np.arange(120) / 4})
    frame["note"] = [f"n{n}" for n in rng.integers(0, 3, 120)]
    keys = [["shot"], ["shot"], ["note", "shot"], ["note"]][seed]
    for number, rows in enumerate([slice(50), slice(50, 53), slice(53, None)]):
        WRITERS[kind](tmp_path / f"part{number}.{kind}", frame[rows].reset_index(drop=True))
    groups = [some for _, some in frame.groupby(keys, sort=False)]

    found = planned(tmp_path, group_by=keys)
    for name in frame:
        wanted = [some[name].tolist()[: 1 if name in keys else None] for some in groups]
        assert found.fields[name,].shape == (() if name in keys else (None,))
        assert listed(column(found, name)) == wanted
    for table in found.tables:
        rows, handle = (
            rng.integers(0, table.num_rows or 1, 5 * bool(table.num_rows)),
            open_table(table),
        )
        own = [one for block in table.read(0, table.num_rows) for one in listed(block["x"])]
        assert listed(handle.take(rows)["x",]) == [own[row] for row in rows]
        assert handle.shapes(("x",)).ravel().tolist() == [*map(len, own)]

    steps = planned(tmp_path, group_by=keys, steps=True)
    assert column(steps, "x") == pd.concat(groups).x.tolist()
    assert column(steps, "sequence") == [n for n, some in enumerate(groups) for _ in some.x]
    assert column(steps, "step") == [n for some in groups for n in range(len(some))]


@pytest.mark.parametrize("most", [5, 2**62])
def test_the_quick_sort_is_a_stable_one(most):
    codes = np.random.default_rng(0).integers(0, most, 1000).repeat(2)
    assert np.array_equal(stable_order(codes), np.argsort(codes, kind="stable"))


def write_pulses(folder):
    ids = np.array([4, 4, 9, 4, 9, 9, 2, 9, 2, 2, 7, 7])
    for part, rows in enumerate([slice(5), slice(5, None)]):
        some = {"trigger_id": ids[rows], "charge": np.arange(12.0)[rows]}
        parquet(folder / f"pulses/{part}.parquet", some)
    for part, own in enumerate([[2, 4], [7, 9]]):
        truth = {"trigger_id": own, "mass": np.multiply(own, 1.5)}
        parquet(folder / f"truth/{part}.parquet", truth)


def test_inspect_offers_groups_with_the_table_beside_them(tmp_path, offers, cli):
    write_pulses(source := tmp_path / "source")
    words = ["--group_by", "trigger_id", "--table", str(source / "truth"), "--on", "trigger_id"]
    assert commands_in(cli("inspect", source).out)[0][-6:] == words
    stored = offers(source / "pulses", "--group_by")
    assert stored["trigger_id"] == [4, 9, 2, 7] and stored["mass"] == [6, 13.5, 3, 10.5]
    assert listed(stored["charge"]) == [[0, 1, 3], [2, 4, 5, 7], [6, 8, 9], [10, 11]]


def test_tables_of_csv_in_one_folder_are_told_apart(tmp_path, cli):
    (tmp_path / "visits.csv").write_text("who,pulse\nb,1\na,2\nb,3\na,4\nb,5\n")
    (tmp_path / "people.csv").write_text("who,age\na,30\nb,40\n")
    first = commands_in(cli("inspect", tmp_path).out)[0]
    assert first[-6:] == [
        "--group_by",
        "who",
        "--table",
        str(tmp_path / "people.csv"),
        "--on",
        "who",
    ]
    found = planned(tmp_path, group_by="who", table=tmp_path / "people.csv", on="who")
    assert column(found, "age") == [40, 30]
    assert any("'people.csv'" in line for line in planned(tmp_path, group_by="who").notices)


@pytest.mark.parametrize(
    "odd", [{"id": [3, 4]}, {"id": [3, 3], "X": [1, 2]}, {"ID": [3], "x": [1]}]
)
def test_a_part_with_other_columns_is_never_passed_over(tmp_path, odd):
    parquet(tmp_path / "a/0.parquet", {"id": [1, 1, 2], "x": [1, 2, 3]})
    parquet(tmp_path / "b/1.parquet", odd)
    with pytest.raises(SourceError, match="schemas differ"):
        planned(tmp_path, group_by="id")


def test_windows_stay_within_a_group(tmp_path, offers):
    trial, source = np.array([0, 1, 2] * 7 + [1] * 3), tmp_path / "source"
    push = [[float(row), -float(row)] for row in range(24)]
    for part, rows in enumerate([slice(10), slice(10, None)]):
        parquet(source / f"data/{part}.parquet", {"trial": trial[rows], "push": push[rows]})
    parquet(source / "about/goals.parquet", {"goal": ["up", "down"]})
    stored, windows = offers(source, "--steps"), scitfds.Windows(back=2, ahead=3)
    rows = [np.flatnonzero(trial == n) for n in range(3)]
    wanted = [some[at + 2 : at + 5].tolist() for some in rows for at in range(len(some) - 4)]
    for dataset in stored.builder.data_dir, scitfds.open(source, group_by="trial", steps=True):
        (batch,) = scitfds.batches(dataset, "train", batch_size=99, windows=windows)
        future = batch["future"]
        assert future["push"].shape == (12, 3, 2) and future["push"][..., 0].tolist() == wanted


@pytest.mark.parametrize("key", [1, "1", "points:1", "points[:, 1]", "POINTS[-2]", "cloud"])
def test_a_column_of_a_matrix(tmp_path, key):
    points = np.array([[0, 7, 1], [2, 5, 3], [4, 7, 5]], "f4")
    named = {"points": {"columns": ["x", "cloud", "y"]}} if key == "cloud" else {}
    found = planned(write(tmp_path / "a.h5", {"points": points}, named), group_by=key)
    assert column(found, "cloud" if named else "points_1") == [7, 5]
    assert [one.tolist() for one in column(found, "points")] == [points[::2].tolist(), [[2, 5, 3]]]


def test_inspect_finds_the_key_in_a_matrix(tmp_path, offers):
    matrix = np.column_stack([np.arange(15) / 7, np.repeat([8, 3, 5, 1, 2], 3)])
    np.save(tmp_path / "a.npy", matrix)
    stored = offers(tmp_path / "a.npy", "--group_by")
    stored.assert_holds("data", np.split(matrix, 5))


def test_lists_and_classes_in_groups(tmp_path, convert):
    kind = pa.array(["mu", "e", "mu"]).dictionary_encode()
    lists = {
        "near": [[1, 2], [], [3]],
        "pair": [[1, 2], [3, 4], [5, 6]],
        "words": [["a"], ["b", "c"], []],
    }
    stored = convert(
        parquet(tmp_path / "a.parquet", {"id": [1, 2, 1], "kind": kind, **lists}), group_by="id"
    )
    assert listed(stored["near/values"]) == [[1, 2, 3], []]
    assert listed(stored["near/lengths"]) == [[2, 1], [0]]
    assert listed(stored["words/values"]) == [["a"], ["b", "c"]]
    assert [one.tolist() for one in stored["pair"]] == [[[1, 2], [5, 6]], [[3, 4]]]
    assert listed(stored["kind"]) == [[0, 0], [1]]
    assert stored.metadata["class_names"]["kind"] == ["mu", "e"]


@pytest.mark.parametrize(
    "key",
    [
        [1.0, 1.0, np.nan],
        [1, 1, None],
        ["a", "a", None],
        ["a", "a", " "],
        pa.array(["a", "a", None]).dictionary_encode(),
        pa.array([1, 1, None], pa.timestamp("ms")),
    ],
)
def test_a_missing_key_is_refused(tmp_path, key):
    with pytest.raises(SourceError, match=r"a\.parquet: its 'id' is missing in row 2"):
        planned(parquet(tmp_path / "a.parquet", {"id": key, "x": [1, 2, 3]}), group_by="id")


def test_a_fill_value_is_no_key(tmp_path):
    path = write(tmp_path / "a.h5", {"id": [1, -99], "x": [1, 2]}, {"id": {"_FillValue": -99}})
    with pytest.raises(SourceError, match="missing in row 1"):
        planned(path, group_by="id")


@pytest.mark.parametrize(
    ("key", "cause"), [("nope", "Choose from 'id'"), ("m", "Name m:0"), ("m:2", "m:0 to 1")]
)
def test_a_key_that_is_no_column(tmp_path, key, cause):
    with pytest.raises(UsageError, match=cause):
        planned(write(tmp_path / "a.h5", {"id": [1, 1, 2], "m": np.ones((3, 2))}), group_by=key)


def test_a_key_in_two_splits_raises_the_question(tmp_path):
    for split in ("train", "test"):
        parquet(tmp_path / f"{split}.parquet", {"id": [0, 0, 1], "x": [1, 2, 3]})
    with pytest.raises(Ambiguity, match=r"(?s)different splits.*--group_by file id.*--no_splits"):
        planned(tmp_path, group_by="id")
    assert planned(tmp_path, group_by=["file", "id"]).counts == {"train": 2, "test": 2}
    whole = planned(tmp_path, group_by="id", no_splits=True)
    assert whole.counts == {"train": 2} and any("2 of 2 groups span" in n for n in whole.notices)


@pytest.mark.parametrize("steps", [False, True])
def test_no_group_straddles_splits(tmp_path, steps):
    ids = np.random.default_rng(0).integers(0, 40, 300)
    folds = {
        "fold": np.where(ids % 3, "train", "test"),
        "coin": np.where(np.arange(300) % 2, "train", "test"),
    }
    path = parquet(tmp_path / "a.parquet", {"id": ids, "x": np.arange(300), **folds})
    for how in {"splits": {"train": 0.7, "test": 0.3}}, {"split_from": "fold"}:
        found = planned(path, group_by="id", steps=steps, **how)
        train, test = (set(column(found, "id", split)) for split in ("train", "test"))
        assert train and test and not train & test and train | test == set(ids)
    with pytest.raises((SourceError, UsageError), match="'coin'"):
        planned(path, group_by="id", steps=steps, split_from="coin")


def test_what_a_whole_group_shares(tmp_path):
    for number in range(2):
        rows = {"id": np.array([1, 2, 1]) + 5 * number, "x": [1, 2, 3], "y": [7, 8, 7]}
        write(tmp_path / f"site{number}.h5", rows | {"gain": [number, 0.5]})
    more = {"carry": ["gain", "file"], "from_path": r"(?P<site>\d)\.", "label": "y"}
    found = planned(tmp_path, group_by="id", **more)
    assert column(found, "y") == [7, 8, 7, 8] and column(found, "site") == [0, 0, 1, 1]
    assert listed(column(found, "gain")) == [[0, 0.5]] * 2 + [[1, 0.5]] * 2
    with pytest.raises(SourceError, match="no one value of 'gain'"):
        planned(tmp_path, group_by="x", carry="gain")


def test_an_append_takes_new_groups_but_cuts_none(tmp_path, convert, cli):
    source, options = tmp_path / "source", {"name": "grown", "group_by": "id"}
    parquet(source / "0.parquet", {"id": [1, 2, 1], "x": [1, 2, 3]})
    convert(source, **options)
    parquet(source / "1.parquet", {"id": [3, 3], "x": [4, 5]})
    assert listed(convert(source, append=True, **options)["x"]) == [[1, 3], [2], [4, 5]]
    checked = cli("verify", "grown", "--data_dir", tmp_path / "data", "--manual_dir", source)
    assert "every value matches" in checked.out
    parquet(source / "2.parquet", {"id": [4, 2], "x": [6, 7]})
    with pytest.raises(SourceError, match=r"cannot be appended: the group of 'id' 2 has rows in 0"):
        convert(source, append=True, **options)


def test_a_saved_plan_and_the_cache_of_plans(tmp_path, cli):
    write_pulses(source := tmp_path / "source")
    words = "--group_by", "trigger_id", "--table", source / "truth", "--on", "trigger_id"
    assert cli("inspect", source, *words, "--save_plan", tmp_path / "plan.json").code == 0
    for _ in range(2):
        opened = scitfds.open(plan=tmp_path / "plan.json", cache_dir=tmp_path / "cache")
        (batch,) = scitfds.batches(opened, "train", batch_size=9, flat=True)
        assert batch["charge_offsets"].tolist() == [0, 3, 7, 10, 12]
        assert batch["mass"].tolist() == [6, 13.5, 3, 10.5]


def test_keys_that_look_the_same_are_one(tmp_path):
    who = ["Zo\u00e9 Li", "Zoe\u0301\u00a0Li ", "bo", "Zo\u00e9 Li\0", "Bo"]
    found = planned(parquet(tmp_path / "a.parquet", {"who": who, "x": range(5)}), group_by="who")
    assert listed(column(found, "x")) == [[0, 1, 3], [2], [4]]
    assert "taken as one" in found.notices[0] and "'bo' and 'Bo'" in found.notices[1]


def test_a_split_may_lack_the_label(tmp_path):
    parquet(tmp_path / "train.parquet", {"id": [1, 2, 1], "x": [1, 2, 3], "y": [7, 8, 7]})
    parquet(tmp_path / "test.parquet", {"id": [3, 3], "x": [4, 5]})
    opened = scitfds.open(tmp_path, group_by="id", label="y")
    (train,), (test,) = (scitfds.batches(opened, k, batch_size=9) for k in ("train", "test"))
    assert train["y"].tolist() == [7, 8] and listed(test["x"]) == [[4, 5]] and "y" not in test


def test_shuffled_rows_are_gathered_in_one_pass(tmp_path, monkeypatch):
    monkeypatch.setattr("scitfds.formats.parquet.table.BLOCK_BYTES", 1)
    keys = np.random.default_rng(0).integers(0, 20, 4000)
    frame = pd.DataFrame({"event": keys, "x": np.arange(len(keys))})
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=1000)
    found = planned(tmp_path, group_by="event", steps=True)
    assert len(found.parts["train"]) == 1
    groups = frame.groupby("event", sort=False)["x"]
    assert np.array_equal(column(found, "x"), np.concatenate([some for _, some in groups]))
