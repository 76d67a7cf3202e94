"""Runs the manual: each page's `python` and `sh` blocks, in order, in an empty folder."""

import re
import runpy
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest

import scitfds
from tests.planning.helpers import numbers, write
from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md"]
PAGES += sorted(
    [*ROOT.glob("docs/*.md"), *ROOT.glob("docs/datasets/*"), *ROOT.glob("docs/guides/*")]
)
BLOCK = re.compile(r'^```(python|sh)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


def relative(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=relative
)
def test_the_examples_run(page, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tensorflow_datasets"))
    if page.name == "README.md":  # its reader's own file
        write(Path("runs/1.h5"), {"x": numbers(100, 16, dtype="f8"), "y": np.arange(100) % 3})
    names = {"__name__": "__main__"}
    for language, file, code in BLOCK.findall(page.read_text()):
        if file:
            Path(file).parent.mkdir(exist_ok=True)
            Path(file).write_text(code)
        elif language == "python":
            exec(compile(code, relative(page), "exec"), names)
        else:
            for line in code.replace("\\\n", " ").splitlines():
                program, *words = shlex.split(line, comments=True)
                if program == "scitfds":
                    outcome = cli(*words)
                    assert outcome.code == 0, f"{line}\n{outcome.err}"
                else:
                    subprocess.run(line, shell=True, check=True)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=relative)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"


def test_the_reference_is_current_and_whole():
    """If this fails, run scripts/update_reference.py."""
    page = runpy.run_path(str(ROOT / "scripts/update_reference.py"))["reference"]()
    assert page == (ROOT / "docs/api.md").read_text()
    assert [n for n in ["open", *scitfds.__all__] if f"### {n}\n" not in page] == [
        "hdf5",
        "transforms",
    ]


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if relative(page) not in PAGES[0].read_text()] == []
