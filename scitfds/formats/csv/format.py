"""CSV, TSV and other delimited text as a `Format`."""

import argparse
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from scitfds.formats.base import Claim, FormatOptions, one_table_each, suffix
from scitfds.formats.contents import Contents
from scitfds.formats.csv import looks_like_text, open_csv
from scitfds.formats.csv.options import DATE_ORDERS, CsvOptions
from scitfds.formats.hdf5.format import SUFFIXES as HDF5_SUFFIXES
from scitfds.support.types import Json

_TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".psv")
_TEXT_SUFFIXES = (".txt", ".dat", ".data")


def _add_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("CSV and TSV", "Needed only where a file is ambiguous.")
    add = group.add_argument
    add("--delimiter", metavar="CHAR", help="one character, 'tab' or 'whitespace'")
    add("--encoding", metavar="NAME", help="such as cp1251 or shift_jis")
    add("--decimal", choices=[".", ","], metavar="CHAR", help="the decimal mark: '.' or ','")
    add("--date_order", choices=DATE_ORDERS, help="how to read a date such as 03/04/2020")
    add("--header", action="store_const", const=True, help="the first row names the columns")
    add("--no_header", action="store_const", const=False, dest="header", help="it is data")
    add("--skip_lines", type=int, metavar="N", help="lines above the table")
    add("--skip_footer", type=int, metavar="N", help="lines below the table")
    add("--no_quotes", action="store_false", dest="quotes", help='" is an ordinary character')
    add("--no_comments", action="store_false", dest="comments", help="a row may start with #")
    for flag, metavar, meaning in (
        ("--text_columns", "NAME", "keep these columns as text"),
        ("--missing_values", "TEXT", "more spellings of a missing value"),
    ):
        add(flag, nargs="+", action="extend", default=[], metavar=metavar, help=meaning)


def _from_flags(args: argparse.Namespace) -> CsvOptions:
    return CsvOptions(**{f.name: getattr(args, f.name) for f in dataclasses.fields(CsvOptions)})


class Csv:
    name = "CSV"
    options = FormatOptions("csv", CsvOptions, _add_flags, _from_flags)

    def claim(self, path: Path) -> Claim:
        plausible = path.suffix.lower() not in HDF5_SUFFIXES or _is_delimited(path)
        is_text = suffix(path) in _TABLE_SUFFIXES or (plausible and looks_like_text(path))
        return Claim.of(weak=is_text)

    def claim_in_folder(self, path: Path) -> Claim:
        return Claim.of(strong=suffix(path) in _TABLE_SUFFIXES, weak=suffix(path) in _TEXT_SUFFIXES)

    def describe(self, paths: Sequence[Path], options: Mapping[str, Json]) -> list[Contents]:
        return one_table_each(paths, lambda: open_csv(paths, self.options.parse(options)))


def _is_delimited(path: Path) -> bool:
    """Tells a table under an HDF5 suffix from an error page that a download saved there."""
    with open(path, "rb") as file:
        lines = file.read(1 << 16).splitlines()[:3]
    counts = ({line.count(mark) for line in lines} for mark in (b",", b";", b"\t"))
    return len(lines) > 2 and any(len(some) == 1 and some != {0} for some in counts)
