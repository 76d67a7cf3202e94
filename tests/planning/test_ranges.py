"""--split_at, and the question that --splits asks about rows along time."""

import datetime

import cftime
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import scitfds
from scitfds import ScitfdsError
from scitfds.planning.choices import Ambiguity, Choices
from scitfds.planning.typed_dates import typed_date
from scitfds.storage.meaning.times import TimeScale
from tests.planning.helpers import column, commands_in, numbers, planned, texts, write
from tests.planning.weather import write_month

DAYS = np.arange("2019-01-01", "2022-01-01", dtype="M8[D]")
YEARS = {"train": 365, "validation": 366, "test": 365}
BY_YEAR = "time validation=2020 test=2021"
SHARES = {"train": 0.67, "test": 0.33}


def series(folder, times, **attributes):
    arrays = {"row": np.arange(len(times)), "time": times}
    return write(folder / "a.h5", arrays, {"time": attributes})


@pytest.fixture
def days(tmp_path):
    return series(tmp_path, np.arange(len(DAYS)), units="days since 2019-01-01")


@pytest.mark.parametrize(
    "given",
    [
        BY_YEAR,
        BY_YEAR.split(),
        ["Time", "validation=2020,test", "=", "1", "January", "2021"],
        ("time", {"validation": 2020, "test": "2021"}),
        {"time": {"validation": np.datetime64("2020", "ns"), "test": pd.Timestamp("2021")}},
        {"time": {"validation": datetime.date(2020, 1, 1), "test": cftime.datetime(2021, 1, 1)}},
    ],
)
def test_ways_to_give_it(days, given):
    assert planned(days, split_at=given).counts == YEARS
    choices = Choices.parse({"split_at": given})
    assert Choices.parse({"split_at": choices.as_flags()[1:]}) == choices


@pytest.mark.parametrize(
    ("word", "meant"),
    [
        *((w, "2020-06-01") for w in ("2020-06", "2020/6", "202006", "June 2020", "06/2020")),
        *((w, "2020-06-01") for w in ("2020/06/01", "20200601", "1 june 2020", "2020 Jun 1")),
        *((w, "2020-06-01") for w in ("Jun 1st, 2020", "01-JUN-2020", "2020-jun", "2020.6.1")),
        *((w, "2020-06-13") for w in ("13/06/2020", "6/13/2020", "13.6.2020")),
        *((w, "2020-06-01T18") for w in ("2020-06-01t18", "2020060118", "2020-06-01 6pm")),
        *(
            (w, "2020-06-01T18")
            for w in ("2020-06-01_18:00:00", "20200601T1800Z", "1 June 2020 18:00")
        ),
        ("2020-06-02T00:30:00.25+02:00", "2020-06-01T22:30:00.25"),
        ("850", "0850"),
        ("850-02-03", "0850-02-03"),
        ("50", "0050"),
    ],
)
def test_dates_as_they_are_typed(word, meant):
    expected = int(np.datetime64(meant, "us").view("i8")) * 1000
    assert typed_date(word).since_1970("proleptic_gregorian") == expected


@pytest.mark.parametrize("seed", range(14))
def test_any_units_and_calendar_agree_with_cftime(tmp_path, seed):
    rng = np.random.default_rng(seed)
    calendars = [
        "standard",
        "noleap",
        "360_day",
        "julian",
        "all_leap",
        "proleptic_gregorian",
        "Gregorian",
    ]
    calendar, unit = calendars[seed % 7], rng.choice(["days", "hours", "minutes", "seconds"])
    units = f"{unit} since {rng.choice(['1-1-1', '1850-01-01 06:00', '2030-05-05'])}"
    start = cftime.datetime(2019, 1, 1, 6, calendar=calendar.lower())
    dates = np.array([start + datetime.timedelta(int(n)) for n in rng.permutation(900)])
    counts = cftime.date2num(dates, units, calendar).astype(rng.choice(["f8", "i8"]))
    dates, edge = cftime.num2date(counts, units, calendar), dates[np.argsort(dates)[400]]
    path = series(tmp_path, counts, units=units, calendar=calendar)
    found = planned(path, split_at={"time": {"test": edge}})
    assert column(found, "row", "test") == [*np.flatnonzero(dates >= edge)]
    decoded = TimeScale.parse(units, calendar).dates(counts)
    assert [str(one).replace("T", " ")[:19] for one in decoded] == [*map(str, dates)]


