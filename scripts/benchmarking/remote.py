"""Reading from a web server, in a process without TensorFlow. Each iterable is one epoch."""

import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from obstore.store import HTTPStore

import scitfds

from . import batches

_PART_BYTES, _CONNECTIONS = 8 << 20, 16


def _cache(built: Path) -> str:
    return tempfile.mkdtemp(dir=built.parent / "caches")


def first_epoch(built: Path, workload: str, url: str, cached: bool = False) -> Iterable[object]:
    arguments = {**batches.arguments(built, workload), "epochs": 1, "drop_remainder": False}
    arguments["reshuffle_each_iteration"] = False
    next(iter(scitfds.batches(**arguments)))  # imports, and loads the compiled code

    def epoch() -> Iterator[object]:
        cache = _cache(built) if cached else None
        yield from scitfds.batches(**{**arguments, "data_dir": url}, cache_dir=cache)

    return epoch()


def download(built: Path, workload: str, url: str, in_parts: bool = False) -> Iterator[object]:
    """All shards at once, each whole or in parts, into memory."""
    store = HTTPStore.from_url(url, client_options={"allow_http": True})
    sizes = {str(path.relative_to(built)): path.stat().st_size for path in built.rglob("*tfrec*")}
    parts = [(k, at) for k, size in sizes.items() for at in range(0, size, _PART_BYTES)]
    with ThreadPoolExecutor(_CONNECTIONS) as pool:
        if in_parts:
            fetched = pool.map(
                lambda p: store.get_range(p[0], start=p[1], length=_PART_BYTES), parts
            )
        else:
            fetched = pool.map(lambda key: store.get(key).bytes(), sizes)
        yield list(fetched)


def later_epochs(built: Path, workload: str, url: str) -> Iterable[object]:
    """From a cache that is full, with no decoded copy in memory."""
    cache = _cache(built)
    arguments = {**batches.arguments(built, workload), "data_dir": url, "cache_dir": cache}
    for _ in scitfds.batches(**{**arguments, "epochs": 1}):
        pass
    return scitfds.batches(**arguments, memory_budget=batches.short_budget(built, workload))
