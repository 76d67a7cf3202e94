"""`scitfds.batches` with PyTorch, JAX and bare Python, each in a process that has no TensorFlow."""

import json
import signal
import subprocess
import sys

import pytest

from scripts.benchmarking.serving import LOOPBACK, free_ports
from tests.support import run_python

_NO_TENSORFLOW = """
import sys
sys.modules["tensorflow"] = sys.modules["tensorflow_datasets"] = None
"""

_TORCH = """
import json, warnings
import scitfds, torch
import torch.distributed as dist

options = dict(data_dir=sys.argv[1], batch_size=6, shuffle=True, features=["id", "y"])
try:
    scitfds.batches("made", **options)
    sys.exit("every rank got the same examples")
except scitfds.ScitfdsError as error:
    assert 'rank="auto"' in str(error)
batches = scitfds.batches("made", rank="auto", **options)
dist.init_process_group("gloo")
rank = dist.get_rank()
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
optimizer = torch.optim.SGD(model.parameters(), 0.5)
epochs = []
for epoch in range(20):
    epochs.append([])
    for batch in batches:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            ids, y = torch.from_numpy(batch["id"]), torch.from_numpy(batch["y"])
        assert y.data_ptr() == batch["y"].ctypes.data
        loss = (model(y / 100)[:, 0] - ids / 50).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        epochs[-1].append(ids.tolist())
source = scitfds.data_source("made", data_dir=sys.argv[1], features=["id", "x"])
loader = torch.utils.data.DataLoader(source, 50, num_workers=1)
loaded = [n for b in loader for n in b["id"].tolist()]
with open(f"{rank}.json", "w") as file:
    json.dump([epochs[:2], model.module.weight[0, 0].item(), loaded], file)
dist.destroy_process_group()
"""


def test_two_pytorch_processes_train_in_step(data_dir, ids, tmp_path, monkeypatch):
    (tmp_path / "train.py").write_text(_NO_TENSORFLOW + _TORCH)
    host, port = LOOPBACK, str(*free_ports(1))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    torchrun = ["-m", "torch.distributed.run", "--nproc_per_node=2"]
    torchrun += [f"--master_addr={host}", f"--master_port={port}", f"--local_addr={host}"]
    outcome = run_python(*torchrun, "train.py", data_dir, cwd=tmp_path)
    assert outcome.code == 0, outcome.err
    epochs, slopes, loaded = zip(
        *(json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1)), strict=True
    )
    steps = [a + b for ours in zip(*epochs, strict=True) for a, b in zip(*ours, strict=True)]
    assert steps == ids(batch_size=12, shuffle=True, epochs=2)
    assert slopes[0] == slopes[1] == pytest.approx(2, abs=0.01)
    assert [loaded[0]] == ids(batch_size=103)


def test_a_jax_training_loop(data_dir):
    script = """
import jax, scitfds

@jax.jit
def step(slope, batch):
    loss = lambda slope: ((slope * batch["y"][:, 0] - 2 * batch["id"]) ** 2).mean() / 1e4
    return slope - jax.grad(loss)(slope)

slope = 0.0
options = dict(batch_size=10, shuffle=True, epochs=3, drop_remainder=True, dtype="bfloat16")
for batch in scitfds.batches("made", data_dir=sys.argv[1], features=["id", "y"], **options):
    slope = step(slope, jax.device_put(batch))
print(float(slope))
"""
    outcome = run_python(
        "-c", _NO_TENSORFLOW + "import os\nos.environ['JAX_PLATFORMS'] = 'cpu'" + script, data_dir
    )
    assert outcome.code == 0, outcome.err
    assert float(outcome.out) == pytest.approx(2, abs=0.05)


def test_a_forked_child_goes_on_in_mid_loop_and_ctrl_c_ends_the_threads(data_dir):
    script = """
import os, signal, threading, scitfds

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
batches = scitfds.batches("made", data_dir=sys.argv[1], batch_size=1, shuffle=True, epochs=3)
truth = [batch["id"][0] for batch in batches]
batches.load_state_dict({**batches.state_dict(), "step": 0})
running = iter(batches)
seen = [next(running)["id"][0] for _ in range(5)]
child = os.fork()
same = seen + [batch["id"][0] for batch in running] == truth and len(list(batches)) == 309
if not child:
    os._exit(not same)
assert same and os.waitpid(child, 0)[1] == 0
endless = scitfds.batches("made", data_dir=sys.argv[1], batch_size=9, epochs=None)
try:
    for step, _ in enumerate(endless):
        if step == 50:
            print("looping", flush=True)
except KeyboardInterrupt:
    pass
print(threading.active_count())
"""
    command = [sys.executable, "-c", _NO_TENSORFLOW + script, data_dir]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "looping\n"
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[0] == "1\n"
        finally:
            process.kill()
