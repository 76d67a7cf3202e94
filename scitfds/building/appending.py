"""A build of the new sources alone, whose shards join the stored ones in the next version."""

import bisect
import contextlib
import dataclasses
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import tensorflow_datasets as tfds

from scitfds.building import ownership, staleness, static
from scitfds.building.buildable import Buildable
from scitfds.building.growth import BUILD_ANEW, Growth, differences, joined_notes
from scitfds.building.joining import Built, join, link_or_copy
from scitfds.building.plan import Plan
from scitfds.building.run import Build
from scitfds.building.versions import grown_versions
from scitfds.building.workspace import Workspace
from scitfds.errors import DatasetError, SourceError, UsageError
from scitfds.formats.parts import Part, Sources
from scitfds.storage.dataset import KEPT_FOLDER
from scitfds.storage.locating import next_version
from scitfds.storage.manifest import Increment, Manifest, ManifestSplit, SourceFile, read_manifest
from scitfds.support.console import notice
from scitfds.tf import tfds_private

# The settings of TFDS that hold for new shards too. Their number follows from their size.
_INHERITED = ("min_shard_size", "max_shard_size", "ignore_duplicates", "nondeterministic_order")


class Append(Build):
    _base: Path | None = None  # the version that grows

    def run(self) -> None:
        config = self.config
        if config.download_mode.overwrite_dataset or config.max_examples_per_split is not None:
            raise UsageError("Give --append without --overwrite and --max_examples_per_split.")
        while True:
            version = self._newest()
            folder = self._move_to(version)
            if not ownership.written_files(folder):
                with self.work.locked():
                    if not ownership.written_files(folder):
                        return self._run_alone()
                continue
            if self.work.root.exists():  # left by a build that was killed as it ended
                with self.work.locked() as work:
                    work.drop_work()
            # Looked at without the lock first, so that nothing is written if nothing is new.
            built = read_manifest(folder)
            if (found := self._added(folder)) is None:
                return notice(f"Nothing to append: {folder} has all of these sources.")
            with self.work.locked():
                # Otherwise another build came first, and all is looked at again.
                if self._newest() == version and read_manifest(folder) == built:
                    return self._grow(folder, version, found)

    def _newest(self) -> tfds.core.Version:
        return [*grown_versions(self.builder), self.builder.canonical_version][0]

    def _move_to(self, version: tfds.core.Version) -> Path:
        tfds_private.set_version(self.builder, version)
        self.builder._current_info = None
        self.work = Workspace(Path(self.builder.data_dir).absolute())
        return self.work.target

    def _added(self, folder: Path) -> tuple[Manifest, Sources, Sources] | None:
        """The manifest, the stored sources and the new ones. Any other change is refused."""
        stored = self._manifest(folder)
        sources = self.builder._find_sources(self.downloads)
        stored = staleness.rebased(stored, sources)
        if not (new := staleness.new_files(folder, stored, self.settings, sources)):
            return None
        old = tuple(sources.root / file.path for file in stored.sources)
        return stored, Sources(sources.root, old), Sources(sources.root, new)

    def _grow(
        self, base: Path, version: tfds.core.Version, found: tuple[Manifest, Sources, Sources]
    ) -> None:
        self._base, (self._stored, old, new) = base, found
        counts = {name: split.num_examples for name, split in self._stored.splits.items()}
        info = tfds.builder_from_directory(base).info
        self._growth = Growth(base, info, old, new, counts, self._stored.notes)
        self.tfds_options = self._stored.tfds_options
        self.file_format = info.file_format.value
        inherited = {key: value for key, value in self.tfds_options.items() if key in _INHERITED}
        config = dataclasses.replace(self.config, num_shards=None, **inherited)
        self.config = tfds_private.with_honoured_shard_size(config)
        target = self._move_to(tfds.core.Version(next_version(str(version))))
        try:
            if ownership.written_files(target):
                cause = "the next version's place is taken by another build"
                raise DatasetError(target, cause, "Move it away, or choose another --data_dir.")
            super().run()
        except BaseException:
            self._move_to(version)
            raise
        with contextlib.suppress(OSError):  # only a cache
            shutil.copytree(base / KEPT_FOLDER, target / KEPT_FOLDER, copy_function=link_or_copy)

    def _build(self) -> None:
        if self._base is None:
            return super()._build()
        builder, stored, growth, work = self.builder, self._stored, self._growth, self.work
        _refuse_taken_names(stored, growth.added)
        stats = staleness.stat_sources(growth.added)
        plan = _plan_growth(builder, growth, work.scratch)
        if names := static.differing(plan.static, stored.static):
            cause = f"it cannot be appended: it would change the static field '{names[0]}'"
            raise SourceError(growth.added.files[0], cause, BUILD_ANEW)
        new = self._write(plan, growth.added, stats)
        folder, self._static = work.scratch / "joined", stored.static
        folder.mkdir()
        static.link(stored.static, self._base, folder)
        *before, last = stored.history("")
        history = [*before, dataclasses.replace(last, version=str(growth.info.version))]
        splits = join(
            [Built(self._base, stored.splits, last.root), Built(work.staged, new)],
            folder,
            lambda name, n: tfds_private.filename_template(builder, name).sharded_filenames(n),
            ordered=bool(builder.info.disable_shuffling or self.config.nondeterministic_order),
        )
        shards = {name: len(split.shards) for name, split in new.items()}
        step = Increment(str(builder.version), self.started_at, len(stats), shards)
        plan = dataclasses.replace(plan, notes=joined_notes(stored.notes, plan.notes))
        counts = ", ".join(f"{name} {split.num_examples:,}" for name, split in new.items())
        notice(f"Appending {len(stats):,} new source file(s): {counts or 'no examples'}.")
        self._publish(
            folder, plan, growth.whole, [*stored.sources, *stats], splits, [*history, step]
        )

    def _write_splits(
        self, planned: Mapping[str, Sequence[Part]], sources: Sources, stats: list[SourceFile]
    ) -> dict[str, ManifestSplit]:
        if self._base is None or any(planned.values()):
            return super()._write_splits(planned, sources, stats)
        return {}  # a new file without examples is a source all the same


