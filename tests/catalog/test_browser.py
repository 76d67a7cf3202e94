import json
import os
import shutil
import subprocess

import pytest

from tests.catalog.pages import Page

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="no Chromium")

# Shows each page in a frame as narrow as a phone, and types into the index's search box.
HARNESS = """<!doctype html><pre></pre>%s<script>
onload = () => {
  const pages = [...document.querySelectorAll("iframe")].map((frame) => frame.contentDocument);
  const box = pages[0].querySelector("input[type=search]");
  const search = (text) => {
    box.value = text;
    box.dispatchEvent(new Event("input"));
    const shown = [...pages[0].querySelectorAll(".card, #nothing")].filter((e) => e.offsetParent);
    return shown.map((element) => element.getAttribute("href") || element.id);
  };
  document.querySelector("pre").textContent = JSON.stringify({
    found: ["BOOKCASE", "stock emu", "stock bookcase", "<img", ""].map(search),
    overflow: pages.map((p) => p.documentElement.scrollWidth - p.documentElement.clientWidth),
    broken: pages.flatMap((p) => [...p.images].filter((i) => !i.naturalWidth).map((i) => i.src)),
    buttons: pages[1].querySelectorAll("button:not([hidden])").length,
  });
};
</script>"""


@pytest.fixture(scope="module")
def seen(site, tmp_path_factory):
    work = tmp_path_factory.mktemp("browser")
    pages = [(site / f"{stem}.html").as_uri() for stem in ("index", "s3dis-five", "odd", "stock")]
    frames = "".join(f'<iframe width="360" src="{page}"></iframe>' for page in pages)
    (work / "harness.html").write_text(HARNESS % frames)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking "
    flags += "disable-component-update disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [CHROMIUM, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={work}/own"]
    command.append((work / "harness.html").as_uri())
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    return json.loads(Page(done.stdout).texts("pre")[0])


def test_search_narrows_the_index(seen):
    assert seen["found"][:4] == [["s3dis-five.html"], ["stock.html"], ["nothing"], ["odd.html"]]
    assert len(seen["found"][4]) == 5


def test_pages_fit_a_phone_and_show_their_pictures(seen):
    assert (seen["overflow"], seen["broken"], seen["buttons"]) == ([0] * 4, [], 3)
