"""Values of a file or a group that go with each of its rows."""

import json

import numpy as np
import pandas as pd
import pytest

from scitfds.errors import SourceError, UsageError
from tests.planning.helpers import column, numbers, planned, texts, write


@pytest.fixture
def runs(tmp_path):
    for n, viscosity in enumerate([1, 0.25]):
        arrays = {"u": numbers(3, 5, 2, seed=n), "grid": np.arange(2.0), "setup/force": [n, 7, 9]}
        said = {"/": {"nu": viscosity, "solver": "rk4"}, "setup/force": {"units": "N"}}
        write(tmp_path / "in" / f"flow_re{n * 50 + 100}_{'ab'[n]}.h5", arrays, said)
    return tmp_path / "in"


def test_each_kind_of_value_is_carried(runs, convert, cli, tmp_path):
    pattern = r"re(?P<re>\d+)_(?P<mesh>\w)"
    stored = convert(runs, carry=["file", "@nu", "@solver", "setup/force"], from_path=pattern)
    stored.assert_holds("u", [*numbers(3, 5, 2), *numbers(3, 5, 2, seed=1)])
    stored.assert_holds("@nu", np.repeat([1, 0.25], 3))
    stored.assert_holds("re", np.repeat([100, 150], 3))
    # It is as long as there are rows, and is still not cut.
    stored.assert_holds("setup/force", np.repeat([[0, 7, 9], [1, 7, 9]], 3, axis=0))
    assert stored["file"] == [b"flow_re100_a.h5"] * 3 + [b"flow_re150_b.h5"] * 3
    assert stored["mesh"] == [b"a"] * 3 + [b"b"] * 3 and stored["@solver"] == [b"rk4"] * 6
    assert stored.metadata["units"] == {"setup/force": "N"}
    verify = ["verify", stored.info.name, "--data_dir", tmp_path / "data", "--manual_dir", runs]
    assert cli(*verify).code == 0
    arrays = {"u": numbers(3, 5, 2), "grid": np.arange(2.0), "setup/force": [0, 7, 9]}
    said = {"/": {"nu": 2, "solver": "rk4"}, "setup/force": {"units": "N"}}
    write(runs / "flow_re100_a.h5", arrays, said)
    assert "differs from its source" in cli(*verify).out


def test_what_differs_is_reported_and_offered(runs, offers):
    assert any(notice.endswith("Add: --carry @nu") for notice in planned(runs).notices)
    assert not planned(runs, carry="@nu").differing
    assert offers(runs, "--carry")["@nu"] == [1] * 3 + [0.25] * 3


def test_a_parameter_in_the_names_is_offered(tmp_path, offers):
    for mass in ("0.5", "12"):
        write(tmp_path / "in" / f"halo_m{mass}.h5", {"x": numbers(2, 3), "y": [0, 1]})
    assert offers(tmp_path / "in", "--from_path")["m"] == [0.5, 0.5, 12, 12]


def test_one_class_a_file(tmp_path, offers):
    for n, name in enumerate(["quark", "gluon", "top"]):
        write(tmp_path / "in" / f"{name}.h5", {"x": numbers(n + 1, 3)})
    stored = offers(tmp_path / "in", "--label")
    assert stored.info.features["file"].names == ["gluon.h5", "quark.h5", "top.h5"]
    assert stored["file"] == [0, 0, 1, 2, 2, 2] and stored.info.supervised_keys == ("x", "file")


def test_one_class_a_folder(tmp_path, offers):
    for name in ("spiral/0", "spiral/1", "elliptical/0", "elliptical/1"):
        write(tmp_path / "in" / f"{name}.h5", {"x": numbers(1, 3)})
    stored = offers(tmp_path / "in", "--label")
    assert [*map(stored.info.features["class"].int2str, stored["class"])] == [
        *["elliptical"] * 2,
        *["spiral"] * 2,
    ]


def test_a_label_is_carried_unasked(runs):
    assert planned(runs, label="@nu", skip="setup").supervised_keys == ("u", "@nu")
    by_mesh = planned(runs, from_path=r"_(?P<mesh>[ab])\.", label="mesh")
    assert by_mesh.fields["mesh",].class_names == ("a", "b")
    assert column(by_mesh, "mesh") == [0, 0, 0, 1, 1, 1]


def test_labels_that_are_rows_short_are_not_carried(tmp_path):
    path = write(tmp_path / "a.h5", {"x": numbers(12, 30), "y": np.arange(11)})
    with pytest.raises(SourceError, match="different numbers of rows"):
        planned(path, label="y")


