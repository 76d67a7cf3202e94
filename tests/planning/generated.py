"""Seeded, synthetic HDF5 sources that store their values in every way that HDF5 offers."""

import dataclasses
import itertools
import os
import random

import h5py
import hdf5plugin
import numpy as np
from h5py import h5d, h5p, h5s, h5t

from tests.planning import helpers
from tests.planning.helpers import write

TYPES = ["u1", "i1", "<i2", ">i2", ">u2", "<i4", ">u4", "<i8", ">u8", "<f2", ">f4", "<f8", ">f8"]
FILTERS = [*helpers.FILTERS, dict(hdf5plugin.LZ4())]
MEANINGS = {"units": ("m", "km"), "scale_factor": (0.5, 2.0), "calendar": ("noleap", "360_day")}


def map_sources(file, key, shape, dtype, mappings, growing=False):
    """A mapping is a file, an array, and (start, count, stride, block) there and here."""

    def selected(slab):
        space = h5s.create_simple(shape, (h5s.UNLIMITED, *shape[1:]) if growing else shape)
        space.select_hyperslab(*slab)
        return space

    properties = h5p.create(h5p.DATASET_CREATE)
    for name, array, there, here in mappings:
        properties.set_virtual(selected(here), os.fsencode(name), array.encode(), selected(there))
    space = h5s.create_simple(shape, (h5s.UNLIMITED, *shape[1:]) if growing else shape)
    h5d.create(file.id, key.encode(), h5t.py_create(np.dtype(dtype)), space, dcpl=properties)


def rows_slab(shape, start, count=1, stride=1, block=1):
    ones = [1] * (len(shape) - 1)
    return (start, *[0] * len(ones)), (count, *ones), (stride, *ones), (block, *shape[1:])


@dataclasses.dataclass
class Case:
    sources: list
    values: dict  # by feature, as h5py reads them from the files that really hold them
    causes: list  # a refusal must name one of these; with none, there may be no refusal
    unwritten: list  # the count of rows that each notice must give


