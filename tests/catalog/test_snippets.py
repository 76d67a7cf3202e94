"""The lines for training, from the pages of a site that is published on a server."""

import numpy as np
import pytest
import tensorflow as tf

from scitfds.catalog import overview
from scitfds.catalog.pictures import Pictures
from scitfds.catalog.site import write_catalog
from scripts.benchmarking import serving
from tests.catalog import misleading as layouts
from tests.catalog.pages import Page
from tests.catalog.training import assert_trains
from tests.support import ROOT, require

# The shapes of an example's x and y, and its classes.
EXPECTED = {
    layouts.birds: ((8,), (), 3),
    layouts.photos: ((224, 224, 3), (), 2),
    layouts.jets: ((7, 4), (), 2),
    layouts.fields: ((24, 32, 2), (24, 32, 2), None),
    layouts.wide_sensors: ((15,), (), None),
    layouts.masks: ((12, 12, 2), (12, 12), 3),
    layouts.digits: ((5,), (), 3),
    layouts.contest: ((1,), (), 2),
    layouts.events: ((5, 2), (6,), None),
}


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    require("nginx")
    work = tmp_path_factory.mktemp("published")
    layouts.convert_all([*EXPECTED, layouts.notes], work, served := work / "served")
    with serving.nginx(served) as port, pytest.MonkeyPatch.context() as patch:
        patch.setattr(overview, "draw_pictures", lambda *_: Pictures())  # they take the longest
        write_catalog(str(served), served, "html", f"http://127.0.0.1:{port}")
        yield lambda name: Page.of(served / f"{name}.html")


@pytest.mark.parametrize("layout", EXPECTED)
def test_a_plain_model_trains_in_each_framework(published, layout):
    *shapes, classes = EXPECTED[layout]
    codes = [code for _, code in published(layout.__name__).snippets()[:3]]
    assert all("http://127.0.0.1" in code for code in codes)
    keras, torch, jax = map(assert_trains, codes)
    for x, y, _ in (keras, torch, jax):
        assert [x.shape[1:], y.shape[1:]] == shapes
        assert ({*y.flat} == {*range(classes)}) if classes else y.dtype == np.float32
    for ours, theirs in zip(torch[:2], jax[:2], strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-6)


def test_classes_keep_their_meaning_and_no_target_is_made_up(published):
    keras, _, jax = (code for _, code in published("birds").snippets()[:3])
    exec(jax, scope := {})
    assert [name.decode() for name in scope["classes"]] == ["Adélie", "Chinstrap", "Gentoo"]
    assert (scope["classes"][np.asarray(scope["y"])] == scope["batch"]["species"]).all()
    exec(keras, theirs := {})
    _, y = theirs["pair"](tf.nest.map_structure(tf.constant, scope["batch"]))
    np.testing.assert_array_equal(y, scope["y"])
    first, second = (next(iter(theirs["ds"]))[0] for _ in range(2))
    assert (first != second).numpy().any()  # each pass is shuffled anew
    exec(published("events").snippets()[2][1], scope := {})
    np.testing.assert_array_equal(scope["y"], scope["batch"]["tags"])
    exec(published("wide_sensors").snippets()[2][1], scope := {})
    flow = scope["steps"]["flow"].inverse(np.asarray(scope["y"]))
    assert sorted(flow) == pytest.approx([2.5] * 29 + [4])


def test_a_pixel_with_no_class_is_masked(published):
    keras, torch, jax = ({} for _ in range(3))
    for scope, (_, code) in zip((keras, torch, jax), published("masks").snippets(), strict=False):
        exec(code, scope)
    stored, is_real = jax["batch"]["mask"], jax["batch"]["mask_mask"]
    known = is_real & (stored != 255)
    _, keras["y"], keras["mask"] = keras["pair"](tf.nest.map_structure(tf.constant, jax["batch"]))
    for scope in (keras, torch, jax):
        np.testing.assert_array_equal(scope["mask"], known)
        np.testing.assert_array_equal(
            np.take([0, 1, 9], np.asarray(scope["y"]))[known], stored[known]
        )


def test_the_page_says_what_the_lines_do_and_how_to_install(published):
    assert "`pip install .`" in (ROOT / "README.md").read_text(encoding="utf-8")
    jets = published("jets")
    assert "pip install ." in jets.texts("code") and "pip install scitfds" not in jets.text
    for said in ("x is particles", "a larger example is cut", "leave out group and pt"):
        assert said in jets.text
    assert "as for an autoencoder" in published("fields").text
    assert "no numbers that a model could take" in published("notes").text
