"""Parquet files that pyarrow and pandas wrote, against what those libraries read."""

import datetime
import decimal
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scitfds.errors import SourceError
from scitfds.formats.parquet import columns, files, footer
from scitfds.formats.parquet.opening import PartFiles
from scitfds.planning.survey import find_sources
from scitfds.support import nests
from scitfds.support.types import NOT_A_TIME
from tests.formats.reading import spelled, whole
from tests.planning.conftest import convert  # noqa: F401
from tests.support import assert_same_bits

NAN = float("nan")


def write(path, table, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(table), path, **options)
    return path


def opened(tmp_path, table, **options):
    (found,) = PartFiles([write(tmp_path / "a.parquet", table, **options)]).tables
    return pickle.loads(pickle.dumps(found))


def rows_of(table, start=0, stop=None):
    """Every column as Python lists, each row checked against its field."""
    fields, found = nests.flatten(table.fields), {}
    for block in table.read(start, table.num_rows if stop is None else stop):
        for name, column in nests.flatten(block).items():
            for row in (np.asarray(row, fields[name].dtype) for row in column):
                pairs = zip(fields[name].shape, row.shape, strict=True)
                assert all(wanted in (None, got) for wanted, got in pairs)
                found.setdefault(nests.joined(name), []).append(row.tolist())
    return found


def labels(codes, names, ordered=False):
    return pa.DictionaryArray.from_arrays(pa.array(codes, pa.int32()), names, ordered=ordered)


def test_numbers_keep_their_types_and_bits(tmp_path):
    rng = np.random.default_rng(0)
    source = {t: np.frombuffer(rng.bytes(400), t)[:50] for t in "bhiqBHIQefd"}
    source["bool"] = rng.random(50) < 0.5
    table = opened(tmp_path, source, row_group_size=7, use_dictionary=False)
    for name, values in whole(table).items():
        assert_same_bits(values, source[name])
    assert list(table.fields) == list(source) and not table.notices and not table.metadata


def test_times_decimals_and_bytes(tmp_path):
    source = {
        "zoned": pa.array([1, None], pa.timestamp("us", "Europe/Rome")),
        "plain": pa.array([-1, 2**62], pa.timestamp("ns")),
        "day": [datetime.date(1969, 12, 31), None],
        "clock": pa.array([5, 6], pa.time32("ms")),
        "lasted": pa.array([7, None], pa.duration("s")),
        "price": [decimal.Decimal("0.00000001"), decimal.Decimal("-12345678901234567890.5")],
        "raw": pa.array([b"\xff\x00", None], pa.binary_view()),
        "id": pa.array([b"a\x00", b"\x00\x00"], pa.binary(2)),
    }
    table = opened(tmp_path, source)
    assert rows_of(table) == {
        "zoned": [1, NOT_A_TIME],
        "plain": [-1, 2**62],
        "day": [-1, NOT_A_TIME],
        "clock": [5, 6],
        "lasted": [7, NOT_A_TIME],
        "price": ["0.00000001", "-12345678901234567890.50000000"],
        "raw": [b"\xff\x00", ""],
        "id": [b"a\x00", b"\x00\x00"],
    }
    assert table.metadata["units"] == {
        "zoned": "us since 1970-01-01 UTC",
        "plain": "ns since 1970-01-01",
        "day": "D since 1970-01-01",
        "clock": "ms since midnight",
        "lasted": "s",
    }
    assert table.metadata["attributes"] == {"zoned": {"time_zone": "Europe/Rome"}}


def test_sparks_times_are_not_wrapped_around(tmp_path):
    spark = {"use_deprecated_int96_timestamps": True}
    near, far = np.array([-1, 5], "M8[ns]"), np.array(["9999-12-31", "0001-01-01"], "M8[us]")
    for times, unit in ((near, "ns"), (far, "us")):
        table = opened(tmp_path, {"t": times}, **spark)
        assert_same_bits(whole(table)["t"], times.view("i8"))
        assert table.metadata["units"] == {"t": f"{unit} since 1970-01-01"}
    with pytest.raises(SourceError, match="cannot hold both"):
        opened(tmp_path, {"near": near, "far": far}, **spark)