@pytest.mark.parametrize("unit", ["D", "m", "6h", "ns", "M", "csv", "parquet", "text"])
def test_dates_of_each_format(tmp_path, unit):
    frame = pd.DataFrame({"row": np.arange(len(DAYS)), "time": DAYS})
    if unit == "text":
        path = series(tmp_path, texts(*frame.time.dt.strftime("%d %b %Y")))
    elif unit in ("csv", "parquet"):
        getattr(frame, f"to_{unit}")(path := tmp_path / f"a.{unit}", index=False)
    else:
        np.savez(path := tmp_path / "a.npz", row=frame.row, time=DAYS.astype(f"M8[{unit}]"))
    assert planned(path, split_at=BY_YEAR).counts == YEARS


def test_months_are_those_of_the_calendar(tmp_path):
    path = series(
        tmp_path, np.arange(36) + 0.5, units="months since 2019-01-01", calendar="360_day"
    )
    assert planned(path, split_at="time test=2021-03").counts == {"train": 26, "test": 10}


@pytest.mark.parametrize(
    ("values", "word"),
    [
        (np.array([0.6, 0.7, 0.8], "f4"), "0.7"),
        (np.array([1, 2, 255], "u1"), "1.5"),
        (2**62 + np.arange(3), str(2**62 + 1)),
        (np.array([-2e-3, -1e-3, np.inf]), "-1e-3"),
    ],
)
def test_plain_numbers(tmp_path, values, word):
    found = planned(series(tmp_path, values), split_at=["time", f"test={word}"])
    assert column(found, "row", "test") == [1, 2]


def test_train_may_have_a_start_or_come_again(days):
    counts = planned(days, split_at="time train=2020 test=2021").counts
    assert counts == {"unassigned": 365, "train": 366, "test": 365}
    assert planned(days, split_at="time train=2019 test=2021").counts == {"train": 731, "test": 365}
    assert planned(days, split_at="time test=2020 train=2021").counts == {"train": 730, "test": 366}


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("time test=01/02/2020", "may be 2020-01-02 or 2020-02-01"),
        ("time test=1/2/20", "fewer than four digits"),
        ("time test=20-01-01", "fewer than four digits"),
        ("time test=2020.5", "it is no date"),
        ("time test=2020-13", "names no month"),
        ("time test=2020-02-30", "standard calendar of 'time' has no such day"),
        ("time test=2020-02-03T25:00", "time of day"),
        ("time test=2030", "'test' empty: 'time' runs from 2019-01-01 to 2021-12-31"),
        ("time test=2019", "'train' empty"),
        ("time test=2021 validation=2020", "validation=2020 after test=2021"),
        ("time a=2020 b=2020-01-01", "Put them in order"),
        ("tiem test=2020", "does not name one feature. Choose from 'row', 'time'"),
        ("row test=2020-01-01", "holds plain numbers"),
        ("row test=1e999", "runs from 0 to 1095"),
        ("time all=2020", "cannot name a split"),
        *((some, "such as time validation=") for some in ("time", "time 2020", "test=2020", 5)),
    ],
)
def test_refusals(days, given, cause):
    with pytest.raises(ScitfdsError, match=cause):
        planned(days, split_at=given)


@pytest.mark.parametrize(
    ("times", "said", "cause"),
    [
        ([1.0, np.nan, 3.0], {}, "no value in row 1"),
        ([1, -(2**63), 3], {}, "no value in row 1"),
        ([1, -9, 3], {"_FillValue": -9}, "no value in row 1"),
        (texts("0001", "soon", "0003"), {}, "holds the text 'soon'"),
        (numbers(3, 2), {}, "one number or date an example"),
    ],
)
def test_a_row_without_a_position_is_refused(tmp_path, times, said, cause):
    with pytest.raises(ScitfdsError, match=cause):
        planned(series(tmp_path, times, **said), split_at="time test=2")


def test_its_life_with_the_dataset(tmp_path, cli):
    source, where = tmp_path / "in", ["--data_dir", tmp_path / "data"]
    for month in ("2020-11", "2020-12", "2021-01"):  # each counts from its own first day
        write_month(source, month)
    words = ["--split_at", "time", "validation=20", "Dec", "2020", "test=2021-01-10"]
    plan = tmp_path / "plan.json"
    assert cli("inspect", source, "--name", "w", *words, "--save_plan", plan).code == 0
    assert cli("convert", "--plan", plan, *where).code == 0
    assert "up to date" in cli("convert", source, "--name", "w", *words, *where).err
    write_month(source, "2021-02")
    assert cli("convert", "--plan", plan, *where, "--append").code == 0
    assert "every value matches" in cli("verify", "w", *where, "--manual_dir", source).out
    edges = np.array(["2020-11-01", "2020-12-20", "2021-01-10", "2021-03-01"], "M8[D]").view("i8")
    for split, first, stop in zip(YEARS, edges, edges[1:], strict=False):
        options = {"split": split, "data_dir": where[1], "batch_size": 99, "shuffle": False}
        (batch,) = scitfds.batches(
            "w", windows=scitfds.Windows(2, 1), drop_remainder=False, **options
        )
        assert batch["past"]["t2m"][:, 0, 0, 0].tolist() == [*range(first, stop - 2)]


