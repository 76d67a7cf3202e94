"""Encoded images, once examined, as the parts of the build, and those parts as examples."""

import collections
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from scitfds import Part, Plan
from scitfds.building.listing import Chosen, Listing
from scitfds.errors import SourceError
from scitfds.formats.direct.boxes import groups_of
from scitfds.formats.parts import Key, Sources
from scitfds.planning.split_names import SPLITS
from scitfds.support.console import notice, warn

from . import checking, containers, images
from .checking import Examined, Findings
from .config import UNLABELLED, Classes, Config, encoded_image, features
from .containers import ImageBatch, printable
from .folders import Placement
from .images import NEEDS_CONVERSION, Trait, UnusableImage

_RECORD_OVERHEAD = 60  # about, for the names of the features, their lengths and the label


@dataclasses.dataclass(frozen=True)
class _Piece(Examined):
    """The images of a batch that go to one split."""

    labels: np.ndarray


def plan(
    sources: Sources,
    found: Findings,
    classes: Classes,
    place: Callable[[ImageBatch], list[Placement]],
    config: Config,
) -> Plan:
    bit_depth = checking.chosen_depth(found, config, sources.root)
    notes = checking.report(found, bit_depth)
    pieces: dict[str | None, list[_Piece]] = collections.defaultdict(list)
    for examined in found.usable:
        splits, labels = map(np.array, zip(*place(examined.batch), strict=True))
        for split in dict.fromkeys(splits.tolist()):
            rows = np.flatnonzero(splits == split)
            columns = examined.traits, examined.fingerprints, labels.astype(np.int32)
            pieces[split].append(_Piece(examined.batch.take(rows), *(c[rows] for c in columns)))
    if strays := [printable(p.batch.shown(n)) for p in pieces.pop(None, ()) for n in p.batch.names]:
        warn(f"{checking.counted(strays)} lie outside the class folders, and are left out.")
        notes["outside_class_folders"] = strays
    for split, some in pieces.items():
        _refuse_repeats(some)
        if all(np.all(piece.labels == UNLABELLED) for piece in some):
            notice(f"The images of '{split}' have no class, so their label is -1.")
    return Plan(
        splits={name: list(_parts(sources, pieces[name])) for name in SPLITS if name in pieces},
        features=features(encoded_image(bit_depth), classes or 0),
        synthetic=found.count(Trait.SYNTHETIC) > 0,
        notes=notes,
    )


def _parts(sources: Sources, pieces: Sequence[_Piece]) -> Iterator[Part]:
    """A part for each piece, but a single one for all that must be streamed from one archive."""
    groups: dict[Path | int, list[_Piece]] = collections.defaultdict(list)
    for number, piece in enumerate(pieces):
        groups[piece.batch.path if piece.batch.kind == "stream" else number].append(piece)
    for group in groups.values():
        batch = group[0].batch
        kept = (p.batch.places[p.traits & int(NEEDS_CONVERSION) == 0, 1] for p in group)
        yield Part(
            batch.path / batch.names[0] if batch.kind == "files" else batch.path,
            detail=(printable(sources.relative(batch.path)), group),
            num_examples=sum(len(piece.labels) for piece in group),
            nbytes=sum(int(sizes.sum()) for sizes in kept),
        )


def is_copied(part: Part) -> bool:
    """Whether each of its images can be read alone, and is stored at the size that it has."""
    _, (piece, *_) = part.detail
    is_kept = not (piece.traits & int(NEEDS_CONVERSION)).any()
    return is_kept and piece.batch.kind in ("files", "direct")


def listing(part: Part) -> Listing:
    container, (piece,) = part.detail
    names = piece.batch.names
    sizes = piece.batch.places[:, 1] + [*map(len, names)] + _RECORD_OVERHEAD
    return Listing([_key(container, name) for name in names], np.arange(len(names)), sizes)


def narrowed(parts: Mapping[int, Part], numbers: np.ndarray, rows: np.ndarray) -> Iterator[Chosen]:
    """A part for each container, with the wanted images of all its parts."""
    held: dict[tuple[str, str], list[tuple[np.ndarray, _Piece]]] = collections.defaultdict(list)
    for which in groups_of(numbers):
        container, (piece,) = parts[int(numbers[which[0]])].detail
        held[container, piece.batch.kind].append((which[np.argsort(rows[which])], piece))
    for (container, _), some in held.items():
        batch = containers.gathered([(piece.batch, rows[which]) for which, piece in some])
        each = ((p.traits[rows[w]], p.fingerprints[rows[w]], p.labels[rows[w]]) for w, p in some)
        piece = _Piece(batch, *map(np.concatenate, zip(*each, strict=True)))
        chosen = np.concatenate([which for which, _ in some])
        yield chosen, Part(batch.path, detail=(container, [piece]), num_examples=len(chosen))


def _key(container: str, name: str) -> str:
    return f"{container}/{printable(name)}"


def examples(part: Part) -> Iterator[tuple[Key, dict[str, bytes | int | str]]]:
    container, pieces = part.detail
    contents = containers.read([piece.batch for piece in pieces])
    for piece in pieces:
        columns = piece.batch.names, piece.labels.tolist(), piece.traits.tolist(), contents
        for name, label, traits, content in zip(*columns, strict=False):
            try:
                if isinstance(content, UnusableImage):
                    raise content
                if traits & NEEDS_CONVERSION:
                    content = images.to_png(content, Trait(traits))
            except UnusableImage as error:
                shown = piece.batch.shown(name)
                raise SourceError(shown, str(error), "Fix or remove it.") from error
            yield _key(container, name), {"image": content, "label": label, "filename": name}


def _refuse_repeats(pieces: Sequence[_Piece]) -> None:
    """Finds a name that one archive has twice, and an archive beside its unpacked copy."""
    numbers: dict[Path, int] = {}
    sizes = [len(piece.labels) for piece in pieces]
    origin = np.repeat([numbers.setdefault(p.batch.path, len(numbers)) for p in pieces], sizes)
    firsts = np.cumsum([0, *sizes])

    def shown(place: int) -> str:
        number = int(np.searchsorted(firsts, place, "right")) - 1
        batch = pieces[number].batch
        return printable(batch.shown(batch.names[place - firsts[number]]))

    names = (checking.fingerprint(name) for piece in pieces for name in piece.batch.names)
    twice = _equal_pairs(np.fromiter(names, np.int64) ^ origin)
    if twice.size:
        raise SourceError(
            shown(twice[0, 0]), "the archive has it twice", "Pack the archive afresh."
        )
    contents = np.concatenate([piece.fingerprints ^ piece.labels for piece in pieces])
    pairs = _equal_pairs(contents)
    copies = pairs[origin[pairs[:, 0]] != origin[pairs[:, 1]]]
    if copies.size:
        first, second = copies[0]
        remedy = "If one is an unpacked copy, point --manual_dir at one of the two."
        raise SourceError(shown(first), f"the same image is also {shown(second)}", remedy)


def _equal_pairs(values: np.ndarray) -> np.ndarray:
    order = np.argsort(values, kind="stable")
    same = np.flatnonzero(np.diff(values[order]) == 0)
    return np.stack([order[same], order[same + 1]], axis=1)
