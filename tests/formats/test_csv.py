import argparse
import bz2
import dataclasses
import gzip
import itertools
import json
import lzma
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from scitfds.errors import SourceError, UsageError
from scitfds.formats.csv import CsvOptions, chunks, looks_like_text, open_csv, text
from scitfds.formats.csv.format import Csv
from tests.formats.reading import spelled, whole

nan, inf, NAT = float("nan"), float("inf"), -(2**63)
CLEAN = (
    "id,name,day,x,n,ok\n007,Zoë,2020-01-13,1234.5,12000,true\n010,Bob,2020-02-03,-0.25,-3,false\n"
)
ROW = "007,Zoë,2020-01-13,1234.5,12000,true\n"
SEMICOLONS = CLEAN.replace(",", ";")


def ns(*dates):
    return [NAT if date is None else pd.Timestamp(date).value for date in dates]


EXPECTED = {
    "id": ["007", "010"],
    "name": ["Zoë", "Bob"],
    "day": ns("2020-01-13", "2020-02-03"),
    "x": [1234.5, -0.25],
    "n": [12000, -3],
    "ok": [True, False],
}


@pytest.fixture
def read(tmp_path):
    def open_all(*contents, **options):
        paths = [tmp_path / f"{number}.csv" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        tables = open_csv(paths, CsvOptions(**options))
        return tables if len(tables) > 1 else tables[0]

    return open_all


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 256)
    monkeypatch.setattr(chunks, "_BYTES_PER_COLUMN", 1)
    monkeypatch.setattr(text, "_PIECE_BYTES", 101)


def dated(first, second):
    return SEMICOLONS.replace("2020-01-13", first).replace("2020-02-03", second)


SAME = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "whitespace": "  " + CLEAN.replace(",", " \t  "),
    "padding": CLEAN.replace(",", " , "),
    "quoted": "".join(f'"{line}"\n'.replace(",", '","') for line in CLEAN.split()),
    "padded quotes": CLEAN.replace(",Bob,", ', "Bob" ,'),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",")
    .replace("1234", "1.234")
    .replace("12000", "12.000"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("12000", '"12,000"'),
    "thousands spaces": SEMICOLONS.replace(".", ",").replace("12000", "12\xa0000"),
    "signs": CLEAN.replace("-0.25", "(0.25)").replace("-3", "\u22123"),
    "fortran": CLEAN.replace("1234.5", "1.2345D+03"),
    "bool case": CLEAN.replace("true", "TRUE").replace("false", "False"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "dos end of file": CLEAN + "\x1a",
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without bom": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "windows": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzipped utf-16": gzip.compress(CLEAN.encode("utf-16")),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "comments": "# it's \"open, a, b\n" + CLEAN.replace(ROW, ROW + "# a,b,c,d,e,f\n#x\n") + "# end",
    "title": "Survey of 2020, first half\n\n" + CLEAN,
    "padded title": "Survey,,,,,\nExported:,2020-05-01,,,,\n,,,,,\n" + CLEAN,
    "many details": "".join(f"key{n},{n}\n" for n in range(12)) + CLEAN,
    "group names": "Who,,,What,,\n" + CLEAN,
    "units": CLEAN.replace(ROW, ",,,m,kg,\n" + ROW),
    "excel hint": "sep=;\n" + SEMICOLONS,
    "code fence": f"```csv\n{CLEAN}```\n",
    "empty rows": "\n" + CLEAN.replace(ROW, f"\n{ROW}  \n,,,,,\n") + ",,\n\n",
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "trailing delimiters in rows": CLEAN.replace("e\n", "e,\n"),
    "trailing delimiter in header": CLEAN.replace("ok\n", "ok,\n"),
    "repeated header": CLEAN.replace(ROW, ROW + "id,name,day,x,n,ok\n"),
    "day first": dated("13/01/2020", "03/02/2020"),
    "month first": dated("1/13/2020", "2/3/2020"),
    "dots": dated("13.01.2020", "3.2.2020"),
    "short years": dated("13.01.20", "03.02.20"),
    "short years and slashes": dated("13/01/20", "3/2/20"),
    "month names": dated("13-Jan-20", "Monday, February 3rd, 2020"),
    "mixed dates": dated("2020/1/13", "2020-02-03T00:00:00.000"),
}


@pytest.mark.parametrize("name", SAME)
def test_each_spelling_gives_the_clean_result(read, name):
    table = read(SAME[name])
    assert looks_like_text(table.path)
    assert spelled(whole(table)) == spelled(EXPECTED)


UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
WESTERN = ["é", "°C", "±0.5 µm", "ação", "5 €", "coding: latin-1 é"]


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        *itertools.product(WESTERN, ["cp1252", *UNICODE]),
        *itertools.product(["Привет", "一日\u3000本", "😀😀😀"], UNICODE),
    ],
)
@pytest.mark.parametrize(("plain", "marked"), [(0, 1), (0, 3000), (3000, 1)])
def test_encodings(read, monkeypatch, word, encoding, plain, marked):
    monkeypatch.setattr(text, "_BLOCK_BYTES", 8 << 10)
    cells = ["plain"] * plain + [f"x{word}"] * marked
    table = read(("n,v\n" + "".join(f"1,{cell}\n" for cell in cells)).encode(encoding))
    assert looks_like_text(table.path)
    assert whole(table)["v"].tolist() == cells
    assert ("cp1252" in " ".join(table.notices)) == (encoding == "cp1252")


