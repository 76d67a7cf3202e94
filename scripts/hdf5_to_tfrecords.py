#!/usr/bin/env python3
"""`scitfds convert` under the flags of the common PointNet converter script."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from scitfds.building.naming import usable_name
from scitfds.cli.main import main as scitfds


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other flags go to `scitfds convert`.", allow_abbrev=False
    )
    add = parser.add_argument
    add(
        "--input-file-path",
        "--input_file_path",
        "-i",
        required=True,
        metavar="PATH",
        help="an HDF5 file or, with -r, a folder",
    )
    add(
        "--output-file-path",
        "--output_file_path",
        "-o",
        metavar="DIR",
        help="the TFDS data folder (default: beside the input)",
    )
    add(
        "-r",
        action="store_true",
        help="take the *.h5 files in the input folder, not in those below",
    )
    add("--name", help="the dataset's name (default: the input's)")
    args, others = parser.parse_known_args(argv)

    source = Path(args.input_file_path).expanduser().absolute()
    if source.is_dir() != args.r and source.exists():
        hint = (
            "is not a folder. Drop -r" if args.r else "is a folder. Add -r to take its *.h5 files"
        )
        parser.error(f"{source} {hint}.")
    files = [source]
    if source.is_dir():
        files = sorted(f for f in source.glob("*.h5") if not f.is_dir() and f.name[0] != ".")
        if not files:
            parser.error(f"{source} holds no *.h5 files. Check the path.")
    name = args.name or usable_name(source.resolve().name)
    data_dir = args.output_file_path or (source if args.r else source.parent)
    return scitfds(
        ["convert", *map(str, files), f"--name={name}", f"--data_dir={data_dir}", *others]
    )


if __name__ == "__main__":
    sys.exit(main())
