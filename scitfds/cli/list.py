"""`scitfds list`. It loads no TensorFlow, and reads no record of a sound dataset."""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from scitfds.cli import common
from scitfds.errors import DatasetError
from scitfds.support.console import aligned, format_bytes, notice, printable, warn

if TYPE_CHECKING:
    from scitfds.storage.remote import Location

_HEAD = "name", "config", "version", "splits", "size", ""
# A version's own folder, or one in which scitfds or TFDS is building it.
_VERSION = re.compile(r"(?:\.|incomplete\.\w+_)?(\d+\.\d+\.\d+)(?:\.building|\.incomplete\w*)?")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_data_dir(parser, may_be_remote=True)


def run(args: argparse.Namespace) -> None:
    from scitfds.storage.locating import default_data_dirs, path_of

    given = [args.data_dir] if args.data_dir else default_data_dirs()
    roots = [path_of(root, common.storage_options(args)) for root in given]
    if args.data_dir and isinstance(roots[0], Path):
        next(roots[0].iterdir(), None)  # raises if it is missing, no folder or not ours to read
    if rows := [row for root in roots for row in _rows(root)]:
        print(*aligned([_HEAD, *rows]), sep="\n")
        return
    if isinstance(roots[0], Path):
        hint = "Build one with `scitfds convert` or `scitfds build`, or pass another --data_dir."
    else:
        hint = "A web server lists no folders, and nor does a bucket that may only be read."
    notice(printable(f"Found no dataset in {', '.join(map(str, roots))}. {hint}"))


def _rows(root: Location) -> Iterator[tuple[str, ...]]:
    from scitfds.storage.locating import stand_in, subfolders

    for dataset in (folder for folder in subfolders(root) if folder.name != "downloads"):
        configs = [one for one in subfolders(dataset) if not _VERSION.fullmatch(one.name)]
        for config, home in [("", dataset), *((one.name, one) for one in configs)]:
            found = (_VERSION.fullmatch(folder.name) for folder in subfolders(home))
            versions = {match[1] for match in found if match}
            for version in sorted(versions, key=lambda text: [*map(int, text.split("."))]):
                if version != stand_in(Path(version)).name:
                    yield dataset.name, config, version, *_contents(home / version)


def _contents(folder: Location) -> tuple[str, str, str]:
    """Its splits, its size, and what else a user should know before loading it."""
    from scitfds.loading.info import listed_splits
    from scitfds.storage.dataset import StoredDataset
    from scitfds.storage.locating import INFO_FILE, whereabouts

    try:
        folder = whereabouts(folder) if isinstance(folder, Path) else folder
        if not (folder / INFO_FILE).exists():
            return "", "", "unfinished"
        stored = StoredDataset(folder)
        # A bucket would take a request for each shard, and TFDS's totals are those of TFRecord.
        if not stored.is_remote and (stored.manifest or stored.file_format == "tfrecord"):
            stored.check_sizes(path for split in stored.splits.values() for path in split.paths)
    except (DatasetError, OSError) as error:
        warn(str(error))
        return "", "", "unreadable" if isinstance(error, OSError) else "damaged"
    splits = {name: sum(split.shard_lengths) for name, split in stored.splits.items()}
    size = format_bytes(sum(split.num_bytes for split in stored.splits.values()))
    is_trial = stored.manifest is not None and stored.manifest.trial_limit is not None
    return listed_splits(splits), size, "trial" if is_trial else ""
