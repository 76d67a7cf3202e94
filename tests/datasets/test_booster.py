import json
import shlex
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import tensorflow_datasets as tfds

import scitfds
from scitfds.datasets.booster import clock
from scitfds.datasets.booster.sample import write_sample
from scitfds.datasets.booster.timeline import Timeline
from scitfds.formats.parts import Sources
from tests.datasets.helpers import build, notes, refusal
from tests.support import stock_examples

pytestmark = pytest.mark.filterwarnings("ignore")
NAME, DAY = "booster_timeseries", 1583816400
RAW = "MLParamData_1583902800_From_MLrn_2020-03-10+00:00:00_to_2020-03-11+00:00:00.h5"


def readings(start=DAY, count=200, devices=("B:VIMIN", "B_VIMIN", "B|GMPSSC")):
    """Unsorted samples on whole milliseconds, so that some fall on the edge of a period."""
    rng = np.random.default_rng(0)
    return {
        device: pd.DataFrame(
            {
                "utc_seconds": start + rng.integers(count * 30, size=count) / 1000,
                "value": rng.normal(size=count) if number else rng.integers(9, size=count),
            }
        )
        for number, device in enumerate(devices)
    }


def write_raw(path, frames):
    for device, frame in frames.items():
        frame.to_hdf(path, key=device, append=True, index=False)


def by_pandas(frames, period="66ms"):
    """The published preprocessing, before it drops the rows with a gap."""
    means = {}
    for device, frame in frames.items():
        frame = frame.replace([np.inf, -np.inf], np.nan).dropna()
        times = pd.to_datetime(frame["utc_seconds"], unit="s").dt.as_unit("ns")
        means[device] = frame["value"].set_axis(times).resample(period).mean()
    return pd.concat(means, axis=1, sort=True).rename_axis("time")


@pytest.fixture
def aligned(tmp_path, tmp_path_factory):
    """The rows that a build of `tmp_path` would store, and its notes."""

    def align(devices=None, period=None):
        timeline = Timeline(Sources(tmp_path, tuple(sorted(tmp_path.iterdir()))), devices)
        timeline.align(period, tmp_path_factory.mktemp("scratch"))
        parts = timeline.splits([1, 0, 0])["train"]
        width = len(timeline.devices)
        rows = np.concatenate([clock.read_rows(p.detail[0], width, p.start, p.stop) for p in parts])
        index = pd.to_datetime(rows["time"]).rename("time")
        return pd.DataFrame(rows["values"], index, timeline.devices), timeline.notes

    return align


def assert_same(actual, expected, exact=False):
    assert actual.index.asi8.tolist() == expected.index.as_unit("ns").asi8.tolist()
    assert sorted(actual) == sorted(expected)
    np.testing.assert_allclose(actual[expected.columns], expected, 0, 0 if exact else 1e-14)


@pytest.mark.parametrize("period_ms", [66, 700])
def test_raw_means_match_pandas(tmp_path, aligned, monkeypatch, capsys, period_ms):
    monkeypatch.setattr(clock, "STRETCH_ROWS", 64)
    frames = readings(DAY + 68390, count=4000)  # runs past midnight UTC
    frames["B_VIMIN"].iloc[[3, 5, 7], 1] = [np.nan, np.inf, -np.inf]
    frames["B_VIMIN"].iloc[9, 0] = np.nan
    write_raw(tmp_path / RAW, frames)
    actual, noted = aligned(period=period_ms * 10**6)
    expected = by_pandas(frames, f"{period_ms}ms")
    assert_same(actual, expected.dropna())
    dropped = noted["dropped"][RAW]
    assert dropped["not_finite"] == 4
    assert dropped.get("incomplete", 0) == len(expected.dropna(how="all")) - len(actual)
    assert "dropped 4 source row(s)" in capsys.readouterr().err


@pytest.mark.parametrize("layout", ["one frame", "a frame each", "csv"])
def test_devices_with_their_own_time_columns(tmp_path, aligned, layout):
    frames = readings()
    frames["B_VIMIN"] = frames["B_VIMIN"][:150]
    prefix = "time_" if layout == "csv" else "utc_seconds"
    named = {d: frame.set_axis([prefix + d, d], axis=1) for d, frame in frames.items()}
    wide = pd.concat(named.values(), axis=1)
    if layout == "csv":
        wide.to_csv(tmp_path / "data release.csv")
    else:
        write_raw(tmp_path / "MLData_1.h5", {"x": wide} if layout == "one frame" else named)
    assert_same(aligned()[0], by_pandas(frames).dropna())


def write_processed(path, frame):
    frame.to_hdf(path, key="ACNET") if path.suffix == ".h5" else frame.to_csv(path)


@pytest.mark.parametrize("suffix", ["h5", "csv", "csv.gz"])
def test_processed_files_are_stored_as_they_are(tmp_path, aligned, suffix):
    frame = by_pandas(readings()).dropna().shift(freq="7ms")  # on another clock
    written = pd.concat([frame[::-1], frame[:2]])
    write_processed(tmp_path / f"day_processed.{suffix}", written)
    actual, noted = aligned()
    assert_same(actual, frame, exact=True)
    assert list(noted["dropped"].values()) == [{"repeated": 2}]
    assert_same(aligned(period=10**9)[0], written.resample("1s").mean().dropna())


def test_copies_and_events_are_passed_over(tmp_path, aligned):
    frames = readings()
    write_raw(tmp_path / RAW, frames)
    copies = [f"{RAW.replace(':', '_')}_processed.{end}" for end in ("h5", "csv", "csv.gz")]
    for name in copies:
        write_processed(tmp_path / name, by_pandas(frames).dropna().iloc[:, :2])
    pd.DataFrame({"epoch": [1.0]}).to_hdf(tmp_path / "events.h5", key="Event1f")
    actual, noted = aligned()
    assert_same(actual, by_pandas(frames).dropna())
    assert sorted(noted["passed_over"]) == sorted([*copies, "events.h5"])
    (tmp_path / RAW).unlink()
    assert noted["passed_over"].keys() - aligned()[1]["passed_over"].keys() == {copies[0]}


