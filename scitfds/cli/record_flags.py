"""The flags for TFRecord sources, which `inspect`, `convert` and `bench` share."""

import argparse

from scitfds.errors import UsageError
from scitfds.formats.tfrecord.options import LAYOUTS, RecordOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("TFRecord").add_argument
    add("--layout", choices=LAYOUTS, help="decode the records of a well-known converter")
    add(
        "--spec",
        action="append",
        default=[],
        metavar="KEY=TYPE",
        help="a key's type and shape, such as 'image=uint8[28,28]'; may be repeated",
    )
    add("--label_offset", type=int, metavar="N", help="imagenet's first stored label (default: 1)")
    add("--scan_all", action="store_true", help="read every record first, however many there are")


def options(args: argparse.Namespace) -> RecordOptions:
    spec = {}
    for entry in args.spec:
        key, equals, text = entry.rpartition("=")
        if not equals:
            raise UsageError(f"--spec takes KEY=TYPE, such as 'image=uint8[28,28]', not {entry!r}.")
        spec[key] = text
    return RecordOptions(args.layout, spec, args.label_offset, args.scan_all)
