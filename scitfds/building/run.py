"""One build from start to end: reuse or refuse, plan, write, publish."""

from __future__ import annotations

import dataclasses
import datetime
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import tensorflow_datasets as tfds

import scitfds
from scitfds.building import disk, parallel, plain, staleness
from scitfds.building.features import storable_features
from scitfds.building.runners import open_runner
from scitfds.building.staleness import stat_sources
from scitfds.building.workspace import Workspace
from scitfds.errors import DatasetError, FileError, SourceError, UsageError
from scitfds.formats.parts import Part, Sources
from scitfds.storage.manifest import Manifest, Split, read_manifest
from scitfds.storage.tfrecord.framing import MAX_RECORD_BYTES
from scitfds.support.console import format_bytes, is_quiet, notice
from scitfds.support.types import Json, PathLike
from scitfds.tf import tfds_private
from scitfds.tf.leaves import leaves_of

if TYPE_CHECKING:
    from scitfds.building.builder import PartsBuilder

# After bad input, less finished work than this is not worth leaving on disk.
_WORTH_KEEPING_BYTES = 1 << 30


@dataclasses.dataclass(frozen=True)
class BuildRequest:
    config: tfds.download.DownloadConfig
    download_dir: PathLike | None
    file_format: str | None
    workers: int | None
    scheduler: str | None
    plain: bool

    def __post_init__(self) -> None:
        if self.config.beam_options is not None or self.config.beam_runner is not None:
            raise UsageError(
                "scitfds does not use Beam, so --beam_pipeline_options has no effect. Builds use "
                "every core already; for a cluster, run `scitfds build NAME --scheduler ADDRESS` "
                "with a Dask scheduler (docs/clusters.md)."
            )
        if self.workers is not None and self.workers < 1:
            raise UsageError(f"--workers must be at least 1, not {self.workers}.")
        if self.plain and self.scheduler:
            raise UsageError("A plain build runs on one thread. Drop --plain or --scheduler.")

    @property
    def tfds_options(self) -> dict[str, Json]:
        """The TFDS settings that shape the stored data and differ from their defaults."""
        names = ["max_examples_per_split", "num_shards", "min_shard_size", "max_shard_size"]
        names += ["ignore_duplicates", "nondeterministic_order"]
        given, default = vars(self.config), vars(tfds.download.DownloadConfig())
        options = {name: given[name] for name in names if given[name] != default[name]}
        if self.file_format not in (None, "tfrecord"):
            options["file_format"] = self.file_format
        return options


def build(builder: PartsBuilder, request: BuildRequest) -> None:
    if "://" in str(builder.data_dir):
        remedy = "Build into a local or mounted folder, then copy the result there."
        raise DatasetError(builder.data_dir, "scitfds cannot build on a remote path", remedy)
    work = Workspace(Path(builder.data_dir).absolute())
    overwrite = request.config.download_mode.overwrite_dataset
    # Checked without the lock first, so that a read-only dataset can be reused.
    if not overwrite and not work.root.exists() and _reused(builder, request, work.target):
        return
    with work.locked(), tfds_private.progress_bars(shown=not is_quiet()):
        if not overwrite and _reused(builder, request, work.target):
            work.clear(work.spill, work.receipts)
            return
        try:
            _build_locked(builder, request, work)
        except (SourceError, UsageError):
            if disk.used_bytes(work.root) < _WORTH_KEEPING_BYTES:
                work.clear(work.spill, work.receipts)
            else:
                notice(f"Finished work stays in {work.root} for the next try.")
            raise
        except OSError as error:
            raise _explain(error, work) from error


def _explain(error: OSError, work: Workspace) -> FileError:
    cause = error.strerror or str(error)
    path = Path(error.filename) if isinstance(error.filename, str | Path) else work.root
    if path.absolute().is_relative_to(work.root):
        remedy = "If the disk is full, free some space. The same command resumes the build."
        return DatasetError(work.target, f"the build could not write ({cause})", remedy)
    return SourceError(path, cause, "Check the file, then run the same command to resume.")


def _reused(builder: PartsBuilder, request: BuildRequest, folder: Path) -> bool:
    if not folder.exists() or not any(folder.iterdir()):
        return False
    stored = read_manifest(folder)
    if stored is None:
        cause = "it has no scitfds manifest, so there is no telling what it was built from"
        raise DatasetError(folder, cause, staleness.OVERWRITE)
    sources = None
    if request.config.manual_dir is not None or not builder.USES_MANUAL_DIR:
        manager = tfds_private.download_manager(builder, request.download_dir, request.config)
        sources = builder._find_sources(manager)
    staleness.refuse_if_stale(folder, stored, _options(builder), request.tfds_options, sources)
    notice(f"Reusing {folder}: it is up to date.")
    return True


