"""The site in Chromium, from `file://` and from a server: wide and narrow, light and dark."""

import functools
import http.server
import io
import re
import shutil
import threading

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import scitfds
from scitfds.catalog.entry import describe
from scitfds.catalog.site import write_site
from scitfds.tf.stored import open_stored
from tests.catalog import misleading
from tests.catalog.conftest import STEMS
from tests.catalog.pages import Page
from tests.support import require

SERVED = ["/notebook", *(f"/{layout.__name__}" for layout in misleading.PICTURED)]
# Whatever a reader would have to scroll sideways for, or would see in pieces.
FAULTS = """() => {
  const faults = [], width = document.documentElement.clientWidth;
  for (const details of document.querySelectorAll("details")) details.open = true;
  for (const box of document.querySelectorAll("html, .table, nav .wrap, td, dd, figure, .card")) {
    if (box.scrollWidth > box.clientWidth + 1) faults.push(`cut: ${box.innerText.slice(0, 60)}`);
  }
  for (const box of document.querySelectorAll(".table, pre, details")) {
    if (box.scrollHeight > box.clientHeight + 1) faults.push(`boxed: ${box.className}`);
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
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The folder and the address of the misleading datasets' pages, and of a notebook's display."""
    work = tmp_path_factory.mktemp("misleading")
    data, out = work / "data", work / "site"
    misleading.convert_all(misleading.PICTURED, work, data)
    entries = [describe(open_stored(one.__name__, data), None) for one in misleading.PICTURED]
    for format in ("html", "markdown"):
        write_site(entries, {}, out, format)
    shown = scitfds.preview("birds", data_dir=data)._repr_html_()
    (out / "notebook.html").write_text(f"<!doctype html><meta charset=utf-8>{shown}", "utf-8")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=out)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield out, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def visit(browser, site, served):
    context, errors = browser.new_context(), []
    page = context.new_page()
    page.on("pageerror", lambda error: errors.append(error))

    def visit(stem, width=1280, scheme="light"):
        page.set_viewport_size({"width": width, "height": 800})
        page.emulate_media(color_scheme=scheme)
        base = served[1] if stem.startswith("/") else f"{site.as_uri()}/"
        page.goto(f"{base}{stem}.html")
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


def pixels(locator, mode="L"):
    return np.asarray(Image.open(io.BytesIO(locator.screenshot())).convert(mode), int)


@pytest.mark.parametrize("width", [390, 768, 1280])
def test_nothing_is_cut_or_broken(visit, width):
    stems = ["index", *STEMS, *(SERVED if width < 400 else ())]
    faults = {stem: visit(stem, width).evaluate(FAULTS) for stem in stems}
    assert {stem: some[:5] for stem, some in faults.items() if some} == {}


def assert_uncovered(locator):
    expect(locator).to_be_in_viewport(ratio=1)
    assert locator.evaluate(
        """row => { const box = row.getBoundingClientRect();
        return row.contains(document.elementFromPoint(box.x + 9, box.y + 3)); }"""
    )


def follow(page):
    page.click(".card:visible")
    page.wait_for_url(lambda url: "index.html" not in url)


def shown(page, section):
    return page.locator(f"#{section} [data-search]:visible :is(.name, h3)").all_inner_texts()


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
    follow(page)
    target = page.locator("#statistics .found")
    expect(target).to_contain_text("Chinstrap")
    assert_uncovered(target)
    page.go_back()
    assert (page.input_value("#search"), found(page)) == ("chinstrap", ["wide"])
    assert len(found(page, "")) == len(STEMS)


def test_search_ignores_accents_and_punctuation(visit):
    page = visit("/index")
    for text in ("Adélie", "adelie", "ADE\u0301LIE,", '"bill-64"'):
        assert found(page, text) == ["birds"], text
    for text in ("wide-sensors", "wide sensors", "WideSensors", "wide_sensors"):
        assert found(page, text) == ["wide_sensors"], text
    assert found(visit("index"), "Adélie") == ["wide"]  # whose data has no accent


@pytest.mark.parametrize("width", [390, 1280])
@pytest.mark.parametrize(
    ("index", "text", "row"),
    [
        ("/index", "birds mass", "mass"),
        ("index", "monitor_200", "beam_position_monitor_200"),
        ("index", "norm_y", "points[norm_y]"),
    ],
)
def test_a_search_leads_to_the_numbers_and_back(visit, index, text, row, width):
    page = visit(index, width)
    (stem,) = found(page, text)
    follow(page)
    target = page.locator("#statistics tr.found")
    expect(target.locator(".name")).to_contain_text(row)
    assert_uncovered(target)
    page.fill("#filter", "something else")
    page.get_by_text("All datasets").click()
    expect(page.locator("#search")).to_have_value(text)
    assert found(page) == [stem]