def _plan_growth(builder: Buildable, growth: Growth, scratch: Path) -> Plan:
    """Like `_make_plan`. A refusal names the first new file that does not fit."""
    files, faults = growth.added.files, dict[int, SourceError | UsageError]()

    def planned(count: int) -> Plan | None:
        some = dataclasses.replace(growth, added=Sources(growth.added.root, files[:count]))
        try:
            plan = builder._make_plan(some.whole, scratch, some)
            if difference := next(differences(builder.info, growth.info), None):
                _, subject, names = difference
                raise UsageError(f"it would change the dataset's {subject}{names}")
        except (SourceError, UsageError) as error:
            faults[count] = error
            return None
        return plan

    if plan := planned(len(files)):
        return plan
    fault = faults[len(files)]
    if not (isinstance(fault, SourceError) and (path := Path(fault.args[0])) in files):
        count = bisect.bisect_left(range(len(files)), True, 1, key=lambda n: not planned(n))
        path, fault = files[count - 1], faults[count]
    cause = str(fault)
    if isinstance(fault, SourceError):
        other, cause, _ = fault.args
        cause = cause if Path(other) == path else f"with it, {other}: {cause}"
    raise SourceError(path, f"it cannot be appended: {cause}", BUILD_ANEW) from fault


def _refuse_taken_names(stored: Manifest, added: Sources) -> None:
    """Examples name their files from the folder that held all sources when they were built."""
    sources, taken = iter(stored.sources), set[str]()
    for step in stored.increments:
        own = (next(sources).path for _ in range(step.num_sources))
        taken.update(name.removeprefix(f"{step.root}/") for name in own)
    if file := next((file for file in added.files if added.relative(file) in taken), None):
        raise SourceError(file, "stored examples give its name to another file", BUILD_ANEW)
