"""The site as Chromium shows it from `file://`: wide and narrow, light and dark."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.catalog.conftest import STEMS
from tests.support import require

# Whatever a reader would have to scroll sideways for, or would see in pieces.
FAULTS = """() => {
  const faults = [], width = document.documentElement.clientWidth;
  for (const details of document.querySelectorAll("details")) details.open = true;
  for (const box of document.querySelectorAll("html, .table, nav .wrap, td, dd, figure, .card")) {
    if (box.scrollWidth > box.clientWidth + 1) faults.push(`cut: ${box.innerText.slice(0, 60)}`);
  }
  for (const image of document.images) if (!image.naturalWidth) faults.push(image.src);
  for (const cell of document.querySelectorAll("h1, h2, h3, nav a, .name, .n, dt, dd")) {
    const texts = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
      for (const word of texts.currentNode.data.matchAll(/\\d[\\d,.]*\\d|[a-z]{2,20}/gi)) {
        const range = new Range();
        range.setStart(texts.currentNode, word.index);
        range.setEnd(texts.currentNode, word.index + word[0].length);
        const lines = new Set([...range.getClientRects()].map((box) => Math.round(box.top)));
        const isOutside = range.getBoundingClientRect().right > width;
        if (lines.size > 1 || isOutside) faults.push(`broken: ${word[0]}`);
      }
    }
  }
  return faults;
}"""


@pytest.fixture(scope="module")
def browser():
    require("chromium")
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline)


@pytest.fixture
def visit(browser, site):
    context, errors = browser.new_context(), []
    page = context.new_page()
    page.on("pageerror", lambda error: errors.append(error))

    def visit(stem, width=1280, scheme="light"):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        page.goto((site / f"{stem}.html").as_uri())
        return page

    yield visit
    context.close()
    assert not errors


def found(page, text=None):
    if text is not None:
        page.fill("#search", text)
    return [
        card.get_attribute("href").split(".html")[0] for card in page.locator(".card:visible").all()
    ]


def pixels(locator):
    return np.asarray(Image.open(io.BytesIO(locator.screenshot())).convert("L"))


@pytest.mark.parametrize("width", [390, 768, 1280])
def test_nothing_is_cut_or_broken(visit, width):
    faults = {stem: visit(stem, width).evaluate(FAULTS) for stem in ("index", *STEMS)}
    assert {stem: some[:5] for stem, some in faults.items() if some} == {}


def test_search_finds_classes_and_survives_back_and_reload(visit):
    page = visit("index")
    queries = "BOOKCASE", "stock emu", "stock bookcase", "<img", "chinstrap"
    assert [found(page, text) for text in queries] == [
        ["s3dis-five"],
        ["stock"],
        [],
        ["odd"],
        ["wide"],
    ]
    page.reload()
    assert (page.input_value("#search"), found(page)) == ("chinstrap", ["wide"])
    page.click(".card:visible")
    target = page.locator("tr:target")
    expect(target).to_contain_text("species")
    expect(target).to_be_in_viewport(ratio=1)
    top = target.bounding_box()
    assert page.evaluate(
        "([x, y]) => !!document.elementFromPoint(x, y).closest(':target')",
        [top["x"] + 9, top["y"] + 3],
    )
    page.go_back()
    assert (page.input_value("#search"), found(page)) == ("chinstrap", ["wide"])
    assert len(found(page, "")) == len(STEMS)


@pytest.mark.parametrize("section", ["features", "statistics"])
def test_a_long_table_has_a_filter_and_a_count(visit, section):
    table = visit("wide", 390).locator(f"#{section}")
    expect(table.get_by_role("status")).to_have_text(
        "300 features" if section == "features" else "298 rows"
    )
    table.locator("input").fill("MONITOR_29")
    expect(table.get_by_role("status")).to_contain_text("6 of ")
    assert table.locator("tr[data-search]:visible").count() == 6


def test_histograms_pass_under_the_sticky_header(visit):
    table = visit("wide").locator("#statistics .table").first
    header = table.locator("thead th").last
    before = pixels(header)
    for offset in (20, 35, 50):
        table.evaluate(f"box => box.scrollTop = {offset}")
        assert (pixels(header) == before)[3:-3].all()


@pytest.mark.parametrize("stem", ["wide", "s3dis-five"])
def test_charts_take_the_pages_colours(visit, stem):
    light, dark = (
        pixels(visit(stem, scheme=s).locator("figure img").first) for s in ("light", "dark")
    )
    assert np.median(light) > 200 > 60 > np.median(dark) and dark.max() > 120


def test_the_copy_button_copies(visit):
    page = visit("stock")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.locator("button").first.click()
    expect(page.locator("button").first).to_have_text("Copied")
    assert "scitfds.load" in page.evaluate("navigator.clipboard.readText()")
