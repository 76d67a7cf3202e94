"""The clocks and episodes that windows follow. All sources are synthetic."""

import h5py
import netCDF4
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr

import scitfds
from scitfds import ScitfdsError, Windows

LENGTHS = [7, 12, 9]
EPISODE = np.repeat(range(3), LENGTHS)
FRAME = np.concatenate([np.arange(length) for length in LENGTHS])
FIRST, LAST = FRAME == 0, np.roll(FRAME == 0, -1)
HOURS = np.datetime64("2021-03-01T00", "s") + np.arange(28) * np.timedelta64(1, "h")
MONTHS = np.arange("2019-01", "2021-06", dtype="M8[M]").astype("M8[D]")
SKIPPING = np.delete(np.arange(29), 10)
WEEKDAYS = pd.bdate_range("2020-01-01", periods=29)[SKIPPING]


@pytest.fixture
def convert(tmp_path):
    def convert(source, **options):
        return scitfds.convert(source, name="s", data_dir=tmp_path, keep_order=True, **options)

    return convert


@pytest.fixture
def table(tmp_path, convert):
    def table(**columns):
        size = len(next(iter(columns.values())))
        pq.write_table(pa.table({**columns, "n": 0.5 + np.arange(size)}), tmp_path / "a.parquet")
        return convert(tmp_path / "a.parquet")

    return table


def breaks(built, split="train", **options):
    """The rows that no window of two enters from the one before."""
    rows = scitfds.columns(built, split, features=["n"])["n"]
    windows = Windows(1, 1, **options)
    (batch,) = scitfds.batches(built, split, batch_size=9999, windows=windows, features=["n"])
    assert (batch["future"]["n"] == batch["past"]["n"] + 1).all()
    return np.setdiff1d(rows[1:], batch["future"]["n"]).astype(int).tolist()


def write_days(folder, *files, units="days since 2021-01-01"):
    first = 0
    for number, days in enumerate(files):
        with netCDF4.Dataset(folder / f"{number}.nc", "w") as file:
            file.createDimension("time", None)
            file.createVariable("time", "f8", ("time",)).units = units.format(number + 1)
            file["time"][:] = days
            file.createVariable("n", "f8", ("time",))[:] = first + 0.5 + np.arange(len(days))
        first += len(days)
    return folder / "*.nc"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ([range(31), range(31, 59), range(90, 120)], [59]),
        ([[0], [1], [2], [4], [5], [6]], [3]),
        ([range(5), range(5), range(4, 9)], [5, 10]),
        ([[0, 1, 2, np.nan, 4, 5, 7, 8, 9]], [3, 4, 6]),
    ],
)
def test_files_join_where_their_time_goes_on(tmp_path, convert, files, expected):
    built = convert(write_days(tmp_path, *files))
    assert breaks(built) == breaks(built, time="time") == expected
    if len(files[0]) > 1:
        assert breaks(built, time=False) == np.cumsum([*map(len, files)])[:-1].tolist()


def test_times_from_several_origins_must_be_unpacked(tmp_path, convert):
    source = write_days(tmp_path, range(31), range(28), range(31), units="days since 2021-0{}-01")
    with pytest.raises(ScitfdsError, match="--unpack"):
        breaks(convert(source, allow_mixed=True))
    assert breaks(convert(source, unpack=True, overwrite=True)) == []


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"when": MONTHS[SKIPPING]}, [10]),
        ({"when": (1990 - 1970 + SKIPPING).astype("M8[Y]").astype("M8[D]")}, [10]),
        ({"when": pa.array(HOURS, mask=np.arange(28) == 5)}, [5, 6]),
        ({"when": HOURS + np.random.default_rng(0).integers(-300, 300, 28)}, []),
        ({"when": HOURS[0].astype("M8[ns]") + SKIPPING}, [10]),
        ({"timestamp": np.float32(SKIPPING / 30)}, [10]),
        ({"time": MONTHS[SKIPPING].astype(str)}, [10]),
        ({"date": [20200129, 20200130, 20200131, 20200201, 20200203, 20200204]}, [4]),
        ({"time": [202011, 202012, 202101, 202102, 202104, 202105]}, [4]),
        ({"from": MONTHS[SKIPPING], "to": MONTHS[SKIPPING] + 3, "made": MONTHS[[0] * 28]}, [10]),
        ({"time": np.random.default_rng(0).random(28), "t": np.arange(28) ** 2 / 7}, []),
        ({"when": WEEKDAYS}, [10]),
        ({"date": WEEKDAYS.strftime("%Y%m%d").astype(int)}, [10]),
        ({"date": HOURS.astype("M8[D]"), "when": HOURS[0] + SKIPPING}, [10]),
        ({"unix_time": 60 * SKIPPING, "run_time": np.arange(28) ** 2}, [10]),
        ({"year": 1990 + SKIPPING, "T": 20 - np.abs(np.arange(28) - 22)}, [10]),
    ],
)
def test_a_table_has_its_own_clock(table, columns, expected):
    assert breaks(table(**columns)) == expected


