import os
import re

import pytest
import tensorflow_datasets as tfds

import scitfds
from scitfds.cli.main import COMMANDS
from tests.support import run_python, write_universe


def test_help_loads_nothing_heavy():
    script = f"""
import contextlib, sys
from scitfds.cli.main import main
for command in {list(COMMANDS)}:
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
heavy = {{"tensorflow", "tensorflow_datasets", "numba", "pyarrow", "matplotlib", "tqdm"}}
assert not heavy & sys.modules.keys(), heavy & sys.modules.keys()
"""
    outcome = run_python("-c", script)
    assert outcome.code == 0, outcome.err
    assert outcome.out.count("usage: scitfds") == len(COMMANDS)
    assert outcome.out.count("[--quiet]") == len(COMMANDS)


def test_a_mistake_is_one_line_without_tensorflows_noise(tmp_path, monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL")
    (tmp_path / "a.h5").write_text("not HDF5")
    where = "--manual-dir", tmp_path, "--data_dir", tmp_path / "data"
    outcome = run_python("-m", "scitfds", "build", "cosmo", *where)
    assert (outcome.code, outcome.out) == (1, "")
    assert outcome.err.startswith(f"scitfds: error: {tmp_path / 'a.h5'}: not an HDF5 file.")
    assert len(outcome.err.splitlines()) == 1


def test_flags_take_dashes_or_underscores_and_the_printed_line_loads(tmp_path, cli):
    write_universe(tmp_path / "source" / "u.hdf5")
    config = '{"name": "c", "cube_size": 4}'
    flags = [
        f"--manual-dir={tmp_path / 'source'}",
        "--data_dir",
        tmp_path / "it's",
        "--num-shards",
        2,
    ]
    outcome = cli("build", "cosmo", *flags, "--config", config)
    assert "8/8" in outcome.err
    assert len(eval(outcome.out, {"tfds": tfds})) == 8


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["build", "mnist"], "no packaged dataset 'mnist'"),
        (["build", "cosmo", "--config", "{"], "not valid JSON"),
        (["build", "cosmo", "--beam_pipeline_options", "runner=X"], "--scheduler"),
        (["build", "cosmo", "--data_dir", "/dev/null/x"], "/dev/null"),
        (["verify", "nothing"], "no dataset 'nothing'"),
        (["bench", "nothing"], "no dataset 'nothing'"),
        (["sample", "s3dis", "--out", "x", "--size", "3"], "has no --size"),
        (["verify", "a\x1b[2Jb"], r"a\x1b[2Jb"),
    ],
)
def test_mistakes(cli, words, message):
    outcome = cli(*words)
    assert outcome.code == 1
    assert message in outcome.err


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # as outside pytest
@pytest.mark.parametrize("flow", [[], ["--plain"]])
def test_quiet_leaves_results_warnings_and_errors(tmp_path, cli, flow):
    write_universe(tmp_path / "u.hdf5")
    where = ["--data_dir", tmp_path / "data"]
    build = ["build", "cosmo", "--manual_dir", tmp_path / "u.hdf5", *where, *flow]
    build += ["--config", '{"name": "c", "cube_size": 4}']
    outcome = cli(*build, "--quiet")
    assert (outcome.code, outcome.err) == (0, "")
    assert outcome.out.startswith("tfds.load(")
    assert cli(*build).err.startswith("Reusing")
    os.utime(tmp_path / "u.hdf5", (0, 0))
    outcome = cli("verify", "cosmo_universe/c", *where, "--quiet")
    assert outcome.out.startswith("OK")
    assert re.fullmatch(r"scitfds: warning: .*u\.hdf5 has changed.*\n", outcome.err)
    assert cli(*build, "--quiet").err.startswith("scitfds: error:")


def test_every_public_name_exists():
    assert all(getattr(scitfds, name) for name in scitfds.__all__)


def test_windows_gets_one_clear_error():
    script = "import sys; sys.platform = 'win32'; sys.modules['fcntl'] = None; import scitfds"
    outcome = run_python("-c", script)
    assert outcome.err.count("Traceback") == 1
    assert re.match("ImportError: .* not run on Windows.* WSL", outcome.err.splitlines()[-1])
