"""The default build flow: encode the parts, merge their order, write the shards. All resumable."""

import dataclasses
import hashlib
import inspect
import json
import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import scitfds
from scitfds.building import ordering
from scitfds.building.offsets import write_offsets
from scitfds.building.runners import Runner
from scitfds.building.shards import ShardJob, SpillDamaged, is_intact, write_shard
from scitfds.building.spill import SpillJob, spill
from scitfds.building.workspace import Workspace, atomic_path
from scitfds.errors import DatasetError, UsageError
from scitfds.formats.parts import Part, Sources
from scitfds.storage.manifest import Shard, SourceFile, Split, parse_split
from scitfds.support.console import notice, progress
from scitfds.tf import tfds_private


def plan_jobs(
    builder: Any,
    splits: Mapping[str, Sequence[Part]],
    sources: Sources,
    stats: Sequence[SourceFile],
    config: Any,
    work: Workspace,
) -> dict[str, list[SpillJob]]:
    """Names each job by a digest of all that decides its output, and drops stale work."""
    ordered = bool(builder.info.disable_shuffling or config.nondeterministic_order)
    limit = config.max_examples_per_split
    by_path = dict(zip(map(str, sources.files), stats, strict=True))
    own = {str(part.path) for parts in splits.values() for part in parts}
    # Replacing one file redoes only its parts, unless a part may read more than its own file.
    independent = builder.PARTS_READ_ONE_FILE
    common = _digest(
        scitfds.__version__,
        _code_of(builder),
        builder._options(),
        builder.info.features.to_proto().SerializeToString(deterministic=True),
        builder._shared,
        [stat for path, stat in by_path.items() if not (independent and path in own)],
        ordered,
        limit,
    )

    def job(split: str, parts: Sequence[Part]) -> SpillJob:
        files = [by_path.get(str(part.path), stats) for part in parts]
        stem = work.spill / _digest(common, split, parts, files)
        return SpillJob(parts, split, ordered, limit, stem)

    jobs = {
        split: [job(split, parts)] if limit is not None else [job(split, [p]) for p in parts]
        for split, parts in splits.items()
    }
    stems = [job.stem.name for some in jobs.values() for job in some]
    sharding = config.get_shard_config(), config.ignore_duplicates, builder.info.file_format.value
    work.keep_only(set(stems), _digest(stems, repr(sharding)))
    return jobs


def _code_of(builder: Any) -> bytes:
    try:
        return Path(inspect.getfile(type(builder))).read_bytes()
    except (OSError, TypeError):  # defined in a notebook
        return b""


def _digest(*values: Any) -> str:
    class Sink:
        write = (digest := hashlib.sha256()).update

    pickler = pickle.Pickler(Sink(), protocol=4)
    pickler.fast = True  # no memo, so equal values give equal bytes
    try:
        pickler.dump(values)
    except (pickle.PicklingError, TypeError, AttributeError, ValueError) as error:
        raise UsageError(f"Parts must be picklable ({error}). Keep them to plain data.") from None
    return Sink.digest.hexdigest()[:32]


def build_split(
    builder: Any, jobs: Sequence[SpillJob], config: Any, work: Workspace, runner: Runner
) -> Split | None:
    """Writes one split into the staged folder. None if it has no examples."""
    name = jobs[0].split
    receipt = work.receipts / f"split-{name}.json"
    split = _finished(receipt, work, runner)
    if split is None:
        try:
            split = _build(builder, jobs, config, work, runner)
        except SpillDamaged:
            notice(f"Some of the earlier work on '{name}' is unusable. Encoding it again.")
            _discard(jobs)
            try:
                split = _build(builder, jobs, config, work, runner)
            except SpillDamaged:
                cause = "files written during the build read back differently"
                raise DatasetError(work.root, cause, "Check the file system.") from None
        if split is None:
            return None
        with atomic_path(receipt) as temporary:
            temporary.write_text(json.dumps(dataclasses.asdict(split)))
    _discard(jobs)
    return split


