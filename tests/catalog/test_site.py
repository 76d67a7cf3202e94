import hashlib
import json
import shlex
import shutil
import socket
from urllib.request import urlopen

import pytest
from PIL import Image

import scitfds
from scitfds.catalog.output import Output
from scitfds.catalog.site import write_catalog
from scitfds.errors import UsageError
from scitfds.tf.stored import open_stored
from scripts.benchmarking import serving
from tests.catalog.conftest import ODD_NAME, ODD_TEXT, STEMS
from tests.catalog.pages import Page
from tests.catalog.training import assert_trains
from tests.support import require, run_python

both_formats = pytest.mark.parametrize("suffix", ["html", "md"])


@both_formats
def test_every_dataset_is_linked_and_every_link_is_local(site, suffix):
    index = Page.of(site / f"index.{suffix}")
    assert {a.attributes["href"] for a in index.all("a")} == {f"{stem}.{suffix}" for stem in STEMS}
    assert len(index.all("img")) == len(STEMS)
    for path in site.glob(f"*.{suffix}"):
        page = Page.of(path)
        for image in page.all("img"):
            Image.open(site / image.attributes["src"]).verify()
        for link in page.all("a"):
            target = link.attributes["href"]
            assert target.startswith(("#", "https://github.com/")) or (site / target).is_file()
        assert not any("src" in script.attributes for script in page.all("script"))


@both_formats
def test_a_page_tells_what_is_known_and_no_more(site, suffix):
    rooms, stock, odd = (Page.of(site / f"{s}.{suffix}") for s in ("s3dis-five", "stock", "odd"))
    for fact in ("Synthetic data.", "(4096, 9)", "norm_x", "bookcase", "Option test_area"):
        assert fact in rooms.text
    assert "Exact: from all 10 examples of train." in rooms.text
    assert "room_filelist.txt" in rooms.texts("td")
    assert "Only for tests." in stock.text
    assert "no scitfds manifest" in stock.text
    assert {"cat", "30", "75.0%", "boxes/area"} <= set(stock.texts("td"))
    for absent in ("Synthetic data", "Licence", "Homepage", "Citation"):
        assert absent not in odd.text
    wide, days = (Page.of(site / f"{stem}.{suffix}") for stem in ("wide", "days"))
    for fact in ("one row of the table in the file wide.parquet", "not stated", "300 features"):
        assert fact in wide.text
    assert {"2020-01-01 03:23:00", "60.59 min", "25.97 ms", "(class 0, with no name)"} <= {
        *wide.texts("td")
    }
    assert {"days:1.2.0", "days:1.0.0", "train 5"} <= {
        " ".join(t.split()) for t in days.texts("td")
    }
    for fact in (
        "local to the machine",
        "This overwrites the stored version 1.2.0",
        "day_0.h5 to day_2.h5",
    ):
        assert fact in days.text
    assert "{" not in rooms.text.partition("Built with")[2]


@both_formats
def test_users_text_stays_text(site, suffix):
    odd, stock, index = (Page.of(site / f"{s}.{suffix}") for s in ("odd", "stock", "index"))
    line = " ".join(ODD_TEXT.split())
    assert {ODD_NAME, "<u>m</u>", line} <= set(odd.texts("td"))
    assert line in stock.text
    assert "javascript:alert(1)" in stock.text
    assert stock.snippets()[-1][1].strip() == "@misc{test,\n```\n<i>}"
    for page in (odd, stock, index):
        assert not page.all("u") + page.all("i") + page.all("em")
        assert "bold" not in page.texts("b")
        assert not any("onerror" in element.attributes for element in page.elements)
        assert not any("javascript" in link.attributes["href"] for link in page.all("a"))


@pytest.mark.parametrize("stem", STEMS)
def test_croissant_validates_offline(site, data_dir, stem, monkeypatch):
    import mlcroissant

    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it used the network"))
    embedded = json.loads(Page.of(site / f"{stem}.html").all("script")[0].text)
    assert embedded == json.loads((site / f"{stem}.croissant.json").read_text())
    metadata = mlcroissant.Dataset(site / f"{stem}.croissant.json").metadata
    assert not metadata.ctx.issues.errors
    info = open_stored(STEMS[stem], data_dir).info
    fields = next(r for r in metadata.record_sets if r.id == "examples").fields
    assert {field.name.split("/")[0] for field in fields} == set(info.features)
    shards = {str(path) for split in info.splits.values() for path in split.filepaths}
    assert set(map(str, data_dir.glob(embedded["distribution"][0]["includes"]))) == shards
    assert ("license" in embedded) == ("citeAs" in embedded) == (stem == "stock")


