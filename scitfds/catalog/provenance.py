"""Where a dataset came from, in words."""

import dataclasses
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from scitfds.catalog.formatting import counted, shorten
from scitfds.catalog.schema import convention
from scitfds.errors import DatasetError
from scitfds.storage.dataset import StoredDataset
from scitfds.storage.locating import built_versions
from scitfds.storage.manifest import Manifest
from scitfds.support.console import format_bytes
from scitfds.support.types import Json
from scitfds.tf.stored import Stored

Facts = list[tuple[str, str]]
_SHOWN_WITH_FEATURES = ("columns", "class_names", "units")
_MAX_ROWS = 200
_MAX_VALUE_LENGTH = 400


@dataclasses.dataclass(frozen=True)
class Version:
    version: str
    built_at: str
    num_sources: int
    counts: dict[str, int]


def is_tfrecord(stored: Stored) -> bool:
    return stored.file_format == "tfrecord"


def facts(stored: Stored) -> Facts:
    info, keys = stored.info, stored.supervised_keys
    rows = {
        "Version": str(info.version),
        "Format": "TFRecord" if is_tfrecord(stored) else info.file_format.value,
        "Order": "As in the sources" if info.disable_shuffling else "Shuffled",
        **dict(zip(("Input", "Target"), map(_names, keys), strict=False)),
    }
    if manifest := stored.manifest:
        size = format_bytes(sum(source.size for source in manifest.sources))
        place = f", in the author's folder {root}" if (root := manifest.source_root) else ""
        options = {k: v for k, v in manifest.options.items() if k not in ("converted", "order")}
        if options.get("raw") is False:  # the default
            del options["raw"]
        rows |= {
            "Built with": f"scitfds {manifest.scitfds_version}",
            "Built at": _when(manifest),
            "Sources": f"{counted(len(manifest.sources), 'file')}, {size}{place}",
        }
        if isinstance(shares := options.get("splits"), list):
            options["splits"] = dict(shares)
        rows |= {f"Option {k}": spelled(v) for k, v in (options | manifest.tfds_options).items()}
        notes = _flat(manifest.notes, (), depth=1)
        rows |= {key[0].upper() + key[1:]: text for key, text in _limited(list(notes), "notes")}
    return [(key, value) for key, value in rows.items() if value]


def attributes(stored: Stored) -> Facts:
    info = stored.info
    hidden = {
        "synthetic",
        "coordinates",
        *(key for key in _SHOWN_WITH_FEATURES if convention(info.metadata or {}, key)),
    }
    metadata = {k: v for k, v in (info.metadata or {}).items() if k not in hidden}
    return _limited(list(_flat(metadata, (), depth=4)), "info.metadata")


def versions(stored: Stored) -> list[Version]:
    """Those of an appended dataset that are still stored, newest first."""
    if not (stored.manifest and stored.manifest.grown_from and isinstance(stored.location, Path)):
        return []
    found, home = [], stored.location.parent
    built = built_versions(home)
    for version in reversed(built[: built.index(stored.location.name) + 1]):
        try:
            manifest = StoredDataset(home / version).manifest
        except DatasetError:
            continue
        if manifest and (manifest.grown_from or version) == stored.manifest.grown_from:
            counts = {name: split.num_examples for name, split in manifest.splits.items()}
            found.append(Version(version, _when(manifest), len(manifest.sources), counts))
    return found


def with_its_files(description: str, manifest: Manifest | None) -> str:
    """A conversion's "One example is one row." with what that is a row of."""
    said = re.search(r"One example is (.+)\.$", description)
    if not (said and manifest and manifest.options.get("converted")):
        return description
    if manifest.options.get("beside") and said[1] == "one file":
        return f"{description[: said.start()]}One example is a set of files that belong together."
    first, *others = (file.path for file in manifest.sources if file.path not in manifest.linked)
    files = f"one of the files {first} to {others[-1]}" if others else f"the file {first}"
    what = re.sub(r"^(one row|a window of [\d,]+ rows)(?=,|$)", r"\1 of the table", said[1])
    if manifest.options.get("beside"):
        files = "the files side by side"
    comma = "," if "," in what else ""
    what = f"all of {files}" if what == "one file" else f"{what}{comma} in {files}"
    return f"{description[: said.start()]}One example is {what}."


def spelled(value: object) -> str:
    # A mirror's address may hold a password.
    return shorten(re.sub(r"(?<=://)[^/\s@]+@", "", _words(value)), _MAX_VALUE_LENGTH)


def _words(value: object, is_inner: bool = False) -> str:
    if isinstance(value, Mapping):
        text = "; ".join(f"{key}: {_words(item, True)}" for key, item in value.items())
    elif isinstance(value, list | tuple):
        text = ", ".join(_words(item, True) for item in value[:_MAX_VALUE_LENGTH])
    elif isinstance(value, bool):
        return "yes" if value else "no"
    elif value is None:
        return "none" if is_inner else ""
    else:
        return str(value)
    return f"({text})" if is_inner else text


def _names(keys: object) -> str:
    return spelled(list(keys.values()) if isinstance(keys, Mapping) else keys)


def _when(manifest: Manifest) -> str:
    return re.sub(r"T(\d\d:\d\d):\d\d\+00:00$", r" \1 UTC", manifest.built_at)


def _limited(rows: Facts, where: str) -> Facts:
    left = len(rows) - _MAX_ROWS
    return [*rows[:_MAX_ROWS], ("…", f"{left:,} more in {where}")] if left > 0 else rows


def _flat(tree: Mapping[str, Json], path: tuple[str, ...], depth: int) -> Iterator[tuple[str, str]]:
    for key, value in tree.items():
        # The product's own keys read as words. The source's stay as they are.
        name = key.replace("_", " ") if depth == 1 and not path else key
        if isinstance(value, Mapping) and len(path) < depth:
            yield from _flat(
                value, path if (key, path) == ("attributes", ()) else (*path, name), depth
            )
        else:
            yield shorten(" / ".join(map(str, (*path, name))), 120) or "…", spelled(value)
