import dataclasses
import statistics

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from scitfds.catalog import formatting, records
from scitfds.catalog.bins import bins_of
from scitfds.catalog.entry import describe
from scitfds.catalog.labels import with_labels_judged
from scitfds.catalog.records import take_sample
from scitfds.catalog.sampling import AT_RANDOM, Sample, SampleLimits
from scitfds.catalog.schema import ShownFeature
from scitfds.catalog.statistics import summarise
from scitfds.tf.stored import open_stored
from tests.catalog.pages import Page


def summary(values, name="x", **details):
    feature = ShownFeature(name, values.dtype, values.shape[1:], **details)
    sample = Sample("train", len(values), len(values), AT_RANDOM, {name: list(values)}, {}, [])
    return summarise(with_labels_judged([feature], sample), sample)


@given(st.lists(st.floats(width=32), min_size=1, max_size=30))
def test_moments_agree_with_exact_arithmetic(values):
    (row,) = summary(np.array(values)).numbers
    finite = [value for value in values if np.isfinite(value)]
    assert row.missing == len(values) - len(finite)
    assert len(formatting.cells(row)) == 4
    if finite:
        error = max(map(abs, finite)) * 1e-12
        assert (row.low, row.high, sum(row.bins)) == (min(finite), max(finite), len(finite))
        assert row.mean == pytest.approx(statistics.mean(finite), abs=error)
        assert row.deviation == pytest.approx(statistics.pstdev(finite), abs=error)


@pytest.mark.parametrize("scale", [1e-100, 1e-19, 1e100])
def test_tiny_and_huge_values_keep_their_deviation(scale):
    (row,) = summary(np.array([1.0, 3.0]) * scale).numbers
    assert (row.mean / scale, row.deviation / scale) == pytest.approx((2, 1))
    with np.errstate(all="ignore"):
        (beyond,) = summary(np.array([1.0, 3.0]) * scale**3).numbers
    assert formatting.cells(beyond)[3] in ("n/a", f"{scale**3:.4g}")


def test_columns_times_and_large_integers():
    rows = summary(np.array([[1, 2**52 + 1], [3, 2**52 + 3]]), columns=("a", "b")).numbers
    assert [(r.name, r.low, r.deviation) for r in rows] == [("x[a]", 1, 1), ("x[b]", 2**52 + 1, 1)]
    times = np.array([0, 86400, -(2**63)])
    (row,) = summary(times, units="s since 1970-01-01", fills=(-(2**63),)).numbers
    assert (row.missing, formatting.cells(row)[1::2]) == (1, ["1970-01-02 00:00:00", "12 h"])
    (row,) = summary(np.array([0.0, 60]), units="days since 2001-01-01", calendar="360_day").numbers
    assert formatting.cells(row) == ["2001-01-01", "2001-03-01", "2001-02-01", "30 days"]
    (row,) = summary(np.array([0, 5]), units="hours since 2001-01-01 00:00 +02:00").numbers
    assert formatting.cells(row)[0] == "2000-12-31 22:00:00 UTC"
    (row,) = summary(np.array([3, 9]) * 60 * 10**9, units="ns").numbers
    assert formatting.cells(row) == ["3 min", "9 min", "6 min", "3 min"]


@pytest.mark.parametrize(
    "grid",
    [
        *(np.arange(count, dtype="f4") for count in (3, 40, 101, 200, 3000)),
        np.arange(40, dtype="f2") - 7,
        (np.arange(50) / 10 + 270).astype("f4"),
        np.arange(200) * 6,
        np.arange(-128, 128, dtype="i1"),
        np.arange(15) + 2**62,
        np.arange(15, dtype="u8") + (2**64 - 15),
    ],
)
def test_evenly_spread_values_get_even_bins(grid):
    (row,) = summary(grid.repeat(3)).numbers
    assert len({*row.bins}) == 1 < len(row.bins) and sum(row.bins) == 3 * len(grid)
    assert {*formatting.sparkline(row.bins)} == {"█"}


@given(st.integers(2, 9000))
@example(157)
def test_no_bin_of_whole_numbers_is_much_short(count):
    counts = bins_of(np.arange(float(count)), 0.0, count - 1.0).counts
    assert min(counts) >= 0.75 * max(counts) and sum(counts) == count


def test_the_gap_between_two_clusters_shows():
    (row,) = summary(np.r_[0:50, 10**7 : 10**7 + 50]).numbers
    assert formatting.sparkline(row.bins) == "█······█"


def test_a_name_makes_a_label_only_if_it_says_so():
    def labels(*names):
        return [name for name in names if summary(np.arange(9) % 3, name).balances]

    named = ["target", "y", "obs/trueLabel", "class_id"]
    assert labels(*named, "target_depth", "on_target", "label_count", "class_size") == named


def test_a_list_of_values_says_what_it_is_of():
    feature = ShownFeature("x", np.dtype(object), ())
    values = [np.array(f"v{n % 500}", object) for n in range(1000)]
    found = summarise([feature], Sample("test", 5000, 1000, AT_RANDOM, {"x": values}, {}, []))
    assert found.values_of(feature).title == "The 200 commonest of 500 values in a sample of test"


def test_class_balance():
    (named,) = summary(np.array([2, 2, 0, -1]), class_names=("a", "b", "c"), num_classes=3).balances
    assert (named.counts, named.unseen) == ([("c", 2), ("no label", 1), ("a", 1)], 1)
    assert summary(np.array([1.0, -1, 1]), "label").balances[0].counts == [("1", 2), ("-1", 1)]
    assert not summary(np.array([0.5, 1]), "label").balances