@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize("shift", range(4))
def test_a_block_that_ends_inside_a_character(read, monkeypatch, encoding, shift):
    monkeypatch.setattr(text, "_BLOCK_BYTES", 8 << 10)
    cell = "x" * shift + "😀a" * 5000
    assert whole(read(f"n,v\n1,{cell}\n".encode(encoding)))["v"].tolist() == [cell]


CITIES = {
    "cp1251": "город,погода Москва,ясно Казань,сильный_дождь Самара,облачно Новосибирск,снег",
    "shift_jis": "都市,備考 東京,晴れ 大阪,強い雨が降った 名古屋,くもり 札幌,雪のち晴れ",
    "gbk": "城市,备注 北京,晴天 上海,下了大雨 广州,多云转阴 深圳,小雪",
    "cp949": "도시,비고 서울,맑음 부산,비 인천,흐림 대구,눈",
    "latin-1": "cidade,observação São_Paulo,céu Logroño,mañana Tromsø,snö Sète,grêle",
    "cp1250": "miasto,uwagi Łódź,słońce Kraków,śnieg Gdańsk,deszcz Wrocław,mgła",
}


@pytest.mark.parametrize("encoding", CITIES)
@pytest.mark.parametrize("lines", [1, 2, 5])
@pytest.mark.parametrize("repeats", [1, 500])
def test_a_legacy_encoding_is_right_or_refused(read, encoding, lines, repeats):
    header, *rows = CITIES[encoding].replace(" ", "\n").replace("_", " ").split("\n")[:lines]
    rows = (rows or ["a,b"]) * repeats
    content = "".join(f"{row},{n or 'n'}\n" for n, row in enumerate([header, *rows]))
    truth = spelled(whole(read(content)))
    try:
        assert spelled(whole(read(content.encode(encoding)))) == truth
    except SourceError as error:
        assert "--encoding" in str(error) and encoding != "latin-1"
        assert lines < 5 or encoding == "cp1250"
    assert spelled(whole(read(content.encode(encoding), encoding=encoding))) == truth


@pytest.mark.parametrize(
    ("name", "comment", "kind"),
    [
        ("a.xyz", 'Properties=species:S:1:pos:R:3 energy=-1.5 pbc="F F F"', "extended XYZ"),
        ("a.txt", 'Lattice="1 0 0 0 1 0 0 0 1"', "extended XYZ"),
        ("a.xyz", "water, relaxed", "XYZ"),
        ("a.xyz", "", "XYZ"),
    ],
)
def test_molecules_are_no_table(tmp_path, name, comment, kind):
    (path := tmp_path / name).write_text(f" 2\r\n{comment}\r\nO 0.0 0 -1e-3\r\nH 1. .5 0\r\n" * 3)
    with pytest.raises(SourceError, match=f"it is {kind}, which"):
        open_csv([path], CsvOptions())
    path.write_text("1.5 2 3\n4 5 6.5\n")  # a cloud of points has the same suffix
    assert open_csv([path], CsvOptions())[0].num_rows == 2


