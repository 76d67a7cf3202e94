"""Real rivals stop the conversion, and every command that is printed works."""

import h5py
import numpy as np
import pytest

import scitfds
from scitfds.errors import SourceError
from scitfds.planning.read import indexes
from tests.planning.helpers import commands_in, numbers, texts, write

COUNTS = np.array([3, 0, 4, 1, 0, 5, 7])
BOUNDS = np.append(0, np.cumsum(COUNTS))
IDS = np.arange(7) * 10 + 5
HITS = numbers(20, 3)
INDEXES = {
    "bounds": {"offsets": BOUNDS},
    "counts": {"n_hits": COUNTS.astype("u1")},
    "starts": {"hit_start": BOUNDS[:-1]},
    "ends": {"hits_index": BOUNDS[1:]},
    "start and count": {"where": np.rec.fromarrays([BOUNDS[:-1], COUNTS], names="at,n")},
    "start and stop": {"where": np.stack([BOUNDS[:-1], BOUNDS[1:]], axis=1)},
    "field": {"events": np.rec.fromarrays([IDS, IDS / 2, COUNTS], names="run,t,size")},
    "ids": {"event_id": IDS, "hits/event_id": np.repeat(IDS, COUNTS)},
}


@pytest.mark.parametrize("form", INDEXES)
def test_ragged_rows_by_every_kind_of_index(form, tmp_path, answers, monkeypatch):
    monkeypatch.setattr("scitfds.formats.blocks.BLOCK_BYTES", 200)
    monkeypatch.setattr(indexes, "_STEP", 3)
    arrays = {"hits/xyz": HITS, "energy": numbers(7), **INDEXES[form]}
    events, hits, *_, whole = answers(write(tmp_path / "a.h5", arrays), cause="tie")
    events.assert_holds("hits/xyz", np.split(HITS, BOUNDS[1:-1]))
    events.assert_holds("energy", arrays["energy"])
    assert hits.counts == {"train": 20}
    whole.assert_holds("hits/xyz", [HITS])


def test_two_collections_of_one_size_keep_their_own_offsets(tmp_path, answers):
    other = np.array([0, 1, 2, 3, 4, 5, 6, 20])
    arrays = {"jet_pt": HITS, "jet_offsets": BOUNDS, "mu_pt": HITS + 1, "mu_offsets": other}
    events = answers(write(tmp_path / "a.h5", arrays))[0]
    events.assert_holds("jet_pt", np.split(HITS, BOUNDS[1:-1]))
    events.assert_holds("mu_pt", np.split(HITS + 1, other[1:-1]))


def test_an_index_that_leaves_items_out_is_refused(tmp_path, convert):
    path = write(tmp_path / "a.h5", {"x": HITS, "counts": COUNTS[:-1]})
    with pytest.raises(SourceError, match="does not give every item of 'x' to exactly one row"):
        convert(path, ragged=[["x", "counts"]])


def test_a_sparse_matrix_as_anndata_stores_it(tmp_path, answers):
    dense = numbers(6, 9) * (numbers(6, 9, seed=1) < 40)
    rows, columns = np.nonzero(dense)
    arrays = {
        "X/data": dense[rows, columns],
        "X/indices": columns.astype("i4"),
        "X/indptr": np.searchsorted(rows, np.arange(7)),
        "obs/type/codes": np.array([0, 1, 1, 0, 1, 0], "i1"),
        "obs/type/categories": texts("B", "T"),
        "var/_index": texts(*"abcdefghi"),
    }
    cells = answers(write(tmp_path / "a.h5ad", arrays, {"X": {"shape": [6, 9]}}))[0]
    rebuilt = np.zeros_like(dense)
    for row, cell in zip(rebuilt, cells.examples(), strict=True):
        row[cell["X/indices"]] = cell["X/data"]
    np.testing.assert_array_equal(rebuilt, dense)
    assert cells.metadata["class_names"] == {"obs/type/codes": ["B", "T"]}
    assert cells.metadata["arrays"]["var/_index"] == list("abcdefghi")


@pytest.mark.parametrize(
    ("arrays", "cause", "counts"),
    [
        ({"a": numbers(50, 3), "b": numbers(30, 3, dtype="f8")}, "numbers of rows", [30, 50, 1]),
        ({"x": numbers(40, 20, 20), "y": numbers(39)}, "numbers of rows", [40, 39, 1]),
        ({"frame": numbers(64, 80)}, "one frame", [1, 64]),
        ({"x": numbers(5, 12), "y": numbers(1, 12, dtype="i4")}, "axis 1", [12, 5, 1]),
        ({"X": numbers(30, 12), "Y": numbers(2, 12)}, "axis 1", [12, 30, 1]),
        ({"a": numbers(9, 3), "b": numbers(4, 3)}, "numbers of rows", [9, 2, 13, 1]),
        ({"row": np.arange(5), "col": np.arange(5), "data": numbers(5)}, "sparse", [1, 5]),
    ],
)
def test_rivals(arrays, cause, counts, tmp_path, answers):
    results = answers(write(tmp_path / "odd 'name' $x.h5", arrays), cause=cause)
    assert [result.counts["train"] for result in results] == counts


def test_a_long_signal_with_slower_ones(tmp_path, answers):
    arrays = {"strain": numbers(2048, dtype="f8") * 1e-19, "ok": numbers(8), "aux": numbers(32)}
    windows, whole = answers(write(tmp_path / "a.h5", arrays), cause="one long signal")
    windows.assert_holds("strain", arrays["strain"].reshape(8, 256))
    windows.assert_holds("aux", arrays["aux"].reshape(8, 4))
    windows.assert_holds("ok", arrays["ok"])
    whole.assert_holds("strain", [arrays["strain"]])