@both_formats
def test_the_page_says_what_croissant_is_good_for(site, data_dir, tmp_path, suffix):
    import mlcroissant

    assert "mlcroissant has no reader" in Page.of(site / f"days.{suffix}").text
    (row,) = mlcroissant.Dataset(site / "days.croissant.json").records("splits")
    assert row["splits/examples"] == 15
    # It looks for the shards beside the description.
    shutil.copytree(data_dir / "days", tmp_path / "days")
    described = mlcroissant.Dataset(shutil.copy(site / "days.croissant.json", tmp_path))
    with pytest.raises(mlcroissant.GenerationError) as caught:
        next(iter(described.records("examples")))
    assert "None of the provided encoding formats" in str(caught.value.__cause__)


def first_batch(code):
    exec(code, scope := {})
    return scope["batch"] if "batch" in scope else next(iter(scope["ds"]))


def test_one_served_folder_shares_the_pages_and_the_data(data_dir, tmp_path, cli):
    import mlcroissant

    require("nginx")
    served = shutil.copytree(data_dir / "days", tmp_path / "served/days").parent
    with serving.nginx(served) as port:
        url, where = f"http://127.0.0.1:{port}", ("--data_dir", served, "--out", served)
        assert cli("catalog", *where, "--url", f"{url}/").code == 0
        text = urlopen(f"{url}/days.html").read().decode()
        page = Page(text)
        assert not any(local in page.text for local in (str(tmp_path), "$folder", "local"))
        assert all(url in code for _, code in page.snippets())
        assert sorted(first_batch(page.snippets()[-1][1])["id"]) == [*range(2**62, 2**62 + 15)]
        files = json.loads(page.all("script")[0].text)["distribution"][1:]
        digests = [hashlib.sha256(urlopen(file["contentUrl"]).read()).hexdigest() for file in files]
    assert digests == [file["sha256"] for file in files] and len(files) == 4
    assert not mlcroissant.Dataset(served / "days.croissant.json").metadata.ctx.issues.errors
    for wrong in ("host/data", "https://me:secret@host/data"):
        assert "without a password" in cli("catalog", *where, "--url", wrong).err


@pytest.mark.parametrize("stem", STEMS)
def test_the_lines_to_copy_load_and_rebuild(site, data_dir, stem, cli):
    snippets = [(k, code.strip()) for k, code in Page.of(site / f"{stem}.html").snippets()]
    assert snippets == [(k, code.strip()) for k, code in Page.of(site / f"{stem}.md").snippets()]
    before = open_stored(STEMS[stem], data_dir)
    loads = [code for _, code in snippets if "split=" in code]
    assert len(loads) == (1 if stem == "array_record" else 5)
    for code in loads[:-2]:
        assert_trains(code)
    for code in loads[-2:] if stem != "wide" else ():
        assert set(first_batch(code)) == set(before.info.features)
    if before.manifest is None or before.manifest.increments:
        return
    written = (data_dir / before.info.full_name / "scitfds_manifest.json").stat
    first = written().st_mtime_ns
    language, code = snippets[len(loads)]
    if language == "sh":
        assert cli(*shlex.split(code)[1:]).code == 0
    else:
        exec(code, {})
    after = open_stored(STEMS[stem], data_dir).manifest
    assert written().st_mtime_ns > first
    for part in ("options", "tfds_options", "source_root", "sources", "splits"):
        assert getattr(after, part) == getattr(before.manifest, part)


