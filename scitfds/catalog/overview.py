"""What a page and a notebook's preview both say about a dataset."""

import dataclasses
import re
from collections.abc import Mapping

import numpy as np

from scitfds.catalog.exact import read_exact
from scitfds.catalog.formatting import counted
from scitfds.catalog.labels import with_labels_judged
from scitfds.catalog.pictures import Pictures, draw_pictures
from scitfds.catalog.sampling import Sample, SampleLimits
from scitfds.catalog.schema import ShownFeature, convention, features_of, static_fields_of
from scitfds.catalog.series import Stated
from scitfds.catalog.statistics import Summary, summarise
from scitfds.catalog.subject import Subject
from scitfds.formats.discovery import natural_key
from scitfds.support.console import format_bytes
from scitfds.support.types import Json

_MARK = "SYNTHETIC DATA"
_RANK = {"train": 0, "validation": 1, "test": 2}


@dataclasses.dataclass(eq=False)
class Overview:
    subject: Subject
    features: list[ShownFeature]
    statistics: Summary
    pictures: Pictures
    sampling: str  # which examples the statistics come from
    cautions: list[str]
    shapes: Mapping[str, list[tuple[int, ...]]]  # in the sample, of the features that vary

    def __post_init__(self) -> None:
        subject, dataset = self.subject, self.subject.dataset
        self.title, self.is_stored = subject.title, subject.is_stored
        self.synthetic_status = _synthetic(dataset.metadata())
        self.synthetic = self.synthetic_status == "yes"
        self.listed = [*self.features, *static_fields_of(dataset, self.is_stored)]
        self.places = {feature.name: place for place, feature in enumerate(self.listed)}
        parts = re.split(r"\n\s*\n", subject.description)
        found = [" ".join(part.split()) for part in parts if part.strip()]
        # The page has its own mark.
        self.paragraphs = [p for p in found if not (self.synthetic and p.startswith(_MARK))]
        self.splits = sorted(subject.splits(), key=lambda s: (_RANK.get(s.name, 3), s.name))
        self.num_examples = sum(split.num_examples for split in self.splits)
        self.num_bytes, self.size = dataset.num_bytes, format_bytes(dataset.num_bytes)

    def longest(self, feature: ShownFeature) -> list[int]:
        """Along each axis, in the sample. Empty unless the shape varies."""
        return [*map(max, zip(*self.shapes.get(feature.name, ()), strict=True))]


def overview_of(subject: Subject, split: str | None, budget: SampleLimits) -> Overview:
    """Without a `split`, it reads no example."""
    described = features_of(subject.dataset, subject.declared())
    features = sorted(described, key=lambda feature: natural_key(feature.name))
    cautions = subject.cautions()
    if varying := ", ".join(f.name for f in features if f.fills is None):
        cautions.append(f"No statistics, as the fill value differs by example: {varying}.")
    if split is None or subject.is_remote:
        cautions += [
            "Pictures and statistics need a local copy." if split else "It holds no examples."
        ]
        return Overview(subject, features, Summary(), Pictures(), "", cautions, {})
    sample = subject.sample(split, budget)
    features = with_labels_judged(features, sample)
    stated = Stated.by(subject.dataset)
    with np.errstate(all="ignore"):
        statistics = summarise(features, sample, read_exact(subject, features, sample, budget))
        pictures = draw_pictures(features, sample, statistics, stated)
    cautions += pictures.failures
    if names := ", ".join(sample.undecodable):
        cautions.append(f"Not previewed, as they could not be decoded: {names}.")
    if names := ", ".join(sample.parted):
        cautions.append(
            f"Pictures and statistics are of the middle of these large arrays: {names}."
        )
    basis = " ".join([_basis(statistics, sample), *pictures.remarks])
    shapes = {f.name: _shapes(f, sample) for f in features if None in f.shape}
    return Overview(subject, features, statistics, pictures, basis, cautions, shapes)


def _shapes(feature: ShownFeature, sample: Sample) -> list[tuple[int, ...]]:
    each = sample.columns.get(feature.name, ())
    return [values.shape for values in each if values.ndim == len(feature.shape)]


def _synthetic(metadata: Mapping[str, Json]) -> str:
    """A dataset that is not marked may be a simulation all the same."""
    if metadata.get("synthetic") is True:
        return "yes"
    root = convention(metadata, "attributes").get("/")
    return "no" if isinstance(root, Mapping) and root.get("synthetic") == 0 else "not stated"


def _basis(statistics: Summary, sample: Sample) -> str:
    """Which examples the statistics are of."""
    whole = f"{counted(sample.total, 'example')} of {sample.split}"
    how = sample.how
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
