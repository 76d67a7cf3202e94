"""The flags for CSV and TSV sources, which `inspect` and `convert` share."""

import argparse
import dataclasses

from scitfds.formats.csv.options import DATE_ORDERS, CsvOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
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


def options(args: argparse.Namespace) -> CsvOptions:
    return CsvOptions(**{f.name: getattr(args, f.name) for f in dataclasses.fields(CsvOptions)})
