"""The default build flow: encode the parts, merge their order, write the shards. All resumable."""

import dataclasses
import functools
import hashlib
import itertools
import json
import pickle
import types
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow_datasets as tfds

from scitfds.building import disk, ordering, shards
from scitfds.building.buildable import Buildable
from scitfds.building.code import code_digest
from scitfds.building.origins import part_counts, write_origins
from scitfds.building.runners import TaskRunner
from scitfds.building.spill import SpillJob, spill
from scitfds.building.workspace import Workspace, read_receipt, write_receipt
from scitfds.errors import DatasetError, UsageError
from scitfds.formats.parts import Part, Sources
from scitfds.storage.checksums import is_sound
from scitfds.storage.manifest import ManifestSplit, Shard, SourceFile, parse_split
from scitfds.storage.offsets import write_offsets
from scitfds.support.console import notice, progress
from scitfds.tf import tfds_private


def plan_jobs(
    builder: Buildable,
    splits: Mapping[str, Sequence[Part]],
    sources: Sources,
    stats: Sequence[SourceFile],
    config: tfds.download.DownloadConfig,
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
        code_digest(type(builder)),
        builder._options(),
        builder.info.features.to_proto().SerializeToString(deterministic=True),
        builder._shared,
        [stat for path, stat in by_path.items() if not (independent and path in own)],
        ordered,
        limit,
    )

    is_large = disk.crowds_the_cache(sum(stat.size for stat in stats))

    def job(split: str, parts: Sequence[Part]) -> SpillJob:
        files = [by_path.get(str(part.path), stats) for part in parts]
        data = work.spill / f"{_digest(common, split, parts, files)}.data"
        once = is_large and split == [*splits][-1]  # splits may share rows
        return SpillJob(parts, split, ordered, limit, data, data.with_suffix(".index"), once)

    jobs = {
        split: [job(split, parts)] if limit is not None else [job(split, [p]) for p in parts]
        for split, parts in splits.items()
    }
    stems = [job.data_path.stem for some in jobs.values() for job in some]
    sharding = config.get_shard_config(), config.ignore_duplicates, builder.info.file_format.value
    work.keep_only(set(stems), _digest(stems, repr(sharding)))
    return jobs


class _Pickler(pickle.Pickler):
    def persistent_id(self, value: object) -> list[str] | None:
        # A set's order differs between processes, and `fast` fails from the 50th frozenset on.
        return sorted(map(_digest, value)) if isinstance(value, set | frozenset) else None


def _digest(*values: object) -> str:
    digest = hashlib.sha256()
    pickler = _Pickler(types.SimpleNamespace(write=digest.update), protocol=4)
    pickler.fast = True  # no memo, so equal values give equal bytes
    try:
        pickler.dump(values)
    except (pickle.PicklingError, TypeError, AttributeError, ValueError) as error:
        raise UsageError(f"Parts must be picklable ({error}). Keep them to plain data.") from error
    return digest.hexdigest()[:32]


