"""Whenever an overwrite is killed, readers get the newest version and the user's files stay."""

import itertools
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tensorflow_datasets as tfds

import scitfds
from tests.builders import Series, prepare, write_series
from tests.building.test_ownership import MINE, contents, put
from tests.planning.helpers import write
from tests.support import ROOT, stock_examples

# Forks once for each line of input. TensorFlow's import is paid for once.
FORKER = """
import json, os, signal, sys, traceback
import scitfds
from scitfds.building import swapping
from tests.builders import Series, prepare

def die_in_the_swap(steps, has_exchange):
    def count(*_):
        nonlocal steps
        if (steps := steps - 1) < 0:
            os.kill(os.getpid(), signal.SIGKILL)

    def audit(event, _):
        if event in ("os.rename", "os.link", "os.symlink", "os.remove", "os.rmdir", "os.mkdir"):
            count()

    replace, exchange = swapping.replace, swapping.exchange
    swapping.exchange = lambda *both: has_exchange and not count() and exchange(*both)
    def replace_and_stop(*both):
        sys.addaudithook(audit)
        replace(*both)
        os._exit(0)
    swapping.replace = replace_and_stop

def job(data, source, dying=None, **options):
    if dying:
        die_in_the_swap(*dying)
    prepare(Series(data_dir=data), source, workers=1, **options)

job(*sys.argv[1:])  # so that all is imported and compiled
for line in sys.stdin:
    children = []
    for options in json.loads(line):
        if not (child := os.fork()):
            try:
                job(**options)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        children.append(child)
    print([os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children], flush=True)
"""


@pytest.fixture(scope="module")
def at_once(tmp_path_factory):
    """Runs builds in processes of their own, and gives their exit codes."""
    folder = tmp_path_factory.mktemp("warm")
    command = [sys.executable, "-c", FORKER, folder / "data", write_series(folder / "in", 2)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=ROOT, text=True, **pipes) as forker:

        def run(*jobs):
            print(json.dumps(jobs, default=str), file=forker.stdin, flush=True)
            return json.loads(forker.stdout.readline())

        yield run


def fill(source, count, value):
    for number in range(count):
        write(source / f"{number}.h5", {"x": np.full((3, 2), float(value))})


@pytest.mark.filterwarnings("ignore:.*has changed since")
@pytest.mark.parametrize("has_exchange", [True, False])
def test_a_kill_at_any_step_of_the_swap(tmp_path, at_once, has_exchange):
    source, first = tmp_path / "in", tmp_path / "first"
    fill(source, 2, 1)
    prepare(Series(data_dir=first), source)
    write(source / "2.h5", {"x": np.ones((3, 2))})
    prepare(Series(data_dir=first), source, append=True)
    put(first / "series/1.1.0", MINE)
    older, seen = contents(first / "series/1.0.0"), set()
    fill(source, 3, 2)
    for step in itertools.count():
        data = shutil.copytree(first, tmp_path / str(step))
        job = {"data": data, "source": source, "overwrite": True}
        (code,) = at_once({**job, "dying": (step, has_exchange)})
        stock = tfds.core.read_only_builder.builder_from_files("series", data_dir=data)
        assert (str(stock.info.version), stock.info.splits.total_num_examples) == ("1.1.0", 9)
        rows = [row["x"] for row in scitfds.data_source("series", split="all", data_dir=data)]
        (value,) = set(np.ravel(rows))
        assert len(rows) == 9 and MINE.items() <= contents(tmp_path / stock.data_dir).items()
        if value not in seen or not (data / "series/1.1.0").exists():
            assert stock_examples(stock.data_dir)[0]["x"][0] == value
        seen.add(value)
        assert str(prepare(Series(data_dir=data), source, overwrite=True).version) == "1.1.0"
        assert scitfds.data_source("series", data_dir=data)[0]["x"][0] == 2
        assert sorted(os.listdir(data / "series")) == ["1.0.0", "1.1.0", "scitfds_versions.json"]
        assert MINE.items() <= contents(data / "series/1.1.0").items()
        assert contents(data / "series/1.0.0") == older
        if code != -9:
            break
    assert (code, seen) == (0, {1, 2})


