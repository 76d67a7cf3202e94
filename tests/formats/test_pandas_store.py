import contextlib
import datetime
import json
import os
import pickle

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scitfds.errors import SourceError
from scitfds.formats.pandas import layouts as pandas_layouts
from scitfds.formats.pandas import pickles
from scitfds.formats.pandas.store import frame_keys, open_frame
from scitfds.support import nests
from tests.formats.reading import spelled, whole

pytestmark = pytest.mark.filterwarnings("ignore")
both_formats = pytest.mark.parametrize("format", ["fixed", "table"])
nan = float("nan")


@pytest.fixture
def stored(tmp_path):
    def save(frame, format="fixed", **options):
        frame.to_hdf(tmp_path / "store.h5", key="a/b", mode="w", format=format, **options)
        return pickle.loads(pickle.dumps(open_frame(tmp_path / "store.h5", "a/b")))

    return save


def plain(values):
    """What pandas holds, as the reader should give it."""
    values = pd.Series(values)
    if values.dtype.kind in "mM":
        return values.array.view("i8")
    if values.dtype == "category":
        return values.cat.codes
    return values.fillna("") if values.dtype.kind == "O" else values


def every_type():
    return pd.DataFrame(
        {
            "B:VIMIN": [1.5, nan, -0.0],
            "big": np.array([2**64 - 1, 0, 1], "u8"),
            "B_VIMIN": np.array([0.1, np.inf, 2], "f4"),
            "text": ["é", None, "nan"],
            "flag": [True, False, True],
            "byte": np.array([0, 1, 255], "u1"),
            "when": pd.to_datetime(["2020-01-01", None, "1960-01-01"]).as_unit("s"),
            "local": pd.date_range("2020-03-08", periods=3, tz="America/Chicago", unit="ms"),
            "lasted": pd.to_timedelta([1, None, 3], unit="ns"),
            "z": [1j, 2, 3],
            "last": [7.0, 8.0, 9.0],
        }
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"complevel": 4, "complib": "blosc"},
        {"format": "table"},
        {"format": "table", "complevel": 1, "data_columns": ["text", "flag", "local"]},
    ],
)
def test_every_type(stored, options):
    frame = every_type()
    if "complib" in options:  # pandas 3.1 cannot write compressed dates in the fixed format
        frame = frame.select_dtypes(exclude=["datetime", "datetimetz"])
    table = stored(frame, **options)
    assert list(table.fields) == list(frame) and not table.skipped
    assert spelled(whole(table)) == spelled({name: plain(frame[name]) for name in frame})
    assert table.fields["B_VIMIN"].dtype == "f4"
    times = {
        "units": {"when": "s since 1970-01-01", "local": "ms since 1970-01-01 UTC", "lasted": "ns"},
        "attributes": {"local": {"time_zone": "America/Chicago"}},
    }
    assert table.metadata == (times if "when" in frame else {"units": {"lasted": "ns"}})


INDEXES = [
    pd.Index([5, 3, 9]),
    pd.Index([0, 1, 2], name="run"),
    pd.Index([0.5, nan, 2], name="N."),
    pd.Index(["u", "", "w"], name="x y"),
    pd.date_range("2020", periods=3, tz="UTC", unit="ns", name="t"),
    pd.date_range("2020", periods=3, tz=datetime.timezone(-datetime.timedelta(hours=3.5))),
    pd.timedelta_range("1s", periods=3),
    pd.CategoricalIndex(["v", "u", "v"]),
    pd.MultiIndex.from_arrays([["j", "i", "j"], [3, 2, 1]], names=["k", None]),
    pd.MultiIndex.from_arrays([pd.date_range("2020", periods=3), [1.5, nan, 1]]),
]


