"""--steps: the rows of sequences, and windows that stay within one."""

import itertools

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import scitfds
from scitfds.errors import SourceError
from scitfds.formats.contents import Array
from scitfds.planning.read.views import ViewReader
from tests.planning.helpers import column, commands_in, numbers, planned, write

LENGTHS = [4, 9, 1, 12]


@pytest.fixture
def episodes(tmp_path):
    arrays, said = {}, {}
    for n, steps in enumerate(LENGTHS):
        own = {
            "act": numbers(steps, 2, seed=n),
            "obs/atoms": numbers(steps, n + 1, 3),
            "goal": [n] * 6,
        }
        arrays |= {f"data/demo_{n}/{name}": values for name, values in own.items()}
        said[f"data/demo_{n}"] = {"task": f"task {n}"}
    return write(tmp_path / "in" / "a.h5", arrays, said)


def test_the_second_axis_of_arrays(tmp_path, offers, small_blocks):
    fields = [numbers(count, 5, 4, seed=count) for count in (3, 2)]
    for n, field in enumerate(fields):
        arrays = {
            "u": field,
            "energy": field.sum(2),
            "params": field[:, 0, :2],
            "t": np.arange(5) / 4,
        }
        write(tmp_path / "in" / f"{n}.h5", arrays, {"/": {"nu": n}})
    stored, truth = offers(tmp_path / "in", "--steps"), np.concatenate(fields)
    stored.assert_holds("u", truth.reshape(25, 4))
    stored.assert_holds("energy", truth.sum(2).ravel())
    stored.assert_holds("params", np.repeat(truth[:, 0, :2], 5, axis=0))
    stored.assert_holds("t", np.tile(np.arange(5) / 4, 5))
    assert stored["sequence"] == list(np.arange(25) // 5) and stored["step"] == [*range(5)] * 5
    assert stored["@nu"] == [0] * 15 + [1] * 10


def test_any_range_of_steps_is_that_of_numpy(tmp_path):
    truth = numbers(2, 4, 3, 5)
    for axis, order in ((0, (0, 1, 2, 3)), (1, (1, 2, 0, 3)), (-1, (3, 2, 0, 1))):
        (table,) = planned(write(tmp_path / "a.h5", {"u": truth}), steps=True, axis=axis).tables
        rows = np.concatenate(truth.transpose(order))
        for start, stop in itertools.combinations(range(len(rows) + 1), 2):
            read = np.concatenate([block["u"] for block in table.read(start, stop)])
            np.testing.assert_array_equal(read, rows[start:stop])


def test_a_group_an_episode(episodes, offers, small_blocks):
    stored = offers(episodes.parent, "--steps")
    stored.assert_holds("act", [r for n, t in enumerate(LENGTHS) for r in numbers(t, 2, seed=n)])
    stored.assert_holds(
        "obs/atoms", [r for n, t in enumerate(LENGTHS) for r in numbers(t, n + 1, 3)]
    )
    which = np.repeat(range(4), LENGTHS)
    stored.assert_holds("goal", np.repeat(which[:, None], 6, axis=1))
    assert stored["sequence"] == list(which)
    assert stored["step"] == [step for steps in LENGTHS for step in range(steps)]
    assert stored["@task"] == [b"task %d" % n for n in which]


@pytest.mark.filterwarnings("error:Windows run")
def test_windows_stay_within_a_sequence_and_resume(episodes, tmp_path):
    scitfds.convert(episodes, name="e", data_dir=tmp_path, steps=True, arrays="act")

    def windows(split="train", **options):
        batches = scitfds.batches(
            "e", split, data_dir=tmp_path, batch_size=1, windows=scitfds.Windows(2, 1), **options
        )
        rows = [
            {k: [*b["past"][k][0], *b["future"][k][0]] for k in ("sequence", "step")}
            for b in batches
        ]
        assert "start_step" in options or len(batches) == len(rows)
        assert all(len(set(row["sequence"])) == 1 for row in rows)
        return [(row["sequence"][0], row["step"][0]) for row in rows]

    expected = [(n, step) for n, steps in enumerate(LENGTHS) for step in range(steps - 2)]
    assert windows(shuffle=False) == expected
    assert windows("train[5:]", shuffle=False) == expected[3:]
    shuffled = windows(shuffle=True, seed=3)
    assert sorted(shuffled) == expected != shuffled
    assert windows(shuffle=True, seed=3, start_step=4) == shuffled[4:]


def test_splits_by_sequence_keep_windows_whole(tmp_path):
    path, shares = write(tmp_path / "a.h5", {"u": numbers(30, 4, 2)}), {"train": 0.6, "test": 0.4}
    options = {"steps": True, "splits": shares}
    info = scitfds.convert(path, name="u", data_dir=tmp_path, split_by="sequence", **options).info
    for split in shares:
        windows = scitfds.Windows(3, 1)
        (batch,) = scitfds.batches("u", split, data_dir=tmp_path, batch_size=99, windows=windows)
        assert 4 * len(batch["past"]["u"]) == info.splits[split].num_examples
        np.testing.assert_array_equal(batch["past"]["step"], [[0, 1, 2]] * len(batch["past"]["u"]))
    cut = planned(path, steps=True, splits={"train": 0.55, "test": 0.45}).notices
    assert any("'sequence 16 of a.h5'" in line and "--split_by sequence" in line for line in cut)


@pytest.mark.parametrize("shape, options", [((2, 500, 8), {}), ((1000, 8), {"per": "file"})])
def test_a_sequence_is_read_in_pieces(shape, options, tmp_path, monkeypatch, small_blocks):
    sizes, read = [], ViewReader.read

    def counted(self, array: Array, *ranges):
        sizes.append((values := read(self, array, *ranges))[0].size)
        return values

    monkeypatch.setattr(ViewReader, "read", counted)
    found = planned(write(tmp_path / "a.h5", {"u": numbers(*shape)}), steps=True, **options)
    assert len(column(found, "u")) == 1000 and max(sizes) <= 7 * 8


def test_a_trajectory_may_be_larger_than_a_record(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for name in ("run_0/u", "run_1/u"):
            file.create_dataset(name, (3000, 512, 512), "f4", chunks=(1, 512, 512))
    assert planned(tmp_path / "a.h5", steps=True).counts == {"train": 6000}


def test_named_axes_say_where_the_steps_are(tmp_path):
    truth = xr.DataArray(numbers(2, 3, 4), {"time": [0, 6, 12, 18]}, ("member", "lat", "time"))
    truth.to_dataset(name="z").to_netcdf(tmp_path / "ensemble.nc")
    found = planned(tmp_path / "ensemble.nc", steps=True, axis="member")
    np.testing.assert_array_equal(column(found, "z"), truth.stack(row=["member", "time"]).T)
    assert column(found, "time") == [0, 6, 12, 18] * 2
    for n in range(2):
        truth[n].T.to_dataset(name="z").to_netcdf(tmp_path / f"run{n}.nc")
    found = planned(tmp_path / "run*.nc", steps=True)
    np.testing.assert_array_equal(column(found, "z"), truth.stack(row=["member", "time"]).T)
    assert column(found, "sequence") == [0] * 4 + [1] * 4


def test_named_axes_need_no_flag_for_an_ensemble(tmp_path):
    truth = xr.DataArray(numbers(2, 4, 3), {"time": [0, 6, 12, 18]}, ("member", "time", "lat"))
    truth.to_dataset(name="z").to_netcdf(tmp_path / "a.nc")
    found = planned(tmp_path / "a.nc", steps=True)
    np.testing.assert_array_equal(column(found, "z"), truth.values.reshape(8, 3))


def test_ragged_rows_and_tables_have_steps(tmp_path):
    arrays = {"obs": numbers(9, 2), "ends": [4, 4, 9], "score": [0.5, 1.5, 2.5]}
    found = planned(write(tmp_path / "a.h5", arrays), steps=True, ragged=[["obs", "ends", "ends"]])
    np.testing.assert_array_equal(column(found, "obs"), arrays["obs"])
    assert column(found, "score") == [0.5] * 4 + [2.5] * 5
    assert column(found, "sequence") == [0] * 4 + [2] * 5
    assert "1 of 3 sequences have no steps, so give no rows." in found.notices
    for n in range(2):
        pd.DataFrame({"v": np.arange(n + 2)}).to_csv(tmp_path / f"{n}.csv", index=False)
    assert column(planned(tmp_path / "*.csv", steps=True), "step") == [0, 1, 0, 1, 2]


def test_arrays_whose_steps_differ_irregularly_are_asked_about(tmp_path):
    arrays = {f"ep_{n}/act": numbers(n + 3 + n % 2) for n in range(2)}
    arrays |= {f"ep_{n}/obs": numbers(n + 4, 5) for n in range(2)}
    with pytest.raises(SourceError, match="'act' and 'obs' differ in their steps") as asked:
        planned(write(tmp_path / "a.h5", arrays), steps=True)
    assert [words[1:3] for words in commands_in(str(asked.value))] == [
        ["--skip", "act"],
        ["--rows_of", "/obs"],
    ]


def test_a_file_named_as_an_episode_is_asked_about(tmp_path):
    path = write(tmp_path / "episode_0.h5", {"image": numbers(6, 3, 3), "action": numbers(6, 2)})
    with pytest.raises(SourceError, match="6 examples: each file is a sequence"):
        planned(path, steps=True)
