"""Holds opened sources to what converting them has stored."""

import contextlib
import io
from pathlib import Path

import numpy as np

import scitfds
from scitfds.planning import plan_file
from scitfds.storage.dataset import StoredDataset
from scitfds.support import nests

_OF_A_BUILD = ("name", "data_dir", "overwrite", "append", "workers")


def spelled(value):
    """Equal only for the same bits, type and shape."""
    if isinstance(value, list):
        return [*map(spelled, value)]
    if isinstance(value, bytes):
        return value
    values = value.ravel().tolist() if value.dtype.hasobject else value.tobytes()
    return value.dtype.name, value.shape, values


def examples_of(dataset, split="train", **options):
    found = []
    for batch in scitfds.batches(dataset, split, **{"batch_size": 50, **options}):
        flat = dict(sorted(nests.flatten(batch).items()))
        found += (repr([*flat, *map(spelled, row)]) for row in zip(*flat.values(), strict=True))
    return found


def described(dataset):
    info = scitfds.info(dataset)
    return repr(
        [sorted(info.splits.items()), info.features, info.coordinates, info.supervised_keys]
    )


def assert_opens_alike(folder, source=None, **options):
    """Without a `source`, the sources and choices are those of the manifest."""
    stored = StoredDataset(folder)
    if source is None:
        request = plan_file.stored_request(stored.manifest, Path(stored.manifest.source_root))
        source, options = request.sources, request.choices.given()
    with contextlib.redirect_stderr(io.StringIO()):
        opened = scitfds.open(source, **{k: v for k, v in options.items() if k not in _OF_A_BUILD})
    assert opened.every_feature == stored.every_feature
    with np.printoptions(threshold=50):
        assert (ours := described(opened)) == (theirs := described(folder)), f"{ours}\n{theirs}"
    for split in (name for name, size in stored.sizes.items() if size.num_examples):
        ours = examples_of(opened, split, origin=True)
        theirs = examples_of(folder, split, origin=True)
        assert sorted(ours) == sorted(theirs)
        if stored.in_source_order:
            assert ours == theirs
            assert {*opened.file_starts(split)} >= {*stored.file_starts(split)}