def test_a_bad_byte_past_the_sample_is_refused_by_line(read):
    with pytest.raises(SourceError, match=r"line 300,002 is not UTF-8.* --encoding"):
        read(("a,b\n" + "1,Zoë\n" * 300_000).encode() + "2,Zoë\n".encode("cp1252"))


def columns(*values):
    return {f"column_{place + 1}": column for place, column in enumerate(values)}


SHAPES = [
    ("1,2\n3,4\n", columns([1, 3], [2, 4])),
    ("a,1.5\nb,2.5\n", columns(["a", "b"], [1.5, 2.5])),
    ("1,5;2,5\n3,5;4\n", columns([1.5, 3.5], [2.5, 4.0])),
    ("1,a;b\n2,c;d\n", columns([1, 2], ["a;b", "c;d"])),
    ("1 200\n3 400\n", columns([1, 3], [200, 400])),
    ("My run of today\n1 2\n3 4\n", columns([1, 3], [2, 4])),
    ("a,,\nb,1,2\nc,3,4\n", columns(["a", "b", "c"], [nan, 1.0, 3.0], [nan, 2.0, 4.0])),
    ("# run 7\n# x y\n1 2\n3 4\n", {"x": [1, 3], "y": [2, 4]}),
    ("#x,y\n1,2\n#5,6\n3,4\n", {"x": [1, 3], "y": [2, 4]}),
    ("# a,b\nu,v\nw,x\n", {"a": ["u", "w"], "b": ["v", "x"]}),
    ("#,b\n1,v\n2,x\n", {"#": [1, 2], "b": ["v", "x"]}),
    ("c,n\n#ff0000,1\n#00ff00,2\n", {"c": ["#ff0000", "#00ff00"], "n": [1, 2]}),
    ("a\tb\n\t#1\nx\t#2\n", {"a": ["", "x"], "b": ["#1", "#2"]}),
    ("a,b\n#N/A,1\n2,3\n", {"a": [nan, 2.0], "b": [1, 3]}),
    ("land,2019,2020\nA,1,2\n", {"land": ["A"], "2019": [1], "2020": [2]}),
    (",0,1\n0,5,6\n1,7,8\n", {"column_1": [0, 1], "0": [5, 7], "1": [6, 8]}),
    ("0,1\n0.5,1.5\n", {"0": [0.5], "1": [1.5]}),
    ('"a" "b"\n"r1" 1 2\n"r2" 3 4\n', {"column_1": ["r1", "r2"], "a": [1, 3], "b": [2, 4]}),
    ("a,a,a.1,W/m^2 (%)\n1,2,3,4\n", {"a": [1], "a.2": [2], "a.1": [3], "W/m^2 (%)": [4]}),
    ('"a\nb",c\n1,2\n', {"a\nb": [1], "c": [2]}),
    ("name\nAda Lovelace\nAlan Turing\n", {"name": ["Ada Lovelace", "Alan Turing"]}),
    ("mass in kg\n1.5\n2.5\n", {"mass in kg": [1.5, 2.5]}),
    ("x\n1,5\n2,25\n", {"x": [1.5, 2.25]}),
    ('x\n1\n""\n\n2\n', {"x": [1.0, nan, 2.0]}),
    ("Report\n\nx\n1\n2\n", {"x": [1, 2]}),
    ("t\n2020-01-01 10:00\n", {"t": ns("2020-01-01 10:00")}),
    ("id,x\na,pending\nb,1\nc,2\n", {"id": ["a", "b", "c"], "x": ["pending", "1", "2"]}),
    ("a,b\nNA,NA\n1,2\n", {"a": [nan, 1.0], "b": [nan, 2.0]}),
    (
        'a,b\n5" disk,"Best" buy\n" x ","1\n""2"""\n',
        {"a": ['5" disk', " x "], "b": ['"Best" buy', '1\n"2"']},
    ),
    (
        "id,text\n1,one two three four\n2,five six seven eight\n",
        {"id": [1, 2], "text": ["one two three four", "five six seven eight"]},
    ),
    ("a,b\n", {"a": [], "b": []}),
    ("a,bb\n1,café\n".encode("cp1252"), {"a": [1], "bb": ["café"]}),
    ("Created,2020-01-01\nx,y\n1,2\n3,4\n", {"x": [1, 3], "y": [2, 4]}),
    ("Second run\nx y\n1 2\n3 4\n", {"x": [1, 3], "y": [2, 4]}),
    ("% x y\n1 2\n// pause\n3 4\n", {"x": [1, 3], "y": [2, 4]}),
    ("% done,y\n1,2\n", {"% done": [1], "y": [2]}),
    ("k,y\nsize,1\n% of all,2\n", {"k": ["size", "% of all"], "y": [1, 2]}),
    ("Survey, first half\n\nx,y\n1,2\n3,4\n", {"x": [1, 3], "y": [2, 4]}),
    ("Model,A7\nGain,3\n\nx,y\n1,2\n3,4\n5,6\n", {"x": [1, 3, 5], "y": [2, 4, 6]}),
    ("x,y\n-,-\n1,2\n", {"x": [1], "y": [2]}),
    ('x,y\n0.5,"1,2"\n', {"x": [0.5], "y": ["1,2"]}),
]