@pytest.mark.parametrize("statistics", [True, False])
def test_a_null_in_one_file_decides_the_type_in_all(tmp_path, statistics):
    first = {"n": [1, 2**53], "id": [2**53 + 1, 0], "ok": [True, False], "note": ["a", "b"]}
    second = {"n": [None, 3], "id": [None, 4], "ok": [None, True], "note": [None, None]}
    paths = [
        write(tmp_path / f"{n}.parquet", {**some, "x": [None] * 2}, write_statistics=statistics)
        for n, some in enumerate((first, second))
    ]
    one, other = PartFiles(paths).tables
    assert one.fields == other.fields and one.skipped == {"x": "it holds no values"}
    assert spelled(whole(one)) == spelled(
        {"n": [1.0, 2.0**53], "id": [str(2**53 + 1), "0"], "ok": [1.0, 0.0], "note": ["a", "b"]}
    )
    assert spelled(whole(other)) == spelled(
        {"n": [NAN, 3.0], "id": ["", "4"], "ok": [NAN, 1.0], "note": ["", ""]}
    )
    assert other.notices == [
        "Nulls in 'n', 'ok' become NaN in float64.",
        "Nulls in 'id' become the empty string, and the integers text: float64 would round them.",
        "Nulls in 'note' become the empty string.",
    ]


def test_statistics_that_hide_a_null_stop_the_read(tmp_path, monkeypatch):
    chunk = footer._chunk
    monkeypatch.setattr(footer, "_chunk", lambda said: chunk(said)._replace(counts_no_nulls=True))
    with pytest.raises(SourceError, match="'n' has nulls"):
        whole(opened(tmp_path, {"n": [1, None]}))


@pytest.mark.parametrize(
    ("second", "classes", "ordered"),
    [
        (["a", "b", "c"], "abc", True),
        (["c", "a"], "acb", False),
        (["b", "c"], "acb", False),
        (["c", "b"], "acb", True),
    ],
)
def test_classes_have_one_number_in_all_row_groups(tmp_path, second, classes, ordered):
    column = pa.chunked_array([labels([1, None], ["a", "c"], True), labels([0, 1], second, True)])
    table = opened(tmp_path, {"kind": column}, row_group_size=2)
    names = table.fields["kind"].class_names
    assert [(*names, None)[code] for code in whole(table)["kind"]] == column.to_pylist()
    assert "".join(names) == classes[: len({"a", "c", *second})]
    assert table.metadata == ({"attributes": {"kind": {"ordered": True}}} if ordered else {})
    assert any("no one ranking" in notice for notice in table.notices) != ordered


def test_too_many_classes_in_all_files_are_text(tmp_path, monkeypatch):
    monkeypatch.setattr(columns, "MAX_CLASSES", 3)
    paths = [write(tmp_path / name, {"c": labels([1, 0], [*name])}) for name in ("ab", "cd")]
    assert [rows_of(table)["c"] for table in PartFiles(paths).tables] == [["b", "a"], ["d", "c"]]
    assert rows_of(opened(tmp_path, {"c": labels([3, None], [*"abcd"])}))["c"] == ["d", ""]