def test_a_version_that_is_aside_is_found_without_the_link(tmp_path):
    source, data = write_series(tmp_path / "in", 2), tmp_path / "data"
    prepare(Series(data_dir=data), source)
    shutil.copy(source / "0.h5", source / "2.h5")
    prepare(Series(data_dir=data), source, append=True)
    os.renames(data / "series/1.1.0", data / "series/.1.1.0.building/replaced")
    assert len(scitfds.data_source("series:1.1.0", split="all", data_dir=data)) == 60
    assert len(scitfds.data_source("series", split="all", data_dir=data)) == 60
    assert prepare(Series(data_dir=data)).info.splits.total_num_examples == 60


def test_appends_at_once_take_turns(tmp_path, at_once):
    source, data = tmp_path / "in", tmp_path / "data"
    rounds = int(os.environ.get("SCITFDS_ROUNDS", 6))
    for number in range(rounds):
        write(source / f"{number}.h5", {"x": np.full((3, 2), float(number))})
        assert at_once(*[{"data": data, "source": source, "append": True}] * 4) == [0] * 4
    versions = {f"1.{number}.0" for number in range(rounds)}
    assert set(os.listdir(data / "series")) == {*versions, "scitfds_versions.json"}
    rows = scitfds.data_source("series", split="all", data_dir=data)
    assert sorted(row["x"][0] for row in rows) == np.repeat(range(rounds), 3).tolist()


TURNS = """
import os, sys
from pathlib import Path
from scitfds.building import workspace
workspace.notice = len
home = Path(sys.argv[1])
os.fork(), os.fork()
for _ in range(300):
    with workspace.Workspace(home / "1.0.0").locked():
        (home / "count").write_text(str(int((home / "count").read_text()) + 1))
"""


def test_the_lock_holds_while_its_folder_comes_and_goes(tmp_path):
    (tmp_path / "count").write_text("0")
    done = subprocess.run([sys.executable, "-c", TURNS, tmp_path], cwd=ROOT, capture_output=True)
    assert (done.stderr, contents(tmp_path)) == (b"", {"count": b"1200"})


def tfds_build(*words):
    from tensorflow_datasets.scripts.cli import main

    main.main(main._parse_flags(["tfds", "build", *map(str, words)]))


OWN = """
import tensorflow_datasets as tfds
from tests import builders

class Twofold(builders.Series):
    BUILDER_CONFIGS = [tfds.core.BuilderConfig(name=name) for name in ("a", "b")]
"""


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("way", ["folder", "name", "processes"])
def test_tfds_build_keeps_the_old_until_the_new_is_whole(tmp_path, monkeypatch, way):
    name, source, data = f"by_{way}", tmp_path / "in", tmp_path / "data"
    code = OWN.replace("Twofold", f"By{way.title()}").encode()
    put(tmp_path, {f"{name}/{name}_dataset_builder.py": code})
    monkeypatch.syspath_prepend(tmp_path)
    words = [name, "--imports", f"{name}.{name}_dataset_builder"] if way == "name" else []
    words = [*(words or [tmp_path / name]), "--manual_dir", source, "--data_dir", data]
    fill(source, 2, 1)
    tfds_build(*words)
    words += ["--overwrite", "--num-processes", 2 if way == "processes" else 1]
    for config in "ab":
        put(data / name / config / "1.0.0", MINE)
    before = contents(data)
    (source / "1.h5").write_bytes(b"cut")
    with pytest.raises(scitfds.ScitfdsError, match=r"1\.h5"):
        tfds_build(*words)
    assert contents(data) == before
    fill(source, 2, 2)
    tfds_build(*words)
    for folder in (data / name / config / "1.0.0" for config in "ab"):
        assert MINE.items() <= contents(folder).items()
        assert scitfds.data_source(folder)[0]["x"][0] == 2
