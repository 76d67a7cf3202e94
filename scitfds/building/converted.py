"""`scitfds.convert`: the builder for a conversion that was planned from the user's files."""

import contextlib
import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow_datasets as tfds

from scitfds.building.builder import PartsBuilder, Plan
from scitfds.building.features import features_for
from scitfds.building.naming import check_name
from scitfds.building.staleness import stat_sources
from scitfds.errors import DatasetError
from scitfds.formats.discovery import natural_key
from scitfds.formats.parts import Part, Rows, Sources
from scitfds.formats.registry import format_of
from scitfds.formats.tables import Table
from scitfds.planning import plan_file, report
from scitfds.planning.choices import Choices
from scitfds.planning.conversion import Conversion
from scitfds.planning.decide import decide
from scitfds.planning.read.parts import kept_rows, read_part
from scitfds.planning.survey import SourceFiles, Survey, find_sources
from scitfds.storage.manifest import Manifest, read_manifest
from scitfds.support import console, nests
from scitfds.support.types import Json, PathLike


class Converted(PartsBuilder, skip_registration=True):
    VERSION = tfds.core.Version("1.0.0")
    USES_MANUAL_DIR = False
    _shared: list[Table]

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
    def _survey(self) -> Survey:
        return Survey(self._files, self._choices)

    @functools.cached_property
    def conversion(self) -> Conversion:
        # With --overwrite, a user can try one answer to a question after another.
        return decide(self._survey, self._choices, lambda _: [*self._command, "--overwrite"])

    def _info(self) -> tfds.core.DatasetInfo:
        return tfds.core.DatasetInfo(builder=self)

    def _options(self) -> Mapping[str, object]:
        options = {"converted": True, **self._choices.given()}
        if self._choices.splits:  # their order decides the rows, and a mapping's is not compared
            options["splits"] = list(self._choices.splits.items())
        if self._choices.table:
            options["table"] = Sources(self._files.root, ()).relative(self._choices.table)
        order = [*map(self._files.relative, self._files.paths)]
        return options if order == sorted(order, key=natural_key) else {**options, "order": order}

    def _find_sources(self, dl_manager: tfds.download.DownloadManager) -> Sources:
        root, paths = self._files.root, self._files.paths
        # If no file of the last build has changed, neither have its links: no survey is needed.
        with contextlib.suppress(DatasetError, OSError):
            if stored := read_manifest(self.data_dir):
                linked = (root / name for name in stored.linked)
                if stat_sources(sources := Sources(root, (*paths, *linked))) == stored.sources:
                    return sources
        table = [Path(self._choices.table)] if self._choices.table else []
        return Sources(root, tuple(dict.fromkeys((*paths, *self._survey.linked, *table))))

    def _plan(self, sources: Sources) -> Plan:
        conversion, files = self.conversion, self._files
        for line in report.build_notices(conversion):
            console.notice(console.printable(line))
        count = len(files.paths)
        what = files.paths[0].name if count == 1 else f"{count:,} {files.format.name} files"
        notes: dict[str, Json] = {
            "linked": [sources.relative(path) for path in sources.files[count:]],
            "passed_over": [*map(files.relative, files.passed_over)],
        }
        description = f"Converted from {what}. One example is {conversion.example}."
        return Plan(
            splits=conversion.parts,
            features=features_for(nests.nest(conversion.fields), zlib=self._choices.zlib),
            supervised_keys=conversion.supervised_keys,
            description=console.printable(description),
            ordered=self._choices.in_order,
            metadata=conversion.metadata,
            synthetic=self._survey.synthetic,
            notes=notes,
            shared=conversion.tables,
        )

    def _origin_files(self, part: Part) -> Sequence[Path]:
        return [self._shared[part.detail.table].path]

    def _origin_rows(self, part: Part) -> np.ndarray:
        return part.start + np.flatnonzero(kept_rows(part))

    def _series_starts(self, split: str) -> Sequence[int]:
        return self.conversion.series_starts.get(split, ())

    def _generate_examples(self, part: Part) -> Rows:
        return Rows(read_part(self._shared, part))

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
    workers: int | None = None,
    scheduler: str | None = None,
    plan: PathLike | None = None,
    **options: object,
) -> Converted:
    """Turns files of arrays or tables into a TFDS dataset, and returns its prepared builder.

    Where a source can be read in several ways, the error lists the options for each.

    Args:
        source: A file, a folder or a glob, or several.
        name: What `tfds.load` will know the dataset by.
        overwrite: Replace a stored dataset. Otherwise it is reused, if nothing has changed.
        workers: Threads. Default: the cores that this process may use.
        scheduler: The address of a Dask scheduler to build on.
        plan: A saved plan. It supplies the source, name and options that are not given here.
        **options: The flags of `scitfds convert`, such as `label="y"`, `per="file"` or
            `splits={"train": 0.8, "test": 0.2}`. docs/converting.md lists them.
    """
    given = [source] if isinstance(source, str | os.PathLike) else list(source or ())
    request = plan_file.request([os.fspath(path) for path in given], name, options, plan)
    name, files = check_name(request.name), find_sources(request.sources, request.choices.table)
    builder = Converted(name, files, request.choices, request.command(name, data_dir), data_dir)
    mode = {"download_mode": tfds.GenerateMode.REUSE_CACHE_IF_EXISTS} if overwrite else {}
    config = tfds.download.DownloadConfig(**mode)
    builder.download_and_prepare(download_config=config, workers=workers, scheduler=scheduler)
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
    return Converted(name, files, choices, request.command(name), data_dir)