def test_files_are_ordered_by_time_and_overlaps_stored_once(tmp_path, aligned):
    frame = by_pandas(readings()).dropna()
    for name, rows in {"a": frame[20:], "b": frame[:30], "c": frame[5:9]}.items():
        write_processed(tmp_path / f"{name}.csv", rows)
    actual, noted = aligned()
    assert_same(actual, frame, exact=True)
    assert noted["dropped"] == {"a.csv": {"overlapping": 10}, "c.csv": {"overlapping": 4}}


def test_devices_that_differ_need_a_choice(tmp_path, aligned):
    days = [readings(), readings(DAY + 86400, devices=["B:VIMIN"])]
    for number, frames in enumerate(days):
        write_raw(tmp_path / f"{number}.h5", frames)
    with pytest.raises(scitfds.ScitfdsError, match=r"1\.h5: it lacks 'B_VIMIN'") as caught:
        aligned()
    devices = json.loads(shlex.split(str(caught.value).split("--config")[1])[0])["devices"]
    assert_same(aligned(devices)[0], pd.concat([by_pandas(d)[devices].dropna() for d in days]))
    assert aligned(["B_VIMIN"])[1]["passed_over"] == {"1.h5": "it lacks 'B_VIMIN'"}


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a,b\n1,2\n", {}, "no Booster readings"),
        ("time,I:IB\n1,2\n2,3\n3,off\n", {}, "'off' is unlike"),
        ("time,I:IB\n1583816400048,2\n", {}, "not a Unix time in seconds"),
        ("time,I:IB\n1,2\n1,3\n", {}, "have different values"),
        ("time,I:IB\n1,\n", {}, "at no time"),
        ("time,I:IB\n1,2\n", {"devices": ["I_IB"]}, "no file has 'I_IB'"),
        ("time,I:IB\n1,2\n", {"devices": "I:IB"}, "devices must be"),
        ("time,I:IB\n1,2\n", {"period_ms": 0}, "period_ms must be"),
        ("time,I:IB\n1,2\n", {"split_fractions": [0.8, 0.3, 0]}, "split_fractions must be"),
    ],
)
def test_refusals(tmp_path, content, options, message):
    (tmp_path / "day.csv").write_text(content)
    assert message in refusal(NAME, tmp_path, tmp_path / "out", **options)


def test_memory_does_not_grow_with_the_file(tmp_path):
    def peak(size):
        write_sample(tmp_path / str(size), count=1, size=size)
        timeline = Timeline(Sources(tmp_path, tuple((tmp_path / str(size)).iterdir())), None)
        tracemalloc.start()
        try:
            timeline.align(None, tmp_path)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(500_000) < 1.3 * peak(50_000)


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """The built sample, its folder, and its rows according to pandas."""
    folder, days = tmp_path_factory.mktemp("sample"), []
    write_sample(folder, size=900)
    for path in sorted(folder.iterdir()):
        with pd.HDFStore(path, "r") as store:
            days.append(by_pandas({key[1:]: store[key] for key in store}).dropna())
    return build(NAME, folder, tmp_path_factory.mktemp("data")), folder, pd.concat(days)


def as_frame(examples):
    frame = pd.DataFrame(examples)
    return frame.set_index(pd.to_datetime(frame.pop("time")))


def test_plain_tfds_reads_it_in_time_order(sample):
    builder, _, expected = sample
    cut = int(0.8 * len(expected))
    loaded = tfds.load(f"{NAME}:1.0.0", data_dir=builder.data_dir_root, batch_size=-1)
    assert list(loaded) == ["train", "test"]
    assert_same(as_frame(tfds.as_numpy(loaded["train"])), expected[:cut])
    assert_same(as_frame(tfds.as_numpy(loaded["test"])), expected[cut:])
    assert builder.info.metadata == {
        "synthetic": True,
        "time": {"feature": "time", "step": 66_000_000},
        "units": {"time": "ns since 1970-01-01 UTC"},
    }
    assert [counts["not_finite"] for counts in notes(builder)["dropped"].values()] == [1, 1]


def test_options_and_the_plain_flow(sample, tmp_path):
    _, folder, expected = sample
    options = {"devices": ["B:IMINER"], "split_fractions": [0.9, 0.05, 0.05]}
    builder = build(NAME, folder, tmp_path, plain=True, **options)
    begin, end = int(0.9 * len(expected)), int(0.95 * len(expected))
    validation = as_frame(stock_examples(builder.data_dir, "validation"))
    assert_same(validation, expected[["B:IMINER"]][begin:end])


def test_windows_never_span_a_gap_or_a_split(sample):
    builder, _, expected = sample
    train = expected[: int(0.8 * len(expected))]
    times = train.index.asi8
    starts = np.flatnonzero(times[150:] - times[:-150] == 150 * 66_000_000)
    windows = scitfds.load(
        NAME,
        batch_size=4096,
        data_dir=builder.data_dir_root,
        windows=scitfds.Windows(),
        shuffle=True,
    )
    (batch,) = tfds.as_numpy(windows)
    firsts = times.searchsorted(batch["past"]["time"][:, 0])
    assert sorted(firsts) == list(starts) != list(firsts)
    values = np.hstack([batch["past"]["I:IB"], batch["future"]["I:IB"]])
    np.testing.assert_array_equal(
        values, train["I:IB"].to_numpy()[firsts[:, None] + np.arange(151)]
    )
