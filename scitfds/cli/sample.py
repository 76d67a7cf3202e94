"""`scitfds sample`."""

import argparse
import inspect
import os
import shlex
import tempfile
from pathlib import Path

from scitfds.errors import FileError, UsageError
from scitfds.storage.tfrecord.framing import file_xxh128
from scitfds.support.arguments import positive_int
from scitfds.tf import registry

_MARKER = "SYNTHETIC.txt"
_MARKER_TEXT = "The files here are synthetic. `scitfds sample` wrote them.\n"
_ELSEWHERE = "Choose a new or empty folder."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", metavar="NAME", help=", ".join(registry.FOLDER_BY_NAME))
    add("--out", metavar="DIR", required=True, help="a new or empty folder")
    things = "universes, blocks, shapes, images or days"
    add("--count", type=positive_int, metavar="N", help=f"how many {things}")
    add("--size", type=positive_int, metavar="N", help="the side of a universe or image")
    add("--seed", type=int, default=0, help="default: 0")


def run(args: argparse.Namespace) -> None:
    name = registry.packaged_name(args.name)
    write_sample = registry.sample_writer(name)
    options = {flag: vars(args)[flag] for flag in ("count", "size") if vars(args)[flag]}
    if unknown := options.keys() - inspect.signature(write_sample).parameters.keys():
        raise UsageError(f"The sample of {name} has no --{min(unknown)}. Leave it out.")
    if args.seed < 0:
        raise UsageError(f"--seed must not be negative. Got {args.seed}.")
    out = Path(args.out).expanduser()
    if out.is_dir() and not (out / _MARKER).exists() and any(map(Path.is_file, out.rglob("*"))):
        cause = "it holds other files, which synthetic ones could replace or mix with"
        raise FileError(out, cause, _ELSEWHERE)
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".sample-", dir=out) as scratch:
        write_sample(Path(scratch), seed=args.seed, **options)
        Path(scratch, _MARKER).write_text(_MARKER_TEXT)
        _replace_sample(out, Path(scratch), out / f".scitfds_sample-{name}")
    print(f"Wrote synthetic sources to {out}. Build them with:")
    print(f"scitfds build {name} --manual_dir {shlex.quote(str(out))}")


def _replace_sample(out: Path, fresh: Path, record: Path) -> None:
    """Replaces and removes only the files of an earlier sample that are still as it wrote them."""
    new = {p.relative_to(fresh).as_posix(): file_xxh128(p) for p in fresh.rglob("*") if p.is_file()}
    lines = record.read_text().splitlines() if record.exists() else []
    known = {(name, digest) for digest, _, name in (line.partition(" ") for line in lines)}
    known |= new.items()
    present = (name for name in dict(known) if (out / name).is_file())
    ours = {name for name in present if (name, file_xxh128(out / name)) in known}
    for name in sorted(new.keys() - ours):
        if os.path.lexists(out / name):
            cause = "the sample needs this name, and there is no record that a sample wrote it"
            raise FileError(out / name, cause, _ELSEWHERE)
    for name in ours:
        (out / name).unlink()
    record.write_text("".join(f"{digest} {name}\n" for name, digest in new.items()))
    for name in new:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (fresh / name).rename(out / name)
