"""One build from start to end: reuse or refuse, plan, write, publish."""

import contextlib
import dataclasses
import datetime
import gc
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import tensorflow_datasets as tfds

import scitfds
from scitfds.building import disk, ownership, plain, staleness, static, versions
from scitfds.building.buildable import Buildable
from scitfds.building.direct import Way, choose_way
from scitfds.building.features import storable_features
from scitfds.building.parallel import plan_jobs
from scitfds.building.plan import Plan
from scitfds.building.runners import open_runner
from scitfds.building.split_writers import (
    GatheredSplit,
    PlacedSplit,
    SpilledSplit,
    SplitWriter,
    write_splits,
)
from scitfds.building.workspace import Workspace
from scitfds.errors import DatasetError, SourceError, UsageError
from scitfds.formats.parts import Part, Sources
from scitfds.storage.manifest import (
    FILENAME,
    Increment,
    Manifest,
    ManifestSplit,
    SourceFile,
    StaticField,
    read_manifest,
)
from scitfds.storage.origins import origin_paths
from scitfds.storage.privacy import Disguise
from scitfds.storage.tfrecord.framing import MAX_RECORD_BYTES, file_xxh128
from scitfds.support.console import format_bytes, is_quiet, notice
from scitfds.support.files import atomic_path
from scitfds.support.types import PathLike
from scitfds.tf import tfds_private
from scitfds.tf.leaves import least_record_bytes

# After bad input, less finished work than this is not worth leaving on disk.
_WORTH_KEEPING_BYTES = 1 << 30
# Up to this size, the spills of all splits may be on the disk at once.
_SMALL_BYTES = 1 << 30
# The settings of TFDS that shape the stored data.
_TFDS_OPTIONS = ["max_examples_per_split", "num_shards", "min_shard_size", "max_shard_size"]
_TFDS_OPTIONS += ["ignore_duplicates", "nondeterministic_order"]
_WRITERS: Mapping[Way, Callable[..., SplitWriter]] = {
    Way.SPILLED: SpilledSplit,
    Way.GATHERED: GatheredSplit,
    Way.PLACED: PlacedSplit,
}


