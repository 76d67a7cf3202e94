"""The loader with other processes and frameworks."""

import json
import os
import pickle
import re
import runpy
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import scitfds
from scitfds.loading import fast_paths
from scripts.benchmarking.serving import LOOPBACK, free_ports
from tests.support import ROOT, run_python

_WORKER = """
import json, sys
import tensorflow as tf
import scitfds

strategy = tf.distribute.MultiWorkerMirroredStrategy()
batches = strategy.distribute_datasets_from_function(
    lambda context: scitfds.load(
        "made", data_dir=sys.argv[1], shuffle=True, features=["id"],
        batch_size=context.get_per_replica_batch_size(6),
        rank=context.input_pipeline_id, world_size=context.num_input_pipelines,
    )
)

@tf.function
def total(batch):
    return strategy.reduce("SUM", strategy.run(lambda b: tf.reduce_sum(b["id"]), (batch,)), None)

print(json.dumps([int(total(batch)) for batch in batches]), flush=True)
"""


def test_two_tf_distribute_workers_stay_in_step(data_dir, ids):
    cluster = {"worker": [f"{LOOPBACK}:{port}" for port in free_ports(2)]}
    workers = [
        subprocess.Popen(
            [sys.executable, "-c", _WORKER, data_dir],
            env={
                **os.environ,
                "TF_CONFIG": json.dumps(
                    {"cluster": cluster, "task": {"type": "worker", "index": n}}
                ),
            },
            stdout=subprocess.PIPE,
        )
        for n in range(2)
    ]
    try:
        totals = [json.loads(worker.communicate(timeout=180)[0]) for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    assert totals == [list(map(sum, ids(batch_size=6, shuffle=True)))] * 2


def test_the_graph_engine_runs_on_the_tf_data_service(load, ids):
    service = tf.data.experimental.service
    dispatcher = service.DispatchServer()
    address = dispatcher.target.removeprefix("grpc://")
    worker = service.WorkerServer(service.WorkerConfig(address, worker_address="localhost:%port%"))
    served = load(engine="graph").apply(service.distribute("parallel_epochs", dispatcher.target))
    assert sorted(batch["id"].numpy().tolist() for batch in served) == sorted(ids())
    del worker


def test_a_program_exits_while_its_iterators_are_busy(data_dir):
    script = """
import sys, scitfds
batches = scitfds.load("made", data_dir=sys.argv[1], batch_size=50, epochs=None, prefetch=500)
for _ in range(5):
    next(iter(batches))
alive = iter(batches)
next(alive)
"""
    assert run_python("-c", script, data_dir).code == 0


def test_numpy_batches_are_writable_and_not_copied(monkeypatch):
    monkeypatch.setattr("scitfds.tf.numpy_views.Loaded", list)
    tensor = tf.range(1000.0)
    (array,) = scitfds.as_numpy([tensor])
    array[0] = 7
    assert tensor[0] == 7
    (half,) = scitfds.as_numpy([tf.cast(tensor, tf.bfloat16)])
    assert (half.dtype.name, half[2]) == ("bfloat16", 2)


def test_the_source_indexes_like_a_list(data_dir, ids):
    source = scitfds.data_source("made", "train[10:]+test", data_dir=data_dir, features=["id", "x"])
    (truth,) = ids("train[10:]+test", batch_size=999)
    assert [example["id"] for example in pickle.loads(pickle.dumps(source))] == truth
    assert (len(source), source[np.int64(-1)]["id"], set(source[0])) == (
        113,
        truth[-1],
        {"id", "x"},
    )


def test_the_source_works_in_worker_processes_without_tensorflow(data_dir, tmp_path):
    pytest.importorskip("grain")
    (script := tmp_path / "script.py").write_text("""
import multiprocessing, sys
import scitfds

def number(index):
    return int(source[index]["id"])

if __name__ == "__main__":
    source = scitfds.data_source("made", data_dir=sys.argv[1])
    source[0]
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert sorted(pool.map(number, range(103))) == list(range(103))
    assert "tensorflow" not in sys.modules

    import grain
    from absl import flags

    flags.FLAGS.mark_as_parsed()
    sampler = grain.samplers.IndexSampler(len(source), shuffle=True, seed=0, num_epochs=1)
    loader = grain.DataLoader(data_source=source, sampler=sampler, worker_count=1)
    assert sorted(example["id"] for example in loader) == list(range(103))
""")
    outcome = run_python(script, data_dir)
    assert outcome.code == 0, outcome.err


def test_bench_takes_the_flags_of_cosmoflows_benchmark(data_dir, cli, bench_here):
    bench_here("tfds", "null")
    flags = "--n-samples 50 --batch-size 8 --n-epochs 3 --inter-threads 2 --intra-threads 1 --json"
    outcome = cli("bench", "made", "--data-dir", data_dir, *flags.split())
    results = json.loads(outcome.out)["results"]
    assert {name: result["samples"] for name, result in results.items()} == {
        "scitfds.load": 150,
        "tfds.load": 150,
        "null": 168,
    }
    assert all(value > 0 for result in results.values() for value in result.values())
    assert json.loads(outcome.out)["fast_paths"] == fast_paths.on_this_machine()
    assert "has only 103" in cli("bench", "made", "--data_dir", data_dir, "--n_samples", 104).err


def test_the_example_network_beats_predicting_the_mean(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["train_cosmo.py", "--epochs", "10"])
    try:
        runpy.run_path(str(ROOT / "scripts/train_cosmo.py"), run_name="__main__")
    finally:
        tf.random.set_seed(None)
    network, mean = map(float, re.findall(r"\d\.\d+", capsys.readouterr().out.splitlines()[-1]))
    assert network < 0.8 * mean
