"""`scitfds sample`."""

import argparse
import inspect
import shlex
from pathlib import Path

from scitfds.cli import common
from scitfds.errors import FileError, UsageError
from scitfds.tf import registry

_MARKER = "SYNTHETIC.txt"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", metavar="NAME", help=", ".join(registry.FOLDER_BY_NAME))
    add("--out", metavar="DIR", required=True, help="a new or empty folder")
    things = "universes, blocks, shapes, images or days"
    add("--count", type=common.positive_int, metavar="N", help=f"how many {things}")
    add("--size", type=common.positive_int, metavar="N", help="the side of a universe or image")
    add("--seed", type=int, default=0, help="default: 0")


def run(args: argparse.Namespace) -> None:
    name = registry.packaged_name(args.name)
    write_sample = registry.sample_writer(name)
    options = {flag: vars(args)[flag] for flag in ("count", "size") if vars(args)[flag]}
    for flag in options.keys() - inspect.signature(write_sample).parameters.keys():
        raise UsageError(f"The sample of {name} has no --{flag}. Leave it out.")
    if args.seed < 0:
        raise UsageError(f"--seed must not be negative. Got {args.seed}.")
    out = Path(args.out).expanduser()
    if out.is_dir() and not (out / _MARKER).exists() and any(map(Path.is_file, out.rglob("*"))):
        cause = "it holds other files, which synthetic ones could replace or mix with"
        raise FileError(out, cause, "Choose a new or empty folder.")
    out.mkdir(parents=True, exist_ok=True)
    (out / _MARKER).write_text("The files here are synthetic. `scitfds sample` wrote them.\n")
    write_sample(out, seed=args.seed, **options)
    print(f"Wrote synthetic sources to {out}. Build them with:")
    print(f"scitfds build {name} --manual_dir {shlex.quote(str(out))}")
