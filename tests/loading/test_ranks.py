"""Processes that a launcher or a `DataLoader` started, and copies of a loader."""

import copy
import functools
import json
import pickle
import subprocess

import numpy as np
import psutil
import pytest

import scitfds
from scitfds import ScitfdsError
from tests.planning.helpers import write
from tests.support import run_python


def tf_config(kind, index, **counts):
    cluster = {job: ["localhost:1"] * count for job, count in counts.items()}
    return {"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": kind, "index": index}})}


def numbers(batches):
    return [np.asarray(batch["id"]).tolist() for batch in batches]


@pytest.fixture
def launch(monkeypatch):
    def launch(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    return launch


SBATCH = {"SLURM_PROCID": 0, "SLURM_NTASKS": 8}


@pytest.mark.parametrize(
    ("variables", "rank", "size"),
    [
        ({"RANK": 1, "WORLD_SIZE": 2}, 1, 2),
        ({**SBATCH, "SLURM_STEP_ID": 0, "SLURM_STEP_NUM_TASKS": 3}, 0, 3),
        ({**SBATCH, "SLURM_STEP_NUM_TASKS": 2, "RANK": 3, "WORLD_SIZE": 4}, 3, 4),
        ({**SBATCH, "OMPI_COMM_WORLD_RANK": 2, "OMPI_COMM_WORLD_SIZE": 3}, 2, 3),
        ({"PMI_RANK": 0, "PMI_SIZE": 2}, 0, 2),
        (tf_config("worker", 1, chief=1, worker=2), 2, 3),
        ({}, 0, 1),
        (SBATCH, 0, 1),
        ({**SBATCH, "SLURM_STEP_ID": 0, "SLURM_STEP_NUM_TASKS": 1}, 0, 1),
        ({"WORLD_SIZE": 4, "TF_CONFIG": "{}"}, 0, 1),
        (tf_config("evaluator", 0, worker=2), 0, 1),
        (tf_config("chief", 0, chief=1, worker=2, ps=1), 0, 1),
    ],
)
def test_one_of_several_processes_must_say_what_it_wants(batches, launch, variables, rank, size):
    own, whole = numbers(batches(rank=rank, world_size=size)), numbers(batches())
    launch(**variables)
    assert numbers(batches(rank="auto")) == numbers(batches(rank=rank, world_size=size)) == own
    assert numbers(batches(world_size=1)) == whole
    if size == 1:
        assert numbers(batches()) == whole
    for unsure in [{}, {"world_size": size}, {"rank": 0}] if size > 1 else []:
        with pytest.raises(ScitfdsError, match=r'rank="auto".*world_size=1'):
            batches(**unsure)


@pytest.mark.parametrize(
    ("parent", "task", "terminal", "size"),
    [
        ("slurmstepd: [7.batch]", "sh -c 'read line'", False, 1),  # submitted from a step
        ("slurmstepd: [7.0]", "sh -c 'read line'", False, 2),
        ("slurmstepd: [7.0]", "sh -c 'read line'", True, 2),
        ("slurmstepd: [7.0]", "cat", True, 2),
        ("slurmstepd: [7.0]", "bash", False, 2),
        ("slurmstepd: [7.0]", "bash --norc", True, 1),  # srun -n2 --pty bash
    ],
)
def test_a_slurm_task_without_peers_reads_everything(batches, launch, parent, task, terminal, size):
    expected = numbers(batches(rank=0, world_size=size))
    command = [parent, "-c", f"{task} <&0 & echo $!; wait"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, executable="bash", **pipes) as stepd:
        process = psutil.Process(int(stepd.stdout.readline()))
        while process.cmdline()[:1] != task.split()[:1]:  # forked, but not yet the task
            assert process.status() != psutil.STATUS_ZOMBIE
        launch(**SBATCH, SLURM_STEP_ID=0, SLURM_STEP_NUM_TASKS=2, SLURM_TASK_PID=process.pid)
        launch(**{"SLURM_PTY_PORT": 1} if terminal else {})
        assert numbers(batches(rank="auto")) == expected


def test_only_loaders_ask_for_a_rank(data_dir, batches, load, launch):
    made_before, shards = batches(), data_dir / "made/*/made-train.tfrecord*"
    records = functools.partial(scitfds.load_records, shards, batch_size=10)
    own = numbers(batches(rank=1, world_size=2))
    launch(RANK=1, WORLD_SIZE=2)
    for loader in (load, records):
        assert numbers(loader(rank="auto", features=["id"])) == own
        with pytest.raises(ScitfdsError, match="one of 2 processes"):
            loader()
    with pytest.raises(ScitfdsError, match="one of 2 processes"):
        iter(made_before)
    where = {"data_dir": data_dir, "features": ["id"]}
    assert scitfds.statistics("made", **where)["id"].count == 103
    assert len(scitfds.columns("made", **where)["id"]) == 103
    assert len(scitfds.data_source("made", **where)) == 103


_WORKERS = """
import json, sys
import scitfds, torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

def make(**options):
    return scitfds.batches("made", data_dir=sys.argv[1], batch_size=10, shuffle=True, **options)

def own_share():
    return make(rank=get_worker_info().id, world_size=get_worker_info().num_workers)

class Wrapped(IterableDataset):
    def __init__(self, batches):
        self.batches = batches

    def __iter__(self):
        batches = self.batches() if callable(self.batches) else self.batches
        return (batch["id"].tolist() for batch in batches)

def run(batches, workers, context="fork", epochs=1, **options):
    loader = DataLoader(
        Wrapped(batches), None, num_workers=workers, multiprocessing_context=context, **options
    )
    try:
        return [ids for _ in range(epochs) for ids in loader]
    except scitfds.ScitfdsError as error:
        return str(error)

if __name__ == "__main__":
    refused = [run(made, 2) for made in (make(), make, make(rank=1, world_size=2), iter(make()))]
    one = make()
    alone = run(one, 1) + run(one, 1, "spawn") + run(one, 1, epochs=2, persistent_workers=True)
    print(json.dumps([refused, run(own_share, 2), alone, one.state_dict()["step"]]))
"""


def test_the_workers_of_a_dataloader_repeat_nothing(data_dir, batches, tmp_path):
    (tmp_path / "run.py").write_text(_WORKERS)
    outcome = run_python(tmp_path / "run.py", data_dir)
    assert outcome.code == 0, outcome.err
    refused, shared, alone, step = json.loads(outcome.out)
    assert all("2 workers would give the same examples" in text for text in refused)
    assert np.concatenate(shared).tolist() == numbers(batches(shuffle=True, batch_size=103))[0]
    assert alone == numbers(batches(shuffle=True, epochs=4)) and step == 44


@pytest.mark.parametrize("several", [False, True])
def test_a_copy_keeps_to_its_build(tmp_path, several):
    def convert(name, first, file="a", **options):
        (tmp_path / name).mkdir(exist_ok=True)
        write(tmp_path / name / f"{file}.h5", {"id": first + np.arange(9), "y": np.ones(9)})
        scitfds.convert(tmp_path / name, name=name, data_dir=tmp_path / "data", **options)

    convert("one", 0), convert("two", 10)
    where = {"name": ["one", "two"] if several else "two", "data_dir": tmp_path / "data"}
    loaders = scitfds.batches(batch_size=99, **where), scitfds.data_source(**where)
    saved, truth = pickle.dumps(loaders), [*map(numbers, loaders)]
    convert("two", 10, overwrite=True)  # the same values
    assert [*map(numbers, pickle.loads(saved))] == truth
    convert("two", 20, overwrite=True)
    for stale in (*pickle.loads(saved), *copy.deepcopy(loaders)):
        with pytest.raises(ScitfdsError, match=r"two.*replaced after this loader was made"):
            next(iter(stale))
    loaders = scitfds.batches(batch_size=99, **where), scitfds.data_source(**where)
    saved, truth = pickle.dumps(loaders), [*map(numbers, loaders)]
    convert("two", 30, "b", append=True)
    assert [*map(numbers, pickle.loads(saved))] == truth


def test_a_script_that_converts_ends_quietly_with_its_iterators_open(tmp_path):
    script = """
import scitfds
built = scitfds.convert("a.h5", name="a", data_dir=".")
running = [iter(f(built, batch_size=8, shuffle=True)) for f in (scitfds.batches, scitfds.load)]
for one in running * 2:
    next(one)
"""
    write(tmp_path / "a.h5", {"x": np.ones((4000, 8)), "y": np.arange(4000)})
    outcome = run_python("-c", script, cwd=tmp_path)
    assert outcome.code == 0 and "Traceback" not in outcome.err, outcome.err
