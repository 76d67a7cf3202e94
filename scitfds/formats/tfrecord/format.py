"""TFRecord files that other programs wrote, as a `Format`."""

import argparse
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from scitfds.errors import UsageError
from scitfds.formats.base import Claim, FormatOptions, one_table_each
from scitfds.formats.contents import Contents
from scitfds.formats.tfrecord import looks_like_tfrecord, open_records
from scitfds.formats.tfrecord.options import LAYOUTS, RecordOptions
from scitfds.support.types import Json

_NAME = re.compile(r"\.tfrecords?(-[0-9]+-of-[0-9]+)?(\.gz)?$", re.IGNORECASE)


def _add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("TFRecord").add_argument
    add("--layout", choices=LAYOUTS, help="decode the records of a well-known converter")
    spec = "a key's type and shape, such as 'image=uint8[28,28]'; may be repeated"
    add("--spec", action="append", default=[], metavar="KEY=TYPE", help=spec)
    add("--label_offset", type=int, metavar="N", help="imagenet's first stored label (default: 1)")
    add("--scan_all", action="store_true", help="read every record first, however many there are")


def _from_flags(args: argparse.Namespace) -> RecordOptions:
    spec = {}
    for entry in args.spec:
        key, equals, text = entry.rpartition("=")
        if not equals:
            raise UsageError(f"--spec takes KEY=TYPE, such as 'image=uint8[28,28]', not {entry!r}.")
        spec[key] = text
    return RecordOptions(args.layout, spec, args.label_offset, args.scan_all)


OPTIONS = FormatOptions("records", RecordOptions, _add_flags, _from_flags)


class TfRecord:
    name = "TFRecord"
    options = OPTIONS

    def claim(self, path: Path) -> Claim:
        named = bool(_NAME.search(path.name))
        return Claim.of(strong=named or (path.is_file() and looks_like_tfrecord(path)))

    claim_in_folder = claim

    def describe(self, paths: Sequence[Path], options: Mapping[str, Json]) -> list[Contents]:
        return one_table_each(paths, lambda: open_records(paths, self.options.parse(options)))
