"""Examining every encoded image before the build, on all cores.

Parts cannot report back, and the manifest must list what is skipped. So this pass decides.
"""

import collections
import dataclasses
import itertools
import warnings
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import xxhash

from scitfds.errors import SourceError
from scitfds.support.console import notice, progress, warn
from scitfds.support.machine import usable_cores
from scitfds.support.types import Json

from . import containers, images
from .config import Config
from .containers import ImageBatch, printable
from .images import Trait, UnusableImage

_MAX_THREADS = 16
_MAX_LISTED = 1000
_SAMPLED_BYTES = 4096
_SKIP_THEM = (
    "Fix or remove it, or skip such images with "
    """--config '{"name": "lenient", "skip_corrupt": true}'."""
)
_USE_THE_FIRST = (
    "Save each frame as an image, or use only the first with "
    """--config '{"name": "stills", "first_frame": true}'."""
)
_CHOOSE_A_DEPTH = (
    """Load all as uint16 with --config '{"name": "deep", "bit_depth": 16}', """
    "or only their upper 8 bits with a bit_depth of 8."
)


@dataclasses.dataclass(frozen=True)
class Examined:
    """The usable images of a batch."""

    batch: ImageBatch
    traits: np.ndarray
    fingerprints: np.ndarray  # of base name and content, to notice an archive beside its copy


class Findings:
    """What examining `batches` finds."""

    def __init__(self, batches: Iterable[ImageBatch], total_bytes: int, config: Config) -> None:
        self.usable: list[Examined] = []
        self.skipped: dict[str, str] = {}  # the cause by name
        total, done = total_bytes >> 20, 0
        with warnings.catch_warnings(), progress("Checking images", total, "MiB") as bar:
            warnings.filterwarnings("ignore", module="PIL")  # on size and EXIF, which are handled
            for examined, skipped in _in_parallel(batches, config):
                self.skipped.update(skipped)
                if len(examined.traits):
                    self.usable.append(examined)
                    done += int(examined.batch.places[:, 1].sum())
                    bar.update(min(done >> 20, total) - bar.n)
            bar.update(total - bar.n)

    def count(self, trait: Trait = Trait.PLAIN) -> int:
        return sum(int(np.sum(e.traits & int(trait) == int(trait))) for e in self.usable)

    def names_with(self, trait: Trait) -> Iterator[str]:
        for examined in self.usable:
            if (marked := examined.traits & int(trait)).any():
                yield from map(printable, itertools.compress(examined.batch.names, marked))


def _in_parallel(
    batches: Iterable[ImageBatch], config: Config
) -> Iterator[tuple[Examined, dict[str, str]]]:
    """In order, and with few batches in memory."""
    threads = min(usable_cores(), _MAX_THREADS)
    pool = ThreadPoolExecutor(threads)
    running: collections.deque[Future] = collections.deque()
    try:
        for batch in batches:
            running.append(pool.submit(_examine_batch, batch, config))
            if len(running) > threads + 1:
                yield running.popleft().result()
        yield from (future.result() for future in running)
    finally:
        pool.shutdown(cancel_futures=True)


def _examine_batch(batch: ImageBatch, config: Config) -> tuple[Examined, dict[str, str]]:
    kept, skipped = [], {}
    contents = batch.contents or [*containers.read([batch])]  # at once, for fewer GIL changes
    for row, (name, content) in enumerate(zip(batch.names, contents, strict=True)):
        try:
            if isinstance(content, UnusableImage):
                raise content
            traits = images.examine(content, config.apply_exif)
            ends = content[:_SAMPLED_BYTES], content[-_SAMPLED_BYTES:]
            kept.append((row, traits, fingerprint(name.rsplit("/", 1)[-1], *ends)))
        except UnusableImage as error:
            shown = printable(batch.shown(name))
            if not config.skip_corrupt:
                raise SourceError(shown, str(error), _SKIP_THEM) from error
            skipped[shown] = str(error)
    rows, found, fingerprints = np.array(kept, np.int64).reshape(-1, 3).T
    return Examined(batch.take(rows), found.astype(np.uint8), fingerprints.copy()), skipped


def fingerprint(name: str, *contents: bytes) -> int:
    digest = xxhash.xxh3_64_digest(b"\0".join([printable(name).encode(), *contents]))
    return int.from_bytes(digest, "little", signed=True)


def chosen_depth(found: Findings, config: Config, root: Path) -> int:
    """Refuses to lose bits or frames unasked."""

    def refusal(trait: Trait, fault: str, remedy: str) -> SourceError:
        names = list(itertools.islice(found.names_with(trait), 4))
        return SourceError(root, f"{counted(names, found.count(trait))} {fault}", remedy)

    if found.count(Trait.SEVERAL_FRAMES) and not config.first_frame:
        raise refusal(Trait.SEVERAL_FRAMES, "have several frames", _USE_THE_FIRST)
    deep = found.count(Trait.SIXTEEN_BIT)
    if 0 < deep < found.count() and not config.bit_depth:
        raise refusal(Trait.SIXTEEN_BIT, "have 16 bits, and the others 8", _CHOOSE_A_DEPTH)
    return config.bit_depth or (16 if deep else 8)


def report(found: Findings, bit_depth: int) -> dict[str, Json]:
    """Tells the user what became of unusual images. Returns the same for the manifest."""
    fates = [
        ("cmyk", Trait.CMYK, "are CMYK, and are stored as RGB PNG"),
        ("exif_rotated", Trait.ROTATED, "are turned upright by EXIF, and stored as PNG"),
        ("other_format", Trait.OTHER_FORMAT, "are neither JPEG nor PNG, and become PNG"),
        ("alpha_dropped", Trait.ALPHA, "have transparency, which loading leaves out"),
        ("first_frame_only", Trait.SEVERAL_FRAMES, "have several frames; the first is used"),
    ]
    if bit_depth == 8:
        fates.append(
            ("reduced_to_8_bit", Trait.SIXTEEN_BIT, "have 16 bits, and load as their upper 8")
        )
    notes: dict[str, Json] = {}
    for key, trait, fate in fates:
        if names := list(itertools.islice(found.names_with(trait), _MAX_LISTED)):
            count = found.count(trait)
            notice(f"{counted(names, count)} {fate}.")
            notes[key] = {"count": count, "files": names}
    if found.skipped:
        warn(f"Skipped {counted(list(found.skipped))}. The manifest lists them.")
        notes["skipped"] = found.skipped
    return notes


def counted(names: list[str], count: int = 0) -> str:
    return f"{count or len(names):,} of the images ({some(names, 3)})"


def some(names: list[str], shown: int) -> str:
    return ", ".join([*map(repr, names[:shown]), *(["..."] if len(names) > shown else [])])
