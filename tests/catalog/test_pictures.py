import io

import numpy as np
import pytest
from matplotlib.colors import to_rgba_array
from matplotlib.text import Text
from PIL import Image

from scitfds.catalog import drawing
from scitfds.catalog.pictures import draw_pictures
from scitfds.catalog.sampling import Sample
from scitfds.catalog.schema import ShownFeature
from scitfds.catalog.series import Stated
from scitfds.catalog.statistics import summarise

rng = np.random.default_rng(0)
WAVE = np.sin(np.arange(200) / 9)
SCAN = np.stack([np.arange(200) % 20, np.arange(200) // 20, WAVE], 1)


@pytest.fixture(autouse=True)
def same_numbers_in_any_order():
    rng.bit_generator.state = np.random.default_rng(1).bit_generator.state


def pictures(columns, details=None, ordered=False, clock=None, options=None):
    columns = {name: list(map(np.asarray, values)) for name, values in columns.items()}
    features = [
        ShownFeature(name, values[0].dtype, values[0].shape, **(details or {}).get(name, {}))
        for name, values in columns.items()
    ]
    count = len(next(iter(columns.values())))
    sample = Sample(
        "train", count, count, "a random sample", columns, columns if ordered else {}, []
    )
    with np.errstate(all="ignore"):
        drawn = draw_pictures(
            features, sample, summarise(features, sample), Stated(clock or {}, options or {})
        )
    assert not drawn.failures
    return drawn


def pixels(picture):
    image = Image.open(io.BytesIO(picture.content)).convert("RGBA")
    return np.asarray(Image.alpha_composite(Image.new("RGBA", image.size, "white"), image), int)[
        ..., :3
    ]


@pytest.mark.parametrize(
    ("example", "title", "count"),
    [
        (rng.random((8, 8, 8, 2)), "x: projections", 2),
        (rng.random((2, 8, 8, 8)), "x: projections", 2),
        (rng.random((8, 9, 10)), "x: projections", 1),
        (rng.random((1, 28, 28)), "x: images", 1),
        (rng.random((3, 16, 20)), "x: images", 1),
        (rng.random((16, 20, 6)), "x: images", 1),
        (rng.random((20, 20)) * 1j, "x: images", 1),
        (rng.random((100, 3)), "x: point clouds", 1),
        (np.pad(SCAN, ((0, 50), (0, 0))), "x: point clouds", 1),
        (np.stack([WAVE] * 3, 1), "x: traces", 1),
        (np.stack([WAVE] * 2), "x: traces", 1),
        (WAVE * 1e-19, "x: traces", 1),
        (rng.random(2), "Histograms", 2),
    ],
)
def test_the_shape_decides(example, title, count):
    (gallery,) = pictures({"x": [example]}).galleries
    assert (gallery.title, len(gallery.pictures)) == (title, count)
    assert pixels(gallery.pictures[0]).std() > 5


@pytest.mark.parametrize("shape", [(), (20,), (40, 3), (9, 9), (8, 8, 8)])
def test_awkward_values_are_drawn(shape):
    values = [np.nan, np.inf, 0.0, 1e308, -1e308, 1e-310]
    drawn = pictures({"x": [np.full(shape, np.nan), rng.choice(values, shape), np.ones(shape)]})
    assert drawn.thumbnail is not None


def test_empty_and_ragged_examples():
    assert not pictures({"x": [np.zeros((0, 3))]}).galleries
    drawn = pictures({"points": [np.zeros((0, 3)), rng.random((50, 3))]})
    assert drawn.galleries[0].title == "points: point clouds"


def test_an_image_shows_its_own_pixels():
    image = np.zeros((3, 16, 16), np.uint8)
    image[0, :8], image[2, 8:] = 255, 255
    details = {"label": {"class_names": ("flag",), "num_classes": 1}}
    (picture,) = pictures({"x": [image], "label": [0]}, details).galleries[0].pictures
    assert picture.caption.startswith("flag · 16 ")
    assert np.abs(pixels(picture)[[20, -20], 100] - [[255, 0, 0], [0, 0, 255]]).max() < 8


def test_clouds_take_their_labels_colours_and_names_are_not_mathtext():
    cloud = rng.random((200, 3))
    details = {"part": {"class_names": ("$\\oops$", "\u4e2d"), "num_classes": 2}}
    columns = {"normals": [cloud], "x": [cloud], "part": [(cloud[:, 2] > 0.5).astype(int)]}
    (gallery,) = pictures(columns, details).galleries
    red, _, blue = pixels(gallery.pictures[0]).transpose(2, 0, 1)
    assert np.nonzero(red > blue + 60)[0].mean() < np.nonzero(blue > red + 60)[0].mean() - 50


@pytest.fixture
def drawn_axes(monkeypatch):
    """The axes of each chart, as it is saved."""
    seen, save = [], drawing._picture
    monkeypatch.setattr(
        drawing, "_picture", lambda f, *rest: seen.append(f.axes[0]) or save(f, *rest)
    )
    return seen


@pytest.mark.parametrize(
    ("examples", "said"),
    [
        (rng.random(50), {"x (m)", "count"}),
        ([*np.zeros(999), 1.0], {"x (m)", "count (log scale)"}),
        ([WAVE], {"index", "x (m)"}),
        ([rng.random((20, 20))], {"column", "row", "x (m)"}),
        ([rng.random((8, 8, 8))], {"column", "row", "mean x (m)"}),
        ([rng.random((99, 3)) * 9], {"x", "y", "z", "z (m)", "each arm: 2 m"}),
    ],
)
def test_every_chart_has_labels_units_and_a_scale(drawn_axes, examples, said):
    pictures({"x": examples}, {"x": {"units": "m"}})
    assert said <= {" ".join(text.get_text().split()) for text in drawn_axes[0].findobj(Text)}


def said_by(axes):
    return [text.get_text() for text in axes.figure.findobj(Text) if text.get_visible()]


DATED = {"t": {"units": "nanoseconds since 2021-03-01"}}
HOURS, LEVELS = np.arange(40) * 3600 * 10**9, np.array([100.0, 1000, 3000])
PLANTS = np.array(["a", "b", "c"])


@pytest.mark.parametrize(
    ("columns", "ordered", "options", "names"),
    [
        ({"t": np.tile(HOURS, 3), "plant": PLANTS.repeat(40)}, True, {}, "abc"),
        ({"t": np.tile(HOURS, 3), "plant": PLANTS.repeat(40)}, False, {}, "abc"),
        ({"t": np.tile(HOURS, 3) + np.arange(120), "plant": PLANTS.repeat(40)}, False, {}, "abc"),
        ({"t": np.arange(120) * 10**12, "group": PLANTS.repeat(40)}, True, {"stack": 1}, "abc"),
        ({"group": PLANTS.repeat(40)}, True, {"stack": True}, "abc"),
        (
            {"step": np.arange(120) % 40, "sequence": np.arange(120) // 40},
            True,
            {"steps": 1},
            "012",
        ),
        (
            {
                "t": np.tile(HOURS, 3),
                "p": PLANTS[[0, 0, 1]].repeat(40),
                "q": np.repeat([1, 2, 2], 40),
            },
            False,
            {},
            ["a, 1", "a, 2", "b, 2"],
        ),
    ],
)
def test_each_series_has_a_line_of_its_own(drawn_axes, columns, ordered, options, names):
    pictures({**columns, "power": LEVELS.repeat(40)}, DATED, ordered, options=options)
    lines, legend = drawn_axes[0].lines, drawn_axes[0].get_legend()
    assert [line.get_ydata().tolist() for line in lines] == [[level] * 40 for level in LEVELS]
    assert [text.get_text() for text in legend.texts] == [*names]


def test_series_that_nothing_names_are_not_joined(drawn_axes):
    columns = {"t": np.tile(HOURS, 3), "power": LEVELS.repeat(40)}
    drawn = pictures(columns | {"noise": rng.integers(0, 38, 120)}, DATED, True)
    assert [line.get_linestyle() for line in drawn_axes[0].lines] == ["None"]
    assert "no line joins" in drawn.galleries[0].caption


def test_the_hour_beside_a_date_names_no_series(drawn_axes):
    days, hours = np.divmod(np.arange(240), 24)
    columns = {"t": days * 86400 * 10**9, "Time (HH:MM)": [f"{n}:00" for n in hours]}
    pictures(columns | {"sun": np.sin(hours / 8)}, DATED, True)
    assert [len(line.get_ydata()) >= 240 for line in drawn_axes[0].lines] == [True]


@pytest.mark.parametrize("shape", [(12, 12), (9, 12, 12)])
def test_each_class_of_a_mask_has_a_colour_and_a_name(drawn_axes, shape):
    mask = np.zeros(shape, "u1")
    plane = mask if len(shape) == 2 else mask[7]
    plane[:2], plane[2:4] = 1, 255
    (gallery,) = pictures({"seg": [mask]}).galleries
    (axes, _), colours = drawn_axes, to_rgba_array(drawing.COLOURS[:3])
    painted = colours[np.searchsorted([0, 1, 255], plane)]
    np.testing.assert_allclose(axes.images[0].get_array(), painted)
    assert [text.get_text() for text in axes.get_legend().texts] == ["0", "1", "255"]
    assert gallery.pictures[0].caption == ("slice 7" if len(shape) == 3 else "")


def test_a_map_is_captioned_with_its_date():
    (gallery,) = pictures({"t": [HOURS[24]], "x": [rng.random((9, 9))]}, DATED).galleries
    assert gallery.pictures[0].caption == "2021-03-02"


def test_a_class_does_not_divide_one_series_and_a_fill_value_is_no_spike(drawn_axes):
    level = np.where(np.arange(40) == 9, -9999, WAVE[:40])
    columns = {"t": HOURS, "sky": rng.choice(PLANTS, 40), "level": level}
    pictures(columns, {**DATED, "level": {"fills": (-9999,)}}, True)
    (line,) = drawn_axes[0].lines
    np.testing.assert_array_equal(line.get_ydata(), np.where(level < -1, np.nan, level))


@pytest.mark.parametrize(
    ("step", "details", "said"),
    [
        (10**9, DATED["t"], {"00:00:30", "time, from 2021-03-01"}),
        (3, DATED["t"], {"2021-03-01\n00:00:00.000000117"}),
        (1, {"units": "days since 2021-03-05"}, {"15 Mar", "time, from 2021-03-05"}),
        (1, {"units": "hours since 2000-01-01 00:00 +02:00"}, {"time (UTC), from 1999-12-31"}),
        (1.0, {"units": "months since 2000-01-01"}, {"2001", "2002"}),
        (1, {"units": "days since 2001-01-21", "calendar": "360_day"}, {"2001-02-30"}),
        (10, {"units": "s"}, {"time (s)"}),
    ],
)
def test_a_time_axis_has_dates_or_a_unit(drawn_axes, step, details, said):
    pictures({"time": np.arange(40) * step, "x": WAVE[:40]}, {"time": details}, True)
    assert said <= {*said_by(drawn_axes[0])}


@pytest.mark.parametrize("spikes", [0, 1])
def test_histograms_side_by_side_share_a_kind_of_scale(drawn_axes, spikes):
    columns = {f"c{n}": rng.normal(size=50 * 4**n).repeat(4 ** (2 - n)) ** 3 for n in range(3)}
    drawn = pictures(columns | {f"s{n}": np.arange(800) // 799 for n in range(2 * spikes)})
    assert ("lowest bars are raised" in drawn.galleries[0].caption) == (not spikes)
    assert {axes.get_yscale() for axes in drawn_axes[:-1]} == {"log" if spikes else "linear"}


@pytest.mark.parametrize(
    "examples",
    [
        rng.random(50) * 1e-20,
        [np.stack([WAVE] * 6, 1)],
        [rng.random((20, 20)) * 1e-20],
        [rng.random((500, 3)) * [1, 1, 0.01]],
        [rng.random((500, 3)) * [0.01, 0.01, 9]],
        [rng.normal(size=(500, 3)) * 1e-20],
    ],
)
def test_no_label_leaves_its_picture_or_lies_under_points(drawn_axes, examples):
    pictures({"W" * 50: examples}, {"W" * 50: {"units": "W m-2 " * 9}})
    axes = drawn_axes[0]
    labels = [a.label for one in (axes, *axes.child_axes) for a in (one.xaxis, one.yaxis)]
    for text in filter(Text.get_text, [*labels, *axes.texts]):
        box = text.get_window_extent()
        assert axes.figure.bbox.count_contains(box.corners()) == 4, text
        for points in axes.collections:
            assert not box.count_contains(axes.transData.transform(points.get_offsets())), text


def test_padding_that_a_picture_leaves_out_is_declared():
    drawn = pictures({"points": [np.pad(rng.random((36, 3)), ((0, 64), (0, 0)))]})
    assert "64% of the rows" in drawn.galleries[0].caption
    assert "The statistics count them" in drawn.remarks[0]


def test_only_series_get_traces():
    def titles(*args, **options):
        return [gallery.title for gallery in pictures(*args, **options).galleries]

    timed = {"t": np.arange(200) * 66, "x": rng.random(200)}
    details = {"t": {"units": "ms since 1970-01-01"}}
    assert titles(timed, details, True, {"feature": "t", "step": 66}) == ["Traces", "Histograms"]
    assert titles({"x": WAVE}, ordered=True) == ["Traces", "Histograms"]
    assert titles({"x": WAVE}) == titles({"x": rng.random(200)}, ordered=True) == ["Histograms"]


def test_a_wide_table_shows_some_columns_and_says_so():
    (gallery,) = pictures({f"c{n}": rng.random(5) for n in range(263)}).galleries
    assert len(gallery.pictures) == 12
    assert "12 of 263" in gallery.caption
