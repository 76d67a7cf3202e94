"""docs/catalog/ against the builders. If this fails, run scripts/update_catalog.py."""

import re
import runpy
import shlex

import pytest

from scitfds.catalog.site import write_site
from scitfds.tf import registry
from scitfds.tf.stored import open_stored
from tests.catalog.pages import Page
from tests.catalog.training import assert_trains
from tests.support import ROOT

DOCS = ROOT / "docs" / "catalog"
# Smaller samples than the pages' own, where those take long to make.
SMALL = {"cosmo_universe": ("--count", "1"), "booster_timeseries": ("--size", "200")}


def lasting_parts(page):
    """What depends on the builder alone, and not on the size or the values of a sample."""
    head, *rest = re.split(r"^## ", page.read_text(encoding="utf-8"), flags=re.MULTILINE)
    sections = dict(section.split("\n", 1) for section in rest)
    return {
        "head": re.sub(r"· [\d,]+ examples? · .* ·", "", head),
        "pictures": re.findall("^### .*", sections["Examples"], re.MULTILINE),
        "options": re.findall(
            "^- (?:Version|Order|Input|Target|Option).*", sections["Provenance"], re.M
        ),
        "metadata": sections["Provenance"].partition("| Metadata |")[2],
        **{title: sections.get(title) for title in ("Use it", "Citation")},
        "features": re.sub(r" \d+ values? in [^|]*", " ", sections["Features"]),
    }


@pytest.mark.parametrize("name", registry.FOLDER_BY_NAME)
def test_the_page_matches_its_builder_and_rebuilds_it(name, tmp_path, monkeypatch, cli):
    sample_entry = runpy.run_path(str(ROOT / "scripts" / "update_catalog.py"))["sample_entry"]
    entry = sample_entry(name, tmp_path.resolve(), *SMALL.get(name, ("--count", "12")))
    write_site([entry], {}, tmp_path / "pages", "markdown")
    assert lasting_parts(DOCS / f"{name}.md") == lasting_parts(tmp_path / "pages" / f"{name}.md")
    monkeypatch.chdir(tmp_path)
    _, torch = Page.of(DOCS / f"{name}.md").snippets()[1]
    assert_trains(torch.replace("= dict(", "= dict(data_dir='data', "))
    (rebuild,) = (code for kind, code in Page.of(DOCS / f"{name}.md").snippets() if kind == "sh")
    assert cli(*shlex.split(rebuild)[1:], "--data_dir", "again").code == 0
    again = open_stored(name, "again").manifest
    assert (again.splits, again.synthetic) == (entry.stored.manifest.splits, True)


def test_pages_are_complete_marked_and_free_of_this_machine():
    assert {page.stem for page in DOCS.glob("*.md")} == {"index", *registry.FOLDER_BY_NAME}
    for path in DOCS.glob("*.md"):
        page = Page.of(path)
        assert "synthetic data" in page.text.lower()
        assert not re.search(r"Built at|(^|[\s'\"])/\w+/", page.text)
        assert page.all("img")
        assert all((DOCS / image.attributes["src"]).is_file() for image in page.all("img"))
