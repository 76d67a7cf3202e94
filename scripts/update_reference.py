"""Writes docs/api.md from the docstrings of the public names."""

import argparse
import importlib
import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path

import scitfds
from scitfds.loading.epochs import Batches
from scitfds.loading.feature_info import Coordinate, FeatureInfo
from scitfds.loading.info import Info
from scitfds.support.figures import Statistics
from scitfds.torch.iterable import Loader

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
_HEAD = """# API reference

Generated from the docstrings by `scripts/update_reference.py`.
For commands, run `scitfds COMMAND --help`. In Python, `help()` gives each docstring in full.
"""
_SECTIONS = {
    "Reading": "open batches torch.loader load data_source info columns statistics",
    "Options of reading": "Windows Patches Pad",
    "Reading, other ways": "load_records as_numpy null_dataset preview",
    "Transforms": " ".join(f"transforms.{name}" for name in scitfds.transforms.__all__),
    "Building": "convert PartsBuilder Plan Part",
    "Reading HDF5 in a builder": " ".join(f"hdf5.{name}" for name in scitfds.hdf5.__all__),
    "Errors": "ScitfdsError ScitfdsWarning",
}
# What some names give back, or have, that a user calls in turn.
_MEMBERS: dict[str, list[Callable[..., object]]] = {
    "batches": [Batches.state_dict, Batches.load_state_dict],
    "torch.loader": [Loader.set_epoch],
    "info": [Info, Info.to_xarray, FeatureInfo, FeatureInfo.dates, Coordinate],
    "statistics": [Statistics],
    "transforms.Standardize": [scitfds.transforms.Standardize.inverse],
    "PartsBuilder": [scitfds.PartsBuilder.download_and_prepare],
}
# The command whose `--help` describes a function's keywords.
_COMMANDS: dict[object, str] = {
    scitfds.convert: "convert",
    scitfds.PartsBuilder.download_and_prepare: "build",
}
_LIKE_BATCHES = (scitfds.load, scitfds.torch.loader)


def _flags(command: str) -> set[str]:
    parser = argparse.ArgumentParser()
    importlib.import_module(f"scitfds.cli.{command}").add_arguments(parser)
    return set(re.findall(r"--(\w+)", parser.format_usage())) | {"quiet"}


def _parameters(value: Callable[..., object]) -> list[inspect.Parameter]:
    """With `**options` for the optional keywords that `batches` has shown already."""
    own = [p for p in inspect.signature(value).parameters.values() if p.name != "self"]
    if value not in _LIKE_BATCHES:
        return own
    shown = inspect.signature(scitfds.batches).parameters
    shared = {
        p.name for p in shown.values() if p.kind is p.KEYWORD_ONLY and p.default is not p.empty
    }
    options = inspect.Parameter("options", inspect.Parameter.VAR_KEYWORD)
    return [*(p for p in own if p.name not in shared), options]


def _signature(name: str, value: Callable[..., object]) -> str:
    is_result = value in (Statistics, Info, FeatureInfo, Coordinate)
    if name.endswith(("Error", "Warning", "Builder")) or is_result:
        return ""
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in _parameters(value)])
    line = f"{name}{bare}".replace("<factory>", "{}").replace(str(1 << 30), "1 << 30")
    return "```text\n" + textwrap.fill(line, 100, subsequent_indent="    ") + "\n```"


def _prose(value: object) -> str:
    """With each entry of `Args` or `Attributes` as an item of a list, unless `--help` has it."""
    text = re.sub(r"\n {8}", " ", inspect.getdoc(value) or "")
    text = re.sub(r"^(Args|Attributes):\n", "", text, flags=re.MULTILINE)
    text = re.sub(r"^ {4}([\w*, ]+): ", r"- `\1`: ", text, flags=re.MULTILINE)
    if command := _COMMANDS.get(value):
        flags = "|".join(_flags(command))
        text = re.sub(rf"^- `({flags})`: .*\n?", "", text, flags=re.MULTILINE).strip()
        if "--help" not in text:
            text += f"\n\n`scitfds {command} --help` describes the keywords that are also flags."
    return text


def _blocks() -> Iterator[str]:
    for title, names in _SECTIONS.items():
        yield f"## {title}"
        for name in names.split():
            module, _, last = name.rpartition(".")
            value = getattr(getattr(scitfds, module) if module else scitfds, last)
            yield from (f"### {last}", _signature(f"scitfds.{name}", value), _prose(value))
            for member in _MEMBERS.get(name, ()):
                called = member.__name__
                yield from (f"#### {called}", _signature(called, member), _prose(member))


def reference() -> str:
    return "\n\n".join([_HEAD.strip(), *filter(None, _blocks())]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference())
