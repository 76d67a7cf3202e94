"""The base class of every scitfds dataset."""

from __future__ import annotations

import abc
import dataclasses
import inspect
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow_datasets as tfds
from etils import epath

from scitfds.building import appending, plain, run
from scitfds.building.checksums import checksums_file
from scitfds.building.features import exact_features
from scitfds.building.generation import Keyed
from scitfds.building.growth import Growth
from scitfds.building.versions import grown_versions
from scitfds.errors import DatasetError, SourceError, UsageError, reading
from scitfds.formats.discovery import find_files, natural_key
from scitfds.formats.parts import Part, Sources
from scitfds.storage.locating import INFO_FILE
from scitfds.storage.manifest import REBUILD
from scitfds.support.arguments import switch
from scitfds.support.types import Json, PathLike
from scitfds.tf import registry, tfds_private

SYNTHETIC_MARK = "SYNTHETIC DATA: built from generated files, not from measurements."


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    """What a builder learns from its sources' headers, before the long work.

    Attributes:
        splits: The parts of each split, in source order.
        features, supervised_keys, description, ordered: For what `_info` cannot know without
            the sources. `ordered` keeps source order, like `disable_shuffling`.
        metadata: Added to `info.metadata`. It must be JSON.
        synthetic: Marks the dataset as made up.
        notes: Kept in the manifest, such as files that were passed over. It must be JSON.
        shared: Picklable data that every part needs. It reaches `_generate_examples` as
            `self._shared`, on cluster workers too.
    """

    splits: Mapping[str, Sequence[Part]]
    features: tfds.features.FeaturesDict | None = None
    supervised_keys: tuple[object, ...] | None = None
    description: str | None = None
    ordered: bool = False
    metadata: Mapping[str, Json] = dataclasses.field(default_factory=dict)
    synthetic: bool = False
    notes: dict[str, Json] = dataclasses.field(default_factory=dict)
    shared: object = None