@pytest.mark.parametrize(("content", "expected"), SHAPES)
def test_finds_the_table(read, content, expected):
    assert spelled(whole(read(content))) == spelled(expected)


TYPES = [
    (["1", "", "3"], [1.0, nan, 3.0]),
    (["1", "n/a", "#DIV/0!"], [1.0, nan, nan]),
    (["-0.0", "inf", "-Infinity", "1e-320"], [-0.0, inf, -inf, 1e-320]),
    (["9007199254740993", "-9223372036854775808"], [2**53 + 1, -(2**63)]),
    (["18446744073709551615", "+1"], [2**64 - 1, 1]),
    (["true", "", "false"], [1.0, nan, 0.0]),
    (["2020-01-01", ""], ns("2020-01-01", None)),
    (
        ["2020-01-01T01:00+01:00", "2020-01-01 00:00:00.000000001Z"],
        [1577836800 * 10**9, 1577836800 * 10**9 + 1],
    ),
    (["1/13/2020 12:05 AM", "1/2/2020 1:05:07 pm"], ns("2020-01-13 00:05", "2020-01-02 13:05:07")),
    (["9999-12-31", "1970-01-02"], [253402214400 * 10**6, 86400 * 10**6]),
    (["01/01/2020", "02/02/2020"], ns("2020-01-01", "2020-02-02")),
    (["", "NA"], [nan, nan]),
]
TEXTS = [
    ["007", "12"],
    ["9007199254740993", ""],
    ["9007199254740993", "0.5"],
    ["18446744073709551615", "-1"],
    ["9" * 5000, "1"],
    ["12E999", "1"],
    ["0x10", "1"],
    ["NA", "DE", ""],
    ["None", "?"],
    ["2020-02-30", "2020-01-01"],
    ["2020-01-01T00:00Z", "2020-01-01T00:00"],
    ["1.2.3", "1.2.10"],
    ["(1)", "(2)"],
]


@pytest.mark.parametrize(("cells", "expected"), TYPES + [(cells, cells) for cells in TEXTS])
def test_types(read, cells, expected):
    table = read("n,v\n" + "".join(f"1,{cell}\n" for cell in cells))
    assert spelled(whole(table))["v"] == repr(expected)


@pytest.mark.parametrize("delimiter", ",;")
def test_floats_are_correctly_rounded(read, delimiter):
    values = np.frombuffer(np.random.default_rng(0).bytes(16000), float)
    cells = [f"{value:.25e}" for value in values[np.isfinite(values)]]
    cells += ["9007199254740993.0", "2.2250738585072011e-308", "0.1"]
    content = "n,v\n" + "".join(f"1,{cell}\n" for cell in cells)
    content = content if delimiter == "," else content.replace(",", ";").replace(".", ",")
    assert whole(read(content))["v"].tolist() == list(map(float, cells))


