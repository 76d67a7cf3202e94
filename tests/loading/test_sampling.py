"""Subsets, weights and mixtures, as changes to the order."""

import itertools
import json
import pickle

import numpy as np
import pytest
import scipy.stats

import scitfds
from scitfds.errors import UsageError
from scitfds.loading.options import Options
from scitfds.loading.order.sampling import sampler_for
from scitfds.loading.order.schedule import Schedule
from scitfds.storage.records import Selection
from tests.planning.helpers import write

MASK, WEIGHTS = np.arange(103) % 3 == 0, np.arange(103) % 4
CHOICES = {
    "subset": {"subset": MASK, "shuffle": True},
    "weights": {"weights": WEIGHTS},
    "both": {"subset": MASK, "weights": WEIGHTS},
    "list": {"name": ["made", "stock_made"], "shuffle": True},
    "shares": {"name": {"made": 0.7, "stock_made": 0.3}},
}


@pytest.fixture(scope="module")
def stored(data_dir):
    return scitfds.columns("made", features=["id"], data_dir=data_dir)["id"]


def ids_of(batches):
    return [batch["id"].tolist() for batch in batches]


def test_a_subset_is_each_chosen_example_once(batches, stored, monkeypatch):
    asked, frames = set(), Selection.frames
    monkeypatch.setattr(Selection, "frames", lambda s, n: asked.update(n.tolist()) or frames(s, n))
    some = batches(subset=MASK, shuffle=True)
    first, second = ids_of(some), ids_of(some)
    assert len(some) == 4 and [*map(len, first)] == [10, 10, 10, 5] and first != second
    assert sorted(itertools.chain(*first)) == sorted(stored[MASK])
    assert ids_of(batches(subset=np.flatnonzero(MASK), shuffle=True)) == first
    assert ids_of(batches(subset=[9, 3, 3])) == [stored[[9, 3, 3]].tolist()]
    assert ids_of(batches(subset=[6], rank=1, world_size=2)) == [[]]
    assert asked == set(np.flatnonzero(MASK))


