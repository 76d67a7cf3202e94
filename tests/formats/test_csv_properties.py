import contextlib
import csv
import dataclasses
import datetime
import io
import re

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scitfds.errors import SourceError
from scitfds.formats.csv import CsvOptions, chunks, dates, open_csv, text
from scitfds.formats.csv.records import Dialect
from tests.formats.reading import spelled, whole


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("properties") / "table.csv"


@pytest.fixture(scope="module")
def file(path):
    path.write_text("a,b\n1,2\n")
    return open_csv([path])[0].file


CELLS = st.sampled_from(
    ["a", "", " b ", '"c"', '""', '"d""e"', '"f\ng"', '" h"', 'i"', '"', "#", "\0", "\t"]
)


@settings(max_examples=400)
@given(
    st.lists(st.tuples(CELLS, CELLS, st.sampled_from(["\n", "\r\n", "\r", "\n\n"])), max_size=3),
    st.sampled_from(",\t "),
    st.booleans(),
)
def test_arrow_agrees_with_the_plain_parser(file, rows, delimiter, quotes):
    file = dataclasses.replace(file, dialect=Dialect(delimiter, quotes, width=2))
    data = "".join(a + delimiter + b + end for a, b, end in rows).encode()

    def filled(chunk):
        return list(filter(any, zip(*(c.to_pylist() for c in chunk.columns), strict=True)))

    if fast := chunks.parse_fast(file, data):
        assert filled(fast) == filled(chunks.parse_plain(file, data, 1, final=True))


WORDS = st.text(' ,;"\t\n\r#é日x', max_size=6).map(lambda middle: f"w{middle}w")
ROWS = st.tuples(WORDS, st.integers(-(2**63), 2**63 - 1), st.floats(allow_nan=False), st.booleans())


@settings(max_examples=120)
@given(
    st.lists(ROWS, min_size=1, max_size=12),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.integers(1, 200),
)
def test_reads_what_the_csv_module_writes(path, rows, delimiter, quoting, chunk_bytes):
    content = io.StringIO()
    csv.writer(content, delimiter=delimiter, quoting=quoting).writerows(["sifb", *rows])
    path.write_bytes(content.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "CHUNK_BYTES", chunk_bytes)
        patch.setattr(chunks, "_BYTES_PER_COLUMN", 0)
        patch.setattr(text, "_PIECE_BYTES", 7)
        found = whole(open_csv([path])[0])
    assert spelled(found) == spelled(dict(zip("sifb", zip(*rows, strict=True), strict=True)))


PIECES = st.sampled_from(
    [*',;\t "#\n\n\r1a.-é', "1,5", "03/04/2020", "nan", "sep=", "\ufeff", "\u0663"]
)


@settings(max_examples=300)
@given(
    st.lists(PIECES, max_size=20),
    st.sampled_from([None, 0, 1]),
    st.sampled_from([None, True, False]),
)
def test_any_text_is_read_or_refused(path, pieces, skip, header):
    path.write_bytes("".join(pieces).encode())
    with contextlib.suppress(SourceError):
        (table,) = open_csv([path], CsvOptions(skip_lines=skip, header=header))
        assert table.num_rows <= len(re.split("[\r\n]", "".join(pieces)))
        assert whole(table).keys() == table.fields.keys()


@given(st.datetimes(datetime.datetime(1700, 1, 1), datetime.datetime(2199, 1, 1)))
def test_dates_agree_with_the_standard_library(moment):
    expected = (moment - datetime.datetime(1970, 1, 1)) // datetime.timedelta(microseconds=1)
    iso = pa.array([moment.isoformat()])
    assert dates.parse_iso(iso).counts("us").tolist() == [expected]
    spellings = ("%Y-%m-%dT%H:%M:%S.%f", "%m/%d/%Y %I:%M:%S.%f %p", "%a, %d %B %Y %H:%M:%S,%f")
    parsed = dates.parse_any(pa.array(map(moment.strftime, spellings)), "mdy")
    assert parsed.valid.all() and parsed.counts("us").tolist() == [expected] * 3
