"""--ragged by flags and along later axes, and steps that hold the next state."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import scitfds
from scitfds.errors import SourceError
from scitfds.planning.read import indexes
from tests.planning.helpers import column, numbers, planned, write
from tests.planning.offered import offered, opened

LENGTHS = np.array([9, 1, 14, 8])
EDGES = np.append(0, LENGTHS.cumsum())
ROWS = np.arange(EDGES[-1])
FIRST, LAST = np.isin(ROWS, EDGES), np.isin(ROWS + 1, EDGES)
SEQUENCE = np.repeat(range(4), LENGTHS)
OBS = numbers(32, 3)
FLAGS = {
    "first": {"is_first": FIRST},
    "first, as bytes that add up to the episodes": {"episode_starts": FIRST.astype("u1")},
    "first, but for row 0": {"reset": FIRST & (ROWS > 0)},
    "last, as a column of floats": {"dones": LAST.astype("f4")[:, None]},
    "last, but for the last": {"terminals": (LAST & (ROWS < 31)).astype("u1")},
    "terminal or timed out": {"terminals": LAST & (ROWS < 10), "timeouts": LAST & (ROWS > 10)},
    "fields": {"info": np.rec.fromarrays([LAST, ROWS / 2], names="done,cost")},
    "no telling name": {"cut": LAST},
}


def assert_holds(source, options, truth):
    """Both as a build reads it, and in place."""
    found, taken = planned(source, **options), opened(source, **options)
    for name, wanted in truth.items():
        for values in (column(found, name), taken[name]):
            for got, one in zip(values, wanted, strict=True):
                assert_array_equal(got, one, strict=True)


@pytest.mark.parametrize("kind", FLAGS)
def test_flags_give_episodes_and_their_steps(kind, tmp_path, cli, monkeypatch, small_blocks):
    monkeypatch.setattr(indexes, "_STEP", 5)
    returns = np.arange(4.0)
    path = write(tmp_path / "a.h5", {"obs": OBS, "returns": returns, **FLAGS[kind]})
    steps, episodes = (one for one in offered(cli, path) if "ragged" in one)
    assert_holds(path, steps, {"obs": OBS, "sequence": SEQUENCE, "returns": returns[SEQUENCE]})
    assert_holds(path, episodes, {"obs": np.split(OBS, EDGES[1:-1]), "returns": returns})
    formless = [words[:2] for words in episodes["ragged"]]
    assert planned(path, ragged=formless).counts == {"train": 4}


def test_no_window_spans_two_flagged_episodes(tmp_path, offers):
    for n in range(2):
        np.savez(tmp_path / f"{n}.npz", obs=OBS + n, terminals=LAST, timeouts=16 * n + 4 == ROWS)
    stored = offers(tmp_path, "--steps")
    stored.assert_holds("terminals", np.tile(LAST, 2))
    windows = scitfds.Windows(2, 4)
    (batch,) = scitfds.batches(stored.builder.data_dir, batch_size=99, windows=windows)
    lengths = np.array([5, 4, 1, 14, 8, 9, 1, 11, 3, 8])
    assert len(batch["past"]["obs"]) == np.maximum(lengths - 5, 0).sum()


def log(path, **columns):
    frame = pd.DataFrame({"x": OBS[:, 0].astype("f8"), "action": ROWS, **columns})
    if path.suffix == ".h5":
        frame.to_hdf(path, key="log")
    else:
        getattr(frame, f"to_{path.suffix[1:]}")(path, index=False)
    return path


@pytest.mark.parametrize("suffix", ["csv", "parquet", "h5"])
@pytest.mark.parametrize("kind", [kind for kind in FLAGS if kind.startswith(("first", "terminal"))])
def test_flags_cut_the_rows_of_a_table(kind, suffix, tmp_path, cli, small_blocks):
    path = log(tmp_path / f"log.{suffix}", **FLAGS[kind])
    steps, *others = offered(cli, path)
    (episodes,) = (one for one in others if "ragged" in one)
    assert_holds(path, steps, {"action": ROWS, "sequence": SEQUENCE})
    assert_holds(path, episodes, {"action": np.split(ROWS, EDGES[1:-1])})
    formless = [["x", words[1].upper()] for words in episodes["ragged"]]
    assert planned(path, ragged=formless).counts == {"train": 4}


def test_no_episode_of_a_log_spans_two_files(tmp_path, offers, convert):
    (source := tmp_path / "in").mkdir()
    columns = {"obs": [*OBS], "done": LAST & (ROWS < 31), "task": SEQUENCE % 2}
    pq.write_table(pq.read_table(log(source / "1.parquet", **columns))[:0], source / "0.parquet")
    options = {"ragged": [["/", "done"]], "label": "task", "carry": "file", "name": "log"}
    convert(source, **options)
    log(source / "2.parquet", **columns)
    grown = convert(source, append=True, **options)
    grown.assert_holds("obs", np.split(OBS, EDGES[1:-1]) * 2)
    assert grown["task"] == [0, 1] * 4
    stored = offers(source, "--steps")
    stored.assert_holds("sequence", np.append(SEQUENCE, SEQUENCE + 4))
    (batch,) = scitfds.batches(stored.builder, batch_size=99, windows=scitfds.Windows(2, 4))
    assert batch["future"]["obs"].shape == (2 * np.maximum(LENGTHS - 5, 0).sum(), 4, 3)


def test_a_column_of_episodes_is_offered_instead_of_flags(tmp_path, cli):
    path = log(tmp_path / "log.csv", done=LAST | np.roll(LAST, -1), episode_index=SEQUENCE)
    assert not any("ragged" in one for one in offered(cli, path))
    with pytest.raises(SourceError, match="For ids, use --group_by"):
        planned(path, ragged=[["/", "episode_index", "ids"]])
    with pytest.raises(SourceError, match="other values than 0 and 1"):
        planned(log(path, done=np.where(ROWS == 3, np.nan, LAST)), ragged=[["/", "done"]])


@pytest.mark.parametrize(
    ("values", "words", "cause"),
    [
        (np.where(LAST, np.nan, 0), ["last"], "other values than 0 and 1"),
        (LAST * 2, ["last"], "other values than 0 and 1"),
        (ROWS == 5, [], "the first row of each run or the last"),
        (LAST[1:], ["last"], "31 flags, and no array of 'obs' has as many"),
    ],
)
def test_what_is_no_flag_is_refused(values, words, cause, tmp_path):
    path = write(tmp_path / "a.h5", {"obs": OBS, "mark": values})
    with pytest.raises(SourceError, match=cause):
        planned(path, ragged=[["obs", "mark", *words]])


def test_counts_of_zero_and_one_stay_counts(tmp_path):
    path = write(tmp_path / "a.h5", {"x": numbers(3, 5), "n": [1, 0, 1, 1, 0]})
    assert [*map(len, column(planned(path, ragged=[["x", "n"]]), "x"))] == [1, 0, 1, 1, 0]


@pytest.mark.parametrize("graphs", [2, 3, 5])
@pytest.mark.parametrize("width", [1, 400])
def test_items_along_a_later_axis(graphs, width, tmp_path, cli):
    nodes, edges = np.arange(graphs) * 2 + 5, np.arange(graphs) + 2
    arrays = {"data/x": numbers(nodes.sum(), width), "data/y": numbers(graphs)}
    arrays |= {"data/links": numbers(2, edges.sum(), dtype="i8"), "data/w": numbers(edges.sum())}
    arrays |= {"slices/x": np.r_[0, nodes.cumsum()], "slices/links": np.r_[0, edges.cumsum()]}
    path = write(tmp_path / "a.h5", arrays)
    best, *others = offered(cli, path)
    cuts = edges.cumsum()[:-1]
    truth = {"x": np.split(arrays["data/x"], nodes.cumsum()[:-1]), "y": arrays["data/y"]}
    truth |= {
        "links": np.split(arrays["data/links"], cuts, 1),
        "w": np.split(arrays["data/w"], cuts),
    }
    assert_holds(path, best, truth)
    assert not any("ragged" in one or "steps" in one for one in others)


def test_channels_first_with_counts(tmp_path, offers):
    signal = numbers(3, 2, 32)
    path = write(tmp_path / "a.h5", {"eeg": signal, "lengths": LENGTHS, "label": np.arange(4)})
    offers(path, "--ragged").assert_holds("eeg", np.split(signal, EDGES[1:-1], 2))
    assert_holds(
        path, {"ragged": [["eeg", "lengths"]], "steps": True}, {"eeg": signal.T.swapaxes(1, 2)}
    )


def test_a_first_axis_goes_before_a_width_that_fits_by_chance(tmp_path):
    arrays = {"x": numbers(9, 7), "nodes": [0, 2, 5, 9], "e": numbers(2, 7), "edges": [0, 1, 3, 7]}
    path = write(tmp_path / "a.h5", arrays)
    found = planned(path, ragged=[["/", "edges", "bounds"], ["/", "nodes", "bounds"]])
    assert (found.fields["x",].shape, found.fields["e",].shape) == ((None, 7), (2, None))


def episode(n, steps):
    states = {"obs/image": numbers(steps + 1, 4, 4, dtype="u1", seed=n)}
    states["obs/cell"] = np.arange(steps + 1) + 100 * n
    return {**states, "act": numbers(steps, 2, seed=n + 9), "reward": numbers(steps)}


def transitions(episodes):
    truth = {name: np.concatenate([one[name] for one in episodes]) for name in ("act", "reward")}
    for name in ("obs/image", "obs/cell"):
        truth[name] = np.concatenate([one[name][:-1] for one in episodes])
        truth[f"next_{name}"] = np.concatenate([one[name][1:] for one in episodes])
    return truth


def as_groups(folder, episodes):
    each = {f"run_{n}/{k}": v for n, one in enumerate(episodes) for k, v in one.items()}
    write(folder / "a.h5", each)


def as_files(folder, episodes):
    for n, one in enumerate(episodes):
        write(folder / f"{n}.h5", one)


def as_rows(folder, episodes):
    write(folder / "a.h5", {k: np.stack([one[k] for one in episodes]) for k in episodes[0]})


def end_to_end(folder, episodes):
    arrays = {k: np.concatenate([one[k] for one in episodes]) for k in episodes[0]}
    write(folder / "a.h5", {**arrays, "episode_lengths": [len(one["act"]) for one in episodes]})


@pytest.mark.parametrize(
    ("layout", "lengths"),
    [
        (as_groups, [9, 0, 1, 14]),
        (as_groups, [3, 3]),
        (as_files, [9, 2, 14]),
        (as_files, [12]),
        (as_rows, [5, 5, 5]),
        (end_to_end, [9, 0, 1, 14]),
    ],
)
def test_each_step_holds_the_next_state(layout, lengths, tmp_path, cli, small_blocks):
    layout(tmp_path / "in", episodes := [episode(n, steps) for n, steps in enumerate(lengths)])
    options = next(one for one in offered(cli, tmp_path / "in") if "steps" in one)
    sequence = np.repeat(range(len(lengths)), lengths)
    assert_holds(tmp_path / "in", options, {**transitions(episodes), "sequence": sequence})


def test_the_next_state_is_built_verified_and_described(tmp_path, offers):
    episodes = [episode(n, steps) for n, steps in enumerate([4, 9])]
    arrays = {f"run_{n}/{k}": v for n, one in enumerate(episodes) for k, v in one.items()}
    said = {f"run_{n}/obs/cell": {"units": "m"} for n in range(2)}
    stored = offers(write(tmp_path / "a.h5", arrays, said), "--steps")
    for name, values in transitions(episodes).items():
        stored.assert_holds(name, values)
    assert stored.metadata["units"] == {"obs/cell": "m", "next_obs/cell": "m"}


def test_a_shared_clock_has_its_next_time_too(tmp_path):
    u, force, time = numbers(2, 6, 3), numbers(2, 5, 9), np.arange(6.0)
    arrays = {"u": (("run", "time", "x"), u), "f": (("run", "step", "k"), force)}
    xr.Dataset(arrays, {"time": time}).to_netcdf(tmp_path / "a.nc")
    write(tmp_path / "a.h5", {"u": u, "f": force, "time": time}, {"u": {"units": "m"}})
    truth = {"u": u[:, :-1].reshape(10, 3), "next_u": u[:, 1:].reshape(10, 3)}
    truth |= {"f": force.reshape(10, 9), "next_time": np.tile(time[1:], 2)}
    for name in ("a.h5", "a.nc"):
        assert_holds(tmp_path / name, {"steps": True}, truth)
    assert planned(tmp_path / "a.h5", steps=True).metadata["units"]["next_u"] == "m"


def test_a_taken_name_and_rows_of_are_respected(tmp_path):
    path = write(tmp_path / "a.h5", {"s": numbers(2, 6, 3), "next_s": numbers(2, 5, 3, seed=1)})
    assert {("s",), ("next_s",), ("next_s_",)} < {*planned(path, steps=True).fields}
    assert planned(path, steps=True, rows_of="s").fields["next_s",].shape == (5, 3)


def test_a_file_without_its_last_state_is_refused(tmp_path):
    write(tmp_path / "a.h5", {"obs": numbers(4, 6, 3), "act": numbers(4, 5, 2)})
    write(tmp_path / "b.h5", {"obs": numbers(2, 5, 3), "act": numbers(2, 5, 2)})
    with pytest.raises(SourceError, match=r"b\.h5: its arrays differ .*'obs' is \(2, 5, 3\)"):
        planned(tmp_path, steps=True)


def test_unnamed_transitions_in_several_files_come_first(tmp_path, cli):
    for n in range(2):
        write(tmp_path / f"{n}.h5", {"q": numbers(5 + n, 8), "u": numbers(4 + n, 2)})
    assert offered(cli, tmp_path)[0] == {"per": "file", "steps": True}


def test_starts_along_a_later_axis_are_all_that_is_offered(tmp_path, cli):
    arrays = {"xyz": numbers(3, 32), "first_point": EDGES[:-1], "y": numbers(4)}
    best, *others = offered(cli, path := write(tmp_path / "a.h5", arrays))
    assert_holds(path, best, {"xyz": np.split(arrays["xyz"], EDGES[1:-1], 1)})
    assert not any("rows_of" in one or "stack" in one for one in others)