def test_windows_keep_the_last_rows_and_cut_any_axis(tmp_path, answers):
    x = numbers(2, 9000)
    path = write(tmp_path / "a.h5", {"eeg": x}, {"/": {"sample_rate": 4000}})
    windows, channels, _ = answers(path, cause="channels")
    windows.assert_holds("eeg", [x[:, :4000], x[:, 4000:8000], x[:, 8000:]])
    channels.assert_holds("eeg", x)


def test_model_weights_are_one_example(tmp_path, answers):
    arrays = {"dense/dense/kernel:0": numbers(30, 4), "dense/dense/bias:0": numbers(4)}
    (whole,) = answers(write(tmp_path / "a.h5", arrays, {"/": {"keras_version": "2.4"}}))
    whole.assert_holds("kernel:0", [arrays["dense/dense/kernel:0"]])


def test_a_large_array_outside_the_splits(tmp_path, answers):
    arrays = {"train_x": numbers(50, 2), "test_x": numbers(20, 2), "unlabeled": numbers(40, 2)}
    without, *others = answers(write(tmp_path / "a.h5", arrays), cause="'unlabeled'")
    assert without.counts == {"train": 50, "test": 20} and others


def test_python_gets_the_commands_in_a_scitfds_error(tmp_path, convert):
    with pytest.raises(scitfds.ScitfdsError, match=r"scitfds convert .*a\.h5 .* --per file"):
        convert(write(tmp_path / "a.h5", {"frame": numbers(64, 64)}))


def test_commands_survive_awkward_names(tmp_path, answers):
    arrays = {"-a 'b'\n[0]": numbers(50, 3), "$(c)\x1b": numbers(30, 3, dtype="i8")}
    results = answers(write(tmp_path / "a.h5", arrays), "--axis", "-2")
    assert [result.names for result in results] == [{name} for name in arrays][::-1]


@pytest.mark.parametrize("wide", ["early", "late"])
def test_variables_of_one_dimension_with_different_lengths(wide, tmp_path, answers):
    arrays = {"early": numbers(9), "late": numbers(30), "time": np.arange(30.0)}
    arrays[wide] = numbers(len(arrays[wide]), 200)
    with h5py.File(write(tmp_path / "a.nc", arrays), "a") as file:
        file["time"].make_scale("time")
        for name in ("early", "late"):
            file[name].dims[0].attach_scale(file["time"])
    *both, _ = answers(tmp_path / "a.nc", cause="along 'time' (30 in 'late', 9 in 'early')")
    long, short = both if wide == "late" else both[::-1]
    assert long.names == {"late", "time"}
    short.assert_holds("early", arrays["early"])


@pytest.mark.parametrize("dtype", ["S3", h5py.string_dtype()])
@pytest.mark.parametrize("width", [30, 3000])
def test_short_columns_of_text_are_a_table_together(dtype, width, tmp_path, answers):
    columns = {name: np.array([b"%d" % n for n in range(12)], dtype) for name in "pqr"}
    found = answers(write(tmp_path / "a.h5", {**columns, "m": numbers(4, width)}), cause="rows")
    assert {4, 12} <= {one.counts["train"] for one in found}


@pytest.mark.parametrize(
    ("names", "key"),
    [(["KAN.20150921_EV", "B087.20111102_NO", "Q1.20090101_EV"], "kind"), ("uvw", "label")],
)
def test_arrays_with_ids_or_labels_may_be_the_examples(names, key, tmp_path, answers, cli):
    arrays = {f"data/{name}": numbers(20, 3, seed=n) for n, name in enumerate(names)}
    values = zip(arrays, "aba", (4.5, "", 7.0), strict=True)
    path = write(tmp_path / "a.h5", arrays, {n: {key: k, "pick": p} for n, k, p in values})
    (traces,) = (one for one in answers(path) if one.counts == {"train": 3})
    assert sorted(traces[f"data@{key}"]) == [b"a", b"a", b"b"]
    assert "No feature is made of 'data@pick'" in cli("inspect", path, "--per", "array").out
    assert [some["data@pick"] for some in traces.metadata["member_attributes"].values()].count("")


@pytest.mark.parametrize(("attribute", "asks"), [("magnitude", True), ("long_name", False)])
def test_fields_are_told_from_recordings_by_their_attributes(attribute, asks, tmp_path, cli):
    arrays = {name: numbers(20, 3) for name in ("north", "south", "east", "west")}
    path = write(tmp_path / "a.h5", arrays, {name: {attribute: name} for name in arrays})
    assert ("--per array" in cli("inspect", path).out) == asks


def test_tables_that_each_number_their_rows_are_not_joined(tmp_path, cli):
    arrays = {"trials/id": np.arange(30), "trials/start": numbers(30), "cells/id": np.arange(40)}
    arrays |= {"cells/spikes": numbers(400), "cells/spikes_index": np.arange(1, 41) * 10}
    out = cli("inspect", write(tmp_path / "a.h5", arrays)).out
    first, *_ = commands = commands_in(out)
    assert first[-4:] == ["--ragged", "/cells/spikes", "/cells/spikes_index", "ends"]
    assert not any("ids" in command for command in commands)
    assert out.count("One example is") == len(commands)
    arrays = {"probe/volts": numbers(900, 5), "trials/id": np.arange(5), "trials/t": numbers(5)}
    out = cli("inspect", write(tmp_path / "b.h5", {**arrays, "spikes": numbers(400)})).out
    assert "--rows_of /trials/id" in out and "--axis" not in out
