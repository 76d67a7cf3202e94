"""Pairs of synthetic builds whose files have equal sizes, and every way to read one."""

import dataclasses
import shutil
from pathlib import Path

import numpy as np
import tensorflow_datasets as tfds

import scitfds
from scitfds.storage.manifest import read_manifest
from tests import builders

# Examples, and values in each. Records share a sum; have a short one, or a long one; have blocks,
# and go straight into the batch.
KINDS = {"tiny": (300, 1), "short": (40, 130), "long": (24, 400), "parted": (12, 7000)}


def values(kind, seed):
    rows, width = KINDS[kind]
    rng = np.random.default_rng(seed)
    return {"e": rng.random(rows), "id": np.arange(rows), "x": rng.random((rows, width), "f4")}


def build(data_dir, columns, num_shards=3, **options):
    features = {
        name: tfds.features.Tensor(shape=some.shape[1:], dtype=some.dtype, encoding="bytes")
        for name, some in columns.items()
    }
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    made = builders.make(data_dir, features, {"train": rows}, ordered=True)
    return Path(builders.prepare(made, num_shards=num_shards, **options).data_dir)


def build_pairs(root):
    return {
        kind: [build(root / f"{kind}{seed}", values(kind, seed)) for seed in (0, 1)]
        for kind in KINDS
    }


def shards_in(folder):
    return sorted(folder.glob("*.tfrecord-*"))


def copy_of(folder, data_dir):
    shutil.rmtree(data_dir, ignore_errors=True)
    return shutil.copytree(folder, data_dir / "made" / "1.0.0")


def without_checksums(folder):
    """As releases before them stored it."""
    manifest = read_manifest(folder)
    for split in manifest.splits.values():
        (folder / split.checksums).unlink()
        del manifest.files[split.checksums]
    splits = {k: dataclasses.replace(v, checksums=None) for k, v in manifest.splits.items()}
    dataclasses.replace(manifest, splits=splits).write(folder)
    return folder


def _joined(batches):
    batches = list(batches)
    found = {key: np.concatenate([np.asarray(b[key]) for b in batches]) for key in batches[0]}
    return {key: some[np.argsort(found["id"], kind="stable")] for key, some in found.items()}


def _by_data_source(name, **where):
    rows = list(scitfds.data_source(name, **where))
    return {key: np.stack([row[key] for row in rows]) for key in rows[0]}


def _by_statistics(name, **where):
    return {"greatest": scitfds.statistics(name, features=["e"], **where)["e"].max}


READERS = {
    "in order": lambda name, **where: _joined(scitfds.batches(name, batch_size=7, **where)),
    "shuffled": lambda name, **where: _joined(
        scitfds.batches(name, batch_size=7, shuffle=True, memory_budget=1 << 20, **where)
    ),
    "data_source": _by_data_source,
    "columns": lambda name, **where: scitfds.columns(name, features=["e", "id"], **where),
    "statistics": _by_statistics,
}
TENSORFLOW_READERS = {
    "indexed": lambda folder: _joined(scitfds.load(folder, batch_size=7, engine="indexed")),
    "graph": lambda folder: _joined(scitfds.load(folder, batch_size=7, engine="graph")),
    "tfds.load": lambda folder: _joined(
        tfds.load("made:1.0.0", split="train", data_dir=folder.parents[1], batch_size=50)
    ),
}


def are_of(found, columns):
    truth = {**columns, "greatest": columns["e"].max()}
    return all(np.array_equal(some, truth[key]) for key, some in found.items())
