"""The base class of every scitfds dataset."""

from __future__ import annotations

import inspect
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import tensorflow_datasets as tfds
from etils import epath

from scitfds.building import appending, plain, run
from scitfds.building.buildable import Buildable
from scitfds.building.checksums import checksums_file
from scitfds.building.versions import grown_versions
from scitfds.errors import DatasetError
from scitfds.formats.parts import Keyed
from scitfds.storage.manifest import REBUILD
from scitfds.support.arguments import switch
from scitfds.support.types import PathLike
from scitfds.tf import registry, tfds_private


class PartsBuilder(Buildable, skip_registration=True):  # type: ignore[call-arg]
    """A `GeneratorBasedBuilder` that builds in parallel, resumes, and never alters a value.

    A subclass writes `_info` as in TFDS, lists its parts in `_plan`, and streams one part in
    `_generate_examples`, which runs on several threads at once.
    """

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

    def as_dataset(self, *args: object, **options: object) -> object:
        if self._damage:
            raise self._damage
        return super().as_dataset(*args, **options)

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