def test_no_window_spans_the_rows_of_another_split(tmp_path):
    path = write(tmp_path / "a.h5", {"row": np.arange(12), "load": np.arange(12) // 4 % 2})
    scitfds.convert(path, name="w", data_dir=tmp_path, split_at="load test=1")
    options = {"data_dir": tmp_path, "batch_size": 99, "shuffle": False, "drop_remainder": False}
    (batch,) = scitfds.batches("w", split="train", windows=scitfds.Windows(2, 1), **options)
    assert batch["past"]["row"][:, 0].tolist() == [0, 1, 8, 9]


def test_splits_along_time_asks(days, tmp_path, cli):
    where = ["--name", "w", "--data_dir", tmp_path / "data"]
    asked = cli("convert", days, *where, "--splits", "test=0.33", "train=0.67")
    assert asked.code == 1 and "neighbouring steps" in asked.err
    by_date, by_position, spread = commands_in(asked.err)
    assert by_date[-3:] == ["--split_at", "time", "test=2021"] and "--keep_order" in by_position
    assert cli(*by_date).code == 0
    assert scitfds.info("w", where[-1]).splits == {"train": 731, "test": 365}
    assert cli(*spread).code == 0


def test_what_was_spread_without_asking_lives_on(tmp_path, cli, monkeypatch):
    source, where = tmp_path / "in", ["w", "--data_dir", tmp_path / "data"]
    words = ["convert", source, "--unpack", "--splits", "train=0.5", "test=0.5", "--name", *where]
    write_month(source, "2020-01")
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr("scitfds.planning.splitting.check_not_along_time", lambda *_: None)
        assert cli(*words).code == 0
    assert "up to date" in cli(*words).err
    write_month(source, "2020-02")
    assert cli(*words, "--append").code == 0
    assert "every value matches" in cli("verify", *where, "--manual_dir", source).out


def test_a_clock_with_holes_is_one(tmp_path):
    with pytest.raises(Ambiguity, match="neighbouring steps"):
        planned(
            series(tmp_path, np.where(np.arange(99) == 5, np.nan, np.arange(99))), splits=SHARES
        )


def test_an_axis_of_time_needs_no_clock(tmp_path):
    for run in range(6):
        xr.Dataset({"u": (("time", "x"), numbers(9, 3))}).to_netcdf(tmp_path / f"{run}.nc")
    with pytest.raises(Ambiguity, match=r"(?s)along 'time'.*--split_by file.*--independent"):
        planned(tmp_path, splits=SHARES)


@pytest.mark.parametrize(
    "times",
    [
        np.random.default_rng(0).exponential(size=99).cumsum(),
        np.random.default_rng(0).permutation(99),
        np.zeros(99),
        numbers(99, 4),
        texts(*["noon"] * 99),
    ],
)
def test_events_are_not_asked_about(tmp_path, times):
    assert planned(series(tmp_path, times), splits=SHARES).counts == {"train": 66, "test": 33}


def test_the_steps_of_each_sequence_are_divided(tmp_path):
    path = write(tmp_path / "a.h5", {"u": numbers(3, 10, 4), "t": np.arange(10) / 10})
    found = planned(path, steps=True, split_at="t test=0.7")
    assert column(found, "step", "test") == [7, 8, 9] * 3
    assert found.series_starts == {"train": [7, 14], "test": [3, 6]}


def test_tiles_go_with_their_step(tmp_path):
    found = planned(write_month(tmp_path, "2020-01"), tile=[4, 4], split_at="time test=2020-01-31")
    assert found.counts == {"train": 30 * 6, "test": 6}


def test_only_the_sources_train_is_divided(tmp_path):
    for name in ("train", "test"):
        series(tmp_path / name, np.arange(10))
    counts = planned(tmp_path, split_at="time validation=8").counts
    assert counts == {"train": 8, "validation": 2, "test": 10}
    with pytest.raises(ScitfdsError, match="--split_at divides 'train'"):
        planned(tmp_path, split_at="time test=8")