class PartsBuilder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """A `GeneratorBasedBuilder` that builds in parallel, resumes, and never alters a value.

    A subclass writes `_info` as in TFDS, lists its parts in `_plan`, and streams one part in
    `_generate_examples`, which runs on several threads at once.
    """

    SOURCE_PATTERNS: tuple[str, ...] = ("*.h5", "*.hdf5")
    # False if a part also reads files that other parts have as their `path`.
    PARTS_READ_ONE_FILE = True
    # False if the builder is told its sources in some other way than --manual_dir.
    USES_MANUAL_DIR = True

    _shared: object = None  # a subclass declares the type of what its plan shares
    _scratch_dir: Path  # for `_plan` to unpack into; workers see it, and it goes with the build
    _current_info: tfds.core.DatasetInfo | None = None
    _damage: DatasetError | None = None  # why the stored dataset cannot be opened

    def __init_subclass__(cls, skip_registration: bool = False, **kwargs: object) -> None:
        super().__init_subclass__(skip_registration=skip_registration, **kwargs)
        if _is_packaged(cls):
            tfds_private.set_checksums_path(cls, checksums_file(cls.name))

    def __init__(
        self, *, file_format: str | tfds.core.FileFormat | None = None, **kwargs: object
    ) -> None:
        try:
            super().__init__(**kwargs)
        except Exception as error:  # TFDS passes on whatever its JSON and proto parsers raise
            if self._current_info is None or not self.is_prepared():
                raise
            # The builder is still needed, to overwrite the dataset.
            cause = f"its description is damaged ({' '.join(str(error).split())[:200]})"
            self._damage = DatasetError(self.data_dir, cause, REBUILD)
            self._damage.__cause__, self._current_info = error, None
        self._file_format = file_format
        if not self.is_prepared():
            self.info.set_file_format(file_format, override=True)

    @tfds.core.utils.classproperty
    @classmethod
    def code_path(cls) -> epath.Path | None:
        # TFDS derives it from the module's name, which fails for a folder imported by path.
        try:
            return epath.Path(inspect.getfile(cls))
        except (OSError, TypeError):  # defined in a notebook
            return None

    @property
    def versions(self) -> list[tfds.core.Version]:
        """TFDS takes the first that fits, so a builder stands for the newest appended version."""
        return [*grown_versions(self), *super().versions]

    def _find_sources(self, dl_manager: tfds.download.DownloadManager) -> Sources:
        """Every file that the build reads. Must be quick: it also decides on reuse."""
        root = tfds_private.manual_dir(dl_manager)
        files = find_files(root, self.SOURCE_PATTERNS)
        if not files:
            cause = f"no files match {' or '.join(self.SOURCE_PATTERNS)}"
            remedy = self.MANUAL_DOWNLOAD_INSTRUCTIONS or "Point --manual_dir at the data."
            cause = cause if root.exists() else "no such folder"
            raise SourceError(root, cause, " ".join(remedy.split()))
        return Sources(root if root.is_dir() else root.parent, tuple(files))

    @abc.abstractmethod
    def _plan(self, sources: Sources) -> Plan:
        """Checks the headers of `sources.files` and cuts them into parts."""

    def _plan_added(self, growth: Growth) -> Plan:
        """The parts of the new sources, with the description of the whole."""
        if not self.PARTS_READ_ONE_FILE:
            raise UsageError("the builder's parts read each other's files")
        plan = growth.only_new(self._plan(growth.whole))
        if growth.info.disable_shuffling:
            growth.check_order(sorted(growth.whole.files, key=natural_key))
        return plan

    @abc.abstractmethod
    def _generate_examples(self, part: Part) -> Iterable[Keyed]:
        """Yields `(key, example)` for one part. Keys must be unique within the split."""

    def _options(self) -> Mapping[str, object]:
        """Every setting that changes the examples. A change makes a stored dataset stale."""
        if self.builder_config is None:
            return {}
        standard = {field.name for field in dataclasses.fields(tfds.core.BuilderConfig)}
        return {k: v for k, v in vars(self.builder_config).items() if k not in standard}

    def _origin_files(self, part: Part) -> Sequence[str | Path]:
        """The file that a part's examples come from, or one for each."""
        return [part.path]

    def _origin_rows(self, part: Part) -> Sequence[int] | np.ndarray | None:
        """Their rows there. None numbers them on from the file's earlier parts in the split."""
        is_range = part.stop is not None and part.expected_examples == part.stop - part.start
        return np.arange(part.start, part.stop) if is_range else None

    def _series_starts(self, split: str) -> Sequence[int]:
        """Where no window may run on, in a split kept in order, besides at each new file."""
        return ()

    def download_and_prepare(
        self,
        *,
        download_dir: PathLike | None = None,
        download_config: tfds.download.DownloadConfig | None = None,
        file_format: str | tfds.core.FileFormat | None = None,
        permissions: object = None,
        workers: int | None = None,
        scheduler: str | None = None,
        plain: bool | None = None,
        append: bool = False,
    ) -> None:
        """Builds the dataset, or checks that the stored one is up to date.

        Takes TFDS's arguments, and four more. Under `tfds build`, three come from the
        environment: SCITFDS_WORKERS, SCITFDS_SCHEDULER and SCITFDS_PLAIN=1.

        Args:
            workers: Threads. Default: the cores that this process may use.
            scheduler: The address of a Dask scheduler to build on.
            plain: Use TFDS's own single-threaded flow.
            append: Build only the sources that are new, into the next minor version.
        """
        append, plain = switch("append", append), None if plain is None else switch("plain", plain)
        config = download_config or tfds.download.DownloadConfig()
        if config.download_mode == tfds.GenerateMode.UPDATE_DATASET_INFO:
            super().download_and_prepare(download_config=config)
            return
        options = download_dir, file_format or self._file_format, workers, scheduler, plain
        try:
            (appending.Append if append else run.Build)(self, config, *options).run()
            self._damage = None
        finally:
            self._current_info = None
            if self.is_prepared():
                self.info.read_from_directory(self.data_dir)

    def is_prepared(self) -> bool:
        return self._damage is None and (self.data_path / INFO_FILE).exists()

    @property
    def info(self) -> tfds.core.DatasetInfo:
        if self._current_info is None:
            # What is stored wins over the code: it may come from other options or sources.
            stored = self.is_prepared()
            self._current_info = tfds.core.DatasetInfo(builder=self) if stored else self._info()
        return self._current_info

    def as_dataset(self, *args: object, **options: object) -> object:
        if self._damage:
            raise self._damage
        return super().as_dataset(*args, **options)

    def _make_plan(self, sources: Sources, scratch_dir: Path, growth: Growth | None = None) -> Plan:
        """Plans, and makes `self.info` describe the dataset to be built."""
        self._scratch_dir = scratch_dir
        with reading(sources.root):
            plan = self._plan(sources) if growth is None else self._plan_added(growth)
        if growth and (growth.info.metadata or {}).get("synthetic"):
            plan = dataclasses.replace(plan, synthetic=True)
        self._describe(plan)
        return plan

    def _describe(self, plan: Plan) -> None:
        info = self._info()
        features = info.features if plan.features is None else plan.features
        tfds_private.set_features(info, exact_features(features))
        metadata = {**(info.metadata or {}), **plan.metadata, "synthetic": plan.synthetic}
        tfds_private.set_metadata(info, tfds.core.MetadataDict(metadata))
        if plan.supervised_keys:
            tfds_private.set_supervised_keys(info, plan.supervised_keys)
        description = plan.description or info.description
        marked = f"{SYNTHETIC_MARK}\n\n{description}" if plan.synthetic else description
        info.as_proto.description = marked
        info.as_proto.disable_shuffling |= plan.ordered
        self._current_info, self._shared = info, plan.shared

    def _split_generators(
        self, dl_manager: tfds.download.DownloadManager
    ) -> Mapping[str, Iterable[Keyed]]:
        """For TFDS tools that drive a builder themselves."""
        self._scratch = tempfile.TemporaryDirectory()
        plan = self._make_plan(self._find_sources(dl_manager), Path(self._scratch.name))
        return plain.split_examples(self, plan.splits, self.info.disable_shuffling)[0]

    def _as_dataset(self, split: str, **options: object) -> object:
        from scitfds.tf import tuned

        return tuned.as_dataset(self, super()._as_dataset, split=split, **options)  # type: ignore[arg-type]

    def __getstate__(self) -> dict[str, tuple]:
        arguments = {**tfds_private.constructor_arguments(self), "file_format": self._file_format}
        if self.is_prepared():  # a later append must not move it
            arguments["version"] = str(self.version)
        if isinstance(config := arguments["config"], tfds.core.BuilderConfig):
            # By value: `tfds build FOLDER` imports the config's class under a passing name.
            arguments["config"] = config.name if config in self.BUILDER_CONFIGS else vars(config)
        return {"builder": (arguments, self.info.features, self.info.file_format, self._shared)}

    def __setstate__(self, state: dict[str, tuple]) -> None:
        arguments, features, file_format, self._shared = state["builder"]
        if isinstance(fields := arguments["config"], dict):
            arguments["config"] = object.__new__(self.builder_config_cls or tfds.core.BuilderConfig)
            vars(arguments["config"]).update(fields)
        PartsBuilder.__init__(self, **arguments)
        tfds_private.set_features(self.info, features)
        if file_format:
            self.info.as_proto.file_format = file_format.value

    def __reduce__(self) -> tuple[object, ...]:
        """Names the class so that another process can find it, however it was imported."""
        cls, state = type(self), self.__getstate__()
        if _is_packaged(cls):
            return _new_packaged, (cls.name,), state
        # Both build commands import a builder's file under a name that others do not know.
        if self.code_path and (
            cls.__module__.startswith(registry.FILE_PACKAGE_PREFIX)
            or registry.builder_file(str(self.code_path.parent)) == Path(self.code_path).resolve()
        ):
            return _new_from_file, (Path(self.code_path).resolve(), cls.__name__), state
        return object.__new__, (cls,), state


def _is_packaged(cls: type[PartsBuilder]) -> bool:
    folder = registry.FOLDER_BY_NAME.get(cls.name)
    return cls.__module__.endswith(f"{folder}.{folder}_dataset_builder")


def _new_packaged(name: str) -> PartsBuilder:
    return object.__new__(registry.packaged_builder(name))


def _new_from_file(file: Path, name: str) -> PartsBuilder:
    return object.__new__(next(c for c in registry.builders_in_file(file) if c.__name__ == name))
