"""--images: columns of JPEG and PNG files, whose pixels' type and shape every row must confirm."""

import dataclasses
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scitfds.errors import SourceError, UsageError
from scitfds.formats.parts import Field
from scitfds.formats.tables import Table
from scitfds.planning import names
from scitfds.planning.keys import find_feature
from scitfds.planning.propose.proposal import Proposal
from scitfds.planning.read.images import WithImages, files_in
from scitfds.planning.read.one_column import column_blocks
from scitfds.planning.read.tables import origin_of
from scitfds.support.nests import KeyPath, flatten, joined

# Hugging Face keeps an image as a struct of these two.
_BYTES, _PATH = "bytes", "path"
_MOST_SNIFFED = 16


class _Kind(NamedTuple):
    colours: str
    bits: int

    def __str__(self) -> str:
        return f"{self.bits}-bit {self.colours}"


class _Scan(NamedTuple):
    sizes: np.ndarray  # the height and width of each row
    kinds: Mapping[_Kind, int]  # each with its first row


# A format's table outlives the readings that are tried on it.
_SCANS = weakref.WeakKeyDictionary[Table, dict[KeyPath, _Scan]]()


def may_hold_files(field: Field) -> bool:
    if field.dtype.hasobject:
        return not field.shape
    return field.dtype.kind in "iu" and field.dtype.itemsize == 1 and len(field.shape) == 1


def image_columns(table: Table, among: Sequence[KeyPath]) -> list[str]:
    """What --images would call those whose first row starts like an image."""
    fields = flatten(table.fields)
    columns = [name for name in among if may_hold_files(fields[name]) and table.num_rows]
    if not columns:
        return []
    from scitfds.storage.images import JPEG, PNG  # Pillow is slow to import

    heads = {n: files_in(next(column_blocks(table, n))[:1])[0] for n in columns[:_MOST_SNIFFED]}
    return [joined(_holder(name)) for name, head in heads.items() if head.startswith((JPEG, PNG))]


def _holder(name: KeyPath) -> KeyPath:
    return name[:-1] if name[1:] and name[-1] == _BYTES else name


def mark_images(proposal: Proposal) -> None:
    for word in dict.fromkeys(proposal.choices.images):
        name = _column(flatten(proposal.tables[0].table.fields), word)
        scans = [_scanned(source.table, name) for source in proposal.tables]
        field, new = _field(proposal, name, scans), _plain_names(proposal, name)
        for place, (source, scan) in enumerate(zip(proposal.tables, scans, strict=True)):
            sizes = scan.sizes if None in field.shape else None
            table = WithImages(source.table, name, field, sizes)
            proposal.tables[place] = dataclasses.replace(source, table=table).renamed(new)
    first = proposal.tables[0].table
    if left := image_columns(first, [n for n in flatten(first.fields) if _holder(n) != n]):
        flag = " ".join(["--images", *map(repr, left)])
        proposal.notices.append(f"To have the loader decode the files of images, add: {flag}")


def _column(fields: Mapping[KeyPath, Field], word: str) -> KeyPath:
    inside = tuple(f"{word.strip('/')}/{_BYTES}".split("/"))
    name = inside if inside in fields else find_feature(fields, word)
    if not (name := name or find_feature([n for n in fields if n[-1] == _BYTES], joined(inside))):
        known = names.listed(map(_holder, fields))
        raise UsageError(f"--images '{word}' does not name one feature. Choose from {known}.")
    if not may_hold_files(fields[name]):
        raise UsageError(
            f"--images needs the bytes of one file in each example, but '{joined(name)}' is "
            f"{fields[name].summary}. For the frames of a sequence, add --steps."
        )
    return name


def _plain_names(proposal: Proposal, name: KeyPath) -> names.Renaming:
    """`image/bytes` and `image/path` become `image` and `image_path`."""
    fields, holder = flatten(proposal.tables[0].table.fields), _holder(name)
    path = (*holder, _PATH)
    if holder == name or {n for n in fields if n[: len(holder)] == holder} - {name, path}:
        return {}
    taken = [part for other in fields for part in other]
    new_path = (*holder[:-1], names.unused(f"{holder[-1]}_{_PATH}", taken))
    proposal.origins += [new_path] if path in fields else []
    return {name: holder, path: new_path}


def _scanned(table: Table, name: KeyPath) -> _Scan:
    if name not in (fields := flatten(table.fields)) or not may_hold_files(fields[name]):
        cause = f"the schemas differ: it has no '{joined(name)}' that holds files"
        raise SourceError(table.path, cause, "Convert it apart.")
    holder, own = origin_of(table, name)
    if own not in (known := _SCANS.setdefault(holder, {})):
        sizes, kinds = np.empty((table.num_rows, 2), np.int32), dict[_Kind, int]()
        for row, (height, width, kind) in enumerate(_headers(table, name)):
            sizes[row] = height, width
            kinds.setdefault(kind, row)
        known[own] = _Scan(sizes, kinds)
    return known[own]


def _headers(table: Table, name: KeyPath) -> Iterator[tuple[int, int, _Kind]]:
    from scitfds.storage.images import header_of

    files = (file for column in column_blocks(table, name) for file in files_in(column))
    for row, file in enumerate(files):
        try:
            height, width, *_ = header = header_of(file)
        except ValueError as error:
            fault = error if file else "is missing: the row holds no bytes"
            cause = f"the image in row {row:,} of '{joined(name)}' {fault}"
            remedy = "Mend or remove the row, or drop --images to keep plain bytes."
            raise SourceError(table.path, cause, remedy) from error
        yield height, width, _Kind(header.colours, header.bits)


def _field(proposal: Proposal, name: KeyPath, scans: Sequence[_Scan]) -> Field:
    from scitfds.storage.images import CHANNELS

    places: dict[_Kind, str] = {}
    for source, scan in zip(proposal.tables, scans, strict=True):
        for kind, row in scan.kinds.items():
            places.setdefault(kind, f"{kind} in row {row:,} of {source.label}")
    if not places:
        raise SourceError(proposal.tables[0].table.path, "it holds no images", "Drop --images.")
    _check_alike(proposal, joined(_holder(name)), places)
    sizes = np.concatenate([scan.sizes for scan in scans])
    shape = [int(some[0]) if (some == some[0]).all() else None for some in sizes.T]
    channels = max(CHANNELS[kind.colours] for kind in places)
    dtype = np.dtype(f"uint{next(iter(places)).bits}")
    return Field(dtype, (*shape, channels), is_image=True)


def _check_alike(proposal: Proposal, subject: str, places: Mapping[_Kind, str]) -> None:
    """One feature has one type and one number of channels, into which a decoder forces all."""
    colours, found = {kind.colours for kind in places}, ", and ".join(places.values())
    if colours == {"grey and alpha"}:
        proposal.notices.append(f"TensorFlow decodes the grey and alpha of '{subject}' as RGBA.")
    if len(places) == 1 and colours != {"CMYK"}:
        return
    # TensorFlow gives a JPEG no alpha, and scales 8 bits to 16.
    fit_rgb = len({kind.bits for kind in places}) == 1 and not any("alpha" in c for c in colours)
    if fit_rgb and proposal.choices.allow_mixed:
        proposal.notices.append(f"All of '{subject}' is decoded as RGB, though it has {found}.")
        return
    remedy = "To decode all as RGB, add --allow_mixed." if fit_rgb else "Convert the kinds apart."
    cause = f"decoding would change some images of '{subject}': it has {found}"
    remedy += " To keep plain bytes, drop --images."
    raise SourceError(proposal.tables[0].table.path, cause, remedy)
