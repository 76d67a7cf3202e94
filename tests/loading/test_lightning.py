"""`scitfds.torch.loader` under the real Lightning, on two ranks. See `lightning_runs.py`."""

import json
import os
import sys

import pytest

import scitfds
from scripts.benchmarking.serving import LOOPBACK, free_ports
from tests.loading.lightning_restarts import OPTIONS, RESTARTS
from tests.support import ROOT, run_python

RANKS = 0, 1


def launch(strategy, data_dir, folder):
    environment = os.environ | {
        "MASTER_ADDR": LOOPBACK,
        "MASTER_PORT": str(*free_ports(1)),
        "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
        "PYTHONPATH": str(ROOT),
    }
    script = ROOT / "tests/loading/lightning_runs.py"
    outcome = run_python(script, data_dir, strategy, cwd=folder, env=environment)
    assert outcome.code == 0, outcome.err[-5000:]
    return folder


@pytest.fixture(scope="module")
def runs(data_dir, tmp_path_factory):
    return launch("ddp", data_dir, tmp_path_factory.mktemp("lightning"))


def seen(folder, run, rank, stage="train"):
    return json.loads((folder / f"{run}.{rank}.json").read_text())[stage]


@pytest.fixture
def truth(data_dir):
    """What `scitfds.batches` gives a rank, in the form in which the runs write it down."""

    def truth(rank, split="train", **options):
        options = OPTIONS | {"rank": rank, "world_size": 2, "epochs": 3} | options
        batches = scitfds.batches("made", split, data_dir=data_dir, **options)
        return [[[batch["id"].tolist(), batch["x"].tolist()]] for batch in batches]

    return truth


def test_a_loader_made_before_the_processes_gives_each_its_share(runs, truth):
    steps = [seen(runs, "early", rank) for rank in RANKS]
    assert steps == [truth(rank) for rank in RANKS]
    for first in (0, 6, 12):
        ids = [n for ours in steps for [(some, _)] in ours[first : first + 6] for n in some]
        assert sorted(ids) == list(range(103))


@pytest.mark.parametrize("rank", RANKS)
def test_the_sanity_check_uses_up_no_epoch_of_validation(runs, truth, rank):
    epochs = truth(rank, "test", shuffle=False)
    assert seen(runs, "early", rank, "validation") == epochs[:1] + epochs


@pytest.mark.parametrize("rank", RANKS)
def test_other_uses(runs, truth, rank):
    assert seen(runs, "everything", rank) == truth(0, world_size=1, epochs=1)
    assert seen(runs, "overfit", rank) == truth(rank)[:2] * 2
    assert seen(runs, "predict", rank, "prediction") == truth(rank, "test", shuffle=False, epochs=1)
    assert seen(runs, f"fabric{rank}", 0) == truth(rank)


@pytest.mark.parametrize("name", [name for name in RESTARTS if name != "cut epoch"])
def test_a_restarted_run_sees_the_batches_of_an_unbroken_one(runs, truth, name):
    restart = RESTARTS[name]
    parts = [f"{name}.{part}" for part in range(len(restart.stops) + 1)]
    for rank in RANKS:
        unbroken = seen(runs, f"{name}.unbroken", rank)
        assert [step for part in parts for step in seen(runs, part, rank)] == unbroken
        assert not any((runs / f"{part}.{rank}.warnings").read_text() for part in parts)

        expected = truth(rank, epochs=5)
        if "limit_train_batches" in restart.both:
            expected = [step for number, step in enumerate(expected) if number % 6 < 4]
        if name == "one order":
            expected = expected[:6] * 3
        if name == "growing batches":
            sizes = [truth(rank, batch_size=10 + epoch) for epoch in range(3)]
            expected = sizes[0][:6] + sizes[1][5:10] + sizes[2][10:]
        if name == "beside a longer one":
            shorter = truth(rank, "train[:50]", epochs=10)
            expected = [a + b for a, b in zip(expected, shorter, strict=True)]
        assert len(unbroken) >= 12 and unbroken == expected[: len(unbroken)]


@pytest.mark.parametrize("name", ["default checkpoint, validating", "max_steps, validating"])
def test_validation_draws_the_same_after_a_restart(runs, name):
    for rank in RANKS:
        after = seen(runs, f"{name}.1", rank, "validation")
        assert after[-2:] == seen(runs, f"{name}.unbroken", rank, "validation")[-2:]


@pytest.mark.parametrize("rank", RANKS)
def test_no_batch_is_left_out_where_lightning_counts_a_cut_epoch_as_done(runs, truth, rank):
    steps = [step for part in range(3) for step in seen(runs, f"cut epoch.{part}", rank)]
    assert steps == truth(rank, epochs=5)[: 8 + 3 + 2 * 6]
    assert "4 batches sooner" in (runs / f"cut epoch.1.{rank}.warnings").read_text()


@pytest.mark.parametrize("rank", RANKS)
def test_a_checkpoint_of_other_batches_resumes_with_a_warning(runs, truth, rank):
    for reloads in (0, 1):  # which is how a user says that loaders differ
        assert seen(runs, f"seed{reloads}", rank) == truth(rank, seed=1)[8:12]
        said = (runs / f"seed{reloads}.{rank}.warnings").read_text()
        assert ("saved with seed = 0" in said) == (not reloads)


def test_spawned_ranks_get_a_copy_and_resume(data_dir, runs, truth):
    launch("ddp_spawn", data_dir, runs)
    for rank in RANKS:
        assert seen(runs, "spawn", rank) == truth(rank)[8:]
