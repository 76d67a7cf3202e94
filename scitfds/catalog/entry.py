"""Everything that a page says about one dataset."""

import copy
import dataclasses
import re

import numpy as np

from scitfds.catalog import provenance
from scitfds.catalog.exact import read_exact
from scitfds.catalog.formatting import counted
from scitfds.catalog.pictures import Pictures, draw_pictures
from scitfds.catalog.rebuilding import rebuild_snippet
from scitfds.catalog.sampling import Sample, SampleLimits, check_shards, take_sample
from scitfds.catalog.schema import ShownFeature, convention, features_of, static_fields_of
from scitfds.catalog.snippets import Snippet, load_snippets
from scitfds.catalog.statistics import Summary, summarise, with_float_labels
from scitfds.formats.discovery import natural_key
from scitfds.storage.meaning.stored import stored_fills
from scitfds.support.console import format_bytes
from scitfds.tf.stored import Stored

_MARK = "SYNTHETIC DATA"
_WEB_ADDRESS = re.compile(r"https?://[^\s<>\"'`\\|\x00-\x1f]+", re.IGNORECASE)
_RANK = {"train": 0, "validation": 1, "test": 2}


@dataclasses.dataclass(eq=False)
class CatalogEntry:
    stored: Stored
    features: list[ShownFeature]
    statistics: Summary
    pictures: Pictures
    snippets: list[Snippet]
    sampling: str  # which examples the statistics come from
    cautions: list[str]
    data_dir: str | None  # in the snippets

    def __post_init__(self) -> None:
        info = self.info = self.stored.info
        is_default = info.config_name in (None, "", "default")
        self.title = info.name if is_default else f"{info.name}/{info.config_name}"
        self.synthetic_status = provenance.synthetic(self.stored)
        self.synthetic = self.synthetic_status == "yes"
        self.is_published = "://" in (self.data_dir or "")
        if self.is_published and (manifest := self.stored.manifest):
            self.stored = copy.copy(self.stored)
            self.stored.manifest = manifest.shareable()
        self.listed = [*self.features, *static_fields_of(self.stored)]
        self.attributes = provenance.attributes(self.stored)
        self.versions = provenance.versions(self.stored)
        text = provenance.with_its_files(info.description, self.stored.manifest)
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
    def provenance(self) -> provenance.Facts:
        return provenance.facts(self.stored)


def describe(
    stored: Stored,
    data_dir: str | None,
    split: str | None = None,
    budget: SampleLimits | None = None,
    url: str | None = None,
) -> CatalogEntry:
    """Reads `split`: by default train, or else the largest. `url` is `data_dir`'s address."""
    info, budget = stored.info, budget or SampleLimits()
    described = features_of(info, stored_fills([stored]))
    features = sorted(described, key=lambda feature: natural_key(feature.name))
    filled = [s for s in info.splits.values() if s.num_examples]
    if split is None and filled:
        split = max(filled, key=lambda s: (s.name == "train", s.num_examples)).name
    check_shards(stored, budget)
    snippets = load_snippets(stored, split, url or data_dir) if split else []
    snippets += filter(None, [None if url else rebuild_snippet(stored, data_dir)])
    cautions = []
    if stored.manifest and (limit := stored.manifest.trial_limit) is not None:
        cautions.append(f"A trial build, cut to {counted(limit, 'example')} in each split.")
    if varying := ", ".join(f.name for f in features if f.fills is None):
        cautions.append(f"No statistics, as the fill value differs by example: {varying}.")
    if split is None or stored.is_remote:
        cautions += [
            "Pictures and statistics need a local copy." if split else "It holds no examples."
        ]
        return CatalogEntry(
            stored, features, Summary(), Pictures(), snippets, "", cautions, url or data_dir
        )
    sample = take_sample(stored, split, budget)
    features = with_float_labels(features, sample)
    with np.errstate(all="ignore"):
        statistics = summarise(features, sample, read_exact(stored, features, sample, budget))
        pictures = draw_pictures(features, sample, statistics, convention(info, "time"))
    cautions += pictures.failures
    if names := ", ".join(sample.undecodable):
        cautions.append(f"Not previewed, as they could not be decoded: {names}.")
    basis = " ".join([_basis(statistics, sample), *pictures.remarks])
    return CatalogEntry(
        stored, features, statistics, pictures, snippets, basis, cautions, url or data_dir
    )


def _basis(statistics: Summary, sample: Sample) -> str:
    """Which examples the statistics are of."""
    whole = f"{counted(sample.total, 'example')} of {sample.split}"
    how = "a random sample" if sample.at_random else "a sample taken at the start of shards"
    sampled = {row.feature.name for row in statistics.rows if not row.is_exact}
    sizes = {name: len(values) for name, values in sample.columns.items() if name in sampled}
    if statistics.rows and not any(row.is_exact for row in statistics.rows):
        text = f"Not exact: from {how}, {sample.count:,} of the {whole}."
        sizes = {name: size for name, size in sizes.items() if size < sample.count}
        how = "a smaller sample"
    else:
        text = f"Exact: from {'all' if sample.total > 1 else 'the'} {whole}."
    if sizes:
        some = ", ".join(f"{name} ({size:,})" for name, size in list(sizes.items())[:8])
        more = ", …" if len(sizes) > 8 else ""
        text += f" These come from {how}, of so many examples: {some}{more}."
    if any(row.is_exact and sum(row.bins) < row.count for row in statistics.numbers):
        text += " A distribution marked * is drawn from a sample, and may lack rare values."
    return text
