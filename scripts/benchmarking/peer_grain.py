"""Grain on an uncompressed ArrayRecord file, whose records are raw bytes with no protobuf."""

import json
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import grain
import numpy as np
from absl import flags
from array_record.python.array_record_module import ArrayRecordWriter

from . import files, plain
from .forms import Batch, Picked
from .workloads import WORKLOADS

_NAME, _LAYOUT = "examples.array_record", "layout.json"
# Of a larger input it gets only the first examples, to spare the disk.
_MOST_BYTES = 256 << 20
_LARGE_BYTES = 1 << 10


class Layout:
    """A record is a head, with the small features and the others' lengths, and then those."""

    def __init__(self, folder: Path) -> None:
        fields = json.loads((folder / _LAYOUT).read_text())
        self.ragged = [name for name, (_, _, is_ragged) in fields.items() if is_ragged]
        self.kinds = {k: np.dtype((dtype, tuple(shape))) for k, (dtype, shape, _) in fields.items()}
        large = [k for k, kind in self.kinds.items() if kind.itemsize > _LARGE_BYTES]
        self.tails = [name for name in fields if name in self.ragged or name in large]
        self.head = np.dtype([(k, "i8" if k in self.tails else v) for k, v in self.kinds.items()])

    def record(self, example: Batch) -> bytes:
        tails = {name: example[name].tobytes() for name in self.tails}
        lengths = {name: len(tail) // self.kinds[name].itemsize for name, tail in tails.items()}
        head = np.array(tuple(lengths.get(k, example[k]) for k in self.kinds), self.head)
        return b"".join([head.tobytes(), *tails.values()])

    def example(self, record: bytes) -> Batch:
        head, at = np.frombuffer(record, self.head, 1)[0], self.head.itemsize
        example = {name: head[name] for name in self.kinds}
        for name in self.tails:
            values = np.frombuffer(record, self.kinds[name], example[name], at)
            example[name], at = values if name in self.ragged else values[0], at + values.nbytes
        return example


class Records(Picked):
    def __init__(self, layout: Layout, records: Sequence[bytes]) -> None:
        self._kinds, self._records, size = layout.kinds, records, layout.head.itemsize
        self._heads = np.frombuffer(b"".join([record[:size] for record in records]), layout.head)
        self.names, self.ragged = layout.kinds, layout.ragged
        self._spans, starts = {}, np.full(len(records), size)
        for name in layout.tails:
            stops = starts + self._heads[name] * self._kinds[name].itemsize
            self._spans[name], starts = (starts, stops), stops

    def each(self, name: str) -> Sequence[np.ndarray]:
        places = zip(
            self._records, self._heads[name].tolist(), self._spans[name][0].tolist(), strict=True
        )
        each = [np.frombuffer(record, self._kinds[name], n, at) for record, n, at in places]
        return each if name in self.ragged else [one[0] for one in each]

    def stacked(self, name: str) -> np.ndarray:
        if name in self._spans:
            return np.stack(self.each(name))
        return plain.as_objects(self._heads[name].copy())

    def flat(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        spans = zip(self._records, *(ends.tolist() for ends in self._spans[name]), strict=True)
        joined = bytearray().join([record[start:stop] for record, start, stop in spans])
        return np.frombuffer(joined, self._kinds[name]), self._heads[name]

    def padded(self, name: str, to: int | None) -> tuple[np.ndarray, np.ndarray]:
        if self._kinds[name].shape:
            return super().padded(name, to)
        values, lengths = self.flat(name)
        mask = np.arange(to or lengths.max()) < lengths[:, None]
        out = np.zeros(mask.shape, values.dtype)
        out[mask] = values
        return out, lengths


def build(arrays: Path, out: Path, layout: str = "") -> int:
    columns = plain.Columns.load(arrays, layout)
    fields = {
        k: (
            (x.astype("S") if x.dtype.hasobject else x).dtype.str,
            x.shape[1:],
            k in columns.offsets,
        )
        for k, x in columns.values.items()
    }
    (out / _LAYOUT).write_text(json.dumps(fields))
    for path in arrays.glob(f"*{plain.OFFSETS}.npy"):  # for buckets
        shutil.copy(path, out)
    encode, left = Layout(out).record, _MOST_BYTES
    writer = ArrayRecordWriter(str(out / _NAME), "group_size:1,uncompressed")
    for row in range(len(columns)):
        writer.write(record := encode(columns.example(row)))
        if (left := left - len(record)) < 0:
            break
    writer.close()
    return row + 1


def _source(built: Path) -> grain.sources.ArrayRecordDataSource:
    options = {"index_storage_option": "in_memory", "max_parallelism": "0"}
    return grain.sources.ArrayRecordDataSource(str(built / _NAME), options)


def read(built: Path, workload: str, shuffle: bool = True, workers: str = "") -> Iterable[Batch]:
    """Each element is a whole batch, which is quicker than Grain's `shuffle` and `batch`."""
    source, layout, job = _source(built), Layout(built), WORKLOADS[workload]
    order = plain.order(built, len(source), workload, shuffle)
    steps = [next(order).tolist() for _ in range(len(source) // job.batch_size)]
    rng = np.random.default_rng(1)

    def batch(rows: list[int]) -> Batch:
        records = [source[row] for row in rows]  # quicker than its `__getitems__`
        return job.form(Records(layout, records), rng)

    threads = files.THREADS if workers == "threads" else 0
    batches = grain.MapDataset.source(steps).repeat().map(batch)
    iterable = batches.to_iter_dataset(grain.ReadOptions(threads, 2 * threads))
    if workers != "processes":
        return iterable
    flags.FLAGS.mark_as_parsed()
    return iterable.mp_prefetch(grain.MultiprocessingOptions(files.THREADS, 4))


def items(built: Path, workload: str) -> Iterator[list[Batch]]:
    source, layout = _source(built), Layout(built)
    for rows in plain.single_rows(built, len(source), workload):
        yield [layout.example(source[row]) for row in rows]
