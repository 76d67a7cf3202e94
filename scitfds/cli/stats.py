"""`scitfds stats`. It loads no TensorFlow."""

import argparse

import numpy as np

from scitfds.cli import common
from scitfds.support.console import printable

_FIGURES = ("count", "missing", "mean", "std", "min", "max")
_MOST_ROWS = 64  # of one feature's channels, and of its classes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_stored_dataset(parser)
    add = parser.add_argument
    add("--split", default="train", help="default: train")
    add("--features", nargs="+", metavar="NAME", help="default: all numbers, and the label")
    add("--axis", type=int, help="keep this axis of an example, such as -1 for channels")


def run(args: argparse.Namespace) -> None:
    from scitfds.loading.statistics import statistics

    options = {name: getattr(args, name) for name in ("features", "axis", "data_dir")}
    options["storage_options"] = common.storage_options(args)
    rows, notes = [["feature", *_FIGURES]], []
    for name, found in statistics(args.name, args.split, **options).items():
        columns = [np.ravel(getattr(found, figure))[:_MOST_ROWS].tolist() for figure in _FIGURES]
        for channel, values in enumerate(zip(*columns, strict=True)):
            cells = (f"{n:,}" if isinstance(n, int) else f"{n:.12g}" for n in values)
            rows.append([printable(name) + (f"[{channel}]" if found.axes else ""), *cells])
        if (more := np.size(found.mean) - _MOST_ROWS) > 0:
            notes.append(f"'{name}' has {more:,} more channels; scitfds.statistics gives them.")
        if counts := found.class_counts:
            listed = ", ".join(f"{key}: {count:,}" for key, count in counts.items())
            note = f"'{name}' has {len(counts):,} classes"
            notes.append(f"{note}: {listed}" if len(counts) <= _MOST_ROWS else note)
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for row in rows:
        print(row[0].ljust(first), *map(str.rjust, row[1:], widths), sep="  ")
    for note in notes:
        print(printable(note))