class Build:
    _static: Sequence[StaticField] = ()  # those of the dataset that is being built

    def __init__(
        self,
        builder: Buildable,
        config: tfds.download.DownloadConfig,
        download_dir: PathLike | None,
        file_format: str | tfds.core.FileFormat | None,
        workers: int | None,
        scheduler: str | None,
        plain: bool | None,
    ) -> None:
        self.builder, self.config = builder, tfds_private.with_honoured_shard_size(config)
        self.downloads = tfds_private.download_manager(builder, download_dir, config)
        self.work = Workspace(Path(builder.data_dir).absolute())
        self.file_format = file_format and tfds.core.FileFormat(file_format).value
        self.scheduler = scheduler or os.environ.get("SCITFDS_SCHEDULER")
        self.plain = os.environ.get("SCITFDS_PLAIN") == "1" if plain is None else plain
        if workers is None and (text := os.environ.get("SCITFDS_WORKERS")):
            if not text.isdigit():
                raise UsageError(f"SCITFDS_WORKERS must be a whole number, not {text!r}.")
            workers = int(text)
        self.workers = workers
        if config.beam_options is not None or config.beam_runner is not None:
            raise UsageError(
                "scitfds does not use Beam, so --beam_pipeline_options has no effect. Builds use "
                "every core already; for a cluster, run `scitfds build NAME --scheduler ADDRESS` "
                "with a Dask scheduler (docs/building.md)."
            )
        if workers is not None and workers < 1:
            raise UsageError(f"--workers must be at least 1, not {workers}.")
        if self.plain and self.scheduler:
            raise UsageError("A plain build runs on one thread. Drop --plain or --scheduler.")
        if "://" in str(builder.data_dir):
            remedy = "Build into a local or mounted folder, then copy the result there."
            raise DatasetError(builder.data_dir, "scitfds cannot build on a remote path", remedy)
        given, default = vars(config), vars(tfds.download.DownloadConfig())
        self.tfds_options = {key: given[key] for key in _TFDS_OPTIONS if given[key] != default[key]}
        if self.file_format not in (None, "tfrecord"):
            self.tfds_options["file_format"] = self.file_format
        self.started_at = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")

    @property
    def settings(self) -> staleness.Settings:
        builder = self.builder
        options = json.loads(json.dumps(builder._options(), default=str))
        is_grown = builder.version > builder.canonical_version
        is_grown &= str(builder.version) not in map(str, builder.supported_versions)
        grown_from = str(builder.canonical_version) if is_grown else ""
        return staleness.Settings(options, self.tfds_options, grown_from)

    def run(self) -> None:
        work = self.work
        # Checked without the lock first, so that a read-only dataset can be reused.
        if not work.root.exists() and self._reused(work.target):
            return
        with work.locked():
            self._run_alone()

    def _run_alone(self) -> None:
        work = self.work
        if self._reused(work.target):
            return work.drop_work()
        try:
            with tfds_private.progress_bars(shown=not is_quiet()), _old_objects_set_aside():
                self._build()
        except (SourceError, UsageError):
            if disk.used_bytes(work.root) < _WORTH_KEEPING_BYTES:
                work.drop_work()
            else:
                notice(f"Finished work stays in {work.root} for the next try.")
            raise
        except OSError as error:
            raise _explain(error, work) from error

    def _reused(self, folder: Path) -> bool:
        if self.config.download_mode.overwrite_dataset or not ownership.written_files(folder):
            return False
        stored = self._manifest(folder)
        is_told = self.config.manual_dir is not None or not self.builder.USES_MANUAL_DIR
        sources = self.builder._find_sources(self.downloads) if is_told else None
        staleness.refuse_if_stale(folder, stored, self.settings, sources)
        notice(f"Reusing {folder}: it is up to date.")
        return True

    def _manifest(self, folder: Path) -> Manifest:
        if (stored := read_manifest(folder)) is None:
            cause = "it has no scitfds manifest, so there is no telling what it was built from"
            raise DatasetError(folder, cause, staleness.OVERWRITE)
        if self.builder._damage:
            raise self.builder._damage
        return stored

    def _build(self) -> None:
        builder, work = self.builder, self.work
        sources = builder._find_sources(self.downloads)
        ownership.check_room(work.target, sources=sources.files)
        stats = staleness.stat_sources(sources)
        plan = builder._make_plan(sources, work.scratch)
        # First, since the sources may disagree on them; and apart, since builds clear `staged`.
        self._static = static.write(plan.static, work.scratch)
        splits = self._write(plan, sources, stats)
        static.link(self._static, work.scratch, work.staged)
        for name in plan.splits.keys() - splits.keys():
            notice(f"Split '{name}' has no examples and is left out.")
        self._publish(work.staged, plan, sources, stats, splits, [])

    def _write(
        self, plan: Plan, sources: Sources, stats: list[SourceFile]
    ) -> dict[str, ManifestSplit]:
        """Into the staged folder."""
        builder = self.builder
        builder.info.set_file_format(self.file_format, override=True)
        builder.info.set_nondeterministic_order(self.config.nondeterministic_order)
        splits = self._write_splits(plan.splits, sources, stats)
        for name, split in splits.items():
            series = (row for row in builder._series_starts(name) if row < split.num_examples)
            splits[name] = dataclasses.replace(
                split, file_starts=sorted({*split.file_starts, *series})
            )
        if change := next(staleness.changed_files(stats, sources), None):
            cause = f"{change} during the build"
            raise SourceError(sources.root, cause, "Wait until it is written, then build again.")
        return splits

    def _publish(
        self,
        folder: Path,
        plan: Plan,
        sources: Sources,
        stats: list[SourceFile],
        splits: dict[str, ManifestSplit],
        increments: list[Increment],
    ) -> None:
        builder, info, work = self.builder, self.builder.info, self.work
        info.download_size = self.downloads.downloaded_size
        _leave_out_paths(info, splits, folder, Disguise(str(sources.root)))
        Manifest(
            name=builder.name,
            **self.settings._asdict(),
            source_root=str(sources.root),
            sources=stats,
            splits=splits,
            synthetic=plan.synthetic,
            notes=plan.notes,
            scitfds_version=scitfds.__version__,
            built_at=self.started_at,
            files=_write_info(builder, splits, self._static, folder),
            increments=increments,
            static=[*self._static],
        ).write(folder)
        tfds_private.save_default_config(builder)
        versions.announce(Path(builder.data_dir))
        work.publish(folder)
        counts = ", ".join(f"{name} {split.num_examples:,}" for name, split in info.splits.items())
        notice(f"Built {work.target}: {counts} ({format_bytes(info.dataset_size)}).")

    def _write_splits(
        self, planned: Mapping[str, Sequence[Part]], sources: Sources, stats: list[SourceFile]
    ) -> dict[str, ManifestSplit]:
        builder, config, work = self.builder, self.config, self.work
        for name in planned:
            if name.lower() == "all" or not re.fullmatch(r"\w+", name, re.ASCII):
                raise UsageError(f"TFDS cannot name a split {name!r}. Use letters, digits and _.")
        size = least_record_bytes(builder.info.features)
        if size >= MAX_RECORD_BYTES:
            cause = f"one example would take {format_bytes(size)}, over the 2 GiB limit of a record"
            raise SourceError(sources.root, cause, "Cut the data into smaller examples.")
        parts = {name: some for name, some in planned.items() if some}
        whole = parts if config.max_examples_per_split is None else {}
        if config.max_examples_per_split == 0:
            work.clear(work.staged)
            return {}
        if self.plain:
            work.drop_work()
            work.clear(work.staged)
            disk.check_space(work.root, [(some, True) for some in whole.values()], size)
            splits = plain.build_splits(builder, parts, sources, config, work.staged)
        else:
            source_bytes = sum(stat.size for stat in stats)
            facts = config, source_bytes, bool(self.scheduler)
            ways = {name: choose_way(builder, parts[name], *facts) for name in parts}
            spilled = {name for name in ways if ways[name] is Way.SPILLED}
            jobs = plan_jobs(builder, parts, spilled, sources, stats, config, work)
            if work.has_finished_work():
                notice(f"Resuming the interrupted build of {work.target}.")
            least_bytes = size * sum(job.expected or 0 for some in jobs.values() for job in some)
            work.keep_placed({name for name in ways if ways[name] is Way.PLACED})
            disk.check_space(work.root, [(whole[n], n in spilled) for n in whole], size)
            for way in dict.fromkeys(ways.values()):
                notice(f"Writing {', '.join(n for n in ways if ways[n] is way)} {way.value}.")
            with open_runner(self.workers, self.scheduler) as runner:
                writers = [
                    _WRITERS[ways[n]](builder, n, jobs[n], config, work, runner, sources)
                    for n in jobs
                ]
                splits = write_splits(writers, max(source_bytes, least_bytes) <= _SMALL_BYTES)
        if not splits:
            raise SourceError(sources.root, "it holds no examples", "Point at other files.")
        return splits