@pytest.mark.parametrize(
    ("name", "values", "holds"),
    [
        ("price", np.arange(50, 400) * 1000, "amounts"),
        ("age", np.arange(300) % 70 + 18, "amounts"),
        ("sharp", np.arange(2560, dtype="u1").reshape(10, 16, 16), "amounts"),
        ("quality", np.arange(300) % 6 + 3, "classes"),
        ("y", np.arange(50) * 2 + 3, "classes"),
        ("label", np.arange(3000) * 7, "classes"),
        ("mask", np.arange(2560).reshape(10, 16, 16) % 150, "classes"),
        ("y", np.array([0, 1, np.nan, 2]), "classes"),
        ("y", np.eye(4)[[0, 1, 1]], "flags"),
    ],
)
def test_whole_numbers_are_classes_only_if_they_look_like_them(name, values, holds):
    found = summary(values, name, is_target=True)
    assert found.rows[0].feature.holds == holds and bool(found.numbers) == (holds == "amounts")


def test_flags_are_counted_by_class_and_missing_labels_apart():
    (tags,) = summary(np.array([[1, 1, 0], [0, 1, 0]]), "labels", columns=(*"abc",)).balances
    assert (tags.counts, tags.total) == ([("b", 2), ("a", 1), ("c", 0)], 2)
    (held,) = summary(np.array([0, np.nan, 1, -9, 1]), "label", fills=(-9,)).balances
    assert held.counts == [("1", 2), ("0", 1)]
    assert held.remarks == ["The shares leave out 2 missing."]


def test_a_sample_in_batches_is_the_plain_one(data_dir, monkeypatch):
    stored = open_stored("odd", data_dir)
    monkeypatch.setattr(records, "_BATCH_BYTES", 8 * stored.record_bytes)
    assert 1 < take_sample(stored, "train", SampleLimits(read_bytes=1)).count < 10
    quick = take_sample(stored, "train[3:]", SampleLimits())
    monkeypatch.setattr(records, "_are_quick", lambda _: False)
    plain = take_sample(stored, "train[3:]", SampleLimits())
    np.testing.assert_equal(dataclasses.asdict(quick), dataclasses.asdict(plain))


@pytest.mark.parametrize("scan_bytes", [0, 1 << 30])
def test_a_sample_is_bounded_spread_and_declared(data_dir, scan_bytes):
    stored = open_stored("stock", data_dir)
    whole = take_sample(stored, "train", SampleLimits(scan_bytes=scan_bytes))
    assert sorted(whole.columns["number"]) == list(range(40))
    budget = SampleLimits(examples=8, decoded_bytes=1, exact_bytes=0, scan_bytes=scan_bytes)
    assert len(set(map(int, take_sample(stored, "train", budget).columns["number"]))) == 8
    said = describe(stored, None, budget=budget).sampling
    assert said.startswith("Not exact") and "8 of the 40 examples" in said
    assert ("start of shards" in said) == (scan_bytes == 0)
    for limit in ({"read_bytes": 1}, {"seconds": -1}, {"values": 1}):
        assert take_sample(stored, "train", dataclasses.replace(budget, **limit)).count == 1


def test_a_small_split_is_summed_whole_whatever_the_sample(data_dir):
    entry = describe(open_stored("wide", data_dir), None, budget=SampleLimits(examples=3))
    (row,) = (row for row in entry.statistics.numbers if row.name == "charge")
    assert entry.sampling == "Exact: from all 30 examples of train."
    assert (row.high, row.mean, row.bins[0], row.bins[-1]) == (9, pytest.approx(0.3), 29, 1)
    assert dict(entry.statistics.balances[0].counts) == {"b": 20, "(class 0, with no name)": 10}


def test_large_shards_without_offsets_are_not_scanned(data_dir, monkeypatch):
    monkeypatch.setattr(records.selecting, "select", lambda *_: pytest.fail("it scanned"))
    assert (
        take_sample(open_stored("stock", data_dir), "train", SampleLimits(scan_bytes=0)).count == 40
    )


def test_a_feature_that_cannot_be_decoded_spares_the_others(data_dir, monkeypatch):
    monkeypatch.setattr("scitfds.storage.images.decode_image", lambda *_: 1 / 0)
    entry = describe(open_stored("stock", data_dir), None)
    (caution,) = entry.cautions
    assert "could not be decoded" in caution
    assert caution.endswith("image.")
    highest = {row.name: row.high for row in entry.statistics.numbers}
    assert highest["nested"] == highest["number"] == 39


def test_labels_outlast_large_features(data_dir, monkeypatch):
    monkeypatch.setattr(records, "_BATCH_BYTES", 1)
    entry = describe(
        open_stored("s3dis/five", data_dir),
        None,
        budget=SampleLimits(decoded_bytes=1, exact_bytes=0),
    )
    assert "of so many examples: points (1)" in entry.sampling
    assert entry.statistics.balances[0].total == 10 * 4096


@given(st.lists(st.sampled_from([*"a1 _*`[]()<>&|\\#!-+=.:/~$\n", "&amp;", "---"])).map("".join))
def test_markdown_shows_text_as_it_is(text):
    escaped, plain = formatting.markdown_text(text).strip(), " ".join(text.split())
    assert Page(f"| h |\n|---|\n| {escaped} |", markdown=True).texts("td") == [plain]
    assert Page(escaped, markdown=True).texts("p") == [plain] * bool(plain)
