"""Finds the subcommand, runs it, and turns a user's mistake into one message."""

import argparse
import atexit
import gc
import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence
from types import ModuleType

import scitfds
from scitfds.cli.library_logs import library_logs_held_back
from scitfds.support.console import logger, quiet_if, visible

# Each module has `add_arguments(parser)` and `run(args)`, and imports heavy things inside `run`.
COMMANDS = {
    "build": "Build a packaged dataset, or a builder of your own, from its source files.",
    "convert": "Turn files of arrays, images or tables (HDF5, Zarr, TIFF, CSV...) into a dataset.",
    "inspect": "Show what is in a source, and what `convert` would make of it.",
    "list": "Show the datasets that are built, with their splits and sizes.",
    "verify": "Check a dataset against its manifest, and against its sources.",
    "stats": "Print the exact mean, deviation, range and class counts of each feature.",
    "bench": "Measure how fast a dataset is read.",
    "sample": "Write small synthetic sources for a packaged dataset.",
    "catalog": "Write a browsable site for the datasets in a folder.",
}


def _respelled(word: str, parser: argparse.ArgumentParser) -> str:
    """Takes `--data-dir` for `--data_dir`, and the reverse."""
    flag, equals, value = word.partition("=")
    known = {name.replace("_", "-"): name for name in parser._option_string_actions}
    return known.get(flag.replace("_", "-"), flag) + equals + value


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    atexit.register(gc.freeze)  # or Python would spend a second on collecting, as it ends
    parser = argparse.ArgumentParser("scitfds", description=str(scitfds.__doc__).splitlines()[0])
    parser.add_argument("--version", action="version", version=f"scitfds {scitfds.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if words[:1] == [name]:
            module = importlib.import_module(f"scitfds.cli.{name}")
            module.add_arguments(command)
            command.add_argument("--quiet", action="store_true", help="no notices or progress bars")
            words = [_respelled(word, command) for word in words]
    args = parser.parse_args(words)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal has no letters for
        sys.stdout.reconfigure(errors="backslashreplace")
    with library_logs_held_back(), quiet_if(args.quiet):
        return _run(module, args)


def _run(module: ModuleType, args: argparse.Namespace) -> int:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return module.run(args) or 0
    except scitfds.ScitfdsError as error:
        logger.error(f"scitfds: error: {visible(error)}")
        return 1
    except KeyboardInterrupt:
        message = "scitfds: interrupted."
        if args.command in ("build", "convert"):
            message += " The same command resumes the build."
        logger.error(message)
        return 130
    except BrokenPipeError:  # `scitfds inspect FILE | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        if error.filename is None:
            raise
        logger.error(f"scitfds: error: {error.filename}: {error.strerror}. Check the path.")
        return 1


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    logger.warning(f"scitfds: warning: {visible(message)}")
