"""`scitfds.convert`: the builder for a layout that was inferred from the user's files."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import tensorflow_datasets as tfds

from scitfds.building.builder import PartsBuilder, Plan
from scitfds.building.features import features_for
from scitfds.building.naming import check_name
from scitfds.building.staleness import stat_sources
from scitfds.errors import DatasetError
from scitfds.formats.discovery import natural_key
from scitfds.formats.parts import Part, Rows, Sources
from scitfds.planning import files, plan_file, report
from scitfds.planning.asking import lay_out_or_ask
from scitfds.planning.choices import Choices
from scitfds.planning.planning import Layout, read_part
from scitfds.planning.source import Source
from scitfds.storage.manifest import Manifest, read_manifest
from scitfds.support import console

PathLike = str | os.PathLike[str]


class Converted(PartsBuilder, skip_registration=True):
    VERSION = tfds.core.Version("1.0.0")
    USES_MANUAL_DIR = False

    def __init__(
        self, name: str, found: files.Files, choices: Choices, command: Sequence[str], data_dir: Any
    ) -> None:
        """`command` is how the command line for this conversion starts, for questions."""
        self.name = name
        self._source, self._choices, self._command = Source(found), choices, command
        self._layout: Layout | None = None
        super().__init__(data_dir=data_dir)

    @property
    def layout(self) -> Layout:
        if self._layout is None:
            # With --overwrite, a user can try one answer to a question after another.
            command = [*self._command, "--overwrite"]
            self._layout = lay_out_or_ask(self._source, self._choices, lambda _: command)
        return self._layout

    def _info(self) -> Any:
        return tfds.core.DatasetInfo(builder=self)

    def _options(self) -> dict[str, Any]:
        options = {"converted": True, **self._choices.given()}
        if self._choices.splits:  # their order decides the rows, and a mapping's is not compared
            options["splits"] = list(self._choices.splits.items())
        order = [*map(self._source.files.relative, self._source.files.paths)]
        return options if order == sorted(order, key=natural_key) else {**options, "order": order}

    def _find_sources(self, dl_manager: Any) -> Sources:
        found = self._source.files
        recorded = self._recorded_sources()
        return recorded or Sources(
            found.root, tuple(dict.fromkeys((*found.paths, *self._source.linked)))
        )

    def _recorded_sources(self) -> Sources | None:
        """If no file of the last build has changed, neither have its links: no survey is needed."""
        found = self._source.files
        try:
            if stored := read_manifest(self.data_dir):
                linked = (found.root / name for name in stored.notes.get("linked", ()))
                sources = Sources(found.root, (*found.paths, *linked))
                return sources if stat_sources(sources) == stored.sources else None
        except (DatasetError, OSError):
            pass
        return None

    def _plan(self, sources: Sources) -> Plan:
        layout, found = self.layout, self._source.files
        for line in report.build_notices(layout):
            console.notice(report.printable(line))
        count = len(found.paths)
        what = found.paths[0].name if count == 1 else f"{count:,} {found.kind} files"
        notes = {
            "linked": [sources.relative(path) for path in sources.files[count:]],
            "passed_over": [*map(found.relative, found.passed_over)],
        }
        return Plan(
            splits=layout.parts,
            features=features_for(layout.fields, zlib=self._choices.zlib),
            supervised_keys=layout.supervised_keys,
            description=report.printable(
                f"Converted from {what}. One example is {layout.example}."
            ),
            ordered=self._choices.keep_order,
            metadata=layout.metadata,
            synthetic=self._source.synthetic,
            notes=notes,
            shared=layout.tables,
        )

    def _generate_examples(self, part: Part) -> Rows:
        return Rows(read_part(self._shared, part))

    def __getstate__(self) -> dict[str, Any]:
        own = self.name, self._source.files, self._choices, self._command
        return {**super().__getstate__(), "converted": own}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.name, found, self._choices, self._command = state["converted"]
        self._source, self._layout = Source(found), None
        super().__setstate__(state)


def command_for(request: plan_file.Request, data_dir: PathLike | None) -> list[str]:
    where = ["--data_dir", files.as_word(os.fspath(data_dir))] if data_dir else []
    sources = map(files.as_word, request.sources)
    return ["scitfds", "convert", *sources, "--name", str(request.name), *where]


def convert(
    source: PathLike | Iterable[PathLike] | None = None,
    *,
    name: str | None = None,
    data_dir: PathLike | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    plan: PathLike | None = None,
    **options: Any,
) -> Any:
    """Turns HDF5, CSV or TFRecord files into a TFDS dataset, and returns its prepared builder.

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
    name, found = check_name(request.name), files.find_sources(request.sources)
    builder = Converted(name, found, request.choices, command_for(request, data_dir), data_dir)
    config = tfds.download.DownloadConfig()
    if overwrite:
        config = dataclasses.replace(config, download_mode=tfds.GenerateMode.REUSE_CACHE_IF_EXISTS)
    builder.download_and_prepare(download_config=config, workers=workers, scheduler=scheduler)
    return builder


def builder_from_manifest(
    manifest: Manifest, data_dir: PathLike | None, source_root: PathLike | None = None
) -> Converted:
    """The builder that made a converted dataset. `source_root` is where its files are now."""
    root = Path(source_root or manifest.source_root).expanduser().absolute()
    root = root.parent if root.is_file() else root
    linked = manifest.notes.get("linked", ())
    paths = tuple(root / source.path for source in manifest.sources if source.path not in linked)
    choices = Choices.from_stored(manifest.options)
    found = files.Files(files.kind_of(paths[0]), root, paths)
    command = ["scitfds", "convert", *map(str, paths), "--name", manifest.name]
    return Converted(manifest.name, found, choices, command, data_dir)
