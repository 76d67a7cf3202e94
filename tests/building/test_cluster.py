import contextlib
import json
import os
import subprocess
import sys
import time

import pytest

from scitfds import ScitfdsError
from scitfds.building import runners
from tests import builders
from tests.builders import Series, prepare, shards
from tests.building.test_direct import Case
from tests.support import ROOT, write_universes

distributed = pytest.importorskip("distributed")
DIES_WHILE_WRITING = """
import os
from scitfds.tf import tfds_private
tfds_private.write_records = lambda *_: os.kill(os.getpid(), 9)
"""


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    """A real scheduler and two worker processes, on loopback."""
    folder = tmp_path_factory.mktemp("dask")
    file = folder / "scheduler.json"
    shared = ["--host", "127.0.0.1", "--no-dashboard", "--scheduler-file", file]
    shared += ["--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", "--no-nanny", "--nthreads", "1", "--local-directory", folder]
    with contextlib.ExitStack() as stack:
        for words in (["scheduler", "--port", "0"], worker, worker):
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *words, *shared],
                env={**os.environ, "PYTHONPATH": str(ROOT)},
                cwd=folder,
                stderr=subprocess.DEVNULL,
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
        for _ in range(600):
            if file.exists() and file.read_text().endswith("}"):
                break
            time.sleep(0.1)
        address = json.loads(file.read_text())["address"]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield address


def test_a_packaged_dataset_builds_on_the_cluster(tmp_path, cli, scheduler):
    write_universes(tmp_path / "source", 6)
    flags = ["--manual_dir", tmp_path / "source", "--config", '{"name": "c", "cube_size": 4}']
    for where, more in (("here", []), ("there", ["--scheduler", scheduler])):
        assert cli("build", "cosmo", *flags, "--data_dir", tmp_path / where, *more).code == 0
    here, there = (
        {path.name: path.read_bytes() for path in (tmp_path / where).rglob("*.tfrecord-*")}
        for where in ("here", "there")
    )
    assert here
    assert here == there


def test_a_worker_killed_in_mid_build_changes_nothing(tmp_path, scheduler):
    source = builders.write_series(tmp_path / "source", files=10)
    truth = shards(prepare(Series(data_dir=tmp_path / "truth"), source, num_shards=4))
    (source / "log").unlink()
    (source / "die_at_4").write_text("SIGKILL")
    built = prepare(Series(data_dir=tmp_path / "data"), source, num_shards=4, scheduler=scheduler)
    assert shards(built) == truth
    assert str(os.getpid()) not in (source / "log").read_text().split()
    assert [path.name for path in (tmp_path / "data" / "series").iterdir()] == ["1.0.0"]
    with distributed.Client(scheduler, set_as_default=False) as client:
        assert len(client.nthreads()) == 1


def test_a_scheduler_that_does_not_answer(tmp_path, monkeypatch):
    import socket

    monkeypatch.setattr(runners, "_CONNECT_SECONDS", 0.3)
    source = builders.write_series(tmp_path / "source")
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = "tcp://{}:{}".format(*silent.getsockname())
        with pytest.raises(ScitfdsError, match="No Dask scheduler answers"):
            prepare(Series(data_dir=tmp_path / "data"), source, scheduler=address)


@pytest.mark.parametrize("kind", ["cubes", "ordered"])
def test_a_direct_build_survives_a_lost_worker(tmp_path, scheduler, capsys, kind):
    case, folder = Case(kind, tmp_path), tmp_path / "worker"
    words = ["worker", scheduler, "--host", "127.0.0.1", "--no-dashboard", "--no-nanny"]
    words += ["--dashboard-address", "127.0.0.1:0", "--local-directory", folder]
    # It dies in its first write, and has threads enough to be given one.
    words += ["--nthreads", "8", "--preload", DIES_WHILE_WRITING]
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    with distributed.Client(scheduler, set_as_default=False) as client:
        count, command = len(client.nthreads()), [sys.executable, "-m", "dask", *words]
        with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as doomed:
            try:
                client.wait_for_workers(count + 1, timeout=120)
                built = case.build(scheduler=scheduler)
                assert doomed.wait(10) == -9
            finally:
                doomed.kill()
    assert case.way in capsys.readouterr().err
    assert built == case.truth()
