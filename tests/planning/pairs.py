"""Files that belong together, and following what `inspect` says of them."""

import argparse

import numpy as np
import pandas as pd
import tifffile
import xarray as xr

import scitfds
from scitfds.cli import conversion_flags
from tests.planning.helpers import commands_in, texts, write


def save(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".h5":
        write(path, {"data": values})
    else:
        (np.save if path.suffix == ".npy" else tifffile.imwrite)(path, values)


def commands(cli, source, *flags):
    """The options of each that `inspect` prints, as keywords."""
    shown = cli("inspect", source, *flags)
    return [options_of(words) for words in commands_in(shown.out + shown.err)], shown


def options_of(words):
    parser = argparse.ArgumentParser()
    conversion_flags.add_arguments(parser)
    return conversion_flags.request(parser.parse_args(words[1:])).choices.given()


def examples(source, split="train", **options):
    dataset = scitfds.data_source(scitfds.open(source, **options), split)
    return [dataset[n] for n in range(len(dataset))]


ORDER = [3, 1, 0, 2, 5, 4]


def sensors(root, layout, order=ORDER):
    """Each value of an event is its number, in both files."""
    root.mkdir(exist_ok=True)
    for kind, events in (("radar", np.arange(6)), ("infra", np.array(order))):
        cube, words = events[:, None, None] * np.ones((1, 2, 3)), [f"E{n}" for n in events]
        path, ids = root / f"{kind}.h5", texts(*words)
        if layout == "text":
            write(path, {kind: cube, "id": ids})
        elif layout == "alike":
            write(path, {"data": cube, "storm": ids})
        elif layout == "numbers":
            write(path, {kind: cube, "event_no": events + 100, "index": np.arange(len(events))})
        elif layout == "other names":
            write(path, {kind: cube, f"{kind}_id": ids})
        elif layout == "last axis":
            values = xr.DataArray(cube.T, {"sample": events}, ("a", "b", "sample"))
            values.to_dataset(name=kind).to_netcdf(path.with_suffix(".nc"))
        else:
            frame = pd.DataFrame({"id": words, kind: events * 1.0})
            if layout.startswith("pandas"):
                by_number = frame[[kind]].set_axis(events)
                is_indexed = layout == "pandas, one by id" and kind == "infra"
                frame = by_number if layout == "pandas, by index" else frame
                (frame.set_index("id") if is_indexed else frame).to_hdf(path, key="rows")
            else:
                getattr(frame, f"to_{layout}")(path.with_suffix(f".{layout}"), index=False)
    return root