@dataclasses.dataclass(frozen=True)
class SplitWriter:
    builder: Buildable
    name: str
    jobs: Sequence[SpillJob]
    config: tfds.download.DownloadConfig
    work: Workspace
    run: TaskRunner
    sources: Sources

    def write(self) -> ManifestSplit | None:
        """Writes the split into the staged folder. None if it has no examples."""
        receipt = self.work.receipts / f"split-{self.name}.json"
        split = read_receipt(receipt, parse_split)
        if split is None or not self._is_intact(split):
            if (split := self._build_or_mend()) is None:
                return None
            write_receipt(receipt, split)
        for job in self.jobs:
            job.discard()
        return split

    @property
    def _is_tfrecord(self) -> bool:
        return self.builder.info.file_format.value == "tfrecord"

    def _sums(self, shard: str) -> Path:
        return self.work.receipts / f"{shard}.sums"

    def _is_intact(self, split: ManifestSplit) -> bool:
        staged, intact = self.work.staged, list[int]()
        checks = [functools.partial(shards.is_intact, staged / s.name, s) for s in split.shards]
        self.run(checks, intact.append)
        are_summed = bool(split.checksums) and is_sound(staged / str(split.checksums), split.shards)
        return all(intact) and (are_summed or not self._is_tfrecord)

    def _build_or_mend(self, last_try: bool = False) -> ManifestSplit | None:
        try:
            return self._build()
        except shards.SpillDamaged as error:
            if last_try:
                cause = "files written during the build read back differently"
                raise DatasetError(self.work.root, cause, "Check the file system.") from error
        notice(f"Some of the earlier work on '{self.name}' is unusable. Encoding it again.")
        for job in self.jobs:
            job.discard()
        return self._build_or_mend(last_try=True)

    def _build(self) -> ManifestSplit | None:
        self._spill()
        path = self.work.receipts / f"{self.name}.order"
        order = ordering.merge(self.jobs, path, self.config.ignore_duplicates)
        if not order.num_examples:
            return None
        if (self.config.num_shards or 0) > order.num_examples:
            raise UsageError(
                f"Split '{self.name}' has {order.num_examples} examples, too few for "
                f"--num_shards {self.config.num_shards}. Ask for fewer shards."
            )
        written, offsets, checksums = self._write_shards(order), None, None
        if self._is_tfrecord:
            entries = ordering.read_entries(path, 0, order.num_examples, ordering.SORT_ENTRIES)
            sizes = (some["size"] for some in entries)
            offsets = write_offsets(self.work.staged, self.name, order.num_examples, sizes)
            checksums = shards.gather_checksums(self.work.staged, self.name, written, self._sums)
        self._write_origins(order)
        starts = shards.file_starts((job.parts[0], job.count()) for job in self.jobs if job.ordered)
        return ManifestSplit(written, order.num_bytes, offsets, starts, checksums)

    def _write_origins(self, order: ordering.Order) -> None:
        parts = [part for job in self.jobs for part in job.parts]
        sizes = [job.count() for job in self.jobs]
        counts = part_counts(parts, sizes, self.config.max_examples_per_split)
        if counts is not None:
            firsts = np.cumsum([0, *sizes])
            entries = ordering.read_entries(
                order.path, 0, order.num_examples, ordering.SORT_ENTRIES
            )
            stored = order.num_examples, (firsts[some["job"]] + some["turn"] for some in entries)
            counted = zip(parts, counts, strict=True)
            write_origins(self.builder, self.sources, self.work.staged, self.name, counted, stored)

    def _spill(self) -> None:
        for job in self.jobs:
            if job.index_path.exists() and job.expected not in (None, job.count()):
                job.discard()
        todo = [job for job in self.jobs if not job.index_path.exists()]
        counted = all(job.expected is not None for job in self.jobs)
        total, left = (
            sum(job.expected or 0 for job in jobs) if counted else len(jobs)
            for jobs in (self.jobs, todo)
        )
        unit = "examples" if counted else "parts"
        with progress(f"Reading {self.name}", total, unit, total - left) as bar:
            tasks = [functools.partial(spill, self.builder, job) for job in todo]
            self.run(tasks, lambda count: bar.update(count if counted else 1))

    def _write_shards(self, order: ordering.Order) -> list[Shard]:
        spill_names = self.work.receipts / f"{self.name}.spills"
        spill_names.write_text(json.dumps([str(job.data_path) for job in self.jobs]))
        ends = tfds_private.shard_ends(self.config, order.num_examples, order.num_bytes)
        files = tfds_private.filename_template(self.builder, self.name).sharded_filenames(len(ends))
        jobs = []
        for (start, stop), file in zip(itertools.pairwise([0, *ends]), files, strict=True):
            path, receipt = self.work.staged / file, self.work.receipts / f"{file}.json"
            sums = self._sums(file) if self._is_tfrecord else None
            jobs.append(shards.ShardJob(order, start, stop, spill_names, path, receipt, sums))
        tasks = [functools.partial(shards.write_shard, self.builder, job) for job in jobs]
        with progress(f"Writing {self.name}", order.num_examples, "examples") as bar:
            self.run(tasks, bar.update)
        return [Shard(**json.loads(job.receipt.read_text())) for job in jobs]
