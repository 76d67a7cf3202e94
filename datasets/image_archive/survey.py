"""Examining every encoded image before the build, on all cores.

Parts cannot report back, and the manifest must list what is skipped. So this pass decides.
"""

import collections
import concurrent.futures
import dataclasses
import hashlib
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from scitfds.datasets.image_archive import image_batches, images
from scitfds.datasets.image_archive.image_batches import Batch, Content, Found
from scitfds.datasets.image_archive.image_folders import printable
from scitfds.datasets.image_archive.images import Trait, UnusableImage
from scitfds.errors import SourceError
from scitfds.support.console import notice, progress, warn
from scitfds.support.machine import usable_cores

_MAX_THREADS = 16
_MAX_LISTED = 1000
_SAMPLED_BYTES = 4096
_SKIP_THEM = (
    "Fix or remove it, or skip such images with "
    """--config '{"name": "lenient", "skip_corrupt": true}'."""
)


@dataclasses.dataclass(frozen=True)
class Examined:
    """The usable images of a batch."""

    batch: Batch
    traits: np.ndarray
    fingerprints: np.ndarray  # of base name and content, to notice an archive beside its copy


@dataclasses.dataclass(frozen=True)
class Survey:
    batches: list[Examined]
    skipped: dict[str, str]  # the cause by name

    def count(self, trait: Trait = Trait.PLAIN) -> int:
        return sum(int(np.sum(e.traits & int(trait) == int(trait))) for e in self.batches)

    def having(self, trait: Trait) -> dict[str, Any]:
        names: list[str] = []
        for examined in self.batches:
            rows = np.flatnonzero(examined.traits & int(trait))[: _MAX_LISTED - len(names)]
            names += map(examined.batch.names.__getitem__, rows) if rows.size else ()
        return {"count": self.count(trait), "files": list(map(printable, names))}


def examine_all(found: Iterable[Found], total_bytes: int, config: Any) -> Survey:
    survey = Survey([], {})
    total = total_bytes >> 20
    with (
        warnings.catch_warnings(),
        progress("Checking images", total, "MiB", shown=total > 0) as bar,
    ):
        warnings.filterwarnings("ignore", module="PIL")  # on size and EXIF, which are handled
        done = 0
        for examined, skipped in _in_parallel(found, config):
            survey.skipped.update(skipped)
            if examined:
                survey.batches.append(examined)
                done += int(examined.batch.places[:, 1].sum())
                bar.update(min(done >> 20, total) - bar.n)
        bar.update(total - bar.n)
    return survey


def _in_parallel(
    found: Iterable[Found], config: Any
) -> Iterator[tuple[Examined | None, dict[str, str]]]:
    """In order, and with few batches in memory."""
    threads = min(usable_cores(), _MAX_THREADS)
    pool = concurrent.futures.ThreadPoolExecutor(threads)
    running: collections.deque[concurrent.futures.Future] = collections.deque()
    try:
        for one in found:
            running.append(pool.submit(_examine_batch, one, config))
            if len(running) > threads + 1:
                yield running.popleft().result()
        yield from (future.result() for future in running)
    finally:
        pool.shutdown(cancel_futures=True)


def _examine_batch(found: Found, config: Any) -> tuple[Examined | None, dict[str, str]]:
    batch, kept, skipped = found.batch, [], {}
    contents = found.contents or image_batches.read([batch])
    for row, (name, content) in enumerate(zip(batch.names, contents, strict=True)):
        try:
            kept.append((row, *_examine(name, content, config.apply_exif)))
        except UnusableImage as error:
            shown = printable(batch.shown(name))
            if not config.skip_corrupt:
                raise SourceError(shown, str(error), _SKIP_THEM) from None
            skipped[shown] = str(error)
    if not kept:
        return None, skipped
    rows, traits, fingerprints = np.array(kept, np.int64).T
    return Examined(batch.take(rows), traits.astype(np.uint8), fingerprints.copy()), skipped


def _examine(name: str, content: Content, apply_exif: bool) -> tuple[int, int]:
    if isinstance(content, UnusableImage):
        raise content
    traits = images.examine(content, apply_exif)
    if not traits & images.NEEDS_CONVERSION:
        _check_tensorflow_decodes(content)
    ends = content[:_SAMPLED_BYTES], content[-_SAMPLED_BYTES:]
    return traits, fingerprint(name.rsplit("/", 1)[-1], *ends)


def fingerprint(name: str, *contents: bytes) -> int:
    digest = hashlib.blake2b(b"\0".join([printable(name).encode(), *contents]), digest_size=8)
    return int.from_bytes(digest.digest(), "little", signed=True)


def _check_tensorflow_decodes(data: bytes) -> None:
    """Pillow forgives damage that TensorFlow does not, and it is TensorFlow that will read."""
    import tensorflow as tf

    try:
        with tf.init_scope(), tf.device("CPU"):
            if images.is_jpeg(data):
                tf.io.decode_jpeg(data, channels=3, ratio=8)
            else:
                tf.io.decode_png(data, channels=3)
    except tf.errors.OpError:
        raise UnusableImage("the image is corrupt: TensorFlow cannot decode it") from None


def report(survey: Survey, bit_depth: int) -> dict[str, Any]:
    """Tells the user what became of unusual images. Returns the same for the manifest."""
    eight = (
        "have 16 bits, and load as their upper 8. "
        """To keep all, build with --config '{"name": "deep", "bit_depth": 16}'"""
    )
    findings = [
        ("cmyk", Trait.CMYK, notice, "are CMYK, and are stored as RGB PNG"),
        ("exif_rotated", Trait.ROTATED, notice, "are turned upright by EXIF, and stored as PNG"),
        ("other_format", Trait.OTHER_FORMAT, notice, "are neither JPEG nor PNG, and become PNG"),
        ("alpha_dropped", Trait.ALPHA, notice, "have transparency, which loading leaves out"),
        ("first_frame_only", Trait.SEVERAL_FRAMES, warn, "have several frames; the first is used"),
        *[("reduced_to_8_bit", Trait.SIXTEEN_BIT, warn, eight)] * (bit_depth == 8),
    ]
    notes: dict[str, Any] = {}
    for key, trait, tell, fate in findings:
        if (found := survey.having(trait))["count"]:
            tell(f"{found['count']:,} of the images ({some(found['files'])}) {fate}.")
            notes[key] = found
    if survey.skipped:
        names = list(survey.skipped)
        warn(f"Skipped {len(names):,} of the images ({some(names)}). The manifest lists them.")
        notes["skipped"] = survey.skipped
    return notes


def some(names: list[str], shown: int = 3) -> str:
    return ", ".join([*map(repr, names[:shown]), *["..."] * (len(names) > shown)])
