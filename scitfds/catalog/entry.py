"""Everything that a page says about one stored dataset."""

import copy
import dataclasses
import re

from scitfds.catalog import provenance
from scitfds.catalog.overview import Overview, overview_of
from scitfds.catalog.rebuilding import rebuild_snippet
from scitfds.catalog.records import Records
from scitfds.catalog.sampling import SampleLimits
from scitfds.catalog.snippets import Snippet, load_snippets
from scitfds.tf.stored import Stored

_WEB_ADDRESS = re.compile(r"https?://[^\s<>\"'`\\|\x00-\x1f]+", re.IGNORECASE)


@dataclasses.dataclass(eq=False)
class CatalogEntry(Overview):
    stored: Stored
    usage: list[str]  # the paragraphs before the snippets
    snippets: list[Snippet]
    data_dir: str | None  # in the snippets

    def __post_init__(self) -> None:
        super().__post_init__()
        info = self.info = self.stored.info
        self.is_published = "://" in (self.data_dir or "")
        if self.is_published and (manifest := self.stored.manifest):
            self.stored = copy.copy(self.stored)
            self.stored.manifest = manifest.shareable()
        self.attributes = provenance.attributes(self.stored)
        self.versions = provenance.versions(self.stored)
        self.first_sentence = re.split(r"(?<=\.) (?=[A-Z])", " ".join(self.paragraphs))[0]
        # `info.homepage` makes up an address in TFDS's own catalog.
        self.homepage = next(iter(info.as_proto.location.urls), "")
        self.link = self.homepage if _WEB_ADDRESS.fullmatch(self.homepage) else None
        self.licence = info.redistribution_info.license.strip()
        self.citation = info.citation.strip()

    @property
    def provenance(self) -> provenance.Facts:
        return provenance.facts(self.stored)


def _described_split(stored: Stored) -> str | None:
    """Train, or else the largest of those with the most features."""
    sizes = {name: size.num_examples for name, size in stored.sizes.items() if size.num_examples}
    ranks = {name: (name == "train", -len(stored.lacked_by(name)), n) for name, n in sizes.items()}
    return max(ranks, key=ranks.__getitem__, default=None)


def describe(
    stored: Stored,
    data_dir: str | None,
    budget: SampleLimits | None = None,
    url: str | None = None,
) -> CatalogEntry:
    """`url` is the address of `data_dir`."""
    budget = budget or SampleLimits()
    split = _described_split(stored)
    shown = overview_of(Records(stored, budget), split, budget)
    usage, snippets = load_snippets(stored, shown, split, url or data_dir) if split else ([], [])
    snippets += filter(None, [None if url else rebuild_snippet(stored, data_dir)])
    shared = {field.name: getattr(shown, field.name) for field in dataclasses.fields(shown)}
    return CatalogEntry(
        **shared, stored=stored, usage=usage, snippets=snippets, data_dir=url or data_dir
    )
