"""Files that are parts of one example: paired by name, joined by id, and the advice about them."""

import re
import shlex

import numpy as np
import pytest

import scitfds
from scitfds.errors import SourceError
from scitfds.support import nests
from tests.planning.helpers import column, planned, texts, write
from tests.planning.pairs import ORDER, commands, examples, save, sensors

TREES = ["alder", "birch", "cedar"]


@pytest.mark.parametrize(
    "image, mask, names",
    [
        ("noisy/{}.npy", "clean/{}.npy", TREES),
        ("noisy/{}.npy", "clean/{}.npy", TREES[:2]),
        ("before/{}.npy", "after/{}.npy", TREES),
        ("{}_img.npy", "{}_mask.npy", TREES),
        ("{}.left.npy", "{}.right.npy", TREES),
        ("pre_{}.h5", "post_{}.h5", TREES),
        ("images/{}_sat.tif", "masks/{}_gt.tiff", ["1_2", "2_1", "1_1"]),
        ("images/{}.tif", "masks/{}.npy", TREES),
        ("{}/image.npy", "{}/seg.npy", TREES[:2]),
        ("{}/one.npy", "{}/two.npy", TREES),
        ("images/train/{}.npy", "labels/train/{}.npy", ["north/a", "south/a", "south/b"]),
    ],
)
def test_the_first_command_pairs_files_by_name(image, mask, names, tmp_path, cli):
    for n, name in enumerate(names):
        save(tmp_path / image.format(name), np.full((8, 8), n + 0.5, "f4"))
        save(tmp_path / mask.format(name), np.full((8, 8), n, "f4"))
    pairs = examples(tmp_path, **commands(cli, tmp_path)[0][0])
    found = [
        sorted(float(v.mean()) for v in one.values() if np.shape(v) == (8, 8)) for one in pairs
    ]
    assert sorted(found) == [[n, n + 0.5] for n in range(len(names))]
    (tmp_path / mask.format(names[1])).unlink()
    with pytest.raises(SourceError, match="no file like"):
        planned(tmp_path, beside=True, per="file")


def test_two_formats_are_built_and_verified(tmp_path, offers):
    for n, name in enumerate(TREES):
        save(tmp_path / f"in/images/{name}.tif", np.full((8, 8), n + 0.5, "f4"))
        save(tmp_path / f"in/masks/{name}.npy", np.full((8, 8), n, "u1"))
    stored = offers(tmp_path / "in", "--beside")
    stored.assert_holds("masks", [np.full((8, 8), n, "u1") for n in range(3)])


def test_class_folders_with_equal_file_names_are_asked_about(tmp_path, cli):
    for value, kind in enumerate(["cats", "dogs"]):
        for n in range(3):
            save(tmp_path / kind / f"{n}.tif", np.full((8, 8), value, "u1"))
    with pytest.raises(SourceError, match=r"(?s)same example.*class.*beside"):
        scitfds.open(tmp_path)
    found = examples(tmp_path, **commands(cli, tmp_path)[0][0])
    assert [(one["class"], one["image"][0, 0]) for one in found] == [(0, 0)] * 3 + [(1, 1)] * 3


@pytest.mark.parametrize("folders", [("run1", "run2"), ("2019", "2020"), ("train", "test")])
def test_numbered_folders_and_splits_raise_no_question(folders, tmp_path):
    for path in (tmp_path / folder / f"{n}.tif" for folder in folders for n in range(2)):
        save(path, np.zeros((8, 8), "u1"))
    assert sum(planned(tmp_path).counts.values()) == 4


def values_of(example):
    flat = nests.flatten(example)
    return [np.unique(v).tolist() for v in flat.values() if np.asarray(v).dtype.kind == "f"]


LAYOUTS = ["text", "alike", "numbers", "other names", "last axis", "csv", "parquet"]
LAYOUTS += ["pandas", "pandas, one by id", "pandas, by index"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_rows_are_joined_by_id(layout, tmp_path, small_blocks):
    options = {"numbers": {"skip": "index"}, "last axis": {"axis": "sample"}}.get(layout, {})
    found = examples(sensors(tmp_path, layout), beside=True, **options)
    assert [*map(values_of, found)] == [[[n], [n]] for n in ORDER]
    conversion = planned(tmp_path, beside=True, **options)
    name = {"alike": "radar/data", "pandas": "radar/radar"}.get(layout.split(",")[0], "radar")
    assert [np.max(row) for row in column(conversion, name)] == ORDER


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "order", [[4, 1, 3, 0], [1, 2, 4], [8, 5, 4, 7, 2, 1, 0, 3], [*range(5), 9]]
)
def test_rows_without_a_partner_go_only_when_asked(layout, order, tmp_path, cli, small_blocks):
    options = {"numbers": {"skip": "index"}, "last axis": {"axis": "sample"}}.get(layout, {})
    shared = [n for n in order if n < 6]
    with pytest.raises(SourceError, match=r"(?s)are among the.*skip_unpaired=True"):
        scitfds.open(sensors(tmp_path, layout, order), beside=True, **options)
    options |= {"beside": True, "skip_unpaired": True}
    assert [*map(values_of, examples(tmp_path, **options))] == [[[n], [n]] for n in shared]
    lost = {"infra": len(order) - len(shared), "radar": 6 - len(shared)}
    said = re.findall(r"Left out (\d) rows of '(\w+)'", str(planned(tmp_path, **options).notices))
    assert {kind: int(n) for n, kind in said} == {kind: n for kind, n in lost.items() if n}


