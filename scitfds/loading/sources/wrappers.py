"""The sources that give another's examples with more in them, or in another form."""

from collections.abc import Sequence

import numpy as np

from scitfds.loading.order.windows import WindowIndex
from scitfds.loading.sources.base import MOST_CALL_BYTES, BatchSource, Read, Regions, RunSource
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
        self.call_bytes = source.call_bytes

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
    """With some features joined. Only those that are `kept` also come on their own.

    Regions are those of the members.
    """

    def __init__(self, source: BatchSource, stacks: Sequence[Stack], kept: Sequence[str]) -> None:
        super().__init__(source)
        self._stacks, self._kept = stacks, kept
        self.varying_bytes *= 1 + 8 * len(stacks)  # a byte may become a float64

    def read(self, examples: np.ndarray, regions: Regions | None = None) -> Read:
        read = self._source.read(examples, regions)
        joined = {stack.name: stack.of(read, self._buffers) for stack in self._stacks}
        return {name: read[name] for name in self._kept} | joined


class Windowed(_Wrapper):
    """Each example is some rows of another source, along a new first axis, and cut alike."""

    def __init__(self, source: BatchSource, index: WindowIndex, part: slice = slice(None)) -> None:
        super().__init__(source)
        self._index, self._offsets = index, index.offsets[part]
        self.example_bytes = source.example_bytes * index.length
        is_run = len(self._offsets) and (np.diff(self._offsets) == 1).all()
        self._runs = source if is_run and isinstance(source, RunSource) else None

    def __len__(self) -> int:
        return len(self._index)

    def read(self, examples: np.ndarray, regions: Regions | None = None) -> Read:
        starts, length = self._index.starts(examples), len(self._offsets)
        if regions:
            regions = {
                k: x._replace(corners=x.corners.repeat(length, 0)) for k, x in regions.items()
            }
        elif self._runs and (windows := self._runs.read_runs(starts + self._offsets[0], length)):
            return windows
        rows = self._source.read((starts[:, None] + self._offsets).reshape(-1), regions)
        return {name: ragged.grouped(values, len(starts), length) for name, values in rows.items()}


class Joined:
    """The features of several sources of the same examples."""

    def __init__(self, sources: Sequence[BatchSource], cut_bytes: int | None = None) -> None:
        """`cut_bytes` are those of an example, if regions of it are read."""
        self._sources, whole = sources, sum(source.example_bytes for source in sources)
        self.example_bytes = max(1, whole if cut_bytes is None else cut_bytes)
        self.varying_bytes = sum(source.varying_bytes for source in sources)
        # A call asks no source for more examples than it would like.
        examples = min(source.call_bytes / source.example_bytes for source in sources)
        self.call_bytes = min(MOST_CALL_BYTES, int(examples * self.example_bytes))

    def __len__(self) -> int:
        return len(self._sources[0])

    def read(self, examples: np.ndarray, regions: Regions | None = None) -> Read:
        return {k: v for one in self._sources for k, v in one.read(examples, regions).items()}