def test_dates_that_a_store_lists_as_missing(tmp_path, convert):
    root = zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=2)
    root["dates"], root["n"] = HOURS, 0.5 + np.arange(28)
    root.attrs["missing_dates"] = [str(HOURS[10])]
    assert breaks(convert(tmp_path / "a.zarr")) == [10, 11]


def test_csv_and_pandas_have_their_own_clock(tmp_path, convert):
    frame = pd.DataFrame({"n": 0.5 + np.arange(28)}, pd.Index(MONTHS[SKIPPING], name="month"))
    frame.to_csv(tmp_path / "a.csv")
    frame.to_hdf(tmp_path / "a.h5", key="a")
    for name in ("a.csv", "a.h5"):
        assert breaks(convert(tmp_path / name, overwrite=True)) == [10]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"when": HOURS.repeat(2)}, "repeats a time"),
        ({"timestamp": FRAME / 10}, "goes back.*within='timestamp'"),
        ({"when": HOURS[::-1]}, "runs backward"),
        ({"when": np.tile(HOURS, 2)}, "goes back.*within='when'"),
        ({"when": HOURS[0] + np.random.default_rng(0).geometric(0.01, 99).cumsum()}, "no regular"),
        ({"when": HOURS[0] + np.repeat([1, 6], [80, 20]).cumsum()}, "no regular"),
        ({"a": MONTHS[SKIPPING], "b": HOURS}, "several clocks.*'a', 'b'"),
    ],
)
def test_a_clock_that_cannot_be_followed_stops(table, columns, cause):
    built = table(**columns)
    with pytest.raises(ScitfdsError, match=f"{cause}.*time=False"):
        breaks(built)
    assert breaks(built, time=False) == []


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("episode_index", EPISODE),
        ("trajID", np.array(["b", "a", "c"])[EPISODE]),
        ("run", EPISODE % 2),
        ("engine_id", EPISODE),
        ("elapsed", FRAME / 10),
        ("end_of_episode", LAST),
        ("frame_index", FRAME),
        ("k", FRAME + 1),
        ("sample_id", FRAME),
        ("episode_starts", FIRST),
        ("next.done", LAST),
        ("terminals", np.float32(LAST)),
    ],
)
def test_rows_that_mark_episodes_need_within(table, name, values):
    built = table(**{name: values})
    with pytest.raises(ScitfdsError, match=f"at row 7.*within='{name}'"):
        breaks(built)
    assert breaks(built, within=name) == [7, 19]
    assert breaks(built, "train[6:21]", within=name) == [7, 19]
    assert breaks(built, within=False) == []


