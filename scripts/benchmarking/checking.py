"""Whether a contestant's batches are the plain contestant's, or else the input's."""

import functools
import hashlib
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from . import jobs, patches, sources
from .bench import Bench
from .forms import Batch
from .workloads import PATCHES_AN_EPOCH, WORKLOADS, Workload

# Of the deviation, for what depends on random draws.
_LEEWAY = 0.1


def checked(job: str) -> list[str]:
    """The contestants whose batches can be checked."""
    names = list(jobs.READS.get(job, ()))
    if job.startswith("read") and "plain" in names:
        return [name for name in names if name in jobs.ALIKE and name != "plain"]
    if job.startswith("stream"):
        return [name for name in names if name != "inflating"]
    return names if job.startswith("cut") else []


def faults(bench: Bench, job: str, contestant: str) -> Iterator[str]:
    entry = jobs.READS[job][contestant]
    workload = WORKLOADS[str(entry.options["workload"])]
    if workload.is_streamed:
        known = numbered_examples(bench.folder(workload.input))
        # The later ones are past the first pool of chunks, or in the second epoch.
        later = max(known.values()) // workload.batch_size + 2 if entry.is_ours else 2
        for batch in bench.batches(entry, [0, 1, later, later + 1]):
            yield from wrong_examples(known, batch, workload)
        return
    if not workload.box:
        expected, found = _plain_batch(bench, job), bench.first_batch(job, contestant)
        yield from differences(expected, found, workload)
        return
    # By its third epoch, the loader reads from memory if it ever does.
    later = 2 * PATCHES_AN_EPOCH // workload.batch_size if entry.is_ours else 2
    field = patches.source(bench.folder(workload.input))
    for batch in bench.batches(entry, [0, 1, later, later + 1]):
        yield from wrong_patches(field, batch, workload)


@functools.lru_cache(1)
def _plain_batch(bench: Bench, job: str) -> Batch:
    return bench.first_batch(job, "plain")


def _digest(example: Batch) -> bytes:
    """Of types, shapes and values, but not of names, which differ between formats."""
    digest = hashlib.sha256()
    for _, values in sorted(example.items()):
        digest.update(f"{values.dtype}{values.shape}".encode() + values.tobytes())
    return digest.digest()


@functools.lru_cache(1)
def numbered_examples(source: Path) -> dict[bytes, int]:
    def in_memory(path: Path) -> sources.File:
        with h5py.File(path) as file:
            return {name: values[:] for name, values in file.items()}

    examples = map(sources.example, sources.places(source, in_memory))
    return {_digest(example): number for number, example in enumerate(examples)}


def wrong_examples(known: dict[bytes, int], batch: Batch, workload: Workload) -> Iterator[str]:
    """Each must be one of the input's."""
    batch = {name: values for name, values in batch.items() if name != "patch_corner"}
    if {len(values) for values in batch.values()} != {workload.batch_size}:
        yield "another batch size"
        return
    examples = (sources.example((batch, row)) for row in range(workload.batch_size))
    numbers = np.array([known.get(_digest(example), -1) for example in examples])
    if (numbers < 0).any():
        yield "examples that the input does not hold"
    elif (np.diff(numbers) == 1).mean() > 0.5:
        yield "examples that are not shuffled"


def wrong_patches(field: np.ndarray, batch: Batch, workload: Workload) -> Iterator[str]:
    """Each must be what the input holds at its row and corner."""
    part = "past/" if workload.box[0] > 1 else ""
    starts = np.zeros((workload.batch_size, field.ndim), np.int64)
    starts[:, 0] = batch[f"{part}number"].reshape(len(starts), -1)[:, 0]
    if f"{part}patch_corner" not in batch:  # `RandomCrop` does not say where it cut
        corners = list(map(_corner_of, batch["field"], (field[row] for row in starts[:, 0])))
        batch = {**batch, "patch_corner": np.array(corners)}
    starts[:, workload.cut_axes] = batch[f"{part}patch_corner"]
    if len(np.unique(starts[:, 1:], axis=0)) <= len(starts) // 2:
        yield "corners that are not random"
    boxes = np.empty((len(starts), *workload.box), field.dtype)
    patches.cut_all(patches.sliced(field), starts, boxes)
    yield from differences(patches.as_batch(boxes, starts, workload), batch, workload)


def _corner_of(patch: np.ndarray, example: np.ndarray) -> np.ndarray:
    """Where in a volume its first line matches, or the origin if nowhere."""
    line = patch[0, 0]
    lines = sliding_window_view(example, patch.shape)[..., 0, 0, :]
    corners = np.argwhere(lines[..., 0] == line[0])
    matches = corners[(lines[tuple(corners.T)] == line).all(1)]
    return matches[0] if len(matches) else np.zeros(patch.ndim, np.int64)


def differences(ours: Batch, theirs: Batch, workload: Workload) -> Iterator[str]:
    if ours.keys() != theirs.keys():
        yield f"the features {sorted(theirs)}, not {sorted(ours)}"
        return
    for name, expected in ours.items():
        found = theirs[name]
        if (found.dtype, found.shape) != (expected.dtype, expected.shape):
            yield f"{name} as {found.dtype}{found.shape}, not {expected.dtype}{expected.shape}"
        elif not _agree(expected, found, workload):
            yield f"other values of {name}"


def _agree(expected: np.ndarray, found: np.ndarray, workload: Workload) -> bool:
    if workload.bucket:  # in any order of examples
        return sorted(map(np.ndarray.tobytes, expected[:, None])) == sorted(
            map(np.ndarray.tobytes, found[:, None])
        )
    if expected.dtype.kind != "f" or workload.box:
        return np.array_equal(expected, found)
    if workload.is_random:
        gaps = found.mean() - expected.mean(), found.std() - expected.std()
        return bool(np.abs(gaps).max() < _LEEWAY * expected.std())
    return np.allclose(expected, found, rtol=1e-6, atol=0)
