"""`scitfds catalog`."""

import argparse
from pathlib import Path

from scitfds.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_data_dir(parser)
    add = parser.add_argument
    add("--out", metavar="DIR", required=True, help="the site's folder; other files in it are kept")
    add("--url", metavar="BASE", help="where others find the data_dir, such as https://host/data")
    meaning = "html (the default) for a browser, or markdown for a repository"
    add("--format", choices=["html", "markdown"], default="html", help=meaning)


def run(args: argparse.Namespace) -> None:
    from scitfds.catalog.formatting import counted
    from scitfds.catalog.site import write_catalog

    index, count = write_catalog(args.data_dir, Path(args.out).expanduser(), args.format, args.url)
    print(f"Wrote {index}: {counted(count, 'dataset')}.")