def test_cycles_classes_and_measurements_are_no_episodes(table):
    days, rng = pd.date_range("2020-01-20", periods=90), np.random.default_rng(0)
    calendar = {"hour": np.arange(90) % 24, "month": days.month, "d": days.day}
    others = {"label": np.arange(90) // 30, "y": np.arange(90) % 10, "seq": np.arange(90)}
    measured = {"sensor": rng.integers(0, 9, 90), "steps": rng.integers(0, 99, 90)}
    built = table(**calendar, **others, **measured, raining=rng.random(90) < 0.1)
    assert breaks(built) == []
    assert breaks(built, within="label") == [30, 60]


def test_episodes_of_one_length_are_no_cycle(table):
    rows = np.arange(96)
    built = table(a=rows % 24, weather_id=rows // 8 % 3, class_id=rows // 9, move=rows % 32)
    with pytest.raises(ScitfdsError, match=r"at row 32.*within='move'"):
        breaks(built)


def test_a_stack_of_images_is_a_series_and_one_of_films_is_not(tmp_path, convert):
    def built(*shape):
        with h5py.File(tmp_path / "a.h5", "w") as file:
            file.update({"frames": np.ones((9, *shape), "u1"), "n": 0.5 + np.arange(9)})
        return convert(tmp_path / "a.h5", overwrite=True)

    assert breaks(built(6, 6, 3)) == []
    with pytest.raises(ScitfdsError, match="--steps"):
        breaks(built(5, 6, 6))


def test_flags_under_any_name_and_of_several_kinds(table):
    timeouts = LAST & (EPISODE == 1)
    built = table(a=FIRST, b=LAST, c=LAST & (EPISODE < 2), done=LAST & ~timeouts, timeout=timeouts)
    assert breaks(built, within="a") == breaks(built, within={"b": "end"}) == [7, 19]
    assert breaks(built, within=["done", "timeout"]) == [7, 19]
    with pytest.raises(ScitfdsError, match="first row of each episode or the last"):
        breaks(built, within="c")
    with pytest.raises(ScitfdsError, match=r"within=\['done', 'timeout'\]"):
        breaks(built, within="done")
    with pytest.raises(ScitfdsError, match="no feature 'e'"):
        breaks(built, within="e")


@pytest.mark.parametrize(("name", "expected"), [("episode_id", [7, 19]), ("chunk_id", [])])
def test_an_episode_a_file_needs_no_within_even_if_time_goes_on(tmp_path, convert, name, expected):
    whole = pd.DataFrame({name: EPISODE, "when": HOURS, "n": 0.5 + np.arange(28)})
    for number, part in whole.groupby(name):
        part.to_parquet(tmp_path / f"{number}.parquet", index=False)
    assert breaks(convert(tmp_path / "*.parquet")) == expected


@pytest.mark.parametrize("count", [1, 2])
def test_the_ends_of_episodes_in_the_metadata(tmp_path, convert, count):
    for number in range(count):
        with h5py.File(tmp_path / f"{number}.h5", "w") as file:
            file["data/n"] = 28 * number + 0.5 + np.arange(28)
            file["data/image"] = np.ones((28, 4, 4))
            file["meta/episode_ends"] = [7, 19 + number, 28]
    built = convert(tmp_path / "*.h5", rows_of="data/image", splits={"a": 0.2, "train": 0.8})
    with pytest.raises(ScitfdsError, match="within='meta/episode_ends'"):
        breaks(built)
    assert breaks(built, within="episode_ends") == [[7, 19], [19, 28, 35, 48]][count - 1]


def test_a_state_resumes_only_the_same_windows(tmp_path, convert):
    # By the clock there is one gap, and there is one between the files: but at other rows.
    built = convert(write_days(tmp_path, range(10), [*range(10, 15), *range(20, 30)]))

    def batches(*shape, **options):
        return scitfds.batches(built, batch_size=4, windows=Windows(*shape, **options))

    state = batches(2, 1).state_dict()
    by_files = {**state, "windows": "Windows(back=2, ahead=1, stride=1, time=None, step=None)"}
    told = "Windows(back=np.int64(2), ahead=1, stride=1, time='time', step=1.0)"
    batches(2, 1, time="time", within=False).load_state_dict(state)
    batches(2, 1).load_state_dict({**state, "windows": told})
    batches(2, 1, time=False).load_state_dict(by_files)
    for other, saved in (
        (batches(2, 1, time=False), state),
        (batches(1, 2), state),
        (batches(2, 1), by_files),
    ):
        with pytest.raises(ScitfdsError, match="other windows"):
            other.load_state_dict(saved)