class Generator:
    def __init__(self, folder, seed):
        self.folder, self.random, self.rng = (
            folder,
            random.Random(seed),
            np.random.default_rng(seed),
        )
        self.case, self.numbers = Case([], {}, [], []), itertools.count()

    def chance(self, probability):
        return self.random.random() < probability

    def write(self):
        pick = self.random.choice
        tails = [(), (3,), (2, 5), (700,)]
        schema = {name: (pick(TYPES), pick(tails)) for name in "abc"[: pick([1, 2, 3])]}
        attribute, blocks = pick(list(MEANINGS)), {name: [] for name in schema}
        for number in range(pick([1, 1, 2, 3])):
            path, rows = self.folder / "store" / f"m{number}.h5", pick([4, 12, 24])
            path.parent.mkdir(exist_ok=True)
            options = {"libver": pick([None, "latest"]), "userblock_size": pick([0, 0, 512])}
            with h5py.File(path, "w", **options) as file:
                for name, (dtype, tail) in schema.items():
                    values = self.values((rows, *tail), dtype)
                    differs = number and self.chance(0.06)
                    self.case.causes += [attribute] * bool(differs)
                    attributes = {attribute: MEANINGS[attribute][bool(differs)]}
                    blocks[name].append(self.store(file, name, values, attributes, depth=0))
            if self.chance(0.2):
                (link := self.folder / path.name).symlink_to(path)
                path = link
            self.case.sources.append(path)
        self.case.values = {name: np.concatenate(some) for name, some in blocks.items()}
        return self.case

    def values(self, shape, dtype):
        """Any bits, so NaNs of every kind too."""
        return (
            self.rng.integers(0, 256, np.prod(shape) * np.dtype(dtype).itemsize, "u1")
            .view(dtype)
            .reshape(shape)
        )

    def fresh(self, suffix=".h5"):
        """A name relative to the masters, and its path."""
        name = self.random.choice(["", "raw/"]) + f"p{next(self.numbers)}_{suffix}"
        (path := self.folder / "store" / name).parent.mkdir(exist_ok=True)
        return name, path

    def store(self, file, key, values, attributes, depth):
        """Returns the values that the array then has."""
        ways = [self.contiguous, self.chunked, self.chunked, self.raw]
        if depth < 2 and len(values) % 2 == 0:
            ways += [self.linked, self.blocks, self.interleaved, self.series]
        way = self.random.choice(ways)
        if way == self.linked:
            return way(file, key, values, attributes, depth)
        values = way(file, key, values, depth)
        file[key].attrs.update(attributes)
        return values

    def elsewhere(self, path, values, depth, attributes=None):
        # Names are relative to the masters' folder, so only a file there may have sources.
        depth = depth + 1 if path.parent.name == "store" else 2
        with h5py.File(path, "w") as file:
            return self.store(file, "v", values, attributes or {}, depth)

    def contiguous(self, file, key, values, depth):
        file[key] = values
        return file[key][...]

    def chunked(self, file, key, values, depth):
        chunks = tuple(self.random.randint(1, length) for length in values.shape)
        growing = {"maxshape": (None, *values.shape[1:])} if self.chance(0.3) else {}
        options = {"chunks": chunks, "fillvalue": 7, **growing, **self.random.choice(FILTERS)}
        array = file.create_dataset(key, values.shape, values.dtype, **options)
        written = len(values)
        if self.chance(0.2):
            written = self.random.randrange(0, len(values), chunks[0])
            self.case.unwritten.append(f"{len(values) - written} of its {len(values)} rows")
        array[:written] = values[:written]
        return array[...]

    def raw(self, file, key, values, depth):
        _, path = self.fresh(".bin")
        path.write_bytes(b"head" + values.tobytes())
        file.create_dataset(key, values.shape, values.dtype, external=[(path, 4, values.nbytes)])
        if self.chance(0.1):
            os.truncate(path, values.nbytes)
            self.case.causes.append(path.name)
        return values

    def linked(self, file, key, values, attributes, depth):
        name, path = self.fresh()
        values = self.elsewhere(path, values, depth, attributes)
        file[key] = h5py.ExternalLink(self.spelled(name, path), "v")
        if self.chance(0.05):
            path.unlink()
            # As a virtual source, it is named by the file that has the link.
            self.case.causes += [path.name, os.path.basename(file.filename)]
        return values

    def spelled(self, name, path):
        """HDF5 finds a file beside its master even under an absolute path that is gone."""
        moved = [f"/gone/{name}"] * ("/" not in name)
        return self.random.choice([name, name, str(path), *moved])

    def spoil(self, path, values):
        if not self.chance(0.05):
            return
        self.case.causes.append(path.name)
        fault = self.random.choice(["gone", "moved", "short", "renamed", "cut", "wider"])
        if fault == "moved" and path.parent.name == "raw":
            path.rename(path.parent.with_name(path.name + "x"))
        elif fault == "short":
            write(path, {"v": values[:-1]})
        elif fault == "renamed":
            write(path, {"w": values})
        elif fault == "cut":
            os.truncate(path, 600)
        elif fault == "wider":
            write(path, {"v": np.zeros(values.shape, "f8" if values.dtype.kind != "f" else "i8")})
        else:
            path.unlink()

    def blocks(self, file, key, values, depth):
        layout, half, held = h5py.VirtualLayout(values.shape, values.dtype), len(values) // 2, []
        for rows in (slice(half), slice(half, None)):
            name, path = self.fresh()
            held.append(self.elsewhere(path, values[rows], depth))
            source = h5py.VirtualSource(self.spelled(name, path), "v", held[-1].shape)
            layout[rows] = source if self.chance(0.5) else source[:half]
            self.spoil(path, held[-1])
        file.create_virtual_dataset(key, layout)
        return np.concatenate(held, dtype=values.dtype)

    def interleaved(self, file, key, values, depth):
        """Two writers take turns, and the array grows with them."""
        held, mappings, shape = values.copy(), [], values.shape
        for turn in (0, 1):
            name, path = self.fresh()
            held[turn::2] = self.elsewhere(path, values[turn::2], depth=2)
            there = rows_slab(shape, 0, h5s.UNLIMITED)
            mappings.append((name, "v", there, rows_slab(shape, turn, h5s.UNLIMITED, 2)))
            if not turn:  # with the other one short, the array would only end sooner
                self.spoil(path, held[turn::2])
        map_sources(file, key, shape, values.dtype, mappings, growing=True)
        return held

    def series(self, file, key, values, depth):
        name, path = self.fresh("%b.h5")
        paths = [path.with_name(path.name.replace("%b", str(n))) for n in range(len(values) // 2)]
        held = [self.elsewhere(one, values[2 * n :][:2], depth=2) for n, one in enumerate(paths)]
        shape = values.shape
        mapping = name, "v", rows_slab(shape, 0, block=2), rows_slab(shape, 0, h5s.UNLIMITED, 2, 2)
        map_sources(file, key, shape, values.dtype, [mapping], growing=True)
        self.spoil(self.random.choice(paths[:-1] or paths), held[0])
        return np.concatenate(held, dtype=values.dtype)
