"""The three ways in which a split gets into its shards. All give the same bytes, and resume."""

import abc
import contextlib
import dataclasses
import functools
import itertools
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow_datasets as tfds

from scitfds.building import direct, gathering, ordering, placing, shards
from scitfds.building.buildable import Buildable
from scitfds.building.origins import part_counts, write_origins
from scitfds.building.preloading import Preloader
from scitfds.building.runners import TaskRunner, Tasks, on_threads
from scitfds.building.spill import SpillJob, spill
from scitfds.building.workspace import Workspace, read_receipt, write_receipt
from scitfds.errors import DatasetError, SourceError, UsageError
from scitfds.formats.parts import Part, Sources
from scitfds.storage.checksums import is_sound
from scitfds.storage.manifest import ManifestSplit, Shard, parse_split
from scitfds.storage.offsets import write_offsets
from scitfds.storage.tfrecord.framing import FRAME_BYTES
from scitfds.support.console import notice, progress
from scitfds.tf import tfds_private

# The order, the shards, and the lengths of all their records.
Written = tuple[ordering.Order, Sequence[shards.ShardJob], Iterable[np.ndarray]]


@dataclasses.dataclass(frozen=True)
class SplitWriter(abc.ABC):
    builder: Buildable
    name: str
    jobs: Sequence[SpillJob]
    config: tfds.download.DownloadConfig
    work: Workspace
    run: TaskRunner
    sources: Sources

    @property
    def _receipt(self) -> Path:
        return self.work.receipts / f"split-{self.name}.json"

    def read(self, after_each_part: Callable[[], object]) -> None:
        """Does ahead of `write` what needs no TensorFlow."""
        return

    def write(self) -> ManifestSplit | None:
        """Writes the split into the staged folder. None if it has no examples."""
        split = read_receipt(self._receipt, parse_split)
        if split is None or not self._is_intact(split):
            if (split := self._build_or_mend()) is None:
                return None
            write_receipt(self._receipt, split)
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

    @property
    def _order_path(self) -> Path:
        return self.work.receipts / f"{self.name}.order"

    @abc.abstractmethod
    def _write_shards(self) -> Written | None:
        """None if there are no examples."""

    def _counts(self) -> list[int]:
        return [job.expected or 0 for job in self.jobs]

    def _build(self) -> ManifestSplit | None:
        if (done := self._write_shards()) is None:
            return None
        order, targets, lengths = done
        written = [Shard(**json.loads(job.receipt.read_text())) for job in targets]
        offsets = checksums = None
        if self._is_tfrecord:
            offsets = write_offsets(self.work.staged, self.name, order.num_examples, lengths)
            checksums = shards.gather_checksums(self.work.staged, self.name, written, self._sums)
        counted = self._counted_parts()
        if counted:
            self._write_origins(order, counted)
        is_series = self.jobs[0].ordered and self.config.max_examples_per_split is None
        starts = shards.file_starts(counted) if is_series else []
        return ManifestSplit(written, order.num_bytes, offsets, starts, checksums)

    def _targets(self, order: ordering.Order) -> list[shards.ShardJob]:
        """The shards into which TFDS cuts a split of this size."""
        if (self.config.num_shards or 0) > order.num_examples:
            raise UsageError(
                f"Split '{self.name}' has {order.num_examples} examples, too few for "
                f"--num_shards {self.config.num_shards}. Ask for fewer shards."
            )
        ends = tfds_private.shard_ends(self.config, order.num_examples, order.num_bytes)
        files = tfds_private.filename_template(self.builder, self.name).sharded_filenames(len(ends))
        jobs, lanes = [], max(1, self.run.threads // len(ends))
        for (start, stop), file in zip(itertools.pairwise([0, *ends]), files, strict=True):
            path, receipt = self.work.staged / file, self.work.receipts / f"{file}.json"
            sums = self._sums(file) if self._is_tfrecord else None
            jobs.append(shards.ShardJob(order, start, stop, path, receipt, sums, lanes))
        return jobs

    def _drop_other_shards(self, targets: Sequence[shards.ShardJob]) -> None:
        """Those that were cut for a wrong guess at the split's size."""
        stem = targets[0].path.name.rsplit("-", 3)[0]
        for path in {*self.work.staged.glob(f"{stem}-*-of-*")} - {job.path for job in targets}:
            path.unlink()

    def _run_shown(self, verb: str, order: ordering.Order, tasks: Tasks) -> None:
        with progress(f"{verb} {self.name}", order.num_examples, "examples") as bar:
            self.run(tasks, bar.update)

    def _counted_parts(self) -> list[tuple[Part, int]]:
        """With how many examples each gave. Empty if that is not known."""
        counted: list[tuple[Part, int]] = []
        for job, count in zip(self.jobs, self._counts(), strict=True):
            is_alone = len(job.parts) == 1 and job.limit is None
            counts = part_counts(job.parts, [count], None if is_alone else count)
            if counts is None:
                return []
            counted += zip(job.parts, counts, strict=True)
        return counted

    def _write_origins(self, order: ordering.Order, counted: Sequence[tuple[Part, int]]) -> None:
        firsts = np.cumsum([0, *self._counts()])
        entries = ordering.read_entries(order.path, 0, order.num_examples, ordering.SORT_ENTRIES)
        stored = order.num_examples, (firsts[some["job"]] + some["turn"] for some in entries)
        write_origins(self.builder, self.sources, self.work.staged, self.name, counted, stored)


def _listed_lengths(targets: Sequence[shards.ShardJob]) -> Iterable[np.ndarray]:
    return itertools.chain.from_iterable(job.lengths() for job in targets)


class SpilledSplit(SplitWriter):
    def _counts(self) -> list[int]:
        return [job.count() for job in self.jobs]

    def read(self, after_each_part: Callable[[], object]) -> None:
        if not self._receipt.exists():
            self._spill(after_each_part)

    def _spill(self, after_each_part: Callable[[], object] = lambda: None) -> None:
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
        with progress(f"Reading {self.name}", total, unit, total - left, shown=bool(todo)) as bar:
            tasks = [functools.partial(spill, self.builder, job) for job in todo]
            self.run(tasks, lambda count: (bar.update(count if counted else 1), after_each_part()))

    def _write_shards(self) -> Written | None:
        self._spill()
        order = ordering.merge(self.jobs, self._order_path, self.config.ignore_duplicates)
        if not order.num_examples:
            return None
        names, targets = self.work.receipts / f"{self.name}.spills", self._targets(order)
        names.write_text(json.dumps([str(job.data_path) for job in self.jobs]))
        self._drop_other_shards(targets)
        tasks = [functools.partial(shards.write_shard, self.builder, t, names) for t in targets]
        self._run_shown("Writing", order, tasks)
        return order, targets, _listed_lengths(targets)


class GatheredSplit(SplitWriter):
    """TFDS takes the number of shards from the split's size, which is only guessed at first.

    That number changes where the size doubles, so a guess that is near is nearly always enough.
    """

    def _write_shards(self) -> Written | None:
        order = direct.listed_order(self.builder, self.jobs, self._order_path, self.run)
        if not order.num_examples:
            return None
        parts = {number: job.parts[0] for number, job in enumerate(self.jobs)}
        measured = self.work.receipts / f"{self.name}.size"
        size = read_receipt(measured, lambda fields: int(fields["bytes"])) or order.num_bytes
        size = size or gathering.guessed_bytes(self.builder, parts, order)
        targets = self._targets(dataclasses.replace(order, num_bytes=size))
        order = dataclasses.replace(order, num_bytes=self._gather(targets, parts))
        if len(right := self._targets(order)) != len(targets):
            notice(f"'{self.name}' is not of the size that was expected. Sharding it again.")
            measured.write_text(json.dumps({"bytes": order.num_bytes}))
            if self._gather(targets := right, parts) != order.num_bytes:
                cause = "its examples differ from one reading to the next"
                raise SourceError(self.sources.root, cause, "Wait until it is written.")
        each = (gathering.read_lengths(gathering.lengths_path(job)) for job in targets)
        return order, targets, itertools.chain.from_iterable(each)

    def _gather(self, targets: Sequence[shards.ShardJob], parts: Mapping[int, Part]) -> int:
        """Returns the size of the records."""
        self._drop_other_shards(targets)
        order = targets[0].order
        jobs = [gathering.GatherJob(t, gathering.parts_of(t, parts)) for t in targets]
        tasks = [functools.partial(gathering.write_shard, self.builder, job) for job in jobs]
        self._run_shown("Writing", order, tasks)
        return sum(job.path.stat().st_size for job in targets) - FRAME_BYTES * order.num_examples


class PlacedSplit(SplitWriter):
    def _write_shards(self) -> Written | None:
        order = direct.listed_order(self.builder, self.jobs, self._order_path, self.run)
        if not order.num_examples:
            return None
        targets, on_cluster = self._targets(order), not self.run.threads
        jobs = placing.lay_out(self.work.placed, self.jobs, targets, on_cluster)
        tasks = [functools.partial(placing.place, self.builder, job) for job in jobs]
        self._run_shown("Writing", order, tasks)
        filled = {job: jobs[0].folder / str(number) for number, job in enumerate(targets)}
        tasks = [functools.partial(placing.finish, *each, on_cluster) for each in filled.items()]
        self._run_shown("Hashing", order, tasks)
        for job, path in filled.items():
            path.replace(job.path)
        return order, targets, _listed_lengths(targets)


def write_splits(writers: Sequence[SplitWriter], are_small: bool) -> dict[str, ManifestSplit]:
    """Small splits have too few shards for the cores, so they are written side by side."""
    written: dict[str, ManifestSplit | None] = {}

    def write(writer: SplitWriter) -> None:
        written[writer.name] = writer.write()

    with contextlib.closing(Preloader()) as tensorflow:
        threads = writers[0].run.threads if writers else 0
        for together in [writers] if are_small and threads > 1 else ([w] for w in writers):
            for writer in together:
                writer.read(tensorflow.start if threads else lambda: None)
            if threads:
                tensorflow.wait()
            if len(together) == 1:
                write(together[0])
            else:
                on_threads(threads, [functools.partial(write, w) for w in together], lambda _: None)
    return {each.name: split for each in writers if (split := written[each.name])}