def _options(builder: PartsBuilder) -> dict[str, Json]:
    return json.loads(json.dumps(builder._options(), default=str))


def _build_locked(builder: PartsBuilder, request: BuildRequest, work: Workspace) -> None:
    config = tfds_private.with_honoured_shard_size(request.config)
    dl_manager = tfds_private.download_manager(builder, request.download_dir, request.config)
    sources = builder._find_sources(dl_manager)
    stats = stat_sources(sources)
    plan = builder._make_plan(sources, work.scratch)
    info = builder.info
    info.set_file_format(request.file_format, override=True)
    info.set_nondeterministic_order(config.nondeterministic_order)
    record_bytes = _record_bytes(info.features)
    _check_plan(plan.splits, record_bytes, sources)
    parts = {name: some for name, some in plan.splits.items() if some}
    is_trial = config.max_examples_per_split is not None
    sizes = [] if is_trial else [_split_bytes(some, record_bytes) for some in parts.values()]
    splits: dict[str, Split] = {}
    if config.max_examples_per_split == 0:
        work.clear(work.staged)
    elif request.plain:
        work.clear(work.spill, work.receipts, work.staged)
        disk.check_space(work.root, sizes, record_bytes)
        splits = plain.build_splits(builder, parts, dl_manager, config, work.staged)
    else:
        jobs = parallel.plan_jobs(builder, parts, sources, stats, config, work)
        if work.has_finished_work():
            notice(f"Resuming the interrupted build of {work.target}.")
        disk.check_space(work.root, sizes, record_bytes)
        with open_runner(request.workers, request.scheduler) as runner:
            for name, some in jobs.items():
                if split := parallel.SplitWriter(builder, name, some, config, work, runner).write():
                    splits[name] = split
    if not splits and config.max_examples_per_split != 0:
        raise SourceError(sources.root, "it holds no examples", "Point at other files.")
    for name in plan.splits.keys() - splits.keys():
        notice(f"Split '{name}' has no examples and is left out.")
    for change in staleness.changed_files(stats, stat_sources(sources), sources.root):
        cause = f"{change} during the build"
        raise SourceError(sources.root, cause, "Wait until it is written, then build again.")
    manifest = Manifest(
        name=builder.name,
        options=_options(builder),
        tfds_options=request.tfds_options,
        source_root=str(sources.root),
        sources=stats,
        splits=splits,
        synthetic=plan.synthetic,
        notes=plan.notes,
        scitfds_version=scitfds.__version__,
        built_at=datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds"),
    )
    manifest.write(work.staged)
    info.download_size = dl_manager.downloaded_size
    _write_info(builder, splits, work.staged)
    tfds_private.save_default_config(builder)
    work.publish()
    counts = ", ".join(f"{name} {split.num_examples:,}" for name, split in info.splits.items())
    notice(f"Built {work.target}: {counts} ({format_bytes(info.dataset_size)}).")


def _check_plan(splits: Iterable[str], size: int, sources: Sources) -> None:
    for name in splits:
        if name.lower() == "all" or not re.fullmatch(r"\w+", name, re.ASCII):
            raise UsageError(f"TFDS cannot name a split {name!r}. Use letters, digits and _.")
    if size >= MAX_RECORD_BYTES:
        cause = f"one example would take {format_bytes(size)}, over the 2 GiB limit of a record"
        raise SourceError(sources.root, cause, "Cut the data into smaller examples.")


def _record_bytes(features: tfds.features.FeaturesDict) -> int:
    """A lower bound."""
    per_value = {"ints": 1, "floats": 4}
    return sum(
        leaf.nbytes
        if leaf.storage == "bytes"
        else per_value.get(leaf.storage or "", 0) * leaf.count
        for leaf in leaves_of(features)
        if leaf.count
    )


def _split_bytes(parts: Sequence[Part], record_bytes: int) -> int:
    """A lower bound."""
    return sum(max(part.nbytes, record_bytes * (part.expected_examples or 0)) for part in parts)


def _write_info(builder: PartsBuilder, splits: Mapping[str, Split], folder: Path) -> None:
    info = builder.info
    split_infos = [
        tfds.core.SplitInfo(
            name=name,
            shard_lengths=[shard.num_examples for shard in split.shards],
            num_bytes=split.num_bytes,
            filename_template=tfds_private.filename_template(builder, name),
        )
        for name, split in splits.items()
    ]
    info.set_splits(tfds.core.SplitDict(split_infos))
    features, displaced_names = storable_features(info.features)
    if displaced_names:
        info.metadata["class_names"] = {**info.metadata.get("class_names", {}), **displaced_names}
    tfds_private.set_features(info, features)
    info.write_to_directory(folder)