@pytest.mark.parametrize(
    ("last", "kind", "note"), [("0.5", float, ""), ("", float, "missing"), ("low", str, "'low'")]
)
def test_a_late_row_decides_the_type(read, small_chunks, last, kind, note):
    cells = [*map(str, range(900)), last]
    table = read("n,v\n" + "".join(f"1,{cell}\n" for cell in cells))
    assert spelled(whole(table))["v"] == repr([kind(cell or "nan") for cell in cells])
    assert note in " ".join(table.notices)


REFUSALS = [
    ("a,b\n1,2\n3\n5,6\n", "line 3 has 1 cell"),
    ("a,b\n1,2\n3,4,5\n", "line 3 has 3 cell"),
    ("a,b,c\n1,2\n3,4\n5,6\n", "line 2 has 2 cell"),
    ("a,b\n1,2,3\n4,5,6\n", "line 2 has 3 cell"),
    ("1,2\n1,2,3\n4,5,6\n", "line 2 has 3 cell"),
    ("a,b,c\nu,v\nw,x\ny,z\n", "line 2 has 2 cell"),
    ("a,b\nu\nw\ny\n", "line 2 has 1 cell"),
    ("a b c\n1 2 3\n4 5\n", "line 3 has 2 cell"),
    ('a,b\r\n"x\r\ny",1\r\n' + "u,2\r\n" * 500 + "3\r\n", "line 504 has 1 cell"),
    ('a,b\n1,"x\n2,y\n', "line 2 is not closed"),
    ('a,b\n1,"x\n2,"y"\n', "line 2 is not closed"),
    ("a,b\n1,03/04/2020\n", "'03/04/2020' in column 'b' .* --date_order dmy or --date_order mdy"),
    ('a,b\n1,"1,234"\n', "'1,234' in column 'b' .* --decimal"),
    ("a,b\nx,1\ny,2\nTotal,3\n", "--skip_footer 1"),
    ("a,b\n1,東京\n2,札幌\n".encode("shift_jis"), "--encoding"),
    (gzip.compress(CLEAN.encode())[:-12], "truncated"),
    (bytes(range(256)), "not text"),
    ('"Survey\n' + CLEAN, "line 1 is not closed"),
    ("text\nOh, hello\nFine\nNo, yes, maybe\n", "line 2 has 2 cell"),
    ("", "no rows"),
]


@pytest.mark.parametrize(("content", "message"), REFUSALS)
def test_refusals_name_the_cause(read, small_chunks, content, message):
    with pytest.raises(SourceError, match=f"0.csv: .*{message}"):
        read(content)


OPTIONS = [
    ("a,b\n1,03/04/2020\n", {"date_order": "dmy"}, {"a": [1], "b": ns("2020-04-03")}),
    ("a,b\n1,03/04/2020\n", {"date_order": "mdy"}, {"a": [1], "b": ns("2020-03-04")}),
    ('a,b\n1,"1,234"\n', {"decimal": ","}, {"a": [1], "b": [1.234]}),
    ('a,b\n1,"1,234"\n', {"decimal": "."}, {"a": [1], "b": [1234]}),
    ("a,b\nx,1\nTotal,1\n\n", {"skip_footer": 1}, {"a": ["x"], "b": [1]}),
    ("a,b\nx,1\nTotal,1\n", {"skip_footer": 0}, {"a": ["x", "Total"], "b": [1, 1]}),
    ("u,v\n1,2\na,b\n3,4\n", {"skip_lines": 2}, {"a": [3], "b": [4]}),
    ("1,2\n3,4\n", {"header": True}, {"1": [3], "2": [4]}),
    ("a,b\nc,d\n", {"header": False}, columns(["a", "c"], ["b", "d"])),
    ("a:b\n1:2\n", {"delimiter": ":"}, {"a": [1], "b": [2]}),
    ('a\tb\n"x\t1\n', {"quotes": False}, {"a": ['"x'], "b": [1]}),
    ("a,b\n# x,1\n", {"comments": False}, {"a": ["# x"], "b": [1]}),
    (
        "a,b\n1.50,-999\n2,1\n",
        {"text_columns": ["a"], "missing_values": ["-999"]},
        {"a": ["1.50", "2"], "b": [nan, 1.0]},
    ),
    ("a,b\n1,Привет\n".encode("cp1251"), {"encoding": "cp1251"}, {"a": [1], "b": ["Привет"]}),
]


