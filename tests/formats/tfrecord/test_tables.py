import gzip
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scitfds.errors import SourceError
from scitfds.formats.tfrecord import RecordOptions, keys, looks_like_tfrecord, open_records, table
from tests.formats.tfrecord.writing import numbered, write
from tests.support import run_python


def column(source, name, start=0, stop=None):
    blocks = source.read(start, source.num_rows if stop is None else stop)
    return [np.asarray(value, object).tolist() for block in blocks for value in block[name]]


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_any_range_can_be_read(tmp_path, monkeypatch, compression):
    monkeypatch.setattr(table, "RANGE_BYTES", 200)
    (source,) = open_records([numbered(tmp_path / "a", range(50), compression)])
    source = pickle.loads(pickle.dumps(source))
    assert (len(source.ranges()) > 1) == (not compression)
    assert [n for span in source.ranges() for n in column(source, "n", *span)] == list(range(50))
    assert column(source, "n", 17, 31) == list(range(17, 31))


VALUES = {
    "ints": st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1, max_size=3),
    "floats": st.lists(st.floats(width=32, allow_nan=False), min_size=1, max_size=3),
    "bytes": st.lists(st.binary(max_size=3), min_size=1, max_size=3),
}


@given(
    st.lists(st.fixed_dictionaries({"n": st.just([0])}, optional=VALUES), min_size=1, max_size=4)
)
def test_every_value_comes_back(tmp_path_factory, examples):
    (source,) = open_records([write(tmp_path_factory.getbasetemp() / "values", examples)])
    assert source.fields.keys() == {key for example in examples for key in example}
    for key, field in source.fields.items():
        got = [value if field.shape else [value] for value in column(source, key)]
        assert got == [example.get(key, []) for example in examples]


def test_a_key_that_appears_late_is_kept_or_refused(tmp_path, monkeypatch):
    path = write(tmp_path / "a", [{"n": 0}] * keys.SAMPLE_RECORDS + [{"n": 1, "late": 2.5}])
    assert column(open_records([path])[0], "late")[-2:] == [[], [2.5]]
    monkeypatch.setattr(table, "WHOLE_SURVEY_BYTES", 0)
    with pytest.raises(SourceError, match=r"'late'.*--scan_all"):
        column(open_records([path])[0], "n")
    assert column(open_records([path], RecordOptions(scan_all=True))[0], "late")[-1] == [2.5]


def test_a_file_taken_for_one_record_is_checked(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "WHOLE_SURVEY_BYTES", 0)
    monkeypatch.setattr(keys, "MANY_FILES", 10)
    tables = open_records([numbered(tmp_path / str(n), [n] * (1 + (n == 1))) for n in range(20)])
    assert column(tables[2], "n") == [2]
    with pytest.raises(SourceError, match="several records"):
        column(tables[1], "n")


def test_a_key_that_changes_its_type_is_refused(tmp_path):
    with pytest.raises(SourceError, match="record 1 has 'n' as a float_list"):
        open_records([numbered(tmp_path / "a", [1, 1.5])])


def test_only_tfrecords_look_like_them(tmp_path):
    for compression in ("", "GZIP", "ZLIB"):
        assert looks_like_tfrecord(numbered(tmp_path / "a", [1], compression))
    for content in (b"", b"x^2,y\n1,2\n3,4\n", gzip.compress(b"a,b\n1,2\n" * 9), bytes(99)):
        (tmp_path / "b").write_bytes(content)
        assert not looks_like_tfrecord(tmp_path / "b")


def test_reading_needs_no_tensorflow(tmp_path):
    code = (
        "import sys; from scitfds.formats.tfrecord import open_records; "
        "open_records(sys.argv[1:]); print([m for m in sys.modules if 'tensorflow' in m])"
    )
    assert run_python("-c", code, numbered(tmp_path / "a", [1])).out.strip() == "[]"