@contextlib.contextmanager
def _old_objects_set_aside() -> Iterator[None]:
    """One full collection walks all of TensorFlow's objects, for a sixth of a small build."""
    if gc.get_freeze_count():  # by the program, or by another build
        yield
        return
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def _explain(error: OSError, work: Workspace) -> DatasetError | SourceError:
    cause = error.strerror or str(error)
    path = Path(error.filename) if isinstance(error.filename, str | Path) else work.root
    if path.absolute().is_relative_to(work.root):
        remedy = "If the disk is full, free some space. The same command resumes the build."
        return DatasetError(work.target, f"the build could not write ({cause})", remedy)
    return SourceError(path, cause, "Check the file, then run the same command to resume.")


def _leave_out_paths(
    info: tfds.core.DatasetInfo, splits: Iterable[str], folder: Path, disguise: Disguise
) -> None:
    """Of all files but the manifest, which sees to its own."""
    metadata = disguise.metadata(dict(info.metadata.items()))
    tfds_private.set_metadata(info, tfds.core.MetadataDict(metadata))
    for field in ("description", "config_description"):
        setattr(info.as_proto, field, disguise.text(getattr(info.as_proto, field)))
    for listed in filter(Path.exists, (origin_paths(folder, name)[1] for name in splits)):
        names = json.loads(listed.read_bytes())
        if (told := [*map(disguise.name, names)]) != names:
            with atomic_path(listed) as temporary:
                temporary.write_text(json.dumps(told))


def _write_info(
    builder: Buildable,
    splits: Mapping[str, ManifestSplit],
    fields: Iterable[StaticField],
    folder: Path,
) -> dict[str, str]:
    """Returns the digest of each file that it wrote."""
    info = builder.info
    infos = []
    for name, split in splits.items():
        lengths = [shard.num_examples for shard in split.shards]
        template = tfds_private.filename_template(builder, name)
        infos.append(tfds.core.SplitInfo(name, lengths, split.num_bytes, template))
    info.set_splits(tfds.core.SplitDict(infos))
    features, displaced_names = storable_features(info.features)
    if displaced_names:
        info.metadata["class_names"] = {**info.metadata.get("class_names", {}), **displaced_names}
    tfds_private.set_features(info, features)
    info.write_to_directory(folder)
    data = {shard.name for split in splits.values() for shard in split.shards}
    data |= {field.file for field in fields}
    names = ownership.names_in(folder) - data - {FILENAME, *(s.offsets for s in splits.values())}
    return {name: file_xxh128(folder / name) for name in sorted(names)}