@pytest.mark.parametrize(("content", "options", "expected"), OPTIONS)
def test_options_settle_it(read, content, options, expected):
    assert spelled(whole(read(content, **options))) == spelled(expected)


@pytest.mark.parametrize(
    "options",
    [{"delimiter": "ab"}, {"encoding": "hex"}, {"skip_lines": -1}, {"text_columns": ["nope"]}],
)
def test_bad_options(read, options):
    with pytest.raises(UsageError, match=f"--{next(iter(options))}"):
        read(CLEAN, **options)


def test_flags_and_json():
    parser = argparse.ArgumentParser()
    Csv.options.add_flags(parser)
    assert Csv.options.from_flags(parser.parse_args([])) == CsvOptions()
    given = Csv.options.from_flags(
        parser.parse_args(["--delimiter", "tab", "--no_header", "--text_columns", "a", "b"])
    )
    assert given == CsvOptions(delimiter="\t", header=False, text_columns=("a", "b"))
    assert CsvOptions(**json.loads(json.dumps(dataclasses.asdict(given)))) == given


def test_flags_import_no_parser():
    code = "import sys, scitfds.cli.conversion_flags; sys.exit('pyarrow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_files_share_one_schema(read):
    first, second = read("a,b,d\n1,2,03/04/2020\n", "d;b;a\n13/04/2020;x;0,5\n")
    assert first.fields == second.fields
    assert spelled(whole(first)) == spelled({"a": [1.0], "b": ["2"], "d": ns("2020-04-03")})
    assert spelled(whole(second)) == spelled({"a": [0.5], "b": ["x"], "d": ns("2020-04-13")})
    with pytest.raises(SourceError, match=r"1\.csv: .* lacks 'b' and adds 'c'"):
        read("a,b\n1,2\n", "a,c\n1,2\n")


def test_what_is_not_data_is_reported(read):
    table = read("Run 7\nt,x,\ns,(m),\n1,2,\n# pause\n,,\n3,4,\n")
    assert table.metadata == {"units": {"t": "s", "x": "m"}, "attributes": {"preamble": ["Run 7"]}}
    assert list(table.skipped) == ["column_3"]
    for words in ("'Run 7'", "units", "1 comment", "1 empty row"):
        assert words in " ".join(table.notices)


@pytest.mark.parametrize(
    "pack", [str.encode, lambda content: gzip.compress(content.encode("utf-16"))]
)
def test_any_range_reads_alone(read, small_chunks, pack):
    content = "n,s\r\n" + "".join(f'{n},"é\r\n{n}"\r\n' for n in range(700)) + "the end\r\n"
    table = pickle.loads(pickle.dumps(read(pack(content), skip_footer=1)))
    assert len(table.ranges()) > 4
    assert whole(table)["s"].tolist() == [f"é\r\n{n}" for n in range(700)]
    for start, stop in [(0, 1), (699, 700), (123, 456), (5, 5)]:
        assert whole(table, [(start, stop)])["n"].tolist() == list(range(start, stop))


def test_a_file_that_shrinks_is_noticed(read):
    table = read(CLEAN)
    table.path.write_text(CLEAN[:20])
    with pytest.raises(SourceError):
        whole(table)


@pytest.mark.parametrize(("name", "skip"), [("penguins.csv", 0), ("tmy3_two_header_lines.csv", 1)])
def test_real_files_match_pandas(corpus, name, skip):
    (table,) = open_csv([corpus / "csv" / name])
    dtype = {"PresWth (METAR code)": str}
    frame = pd.read_csv(table.path, skiprows=skip, float_precision="round_trip", dtype=dtype)
    if skip:
        dates = pd.to_datetime(frame.iloc[:, 0], format="%m/%d/%Y")
        frame[frame.columns[0]] = dates.dt.as_unit("ns").astype("int64")
    else:
        frame["sex"] = frame["sex"].fillna("")
    assert list(table.fields) == list(frame)
    assert spelled(whole(table)) == spelled(dict(frame.items()))