def test_structs_lists_maps_and_tensors(tmp_path):
    cubes = np.arange(48, dtype="i2").reshape(2, 2, 3, 4).transpose(0, 3, 2, 1)
    source = {
        "at": [{"x": 1.5, "in": {"n": 2}}, None],
        "hits": [[{"e": 1, "tag": "a"}, {"e": 2, "tag": "b"}], []],
        "gappy": [None, [1, None]],
        "points": pa.array([[[1, 2]], []], pa.list_(pa.list_(pa.uint8(), 2))),
        "jagged": [[[1], [], [2, 3]], [[4]]],
        "map": pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int8())),
        "cube": pa.FixedShapeTensorArray.from_numpy_ndarray(cubes),
        "deep": [[[[1]]], []],
    }
    table = opened(tmp_path, source)
    expected = {
        "at/x": [1.5, NAN],
        "at/in/n": [2.0, NAN],
        "hits/e": [[1, 2], []],
        "hits/tag": [["a", "b"], []],
        "gappy": [[], [1.0, NAN]],
        "points": [[[1, 2]], []],
        "jagged/values": [[1, 2, 3], [4]],
        "jagged/lengths": [[1, 0, 2], [1]],
        "map/key": [["k"], []],
        "map/value": [[1], []],
        "cube": cubes.tolist(),
    }
    assert repr(rows_of(table)) == repr(expected)
    assert repr(rows_of(table, 1, 2)) == repr({name: rows[1:] for name, rows in expected.items()})
    assert table.fields["points"].shape == (None, 2) and list(table.skipped) == ["deep"]
    assert "Nulls in 'gappy', 'map/key', 'map/value' become empty lists." in table.notices


def test_a_permuted_tensor_has_the_axes_that_the_specification_gives(tmp_path):
    kind = pa.fixed_shape_tensor(pa.int8(), [1, 2, 5], ["a", "b", "c"], permutation=[2, 0, 1])
    storage = pa.array([range(10)], kind.storage_type)
    table = opened(tmp_path, {"t": pa.ExtensionArray.from_storage(kind, storage)})
    assert rows_of(table) == {"t": [[[[n, n + 5]] for n in range(5)]]}
    assert table.metadata["attributes"] == {"t": {"dims": ["c", "a", "b"]}}


def test_repeated_and_dotted_names(tmp_path):
    arrays = [pa.array([1]), pa.array([2]), pa.array([{"b": 3}]), pa.array([4]), pa.array([5])]
    table = opened(tmp_path, pa.Table.from_arrays(arrays, ["x", "x", "a", "a.b", ""]))
    assert rows_of(table) == {"x": [1], "x.1": [2], "a/b": [3], "a.b": [4], "column_5": [5]}


_NUMBERS = st.none() | st.integers(-9, 9)
_PAIRS = st.none() | st.tuples(_NUMBERS, _NUMBERS)
_ROWS = st.none() | st.fixed_dictionaries(
    {"n": _NUMBERS, "pair": _PAIRS, "some": st.none() | st.lists(_PAIRS, max_size=3)}
)


@settings(max_examples=60)
@given(st.lists(_ROWS, min_size=1, max_size=9), st.integers(1, 9), st.data())
def test_any_rows_of_nested_nulls_equal_pyarrows(tmp_path_factory, rows, group_size, data):
    pair = pa.list_(pa.int16(), 2)
    kind = pa.struct({"n": pa.int64(), "pair": pair, "some": pa.list_(pair)})
    folder = tmp_path_factory.getbasetemp()
    table = opened(folder, {"s": pa.array(rows, kind)}, row_group_size=group_size)
    start = data.draw(st.integers(0, len(rows) - 1))
    stop = data.draw(st.integers(start + 1, len(rows)))
    truth = [row or {} for row in pq.read_table(table.path)["s"].to_pylist()[start:stop]]
    expected = {
        "s/n": [row.get("n") for row in truth],
        "s/pair": [row.get("pair") or [None] * 2 for row in truth],
        "s/some": [[one or [None] * 2 for one in row.get("some") or []] for row in truth],
    }
    for name, column in rows_of(table, start, stop).items():
        for got, wanted in zip(column, expected.pop(name), strict=True):
            assert_same_bits(np.array(got, float), np.array(wanted, float))
    assert not expected


