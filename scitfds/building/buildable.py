"""What a build asks of a builder."""

import abc
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow_datasets as tfds

from scitfds.building.features import exact_features
from scitfds.building.growth import Growth
from scitfds.building.listing import Access, Chosen, Listing
from scitfds.building.plan import Plan
from scitfds.errors import DatasetError, SourceError, UsageError, reading
from scitfds.formats.discovery import find_files, natural_key
from scitfds.formats.parts import Keyed, Part, Sources
from scitfds.storage.locating import INFO_FILE
from scitfds.storage.manifest import SourceFile
from scitfds.tf import tfds_private

SYNTHETIC_MARK = "SYNTHETIC DATA: built from generated files, not from measurements."


class Buildable(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """The hooks that a dataset fills in. `PartsBuilder` adds the flows that call them."""

    SOURCE_PATTERNS: tuple[str, ...] = ("*.h5", "*.hdf5")
    # False if a part also reads files that other parts have as their `path`.
    PARTS_READ_ONE_FILE = True
    # False if the builder is told its sources in some other way than --manual_dir.
    USES_MANUAL_DIR = True

    _shared: object = None  # a subclass declares the type of what its plan shares
    _scratch_dir: Path  # for `_plan` to unpack into; workers see it, and it goes with the build
    _current_info: tfds.core.DatasetInfo | None = None
    _damage: DatasetError | None = None  # why the stored dataset cannot be opened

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

    def _access(self, parts: Sequence[Part], ordered: bool) -> Access:
        """How the examples of a split can be read. Anything but a stream needs a listing."""
        return Access.STREAM

    def _list_examples(self, part: Part, ordered: bool) -> Listing:
        """What the part will yield, without reading its values."""
        raise NotImplementedError

    def _parts_for(
        self, parts: Mapping[int, Part], numbers: np.ndarray, places: np.ndarray
    ) -> Iterable[Chosen]:
        """New parts for just some examples, each given by its part's number and its place."""
        raise NotImplementedError

    def _options(self) -> Mapping[str, object]:
        """Every setting that changes the examples. A change makes a stored dataset stale."""
        if self.builder_config is None:
            return {}
        standard = {field.name for field in dataclasses.fields(tfds.core.BuilderConfig)}
        return {k: v for k, v in vars(self.builder_config).items() if k not in standard}

    def _shared_identity(self, stats: Sequence[SourceFile]) -> object:
        """What changes whenever `_shared` does, and is pickled to name the build's jobs."""
        return self._shared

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

    def is_prepared(self) -> bool:
        return self._damage is None and (self.data_path / INFO_FILE).exists()

    @property
    def info(self) -> tfds.core.DatasetInfo:
        if self._current_info is None:
            # What is stored wins over the code: it may come from other options or sources.
            stored = self.is_prepared()
            self._current_info = tfds.core.DatasetInfo(builder=self) if stored else self._info()
        return self._current_info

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


def is_ordered(builder: Buildable, config: tfds.download.DownloadConfig) -> bool:
    """Whether the examples are stored as they come, and not by the hashes of their keys."""
    return bool(builder.info.disable_shuffling or config.nondeterministic_order)
