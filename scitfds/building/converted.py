"""`scitfds.convert`: the builder for a conversion that was planned from the user's files."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import cast

import numpy as np
import tensorflow_datasets as tfds

from scitfds.building.builder import PartsBuilder
from scitfds.building.features import features_for
from scitfds.building.growth import Growth, differences
from scitfds.building.listing import Access, Chosen, Listing
from scitfds.building.naming import check_name
from scitfds.building.plan import Plan
from scitfds.building.settings import BuildSettings
from scitfds.building.staleness import rebased, stat_sources
from scitfds.building.table_rows import TableRows
from scitfds.errors import DatasetError, SourceError, UsageError
from scitfds.formats.discovery import natural_key
from scitfds.formats.parts import Part, Rows, Sources
from scitfds.formats.registry import format_of
from scitfds.formats.tables import Table
from scitfds.planning import plan_file, report
from scitfds.planning.choices import Choices
from scitfds.planning.conversion import Conversion, conversion_of
from scitfds.planning.decide import decide
from scitfds.planning.propose.frames import FramesOrRows
from scitfds.planning.propose.metadata import TOO_LARGE, extended
from scitfds.planning.propose.proposal import Earlier
from scitfds.planning.read.parts import kept_rows, read_part
from scitfds.planning.survey import SourceFiles, Survey, files_of_table, find_sources
from scitfds.storage.manifest import Manifest, SourceFile, read_manifest
from scitfds.support import console, nests
from scitfds.support.arguments import switch
from scitfds.support.types import Json, PathLike
from scitfds.tf.leaves import leaves_of


class Converted(PartsBuilder, skip_registration=True):
    VERSION = tfds.core.Version("1.0.0")
    USES_MANUAL_DIR = False
    _shared: list[Table]
    _opened: TableRows | None = None
    _names_raw = True  # in its options, which earlier releases did not
    _is_dated = False  # it is a dataset of an earlier release, and its names mean what they did
    _is_replayed = False  # a stored dataset's, whose rows may have been spread without asking

    def __init__(
        self,
        name: str,
        files: SourceFiles,
        choices: Choices,
        command: Sequence[str],
        data_dir: PathLike | None,
    ) -> None:
        """`command` is how the command line for this conversion starts, for questions."""
        self.name, self._files, self._choices, self._command = name, files, choices, command
        self.PARTS_READ_ONE_FILE = not choices.beside
        super().__init__(data_dir=data_dir)

    @functools.cached_property
    def _surveys(self) -> dict[SourceFiles, Survey]:
        return {}

    def _survey(self, sources: Sources) -> Survey:
        """Of those of the given files that are among `sources`."""
        given = set(self._files.paths)
        paths = tuple(path for path in sources.files if path in given)
        files = dataclasses.replace(self._files, root=sources.root, paths=paths)
        return self._surveys.setdefault(
            files, Survey(files, self._choices, is_dated=self._is_dated)
        )

    @functools.cached_property
    def conversion(self) -> Conversion:
        return self._decided(self._survey(Sources(self._files.root, self._files.paths)))

    def _decided(self, survey: Survey) -> Conversion:
        choices = self._choices
        if self._is_replayed and choices.splits:
            choices = dataclasses.replace(choices, independent=True)
        # With --overwrite, a user can try one answer to a question after another.
        command = [*self._command, "--overwrite"]
        try:
            return decide(survey, choices, lambda _: command)
        except FramesOrRows:
            if not self._is_replayed:
                raise
        return decide(survey, dataclasses.replace(choices, per="row"), lambda _: command)

    def download_and_prepare(self, **options: object) -> None:
        """A dataset from before unpacking was the default is reused and appended to as it is."""
        config = cast(tfds.download.DownloadConfig | None, options.get("download_config"))
        if not (config and config.download_mode.overwrite_dataset):
            with contextlib.suppress(DatasetError):  # for the build to report
                stored = read_manifest(self.data_dir)
                self._names_raw = stored is None or "raw" in stored.options
                self._is_dated = not self._names_raw
        if not (self._names_raw or self._choices.unpack):
            self._choices = dataclasses.replace(self._choices, raw=True)
        try:
            super().download_and_prepare(**options)  # type: ignore[arg-type]
        finally:
            self._opened = None  # which closes the sources

    def _info(self) -> tfds.core.DatasetInfo:
        return tfds.core.DatasetInfo(builder=self)

    def _options(self) -> Mapping[str, object]:
        options = {"converted": True, **self._choices.given(), "raw": self._choices.raw}
        if not self._names_raw:
            del options["raw"]
        if self._choices.splits:  # their order decides the rows, and a mapping's is not compared
            options["splits"] = list(self._choices.splits.items())
        relative = Sources(self._files.root, ()).relative
        if self._choices.table:
            options["table"] = relative(self._choices.table)
        if self._choices.static_files:
            options["static_files"] = [*map(relative, self._choices.static_files)]
        order = [*map(self._files.relative, self._files.paths)]
        return options if order == sorted(order, key=natural_key) else {**options, "order": order}

    def _find_sources(self, dl_manager: tfds.download.DownloadManager) -> Sources:
        root, paths = self._files.root, self._files.paths
        known, linked = set[Path](), list[Path]()
        # If no file of the last build has changed, neither have its links: they need no survey.
        with contextlib.suppress(DatasetError, OSError):
            if stored := read_manifest(self.data_dir):
                stored = rebased(stored, Sources(root, paths))
                files = [root / file.path for file in stored.sources]
                reached = [root / name for name in stored.linked]
                is_kept = set(files) <= {*paths, *reached}
                if is_kept and stat_sources(Sources(root, tuple(files))) == stored.sources:
                    known, linked = set(files), reached
        if new := tuple(path for path in paths if path not in known):
            linked += self._survey(Sources(root, new)).linked
        apart = [*files_of_table(self._choices.table), *map(Path, self._choices.static_files)]
        for path in (path for path in map(Path, self._choices.static_files) if path not in known):
            linked += self._survey(Sources(root, paths)).contents_at(path).linked
        return Sources(root, tuple(dict.fromkeys((*paths, *linked, *apart))))

    def _plan(self, sources: Sources) -> Plan:
        survey = self._survey(sources)
        if survey.files != self._files:  # the first version of several
            self.conversion = self._decided(survey)
        return self._announced(self._planned(sources, survey))

    def _plan_added(self, growth: Growth) -> Plan:
        """From the new files alone, if they say all that the stored ones do. Otherwise from all."""
        whole, alone = self._survey(growth.whole), self._survey(growth.added)
        if self._choices.in_order:
            wanted = set(whole.files.paths)
            with whole.knowing_dev():
                growth.check_order([path for path in self._files.paths if path in wanted])
        if stored := {*alone.linked} & {*whole.files.paths} & {*growth.stored.files}:
            raise UsageError(f"it links to {min(stored)}, whose rows are stored already")
        names = {*map(whole.files.relative, growth.stored.files)}
        features = {leaf.name for leaf in leaves_of(growth.info.features)}
        earlier = functools.partial(Earlier, names, features, growth.counts)
        sequences = cast(
            int | None, growth.notes.get("sequences", None if self._choices.steps else 0)
        )
        if sequences is not None and alone.files.paths:
            with contextlib.suppress(SourceError, UsageError):
                self.conversion = conversion_of(alone, self._choices, earlier(sequences))
                if plan := self._planned_alone(growth, alone):
                    return self._announced(plan)
        self.conversion = conversion_of(whole, self._choices, earlier(0))
        return self._announced(self._planned(growth.whole, whole))

    def _planned_alone(self, growth: Growth, survey: Survey) -> Plan | None:
        stored, skipped = dict((growth.info.metadata or {}).items()), self.conversion.skipped
        stored.pop("synthetic", None)
        # An array that is too large for the metadata may be an axis that the files must share.
        if stored.pop("skipped", {}) != skipped or any(TOO_LARGE in s for s in skipped.values()):
            return None
        if (metadata := extended(stored, self.conversion.described)) is None:
            return None
        metadata |= {"skipped": {**skipped}} if skipped else {}
        plan = dataclasses.replace(self._planned(growth.whole, survey), metadata=metadata)
        self._describe(plan)
        return None if any(differences(self.info, growth.info)) else plan

    def _announced(self, plan: Plan) -> Plan:
        for line in report.build_notices(self.conversion):
            console.notice(console.printable(line))
        return plan

    def _planned(self, sources: Sources, survey: Survey) -> Plan:
        conversion, files = self.conversion, self._survey(sources).files
        count, given = len(files.paths), set(files.paths)
        what = files.paths[0].name if count == 1 else f"{count:,} {files.format.name} files"
        notes: dict[str, Json] = {
            "linked": [sources.relative(path) for path in sources.files if path not in given],
            "passed_over": [*map(files.relative, files.passed_over)],
            **({"sequences": conversion.num_sequences} if self._choices.steps else {}),
        }
        description = f"Converted from {what}. One example is {conversion.example}."
        return Plan(
            splits=conversion.parts,
            features=features_for(nests.nest(conversion.stored_fields), zlib=self._choices.zlib),
            supervised_keys=conversion.supervised_keys,
            description=console.printable(description),
            ordered=self._choices.in_order,
            metadata=conversion.metadata,
            synthetic=survey.synthetic,
            notes=notes,
            shared=conversion.tables,
            static=conversion.static,
        )

    def _shared_identity(self, stats: Sequence[SourceFile]) -> object:
        """Tables are slow to pickle. But for an append's, they follow from sources and options."""
        is_whole = {*map(self._files.relative, self._files.paths)} <= {one.path for one in stats}
        return (stats, self._files.root) if is_whole else self._shared

    def _origin_files(self, part: Part) -> Sequence[Path]:
        return [self._shared[part.detail.table].path]

    def _origin_rows(self, part: Part) -> np.ndarray:
        rows, grids = part.start + np.flatnonzero(kept_rows(part)), self.conversion.grids
        return grids[part.detail.table].locate(rows).volumes if grids else rows

    def _series_starts(self, split: str) -> Sequence[int]:
        return self.conversion.series_starts.get(split, ())

    def _generate_examples(self, part: Part) -> Rows:
        return Rows(self._rows.taken(part) or read_part(self._shared, part))

    @property
    def _rows(self) -> TableRows:
        if self._opened is None or self._opened.tables is not self._shared:
            self._opened = TableRows(self._shared)
        return self._opened

    def _access(self, parts: Sequence[Part], ordered: bool) -> Access:
        return self._rows.access(parts, ordered)

    def _list_examples(self, part: Part, ordered: bool) -> Listing:
        return self._rows.listing(part, ordered)

    def _parts_for(
        self, parts: Mapping[int, Part], numbers: np.ndarray, places: np.ndarray
    ) -> Iterable[Chosen]:
        return self._rows.parts_for(parts, numbers, places)

    def __getstate__(self) -> dict[str, tuple]:
        own = self.name, self._files, self._choices, self._command
        return {**super().__getstate__(), "converted": own}

    def __setstate__(self, state: dict[str, tuple]) -> None:
        self.name, self._files, self._choices, self._command = state["converted"]
        super().__setstate__(state)