def test_one_giant_row_group_streams(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_BYTES", 1 << 18)
    values = np.random.default_rng(0).random(2_000_000)
    table = opened(tmp_path, {"x": values}, row_group_size=len(values), compression=None)
    before, row = pa.total_allocated_bytes(), 0
    for block in table.read(0, len(values)):
        assert pa.total_allocated_bytes() - before < values.nbytes / 3
        assert_same_bits(block["x"], values[row : (row := row + len(block["x"]))])
    assert row == len(values) and table.ranges() == [(0, row)]


def test_damage_is_refused(tmp_path):
    path = write(tmp_path / "a.parquet", {"x": np.arange(999.0)}, write_page_checksum=True)
    good = path.read_bytes()
    flipped = good[:500] + bytes([good[500] ^ 1]) + good[501:]
    for content in (b"", b"<html>", good[:-20], flipped):
        path.write_bytes(content)
        with pytest.raises(SourceError, match=r"a\.parquet: it is damaged"):
            whole(PartFiles(find_sources([str(path)]).paths).tables[0])


def test_a_folder_goes_to_csv_or_else_to_the_most_bytes(tmp_path):
    write(tmp_path / "000000_0", {"x": np.arange(100)})
    (tmp_path / "notes.txt").write_text("PAR1,PAR2\n1,2\n")
    assert find_sources([str(tmp_path)]).format.name == "Parquet"
    (tmp_path / "notes.txt").write_text("PAR1,PAR2\n" + "1,2\n" * 9000)
    assert find_sources([str(tmp_path)]).format.name == "CSV"
    (tmp_path / "notes.txt").unlink()
    (tmp_path / "tiny.csv").write_text("a\n1\n")
    assert find_sources([str(tmp_path)]).paths == (tmp_path / "tiny.csv",)


def test_a_delta_table_is_refused(tmp_path):
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(SourceError, match="Delta table"):
        assert PartFiles([write(tmp_path / name, {"x": [1]}) for name in "ab"]).tables


def test_what_pandas_knows_of_a_frame_is_kept(tmp_path):
    frame = pd.DataFrame({"month": pd.period_range("2020-01", periods=2, freq="M")})
    frame.index = pd.RangeIndex(10, 20, 5, name="shot")
    frame.to_parquet(tmp_path / "a.parquet")
    (table,) = PartFiles([tmp_path / "a.parquet"]).tables
    assert rows_of(table) == {"month": [600, 601], "shot": [10, 15]}
    assert '"freq": "M"' in table.metadata["attributes"]["month"]["ARROW:extension:metadata"]


def test_a_partitioned_folder_is_converted_and_verified(tmp_path, cli, convert):  # noqa: F811
    folder, images = tmp_path / "in.parquet", np.arange(24, dtype="u1").reshape(4, 2, 3)
    parts = {"year=2020/site=a%2Fb": (0, ["cat", "dog"]), "year=2021/site=7": (2, ["emu", "cat"])}
    for name, (first, classes) in parts.items():
        source = {
            "image": pa.FixedShapeTensorArray.from_numpy_ndarray(images[first : first + 2]),
            "kind": labels([0, 1], classes),
            "hits": [[1.5], []],
        }
        schema = pa.table(source).schema.with_metadata({"run": "7"})
        schema = schema.set(2, schema.field(2).with_metadata({"unit": "keV"}))
        write(folder / name / "part-0.parquet", pa.table(source, schema=schema))
    pq.write_metadata(schema, folder / "_common_metadata")
    stored = convert(folder, name="pets", label="kind")
    stored.assert_holds("image", images)
    stored.assert_holds("hits", [[1.5], []] * 2)
    stored.assert_holds("year", [2020, 2020, 2021, 2021])
    stored.assert_holds("site", [b"a/b", b"a/b", b"7", b"7"])
    names = stored.info.features["kind"].names
    assert [names[code] for code in stored["kind"]] == ["cat", "dog", "emu", "cat"]
    assert stored.metadata["attributes"]["/"] == {"run": "7"}
    assert stored.metadata["units"] == {"hits": "keV"}
    checked = cli("verify", "pets", "--manual_dir", folder, "--data_dir", tmp_path / "data")
    assert "every value matches" in checked.out