def test_one_filter_serves_both_tables_and_is_kept(visit):
    page = visit("/birds", 390)
    assert page.locator("input").count() == 1
    page.fill("#filter", "64")
    for _ in range(2):
        expect(page.get_by_role("status")).to_have_text("2 of 11 features")
        assert (
            shown(page, "features") == shown(page, "statistics") == ["bill_64", "nest"]
        )  # "nest 64"
        page.reload()
    page.fill("#filter", "int64")
    assert shown(page, "features") == shown(page, "statistics") == ["day", "target_depth"]
    page.fill("#filter", "adelie")
    assert shown(page, "statistics") == ["Class balance: species"]
    page.fill("#filter", "")
    assert "filter" not in page.url and len(shown(page, "statistics")) == 11
    page.locator("#features").get_by_role("link", name="nest").click()
    assert_uncovered(page.locator("#statistics tr.found"))


@pytest.mark.parametrize("width", [390, 1280])
def test_the_wheel_moves_the_page_and_the_filter_stays(visit, width):
    page = visit("wide", width)
    page.locator("#statistics tr[data-search]").nth(100).hover()
    before = page.evaluate("scrollY")
    page.mouse.wheel(0, 500)
    page.wait_for_function(f"scrollY > {before + 400}")
    assert_uncovered(page.locator("#filter"))
    if width > 1000:
        assert_uncovered(page.locator("#statistics thead th").nth(6))
    page.fill("#filter", "MONITOR_29")
    assert len(shown(page, "features")) == len(shown(page, "statistics")) == 6
    assert_uncovered(page.locator("#features tr[data-search]:visible").first)


def test_three_meters_are_three_level_lines(visit):
    image = pixels(visit("/meters").locator(".traces img").first, "RGB")
    coloured = np.ptp(image, axis=2)[:, : image.shape[1] * 2 // 3] > 50
    rows = np.flatnonzero(coloured.any(1))
    bands = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
    assert len(bands) == 3 and max(map(len, bands)) <= 4
    top, middle, bottom = map(np.mean, bands)
    assert (middle - top) / (bottom - middle) == pytest.approx(2000 / 900, rel=0.05)


@pytest.mark.parametrize("stem", ["/birds", "/notebook"])
def test_counts_are_those_of_the_data(visit, stem):
    page = visit(stem)
    outline = page.locator("#statistics tr", has_text=re.compile(r"^\s*age")).locator("path")
    assert outline.get_attribute("d") == "M0 20" + "V0h1" * 40 + "V20z"
    assert page.locator("#features summary").all_inner_texts() == [
        "10 values in train",
        "The 200 commonest of 500 values in train",
        "3 values in train",
    ]
    titles = page.locator("#statistics h3").all_inner_texts()
    assert titles == ["Class balance: species", "Value counts: island", "Text"]


def test_markdown_says_the_same(served):
    birds, meters = (Page.of(served[0] / f"{stem}.md") for stem in ("birds", "meters"))
    for said in ("10 values in train", "The 200 commonest of 500 values in train", "█" * 8):
        assert said in birds.text
    assert "Class balance: target_depth" not in birds.text
    assert "Each group has its own colour" in meters.text and "2021-04-07 11:00:00" in meters.text


def test_times_are_dates(visit):
    cells = visit("/meters").locator("#statistics tr", has_text="time").locator(".n")
    assert cells.all_inner_texts()[:2] == ["2021-03-01 00:00:00", "2021-04-07 11:00:00"]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_colour_bars_show_from_end_to_end_and_no_label_is_cut(visit, served, scheme):
    page = visit("/fields", 390, scheme)
    for gallery in page.locator(".maps").all():
        image = pixels(gallery.locator("img").first, "RGB")
        differs = np.abs(image - image[2, image.shape[1] // 2]).max(2) > 40
        # The longest upright stroke in each column: a frame's sides, and then the bar's.
        strokes = [max(map(len, bytes(column).split(b"\0"))) for column in differs.T]
        long = np.flatnonzero(np.array(strokes) > 0.3 * len(image))
        bar = np.split(long, np.flatnonzero(np.diff(long) > 3) + 1)[-1]
        assert max(strokes[n] for n in bar) > 0.78 * max(strokes)  # its arrows are not upright
    for path in served[0].glob("pictures/*/[0-9]*.png"):
        ink = np.asarray(Image.open(path).convert("RGBA"))[..., 3] > 64
        assert not (ink[[0, -1]].any() or ink[:, [0, -1]].any()), path


@pytest.mark.parametrize("stem", ["wide", "s3dis-five"])
def test_charts_take_the_pages_colours(visit, stem):
    light, dark = (
        pixels(visit(stem, scheme=s).locator("figure img").first) for s in ("light", "dark")
    )
    assert np.median(light) > 200 > 60 > np.median(dark) and dark.max() > 120


def test_the_copy_button_copies(visit):
    page = visit("stock")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.evaluate("() => { window.setTimeout = () => 0 }")  # or "Copied" could go unseen
    page.locator("button").first.click()
    expect(page.locator("button").first).to_have_text("Copied")
    assert "scitfds.load" in page.evaluate("navigator.clipboard.readText()")
