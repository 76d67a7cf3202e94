"""The sources that give another's examples with more in them, or in another form."""

from collections.abc import Sequence

import numpy as np

from scitfds.loading.order.windows import WindowIndex
from scitfds.loading.sources.base import BatchSource, Read, Regions, RunSource, cut_to, no_examples
from scitfds.loading.sources.stacking import Stack
from scitfds.storage.origins import ORIGINS
from scitfds.support import ragged
from scitfds.support.buffers import BatchBuffers


class Origins:
    """Where in the source files each example came from."""

    def __init__(self, names: Sequence[str], files: np.ndarray, rows: np.ndarray) -> None:
        self._names = np.array([name.encode(errors="surrogateescape") for name in names], object)
        self._files, self._rows = files, rows

    def read(self, examples: np.ndarray) -> dict[str, np.ndarray]:
        found = self._names[self._files[examples]], self._rows[examples].astype(np.int64)
        return {feature.name: values for feature, values in zip(ORIGINS, found, strict=True)}


class _Wrapper:
    def __init__(self, source: BatchSource) -> None:
        self._source, self._buffers = source, BatchBuffers()
        self.example_bytes, self.varying_bytes = source.example_bytes, source.varying_bytes

    @property
    def call_bytes(self) -> int:
        return self._source.call_bytes

    def __len__(self) -> int:
        return len(self._source)


class Traced(_Wrapper):
    """With origins as two more features."""

    def __init__(self, source: BatchSource, origins: Origins) -> None:
        super().__init__(source)
        self._origins, self.example_bytes = origins, source.example_bytes + 16

    def read(self, examples: np.ndarray, regions: Regions | None = None) -> Read:
        return {**self._source.read(examples, regions), **self._origins.read(examples)}


class Stacked(_Wrapper):
    """With some features joined. Only those that are `kept` also come on their own."""

    def __init__(self, source: BatchSource, stacks: Sequence[Stack], kept: Sequence[str]) -> None:
        super().__init__(source)
        self._stacks, self._kept = stacks, kept
        self.varying_bytes *= 1 + 8 * len(stacks)  # a byte may become a float64

    def read(self, examples: np.ndarray, regions: Regions | None = None) -> Read:
        read = self._source.read(examples)
        joined = {stack.name: stack.of(read, self._buffers) for stack in self._stacks}
        return cut_to(regions, {name: read[name] for name in self._kept} | joined, self._buffers)


class Windowed(_Wrapper):
    """Each example is a run of another source's, along a new first axis."""

    def __init__(self, source: BatchSource, index: WindowIndex) -> None:
        super().__init__(source)
        self._index, self.example_bytes = index, source.example_bytes * index.length
        self._runs = source if isinstance(source, RunSource) else None
        self._along_time = dict.fromkeys(no_examples(source), (0,))

    def __len__(self) -> int:
        return len(self._index)

    def read(self, examples: np.ndarray, regions: Regions | None = None) -> Read:
        starts, length = self._index.starts(examples), self._index.length
        if regions is not None and regions.axes == self._along_time:  # so other rows are not read
            starts, (length,), regions = starts + regions.corners[:, 0], regions.shape, None
        if not (windows := self._runs and self._runs.read_runs(starts, length)):
            rows = self._source.read((starts[:, None] + np.arange(length)).reshape(-1))
            windows = {name: ragged.grouped(values, length) for name, values in rows.items()}
        return cut_to(regions, windows, self._buffers)
