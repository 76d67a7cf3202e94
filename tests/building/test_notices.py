import logging

import pytest
from absl import logging as absl_logging

from scitfds.support import console
from tests.support import run_python


def speak():
    console.notice("100% a notice")
    with console.progress("Reading", 3, "files") as bar:
        bar.update(3)


@pytest.mark.parametrize("make_handler", [logging.StreamHandler, absl_logging.get_absl_handler])
def test_a_notice_shows_once_beside_a_root_handler(capsys, monkeypatch, make_handler):
    monkeypatch.setattr(logging.root, "handlers", [make_handler()])
    speak()
    printed = capsys.readouterr().err
    assert printed.startswith("100% a notice\n")
    assert printed.count("a notice") == 1
    assert "3/3" in printed


@pytest.mark.parametrize("name", ["scitfds", None])
def test_a_users_handler_receives_notices(tmp_path, monkeypatch, name):
    logger, handler = logging.getLogger(name), logging.FileHandler(tmp_path / "log")
    handler.setFormatter(logging.Formatter("%(name)s %(levelname)s %(message)s"))
    monkeypatch.setattr(logger, "handlers", [*logger.handlers, handler])
    speak()
    handler.close()
    assert (tmp_path / "log").read_text() == "scitfds INFO 100% a notice\n"


def test_a_level_set_before_the_import_silences_notices_and_bars():
    script = """
import logging, sys
logging.getLogger("scitfds").setLevel(logging.WARNING)
from scitfds.support import console
console.notice("a notice")
assert "tqdm" not in sys.modules
console.progress("Reading", 3, "files").close()
"""
    outcome = run_python("-c", script)
    assert (outcome.code, outcome.err) == (0, "")
