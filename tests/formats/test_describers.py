"""Reading headers in other processes."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest

from scitfds.errors import SourceError
from scitfds.formats import describers
from scitfds.formats.contents import Contents
from scitfds.formats.hdf5 import tree
from scitfds.formats.hdf5.format import Hdf5


@pytest.fixture(autouse=True)
def three_cores(monkeypatch):
    monkeypatch.setenv("DESCRIBERS_TEST_PID", str(os.getpid()))
    monkeypatch.setattr(describers, "usable_cores", lambda: 3)
    monkeypatch.setattr(describers, "_SECONDS_FOR_HELPER", 1e-6)
    monkeypatch.setattr(describers, "_SECONDS_A_TURN", 0)
    before = psutil.Process().children()
    yield
    assert psutil.Process().children() == before


def described(path):
    """At home it dawdles until a helper has come."""
    is_home, mark = os.environ["DESCRIBERS_TEST_PID"] == str(os.getpid()), path.parent / "helped"
    if not is_home:
        mark.touch()
    for _ in range(6000 * (is_home and path.stem == "2")):
        mark.exists() or time.sleep(0.01)
    time.sleep(0.005)
    if path.suffix == ".bad":
        raise SourceError(path, "it is bad", "Mend it.")
    if path.suffix == ".deadly" and not is_home:
        os._exit(1)
    found = Hdf5().locate([path])[0] if path.suffix == ".h5" else Contents(path)
    found.synthetic = not is_home
    return found


def test_helpers_give_what_the_caller_would(tmp_path):
    paths = [tmp_path / f"{n}.h5" for n in range(40)]
    for n, path in enumerate(paths):
        with h5py.File(path, "w") as file:
            file["x"] = np.arange(n + 1)
            file.attrs["odd"] = file["x"].ref if n % 5 == 4 else n
    found = describers.describe_each(described, paths)
    assert [one.path for one in found] == paths and any(one.synthetic for one in found)
    for n, one in enumerate(found):
        with one.open() as reader:
            assert reader.read(one.arrays[0])[0].tolist() == [*range(n + 1)]


@pytest.mark.parametrize("first", [3, 20])
def test_the_first_error_is_raised(tmp_path, first):
    paths = [tmp_path / f"{n}.{'bad' if n >= first else 'ok'}" for n in range(40)]
    with pytest.raises(SourceError, match=f"/{first}.bad"):
        describers.describe_each(described, paths)


def test_the_work_of_a_helper_that_dies_is_done_at_home(tmp_path):
    paths = [tmp_path / f"{n}.deadly" for n in range(12)]
    assert [one.path for one in describers.describe_each(described, paths)] == paths


def test_without_an_interpreter_all_is_done_at_home(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "none"))
    paths = [tmp_path / f"{n}.ok" for n in range(3, 9)]
    assert [one.path for one in describers.describe_each(described, paths)] == paths


def test_a_script_needs_no_guard_and_may_be_a_daemon(tmp_path):
    (tmp_path / "numpy.py").write_text("raise SystemExit('the working directory is searched')")
    (script := tmp_path / "scripts/run.py").parent.mkdir()
    script.write_text(f"""if True:
        import multiprocessing, os, pathlib, sys
        sys.path.append({str(Path(__file__).parents[2])!r})
        from tests.formats.test_describers import described, describers
        describers.usable_cores = lambda: 2
        describers._SECONDS_FOR_HELPER, describers._SECONDS_A_TURN = 1e-6, 0
        print("ran", flush=True)
        def work():
            os.environ["DESCRIBERS_TEST_PID"] = str(os.getpid())
            paths = [pathlib.Path.cwd() / str(n) for n in range(9)]
            print(any(one.synthetic for one in describers.describe_each(described, paths)))
        worker = multiprocessing.get_context("fork").Process(target=work, daemon=True)
        worker.start(), worker.join()
    """)
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["ran", "True"], done.stderr


@pytest.mark.parametrize("locate", [False, True])
def test_the_links_of_a_large_group_give_the_same_in_shares(tmp_path, monkeypatch, locate):
    path = tmp_path / "a.h5"
    with h5py.File(path, "w") as file:
        for n in range(60):
            group = file.create_group(f"events/{n}")
            group["x"], group.attrs["n"] = np.arange(n), n
            group.create_dataset("unwritten", (2,), "f4")
            group["gone"] = h5py.SoftLink("/nowhere")
        file["events/7/up"] = file["events"]

    def found():
        (one,) = Hdf5().locate([path]) if locate else Hdf5().describe([path], {})
        return repr({**vars(one), "open": None})

    def by_a_helper(describe, at_home, report, items, *_):
        with contextlib.ExitStack() as stack, describers._started(stack) as helper:
            helper.send(describe)
            helper.recv()
            helper.send(items)
            answers.extend(helper.recv())
        return [one or at_home(item) for one, item in zip(answers, items, strict=True)]

    whole, answers = found(), []
    monkeypatch.setattr(tree, "_LINKS_A_SHARE", 4)
    monkeypatch.setattr(describers, "_shared", by_a_helper)
    assert found() == whole and "link cycle" in whole
    assert len(answers) == 12 and answers.count(None) == 1
