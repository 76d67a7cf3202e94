"""What a command prints is its own, in a pipe and on a terminal, unless it crashes."""

import os
import pty
import re
import subprocess
import sys
import termios

import pytest

from tests.support import run_python, write_universe

# TensorFlow, absl, oneDNN and CUDA, by name and by the stamp that starts their lines.
FOREIGN = re.compile(r"[IWEF]\d{4} \d\d:|\d: [IWEF] |WARNING|absl|oneDNN|cuda|tensorflow", re.I)
COMMAND = """
import os, sys
import scitfds
from scitfds.cli import list, main
from scitfds.support.console import notice
def run(args):
    os.write(2, b"a library's line\\n")
    notice("ours")
    {}
list.run = run
sys.exit(main.main(["list"]))
"""


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.chdir(tmp_path)


def on_a_terminal(*words):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    shown = b""
    with subprocess.Popen([sys.executable, *words], stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        try:
            while piece := os.read(screen, 4096):
                shown += piece
        except OSError:  # Linux's word for the end
            pass
    os.close(screen)
    assert process.returncode == 0, shown
    return shown.decode()


@pytest.mark.parametrize("level", [None, "2"])
def test_a_conversion_shows_its_bar_and_no_start_up_lines(tmp_path, monkeypatch, level):
    write_universe(tmp_path / "u.hdf5")
    words = ["-m", "scitfds", "convert", "u.hdf5", "--name=u", "--per=file", "--data_dir=data"]
    if level:
        monkeypatch.setenv("TF_CPP_MIN_LOG_LEVEL", level)
        shown = run_python(*words).err
    else:
        shown = on_a_terminal(*words)
        assert {len(bar) for bar in re.findall(r"\w+ train: 100%.*?\]", shown)} in ({99}, {100})
    assert re.search(r"Reading train: 100%.*Built ", shown, re.DOTALL), shown
    assert not FOREIGN.search(shown), shown


@pytest.mark.parametrize(
    ("ending", "code", "expected"),
    [
        ("pass", 0, "ours\n"),
        ("raise scitfds.ScitfdsError('a slip')", 1, "ours\nscitfds: error: a slip\n"),
        ("raise KeyboardInterrupt", 130, "ours\nscitfds: interrupted.\n"),
        ("1 / 0", 1, "ours\na library's line\nTraceback.*ZeroDivisionError.*"),
        ("os.kill(os.getpid(), 9)", -9, "ours\na library's line\n"),
    ],
)
def test_what_was_held_back_is_shown_after_a_crash(ending, code, expected):
    outcome = run_python("-c", COMMAND.format(ending))
    assert outcome.code == code
    assert re.fullmatch(expected, outcome.err, re.DOTALL), outcome.err


def test_log_level_zero_holds_nothing_back(monkeypatch):
    monkeypatch.setenv("TF_CPP_MIN_LOG_LEVEL", "0")
    assert run_python("-c", COMMAND.format("pass")).err == "a library's line\nours\n"