@pytest.mark.parametrize("kind", CHOICES)
def test_ranks_resuming_and_load_agree(kind, batches, ids):
    options = {**CHOICES[kind], "seed": 5, "epochs": 2}
    whole = batches(**options)
    count, steps = len(whole), ids_of(whole)
    assert len(steps) == count and steps[: count // 2] != steps[count // 2 :]
    assert ids(**options) == steps == ids_of(pickle.loads(pickle.dumps(batches(**options))))
    ranks = [ids_of(batches(**options, batch_size=5, rank=n, world_size=2)) for n in range(2)]
    assert [left + right for left, right in zip(*ranks, strict=True)] == steps
    stopped, resumed = batches(**options), batches(**options)
    list(itertools.islice(stopped, 3))
    resumed.load_state_dict(json.loads(json.dumps(stopped.state_dict())))
    assert ids_of(resumed) == steps[3:] == ids(**options, start_step=3)
    for other in CHOICES.keys() - {kind}:
        with pytest.raises(UsageError, match="The state was saved"):
            batches(**CHOICES[other], seed=5).load_state_dict(stopped.state_dict())


def drawn(weights, epochs, **more):
    options = Options(batch_size=len(weights), weights=weights, **more)
    sampler = sampler_for(options, [0, len(weights)], None)
    return Schedule(sampler.size, options, sampler).draw(range(epochs)).examples


def test_draws_follow_the_weights():
    weights = np.random.default_rng(0).exponential(1, 500) ** 2 + 0.1
    weights[::5] = 0
    counts = np.bincount(drawn(weights * 1e300, 400), minlength=500)
    assert not counts[::5].any()
    expected = weights[weights > 0] / weights.sum() * counts.sum()
    assert scipy.stats.chisquare(counts[weights > 0], expected).pvalue > 0.01


def test_the_draws_of_a_seed_never_change():
    assert drawn([1, 0, 2, 5, 0.5, 3], 2, seed=1).tolist() == [2, 3, 0, 3, 5, 3, 3, 5, 5, 3, 3, 5]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    for name, count, units in (("sim", 900, "K"), ("real", 100, "K"), ("other", 100, "C")):
        arrays = {"t": np.arange(count) + count * 1.0, "y": np.arange(count) % 10 == 0}
        path = write(folder / name / "rows.h5", arrays, {"t": {"units": units}})
        scitfds.convert(path, name=name, data_dir=folder / "data", keep_order=True)
    return folder / "data"


def test_balance_and_shares_hold_together(folder):
    options = {"data_dir": folder, "batch_size": 1000, "epochs": 20, "balance": "y"}
    drawn = list(scitfds.batches({"sim": 30, "real": 70}, **options))
    t, y = (np.concatenate([batch[name] for batch in drawn]) for name in "ty")
    assert len(t) == 20_000 and np.mean(t < 900) == pytest.approx(0.7, abs=0.01)
    assert [y[t < 900].mean(), y[t >= 900].mean()] == pytest.approx([0.5, 0.5], abs=0.02)
    (batch,) = scitfds.batches("sim", data_dir=folder, batch_size=900, balance="y", features=["t"])
    assert np.mean(batch["t"] % 10 == 0) == pytest.approx(0.5, abs=0.05)


def test_datasets_must_mean_the_same(folder, loader):
    with pytest.raises(UsageError, match=r"units of 't': K in sim/1\.0\.0, but C|random access"):
        loader(["sim", "other"], data_dir=folder, batch_size=1)
    assert (
        len(scitfds.batches(["sim", "other"], data_dir=folder, batch_size=1, features=["y"]))
        == 1000
    )
    assert scitfds.statistics(["real", "sim"], data_dir=folder)["t"].count == 1000


def test_windows_are_chosen_by_the_last_row_of_their_past(folder):
    def anchors(name="real", **options):
        windows = scitfds.Windows(3, 2, time="t", step=1)
        (batch,) = scitfds.batches(
            name, data_dir=folder, batch_size=9999, windows=windows, **options
        )
        assert (batch["future"]["t"][:, -1] - batch["past"]["t"][:, 0] == 4).all()
        return batch["past"]["t"][:, -1].tolist()

    assert anchors(subset=[0, 50, 2, 97, 98]) == [150, 102, 197]
    assert anchors(weights=np.arange(100) == 7) == [107] * 96
    assert anchors(["real", "real"]) == list(range(102, 198)) * 2
    with pytest.raises(UsageError, match="ends the past of a window"):
        anchors(subset=[0, 99])


def test_a_state_knows_its_dataset(tmp_path):
    def opened(values):
        path = write(tmp_path / "a.h5", {"x": values})
        return scitfds.batches(
            scitfds.convert(path, name="x", data_dir=tmp_path, overwrite=True), batch_size=1
        )

    state = opened([1, 2]).state_dict()
    opened([1, 2]).load_state_dict(state)
    with pytest.raises(UsageError, match="another build"):
        (other := opened([1, 3])).load_state_dict(state)
    # As the first release saved it.
    other.load_state_dict(
        {k: v for k, v in state.items() if k not in ("content", "selection")} | {"step": 1}
    )
    assert len(other) == 1


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"subset": MASK[1:]}, "102 entries, but the split has 103"),
        ({"subset": MASK & False}, "selects no examples"),
        ({"subset": []}, "selects no examples"),
        ({"subset": [103]}, "numbered 0 to 102"),
        ({"subset": [-1]}, "numbered 0 to 102"),
        ({"subset": MASK.astype(int)}, r"astype\(bool\)"),
        ({"subset": [0.5]}, "subset must be"),
        ({"weights": -WEIGHTS}, "number 1 is -1"),
        ({"weights": WEIGHTS * np.nan}, "finite"),
        ({"weights": WEIGHTS * 0}, "above 0"),
        ({"weights": ~MASK, "subset": MASK}, "above 0"),
        ({"weights": [0.7, 0.3]}, "Shares of datasets"),
        ({"weights": WEIGHTS, "block_size": 4}, "block_size"),
        ({"weights": WEIGHTS, "balance": "id"}, "one of the two"),
        ({"balance": "y"}, "one class an example"),
        ({"balance": "more/weight"}, "a quantity"),
        ({"balance": "label"}, "no feature 'label'"),
        ({"name": {"made": 0}}, "above 0"),
        ({"name": []}, "empty"),
    ],
)
def test_bad_arguments_are_refused_on_opening(options, cause, batches, load):
    for opened in (batches, load):
        with pytest.raises(UsageError, match=cause):
            opened(**options)


def test_the_graph_engine_refuses(load):
    with pytest.raises(UsageError, match="random access"):
        load(subset=MASK, engine="graph")
