"""`scitfds.data_source`, and the copy of a dataset that the plain contestant reads."""

import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import cast

import numpy as np

import scitfds
from scitfds.loading.random_access import DataSource

from . import batches, plain
from .forms import Batch, Picked
from .workloads import WORKLOADS


class Examples(Picked):
    def __init__(self, examples: Sequence[Batch], ragged: Sequence[str]) -> None:
        self._examples, self.names, self.ragged = examples, examples[0], ragged

    def each(self, name: str) -> Sequence[np.ndarray]:
        return [example[name] for example in self._examples]

    def stacked(self, name: str) -> np.ndarray:
        each = self.each(name)
        return np.array(each, object if isinstance(each[0], bytes) else None)


def _source(built: Path, workload: str) -> DataSource:
    return scitfds.data_source(batches.name_of(WORKLOADS[workload].input), data_dir=built)


def read(built: Path, arrays: Path, workload: str, shuffle: bool = True) -> Iterator[Batch]:
    """As under a `DataLoader` without workers, with the plain contestant's code to collate."""
    source, ragged = _source(built, workload), list(plain.Columns.load(arrays).offsets)
    form, rng = WORKLOADS[workload].form, np.random.default_rng(1)
    for rows in plain.order(arrays, len(source), workload, shuffle):
        yield form(Examples(cast(list[Batch], source.__getitems__(rows.tolist())), ragged), rng)


def items(built: Path, workload: str, together: bool = False) -> Iterator[object]:
    source = _source(built, workload)
    for rows in plain.single_rows(built, len(source), workload):
        yield source.__getitems__(rows) if together else [source[row] for row in rows]


def save_arrays(built: Path, source: Path, out: Path, name: str) -> int:
    """In the dataset's order, so that batches can be compared. What is compressed stays so."""
    dataset = batches.name_of(name)
    count = len(scitfds.data_source(dataset, data_dir=built))
    features = {"photos": ["label", "filename"], "pngs": ["label"]}.get(name)
    whole = scitfds.batches(
        dataset, data_dir=built, batch_size=count, features=features, origin=name == "photos"
    )
    columns = cast(dict[str, np.ndarray], next(iter(whole)))
    packed: dict[str, list[bytes]] = {}
    if name == "photos":
        packed["image"] = [(source / x.decode()).read_bytes() for x in columns.pop("origin_file")]
        del columns["origin_row"]
    if name == "pngs":
        packed["image"] = [(source / f"{n}.png").read_bytes() for n in columns["label"]]
    if name == "spectra":
        packed["counts"] = [zlib.compress(row.tobytes(), 1) for row in columns["counts"]]
    encoded = {k: [np.frombuffer(one, np.uint8) for one in v] for k, v in packed.items()}
    for feature in columns.keys() | encoded.keys():
        plain.save(out, feature, encoded.get(feature) or columns[feature])
    return count