def convert(
    source: PathLike | Iterable[PathLike] | None = None,
    *,
    name: str | None = None,
    data_dir: PathLike | None = None,
    overwrite: bool = False,
    append: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    plain: bool = False,
    num_shards: int | None = None,
    max_shard_size_mb: int | None = None,
    max_examples_per_split: int | None = None,
    file_format: str | None = None,
    plan: PathLike | None = None,
    save_plan: PathLike | None = None,
    quiet: bool = False,
    **options: object,
) -> Converted:
    """Turns files of arrays or tables into a TFDS dataset, and returns its prepared builder.

    Where a source can be read in several ways, the error lists the options for each.

    Args:
        source: A file, a folder or a glob, or several.
        name: What `tfds.load` will know the dataset by.
        overwrite: Replace a stored dataset. Otherwise it is reused, if nothing has changed.
        append: Read only the files that are new, and store the whole as the next minor version.
        workers: Threads. Default: the cores that this process may use.
        scheduler: The address of a Dask scheduler to build on.
        plain: Use TFDS's own single-threaded flow.
        num_shards: How many shards each split gets.
        max_shard_size_mb: The size of the largest shard, in MiB.
        max_examples_per_split: Make a trial that has only this many examples in each split.
        file_format: "tfrecord", which is the default, or "array_record".
        plan: A saved plan. It supplies the source, name and options that are not given here.
        save_plan: A file in which to save the plan as JSON, to edit and run again.
        quiet: Show no notices or progress bars.
        **options: The other flags of `scitfds convert`, such as `label="y"`, `per="file"` or
            `splits={"train": 0.8, "test": 0.2}`. `scitfds convert --help` lists them.
    """
    settings = BuildSettings(
        overwrite=overwrite,
        append=append,
        plain=plain,
        workers=workers,
        scheduler=scheduler,
        num_shards=num_shards,
        max_shard_size_mb=max_shard_size_mb,
        max_examples_per_split=max_examples_per_split,
        file_format=file_format,
    )
    given = [source] if isinstance(source, str | os.PathLike) else list(source or ())
    request = plan_file.request([os.fspath(path) for path in given], name, options, plan)
    name = check_name(request.name)
    with console.quiet_if(switch("quiet", quiet)):
        files = find_sources(request.sources, *request.choices.files_apart)
        builder = Converted(name, files, request.choices, request.command(name, data_dir), data_dir)
        if save_plan is not None:
            plan_file.save_plan(save_plan, request, name, builder.conversion)
        settings.prepare(builder)
    return builder


def builder_from_manifest(
    manifest: Manifest, data_dir: PathLike | None, source_root: PathLike | None = None
) -> Converted:
    """The builder that made a converted dataset. `source_root` is where its files are now."""
    root = Path(source_root or manifest.source_root).expanduser().absolute()
    root = root.parent if root.is_file() else root
    request, name = plan_file.stored_request(manifest, root), manifest.name
    paths = tuple(map(Path, request.sources))
    files = SourceFiles(format_of(paths[0]), root, paths)
    # The first release, which listed no files, mixed sources without asking.
    choices = request.choices.changed({} if manifest.files else {"allow_mixed": True})
    builder = Converted(name, files, choices, request.command(name), data_dir)
    builder._is_replayed, builder._is_dated = True, "raw" not in manifest.options
    return builder