def _discard(jobs: Sequence[SpillJob]) -> None:
    for job in jobs:
        job.index_path.unlink(missing_ok=True)
        job.data_path.unlink(missing_ok=True)


def _finished(receipt: Path, work: Workspace, runner: Runner) -> Split | None:
    try:
        split = parse_split(json.loads(receipt.read_text()))
    except (FileNotFoundError, ValueError):
        return None
    checks = [(work.staged / shard.name, shard) for shard in split.shards]
    return split if all(list(runner.map(_check_shard, checks))) else None


def _check_shard(_: Any, job: tuple[Path, Shard]) -> bool:
    return is_intact(*job)


def _build(
    builder: Any, jobs: Sequence[SpillJob], config: Any, work: Workspace, runner: Runner
) -> Split | None:
    name = jobs[0].split
    _spill_all(jobs, runner)
    order = ordering.merge(jobs, work.receipts / f"{name}.order", config.ignore_duplicates)
    if not order.num_examples:
        return None
    if (config.num_shards or 0) > order.num_examples:
        raise UsageError(
            f"Split '{name}' has {order.num_examples} examples, too few for "
            f"--num_shards {config.num_shards}. Ask for fewer shards."
        )
    shards = _write_shards(builder, jobs, order, config, work, runner)
    offsets = None
    if builder.info.file_format.value == "tfrecord":
        entries = ordering.read_entries(order.path, 0, order.num_examples, ordering.SORT_ENTRIES)
        offsets = write_offsets(work.staged, name, order.num_examples, (e["size"] for e in entries))
    counted = ((job.parts[0], job.count()) for job in jobs)
    return Split(shards, order.num_bytes, offsets, file_starts(counted) if jobs[0].ordered else [])


def file_starts(counted_parts: Any) -> list[int]:
    starts, row, previous = [], 0, None
    for part, count in counted_parts:
        if count and row and str(part.path) != previous:
            starts.append(row)
        if count:
            row, previous = row + count, str(part.path)
    return starts


def _spill_all(jobs: Sequence[SpillJob], runner: Runner) -> None:
    counts = [job.parts[0].expected_examples if job.limit is None else None for job in jobs]
    counted = None not in counts
    for job, count in zip(jobs, counts, strict=True):
        if count is not None and job.index_path.exists() and job.count() != count:
            _discard([job])
    todo = [job for job in jobs if not job.index_path.exists()]
    if counted:
        total = sum(count or 0 for count in counts)
        done = total - sum(job.parts[0].expected_examples or 0 for job in todo)
    else:
        total, done = len(jobs), len(jobs) - len(todo)
    unit = "examples" if counted else "parts"
    with progress(f"Reading {jobs[0].split}", total, unit, done) as bar:
        for count in runner.map(spill, todo):
            bar.update(count if counted else 1)


def _write_shards(
    builder: Any,
    spills: Sequence[SpillJob],
    order: ordering.Order,
    config: Any,
    work: Workspace,
    runner: Runner,
) -> list[Shard]:
    name = spills[0].split
    spill_names = work.receipts / f"{name}.spills"
    spill_names.write_text(json.dumps([str(job.data_path) for job in spills]))
    ends = tfds_private.shard_ends(config, order.num_examples, order.num_bytes)
    files = tfds_private.filename_template(builder, name).sharded_filenames(len(ends))
    jobs = [
        ShardJob(
            order.path,
            start,
            stop,
            spill_names,
            work.staged / file,
            work.receipts / f"{file}.json",
            order.num_bytes,
            shuffled=not spills[0].ordered,
        )
        for start, stop, file in zip([0, *ends[:-1]], ends, files, strict=True)
    ]
    written = {}
    with progress(f"Writing {name}", order.num_examples, "examples") as bar:
        for shard in runner.map(write_shard, jobs):
            written[shard.name] = shard
            bar.update(shard.num_examples)
    return [written[file] for file in files]
