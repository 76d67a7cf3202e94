"""Everything that a page says about one dataset."""

import dataclasses
import json
import re
from collections.abc import Iterator, Mapping

import numpy as np

from scitfds.catalog import commands
from scitfds.catalog.formatting import counted, shorten
from scitfds.catalog.pictures import Pictures, draw_pictures
from scitfds.catalog.sampling import Budget, Sample, check_shards, is_tfrecord, take_sample
from scitfds.catalog.schema import Feature, convention, features_of
from scitfds.catalog.statistics import Statistics, summarise, with_float_labels
from scitfds.support.console import format_bytes
from scitfds.support.types import Json
from scitfds.tf.stored import Stored

_SHOWN_WITH_FEATURES = ("columns", "class_names", "units")
_MARK = "SYNTHETIC DATA"
_WEB_ADDRESS = re.compile(r"https?://[^\s<>\"'`\\|\x00-\x1f]+", re.IGNORECASE)
_RANK = {"train": 0, "validation": 1, "test": 2}
_MAX_ATTRIBUTES = 200
_MAX_VALUE_LENGTH = 400


@dataclasses.dataclass
class Entry:
    stored: Stored
    features: list[Feature]
    statistics: Statistics
    pictures: Pictures
    snippets: list[commands.Snippet]
    sampling: str  # which examples the statistics come from
    cautions: list[str]

    def __post_init__(self) -> None:
        info = self.info = self.stored.info
        is_default = info.config_name in (None, "", "default")
        self.title = info.name if is_default else f"{info.name}/{info.config_name}"
        self.synthetic = (info.metadata or {}).get("synthetic") is True
        text = info.description
        if info.config_description:
            text += f"\n\nConfig {info.config_name}: {info.config_description}"
        found = [" ".join(part.split()) for part in re.split(r"\n\s*\n", text) if part.strip()]
        # The page has its own mark.
        self.paragraphs = [p for p in found if not (self.synthetic and p.startswith(_MARK))]
        self.first_sentence = re.split(r"(?<=\.) (?=[A-Z])", " ".join(self.paragraphs))[0]
        # `info.homepage` makes up an address in TFDS's own catalog.
        self.homepage = next(iter(info.as_proto.location.urls), "")
        self.link = self.homepage if _WEB_ADDRESS.fullmatch(self.homepage) else None
        self.licence = info.redistribution_info.license.strip()
        self.citation = info.citation.strip()
        self.splits = sorted(info.splits.values(), key=lambda s: (_RANK.get(s.name, 3), s.name))
        self.num_examples, self.num_bytes = info.splits.total_num_examples, int(info.dataset_size)
        self.size = format_bytes(self.num_bytes)

    @property
    def provenance(self) -> list[tuple[str, str]]:
        facts = {
            "Version": str(self.info.version),
            "Format": "TFRecord" if is_tfrecord(self.stored) else self.info.file_format.value,
            "Order": "As in the sources" if self.info.disable_shuffling else "Shuffled",
            "Supervised keys": _spelled(self.info.supervised_keys),
        }
        if manifest := self.stored.manifest:
            size = format_bytes(sum(source.size for source in manifest.sources))
            sources = f"{counted(len(manifest.sources), 'file')}, {size}"
            options = {k: v for k, v in manifest.options.items() if k != "converted"}
            facts |= {
                "Built with": f"scitfds {manifest.scitfds_version}",
                "Built at": manifest.built_at,
                "Sources": f"{sources}, in {manifest.source_root}",
                "Options": _spelled(options | manifest.tfds_options),
            }
            facts |= {f"Note: {key}": _spelled(value) for key, value in manifest.notes.items()}
        return [(key, value) for key, value in facts.items() if value]

    @property
    def attributes(self) -> list[tuple[str, str]]:
        hidden = {"synthetic", *(key for key in _SHOWN_WITH_FEATURES if convention(self.info, key))}
        metadata = {k: v for k, v in (self.info.metadata or {}).items() if k not in hidden}
        rows = list(_flat(metadata, ()))
        left = len(rows) - _MAX_ATTRIBUTES
        return rows[:_MAX_ATTRIBUTES] + [("…", f"{left:,} more in info.metadata")] * (left > 0)


def describe(
    stored: Stored, data_dir: str | None, split: str | None = None, budget: Budget | None = None
) -> Entry:
    """Reads a sample of `split`: by default train, or else the largest."""
    info, budget = stored.info, budget or Budget()
    features = list(features_of(info))
    filled = [s for s in info.splits.values() if s.num_examples]
    if split is None and filled:
        split = max(filled, key=lambda s: (s.name == "train", s.num_examples)).name
    check_shards(stored, budget)
    snippets = commands.load_snippets(stored, split, data_dir) if split else []
    snippets += filter(None, [commands.rebuild_snippet(stored, data_dir)])
    cautions = []
    if stored.manifest and (limit := stored.manifest.trial_limit) is not None:
        cautions.append(f"A trial build, cut to {counted(limit, 'example')} in each split.")
    if split is None or stored.is_remote:
        why = "Pictures and statistics need a local copy." if split else "It holds no examples."
        return Entry(stored, features, Statistics(), Pictures(), snippets, "", [*cautions, why])
    sample = take_sample(stored, split, budget)
    features = with_float_labels(features, sample)
    with np.errstate(all="ignore"):
        statistics = summarise(features, sample)
        pictures = draw_pictures(features, sample, statistics, convention(info, "time"))
    cautions += pictures.failures
    if names := ", ".join(sample.undecodable):
        cautions.append(f"Not previewed, as they could not be decoded: {names}.")
    return Entry(stored, features, statistics, pictures, snippets, _sampling(sample), cautions)


def _sampling(sample: Sample) -> str:
    whole = f"{counted(sample.total, 'example')} of {sample.split}"
    if sample.count == sample.total:
        text = f"From all {whole}." if sample.total > 1 else f"From the {whole}."
    elif sample.at_random:
        text = f"From a random sample: {sample.count:,} of the {whole}."
    else:
        text = f"From a sample, taken at the start of shards: {sample.count:,} of the {whole}."
    fewer = {name: len(v) for name, v in sample.columns.items() if len(v) < sample.count}
    if fewer:
        some = ", ".join(f"{count:,} for {name}" for name, count in list(fewer.items())[:8])
        text += f" Large features come from a smaller sample: {some}{', …' * (len(fewer) > 8)}."
    return text


def _spelled(value: object) -> str:
    if value is None or (isinstance(value, list | dict) and not value):
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    # A mirror's address may hold a password.
    return shorten(re.sub(r"(?<=://)[^/\s@]+@", "", text), _MAX_VALUE_LENGTH)


def _flat(tree: Mapping[str, Json], path: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    for key, value in tree.items():
        if isinstance(value, Mapping) and len(path) < 4:
            yield from _flat(value, path if (key, path) == ("attributes", ()) else (*path, key))
        else:
            yield shorten(" / ".join(map(str, (*path, key))), 120), _spelled(value)