def test_the_nearest_group_gives_the_value(tmp_path):
    arrays = {f"{site}/run_{n}/x": numbers(2 + n, 3) for site in "ab" for n in range(2)}
    said = {"/": {"rate": 1}, "a": {"rate": 2}, "a/run_1": {"rate": 3}, "b": {"task": "pour"}}
    path = write(tmp_path / "a.h5", arrays, said)
    stacked = planned(path, groups="*/*", stack=True, carry="@rate")
    assert column(stacked, "@rate") == [2] * 2 + [3] * 3 + [1] * 5
    assert column(planned(path, groups="*/*", carry="@rate"), "@rate") == [2, 3, 1, 1]
    assert column(planned(path, groups="*/*", carry="b@task"), "b@task") == ["pour"] * 4
    with pytest.raises(SourceError, match="'a/run_0' has no '@task'"):
        planned(path, groups="*/*", carry="@task")


def test_stacked_groups_offer_their_attributes(tmp_path):
    arrays = {f"run_{n}/x": numbers(2, 3) for n in range(2)}
    path = write(tmp_path / "a.h5", arrays, {f"run_{n}": {"gain": n} for n in range(2)})
    assert planned(path, stack=True).differing == ["@gain"]
    assert column(planned(path, stack=True, carry="@gain"), "@gain") == [0, 0, 1, 1]


def test_tables_carry_their_paths(tmp_path):
    for site in ("01", "1"):
        pd.DataFrame({"v": [1.5, 2.5]}).to_csv(tmp_path / f"site{site}.csv", index=False)
    found = planned(tmp_path, carry="file", from_path=r"site(?P<site>\d+)")
    assert sorted(column(found, "site")) == ["01", "01", "1", "1"]
    assert set(column(found, "file")) == {"site01.csv", "site1.csv"}


@pytest.mark.parametrize(
    "values, cause",
    [
        ((1, None), "--carry names '@p'"),
        ((1, "one"), "no one type holds"),
        ((2**53 + 1, 0.5), "no one type holds"),
    ],
)
def test_no_value_is_made_up_or_rounded(values, cause, tmp_path):
    for n, value in enumerate(values):
        write(tmp_path / f"{n}.h5", {"x": numbers(2, 3)}, {"/": {"p": value}} if value else {})
    with pytest.raises(SourceError, match=cause):
        planned(tmp_path, carry="@p")


def test_a_path_without_the_pattern_is_refused(runs):
    with pytest.raises(SourceError, match=r"flow_re150_b\.h5"):
        planned(runs, from_path=r"re(?P<re>\d+)_a")
    with pytest.raises(UsageError, match="regular expression"):
        planned(runs, from_path=r"re\d+")


def test_lists_and_long_texts_are_carried(tmp_path, convert):
    long = json.dumps({"instruction": "é" * 400})
    for n in range(2):
        said = {"tags": texts("a", "b", "c")[: n + 2], "task": long[n:], "box": [1.0, n]}
        write(tmp_path / "in" / f"{n}.h5", {"x": numbers(2, 3)}, {"/": said})
    stored = convert(tmp_path / "in", carry="@*")
    assert [list(tags) for tags in stored["@tags"]] == [[b"a", b"b"]] * 2 + [[b"a", b"b", b"c"]] * 2
    assert stored["@task"] == [long.encode()] * 2 + [long[1:].encode()] * 2
    stored.assert_holds("@box", np.repeat([[1.0, 0], [1, 1]], 2, axis=0))


@pytest.mark.parametrize(
    ("words", "due"),
    [
        (["01022500", "11022500"], None),
        (["007.5", "8.5"], None),
        (["12e4", "3e45"], None),
        (["1.1", "1.10"], None),
        (["9007199254740993", "0.5"], None),
        (["0", "-12", "+3"], [0, -12, 3]),
        (["0.50", "1e-3", "2.5E4", "7"], [0.5, 0.001, 25000.0, 7.0]),
    ],
)
def test_a_word_of_a_path_is_a_number_only_if_it_loses_nothing(tmp_path, words, due):
    for number, word in enumerate(words):
        write(tmp_path / f"{number}_{word}.h5", {"x": numbers(1, 2), "y": numbers(1)})
    found = planned(tmp_path, from_path=r"_(?P<word>.+)\.h5", keep_order=True)
    assert repr(np.array(column(found, "word")).tolist()) == repr(due or words)
