"""The `ByteStore` for shards in a bucket or on a web server."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scitfds.storage.remote import RemotePath
from scitfds.storage.stores import Identity, Ranges, cannot_open
from scitfds.support.threads import Fetchers

REQUEST_BYTES = 2 << 20
_IN_FLIGHT = 32
# Fetching so much that is not wanted costs less than another request.
_GAP_BYTES = 32 << 10


class _Run(NamedTuple):
    file: int
    start: int
    stop: int
    place: int


class RemoteStore:
    is_local, costs_requests, inner = False, True, None

    def __init__(self, files: Sequence[RemotePath]) -> None:
        self._files = files
        self.paths: Sequence[str] = list(map(str, files))
        self._fetchers = Fetchers(_IN_FLIGHT)

    def identity(self, file: int) -> Identity:
        return Identity(*self._files[file].stat())

    def read(self, file: int, start: int, stop: int) -> memoryview:
        try:
            return self._files[file].read_range(start, stop)
        except FileNotFoundError as error:
            raise cannot_open(self.paths[file], error) from None

    def fill(self, ranges: Ranges, buffer: np.ndarray, faults: np.ndarray) -> None:
        def fetch(runs: list[_Run]) -> None:
            first = runs[0].start
            content = self.read(runs[0].file, first, max(run.stop for run in runs))
            source = np.frombuffer(content, np.uint8)
            for _, start, stop, place in runs:
                buffer[place : place + stop - start] = source[start - first : stop - first]

        self._fetchers.each(fetch, _requests(ranges))

    def local(self, ranges: Ranges) -> None:
        return None

    def is_ready(self, ranges: Ranges) -> bool:
        return True  # there is nowhere to put what comes early

    def expect(self, ranges: Ranges) -> None:
        pass

    def mend(self, ranges: Ranges) -> None:
        pass


def _requests(ranges: Ranges) -> list[list[_Run]]:
    """Neighbours go together, in whatever order they were asked for. Long ranges are cut."""
    files, offsets, sizes, places = ranges
    is_first = np.ones(len(files), bool)
    is_first[1:] = (np.diff(files) != 0) | (np.diff([offsets, places]) != sizes[:-1]).any(axis=0)
    stops = (offsets + sizes)[np.roll(is_first, -1)]
    columns = files[is_first], offsets[is_first], stops, places[is_first]
    runs = sorted(
        _Run(file, at, min(at + REQUEST_BYTES, stop), place + at - start)
        for file, start, stop, place in zip(*(column.tolist() for column in columns), strict=True)
        for at in range(start, stop, REQUEST_BYTES)
    )
    requests: list[list[_Run]] = []
    for run in runs:
        last = requests[-1] if requests else None
        is_near = last and last[0].file == run.file and run.start - last[-1].stop <= _GAP_BYTES
        if last and is_near and run.stop - last[0].start <= REQUEST_BYTES:
            last.append(run)
        else:
            requests.append([run])
    return requests