@pytest.fixture
def small_dir(data_dir, tmp_path):
    shutil.copytree(data_dir / "index", tmp_path / "data" / "index")
    return tmp_path / "data"


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("dataset_info.json", lambda content: b"{"),
        ("*-test.tfrecord*", lambda content: content[:-5]),
        ("*-train.tfrecord*", lambda content: content[:40] + b"\xff\xfe" + content[42:]),
    ],
)
def test_an_unreadable_dataset_does_not_stop_the_rest(data_dir, small_dir, cli, pattern, damage):
    (path,) = shutil.copytree(data_dir / "odd", small_dir / "odd").glob(f"*/{pattern}")
    path.write_bytes(damage(path.read_bytes()))
    out = small_dir.parent / "site"
    with pytest.warns(scitfds.ScitfdsWarning, match="odd:1.0.0 cannot be read"):
        write_catalog(str(small_dir), out, "html")
    assert "odd:1.0.0" in Page.of(out / "index.html").text
    assert sorted(page.name for page in out.glob("*.html")) == ["index-1.0.0.html", "index.html"]
    shutil.rmtree(small_dir / "index")
    outcome = cli("catalog", "--data_dir", small_dir, "--out", out)
    assert outcome.code == 1
    assert "no dataset here can be read" in outcome.err


def test_an_update_touches_only_its_own_files(site, small_dir, cli):
    out = shutil.copytree(site, small_dir.parent / "site")
    own = [out / "CNAME", out / "pictures" / "odd" / "mine.png"]
    for path in own:
        path.write_text("mine")
    assert cli("catalog", "--data_dir", small_dir, "--out", out).code == 0
    assert not (out / "odd.html").exists()
    assert (out / "odd.md").exists()
    assert cli("catalog", "--data_dir", small_dir, "--out", out, "--format", "markdown").code == 0
    assert list((out / "pictures" / "odd").iterdir()) == own[1:]
    assert not (out / "pictures" / "stock").exists()
    assert [path.read_text() for path in own] == ["mine", "mine"]


@pytest.mark.parametrize("name", ["index.html", "index-1.0.0.croissant.json"])
def test_a_users_file_is_never_replaced(small_dir, tmp_path, cli, name):
    (out := tmp_path / "site").mkdir()
    (out / name).write_text("mine")
    outcome = cli("catalog", "--data_dir", small_dir, "--out", out)
    assert outcome.code == 1
    assert f"{name}: the catalog needs this name" in outcome.err
    assert [path.read_text() for path in out.iterdir()] == ["mine"]


def test_a_file_that_the_user_has_changed_is_theirs(tmp_path):
    Output(tmp_path, "html").write({"index.html": b"1", "a.html": b"1", "b.html": b"1"})
    (tmp_path / "a.html").write_text("mine")
    with pytest.raises(scitfds.ScitfdsError, match="did not write what is there"):
        Output(tmp_path, "html").write({"a.html": b"2"})
    Output(tmp_path, "html").write({"index.html": b"2"})
    assert {p.name: p.read_text() for p in tmp_path.glob("*.html")} == {
        "index.html": "2",
        "a.html": "mine",
    }


def test_a_wrong_record_removes_nothing_outside_the_site(small_dir, tmp_path, cli):
    (out := tmp_path / "site").mkdir()
    (mine := tmp_path / "mine").write_text("mine")
    (out / ".scitfds_catalog.json").write_text(json.dumps({"html": ["../mine", str(mine)]}))
    assert cli("catalog", "--data_dir", small_dir, "--out", out).code == 0
    assert mine.exists()


def test_an_empty_data_dir_is_explained(tmp_path, cli):
    outcome = cli("catalog", "--data_dir", tmp_path, "--out", tmp_path / "site")
    assert outcome.code == 1
    assert "no dataset is built here" in outcome.err


def test_preview_is_self_contained(data_dir):
    shown = scitfds.preview("s3dis/five", "train[:2]", data_dir=data_dir)
    page = Page(shown._repr_html_())
    assert [image.attributes["src"][:22] for image in page.all("img")] == [
        "data:image/png;base64,"
    ] * 2
    assert "Exact: from all 2 examples of train[:2]." in page.text
    assert "points: float32 (4096, 9)" in repr(shown)
    with pytest.raises(UsageError, match="Its splits are"):
        scitfds.preview("odd", "validation", data_dir=data_dir)


def test_it_loads_no_tensorflow(small_dir, tmp_path):
    code = (
        "import sys; from scitfds.cli.main import main; main(); print('tensorflow' in sys.modules)"
    )
    outcome = run_python("-c", code, "catalog", "--data_dir", small_dir, "--out", tmp_path / "site")
    assert outcome.out.splitlines()[-1] == "False", outcome.err