@both_formats
@pytest.mark.parametrize("index", INDEXES, ids=range(len(INDEXES)))
def test_the_index_becomes_features(stored, format, index):
    frame = pd.DataFrame({"x": [1, 2, 3]}, index=index)
    expected = {name: plain(values) for name, values in frame.reset_index().items()}
    assert spelled(whole(stored(frame, format))) == spelled(expected)


@both_formats
def test_an_index_that_counts_rows_is_left_out(stored, format):
    table = stored(pd.DataFrame({"x": [1, 2]}, index=[7, 8]), format)
    assert list(table.fields) == ["x"] and table.metadata["attributes"] == {"index_start": 7}
    assert whole(open_frame(table.path, "a/b", keep_index=True))["index"].tolist() == [7, 8]


def test_an_integer_level_with_a_gap_is_not_zero(stored):
    index = pd.MultiIndex([["a"], [4, 5]], [[0, 0], [1, -1]], names=["k", "n"])
    assert spelled(whole(stored(pd.DataFrame({"x": [1, 2]}, index))))["n"] == "[5.0, nan]"


NAMES = [
    ([3, 1], ["3", "1"]),
    ([0.5, 2.0], ["0.5", "2.0"]),
    (["a/b", 7], ["a/b", "7"]),
    (["nan", "日本"], ["nan", "日本"]),
    ([1, "1"], ["1", "1.1"]),
    (pd.to_datetime(["2020-01-01", "2021-06-01"]), ["2020-01-01", "2021-06-01"]),
    (pd.MultiIndex.from_tuples([("p", "x"), ("p", 2)]), ["p/x", "p/2"]),
    (pd.MultiIndex.from_tuples([("p", "x"), ("q", "")]), ["p/x", "q"]),
    (pd.MultiIndex.from_tuples([("p", "x"), ("p", "")]), ["p/x", "p.1"]),
]


@both_formats
@pytest.mark.parametrize(("columns", "names"), NAMES)
def test_names(stored, format, columns, names):
    table = stored(pd.DataFrame([[1, 2], [3, 4]], columns=columns), format)
    assert spelled(whole(table)) == spelled(dict(zip(names, [[1, 3], [2, 4]], strict=True)))


@both_formats
@pytest.mark.parametrize("name", [None, "text"])
def test_series(stored, format, name):
    table = stored(pd.Series(["a", "b"], name=name), format)
    assert spelled(whole(table)) == spelled({name or "values": ["a", "b"]})


def test_an_empty_frame_keeps_its_types(stored):
    full, empty = stored(every_type()).fields, stored(every_type().iloc[:0])
    assert (empty.num_rows, empty.ranges(), empty.fields) == (0, [], full)


def test_categoricals(stored, monkeypatch):
    frame = pd.DataFrame(
        {"c": pd.Categorical(["v", None], ["u", "v"]), "n": pd.Categorical([9, 4])}
    )
    table = stored(frame, "table")
    assert spelled(whole(table)) == spelled({"c": [1, -1], "n": [1, 0]})
    assert [field.class_names for field in table.fields.values()] == [("u", "v"), ("4", "9")]
    with h5py.File(table.path) as file:
        assert frame_keys(file) == ["a/b"]
    monkeypatch.setattr(pandas_layouts, "_MAX_CLASSES", 1)
    assert spelled(whole(open_frame(table.path, "a/b"))) == spelled({"c": ["v", ""], "n": [9, 4]})


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_pickled_objects_never_run(stored, tmp_path):
    trap = Trap(tmp_path / "ran")
    columns = {"s": ["a", None], "trap": [trap, 1], "n": [1, None], "t": ["b", b"\xff"]}
    path = stored(pd.DataFrame(columns, dtype=object)).path
    with h5py.File(path, "a") as file:
        file["a/b"].attrs["note"] = np.bytes_(pickle.dumps(trap, 0))
        file["a/b"].attrs["run"] = np.bytes_(pickle.dumps({"id": [np.int32(3)]}, 0))
    table = open_frame(path, "a/b")
    assert spelled(whole(table)) == spelled({"s": ["a", ""], "n": [1.0, nan], "t": ["b", b"\xff"]})
    assert list(table.skipped) == ["trap"] and "mkdir" in table.skipped["trap"]
    assert table.metadata["attributes"] == {"run": {"id": [3]}} and "'note'" in table.notices[0]
    assert not (tmp_path / "ran").exists()