@pytest.mark.parametrize("layout", ["text", "parquet", "pandas"])
def test_the_shared_rows_are_offered_built_and_verified(layout, tmp_path, offers):
    stored = offers(sensors(tmp_path / "in", layout, [4, 1, 7, 3, 0]), "--skip_unpaired")
    assert [*map(values_of, stored.examples())] == [[[n], [n]] for n in (4, 1, 3, 0)]


def test_three_files_keep_the_ids_that_all_have(tmp_path):
    for name, ids in {"a": [5, 6, 7, 8, 9], "b": [9, 8, 6, 5], "c": [4, 6, 7, 9, 5]}.items():
        write(tmp_path / f"{name}.h5", {name: np.outer(ids, [1.0, 1]), "id": ids})
    found = examples(tmp_path, beside=True, skip_unpaired=True)
    assert [*map(values_of, found)] == [[[n]] * 3 for n in (5, 6, 9)]


def test_times_from_different_origins_are_no_ids(tmp_path):
    def save_days(name, days, origin):
        said = {"time": {"units": f"days since 2020-01-{origin:02}"}}
        write(
            tmp_path / f"{name}.h5", {name: np.outer(days, [1.0, 1]), "time": days - origin}, said
        )

    options = {"beside": True, "skip_unpaired": True, "skip": "time"}
    save_days("u", np.arange(1, 7), 1), save_days("v", np.arange(3, 6), 1)
    assert [*map(values_of, examples(tmp_path, **options))] == [[[n], [n]] for n in (3, 4, 5)]
    save_days("v", np.arange(3, 6), 3)
    with pytest.raises(SourceError, match="must hold the same rows"):
        planned(tmp_path, **options)


def test_numbers_that_only_count_the_rows_pair_none(tmp_path):
    for name, count in {"a": 6, "b": 4}.items():
        write(tmp_path / f"{name}.h5", {name: np.ones((count, 9)), "index": np.arange(count)})
    with pytest.raises(SourceError, match="must hold the same rows"):
        planned(tmp_path, beside=True, skip_unpaired=True)


def test_rows_that_lie_far_apart_are_joined(tmp_path, small_blocks, convert):
    values, order = np.arange(600).reshape(100, 2, 3), np.random.default_rng(0).permutation(100)
    write(tmp_path / "in/a.h5", {"a": values, "id": np.arange(100)})
    write(tmp_path / "in/b.h5", {"b": -values[order], "id": order, "t": texts(*map(str, order))})
    stored = convert(tmp_path / "in", beside=True)
    stored.assert_holds("b", -values)
    assert stored["t"] == [b"%d" % n for n in range(100)]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "order", [ORDER, [3, 1, 0, 2, 5, 9], [1, 1, 0, 2, 5, 4], [0, 1, 2, 3, 4, 9]]
)
def test_no_advice_pairs_rows_wrongly(layout, order, tmp_path, cli):
    """Follows every command, and leaves out each name that a message about --skip may mean."""
    source, tried, waiting = sensors(tmp_path / "in", layout, order), [], [[], ["--beside"]]
    key = {"numbers": "event_no", "last axis": "sample", "alike": "storm"}.get(layout, "id")
    waiting.append(["--beside", "--skip", key])
    paired = 0
    while waiting:
        found, shown = commands(cli, source, *(flags := waiting.pop()))
        if "--skip" in shown.err and len(flags) < 3:
            named = dict.fromkeys(re.findall(r"'(\w+)'", shown.err))
            waiting += ([*flags, "--skip", name] for name in named if name not in flags)
        for options in (one for one in found if one not in tried and one.get("per") != "file"):
            tried.append(options)
            for values in map(values_of, examples(source, **options)):
                assert all(one == values[0] for one in values), shlex.join(flags)
                paired += len(values) > 1
    assert paired or order != ORDER


def test_previews_of_the_same_names_are_passed_over(tmp_path):
    for name in TREES:
        write(tmp_path / f"data/{name}.h5", {"x": np.zeros((9, 30)), "y": np.zeros(9)})
        save(tmp_path / f"images/{name}.tif", np.zeros((2, 2), "u1"))
    assert planned(tmp_path).counts == {"train": 27}
