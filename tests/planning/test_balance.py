"""What the splits and windows of a conversion would otherwise do in silence."""

import contextlib

import numpy as np
import pytest

import scitfds
from tests.planning.helpers import numbers, texts, write

EPISODES = {f"demo_{n}/state": numbers(10, 3, seed=n) for n in range(4)}
BY_POSITION = ["--keep_order", "--splits"]


def test_a_trajectory_in_two_splits_is_named(tmp_path, cli):
    path = write(tmp_path / "a.h5", EPISODES)
    cut = cli("inspect", path, "--stack", *BY_POSITION, "train=0.6", "test=0.4").out
    assert "cuts through 'a.h5/demo_2': the first has rows in train and test" in cut
    assert "cuts" not in cli("inspect", path, "--stack", *BY_POSITION, "train=.5", "test=.5").out
    assert "cuts through" in cli("inspect", path, "--stack", "--splits", "train=.5", "test=.5").out


@pytest.mark.parametrize(
    ("arrays", "flags", "missing"),
    [
        ({"y": np.arange(12) // 4}, [], "'0', '1'"),
        ({"y": np.arange(12) // 4, "classes": texts("ant", "bee", "cat")}, [], "'ant', 'bee'"),
        ({"a/kind": texts(*"aaaabbbbcccc")}, ["--label", "kind"], "'a', 'b'"),
    ],
)
def test_a_split_that_lacks_a_class_is_named(tmp_path, cli, arrays, flags, missing):
    path = write(tmp_path / "a.h5", {"x": numbers(12, 5), **arrays})
    out = cli("inspect", path, *flags, *BY_POSITION, "train=0.75", "test=0.25").out
    assert "Split 'test' lacks 2 of the 3 classes" in out and missing in out
    assert "Split 'train' lacks" not in out
    assert " lacks" not in cli("inspect", path, *flags, "--splits", "train=0.5", "test=0.5").out


def test_classes_are_counted_in_groups_and_tables(tmp_path, cli):
    splits = {"train": "abab", "test": "aaaa"}
    groups = {f"{s}/g{n}": {"kind": k} for s, some in splits.items() for n, k in enumerate(some)}
    path = write(tmp_path / "a.h5", {f"{name}/x": numbers(3) for name in groups}, groups)
    assert "classes of '@kind': 'b'" in cli("inspect", path, "--label", "@kind").out
    for split, kinds in splits.items():
        (tmp_path / f"{split}.csv").write_text("v,label\n" + "".join(f"1,{k}\n" for k in kinds))
    assert "Split 'test' lacks 1" in cli("inspect", tmp_path / "*.csv").out


@pytest.mark.parametrize(
    ("arrays", "options", "refused"),
    [
        ({"u": numbers(8, 5, 16)}, {}, True),
        ({"u": numbers(8, 50), "t": np.arange(50.0)}, {}, True),
        (EPISODES, {}, True),
        (EPISODES, {"stack": True}, False),
        ({"u": numbers(8, 5, 16), "time": np.arange(8.0)}, {}, False),
        ({"u": numbers(8, 3)}, {}, False),
    ],
)
def test_windows_over_whole_trajectories_are_refused(tmp_path, convert, arrays, options, refused):
    builder = convert(write(tmp_path / "a.h5", arrays), **options).builder
    expected = pytest.raises(scitfds.ScitfdsError, match=r"whole trajectory.*--steps.*within=False")
    with expected if refused else contextlib.nullcontext():
        assert len(scitfds.batches(builder, batch_size=1, windows=scitfds.Windows(1, 1)))
    assert len(scitfds.batches(builder, batch_size=1, windows=scitfds.Windows(1, 1, within=False)))