@both_formats
def test_any_range_reads_in_bounded_blocks(stored, monkeypatch, format):
    monkeypatch.setattr("scitfds.formats.blocks.MAX_BLOCK_ROWS", 1024)
    order = np.random.default_rng(0).permutation(9000)
    index = pd.MultiIndex.from_arrays([order, order % 3], names=["i", "j"])
    frame = pd.DataFrame({"x": order / 2, "s": order.astype(str)}, index)
    table, flat = stored(frame, format), frame.reset_index()
    assert len(table.ranges()) > 2
    assert max(len(block["x"]) for block in table.read(0, 9000)) < 4000
    assert spelled(whole(table, [(50, 4000)])) == spelled(dict(flat[50:4000].items()))


@both_formats
def test_a_damaged_store_is_refused(stored, format):
    path = stored(every_type(), format).path
    with h5py.File(path, "a") as file:
        for name in ("nblocks", "values_cols"):
            file["a/b"].attrs[name] = np.bytes_(b"(lp0")
    with pytest.raises(SourceError, match="'a/b' is damaged"):
        open_frame(path, "a/b")
    with pytest.raises(SourceError, match="Choose from: 'a/b'"):
        open_frame(path, "a")


def test_real_fixed_store(corpus):
    path = corpus / "pandas" / "fixed_cta_coords.hdf"
    table = open_frame(path, "telescope_events")
    assert spelled(whole(table)) == spelled(dict(pd.read_hdf(path).items()))


def test_real_table_store_from_python_2(corpus):
    path = corpus / "pandas" / "table_nilmtk_energy.h5"
    with h5py.File(path) as file:
        keys = frame_keys(file)
        rows = file[keys[2]]["table"][:]
    assert keys == [f"building1/elec/meter{n}" for n in (1, 2, 3)]
    table = open_frame(path, keys[2])
    names = "power/active,power/reactive,power/apparent,cumulative energy/apparent,energy/reactive"
    values = [rows["index"], *rows["values_block_0"].T, *rows["values_block_1"].T]
    assert spelled(whole(table)) == spelled(
        dict(zip(["index", *names.split(",")], values, strict=True))
    )
    assert ("power", "active") in nests.flatten(table.fields) and json.dumps(table.metadata)


SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary(min_size=1)
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@given(VALUES, st.integers(0, 5))
def test_plain_pickles_come_back(value, protocol):
    assert repr(pickles.loads(pickle.dumps(value, protocol))) == repr(value)


def test_python_2_strings():
    assert pickles.loads(b"(lp1\nS'caf\\xc3\\xa9'\np2\naU\x02\xc3\xa9a.") == ["café", "é"]


@settings(max_examples=300)
@given(st.integers(0, 10**6), st.integers(0, 255), st.sampled_from([0, 4]))
def test_damaged_pickles_raise_only_pickle_error(place, byte, protocol):
    data = bytearray(pickle.dumps(np.array(["a", np.float64(1), {"k": (1,)}], object), protocol))
    data[place % len(data)] = byte
    with contextlib.suppress(pickles.PickleError):
        assert pickles.object_array(bytes(data)).dtype == object


def test_pickles_that_explode_are_refused():
    value = ("x",)
    for _ in range(60):
        value = (value, value)
    with pytest.raises(pickles.PickleError, match="too large"):
        pickles.as_json(pickles.loads(pickle.dumps(value)))
    with pytest.raises(pickles.PickleError, match="keys"):
        pickles.loads(b"})" + b"\x85" * 100_000 + b"Ns.")
