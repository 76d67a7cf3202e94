"""Flags and start-up that several commands share, so that one idea has one spelling."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import gc
import json
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from scitfds.building.settings import FILE_FORMATS, BuildSettings
from scitfds.errors import UsageError
from scitfds.support.arguments import positive_int
from scitfds.support.garbage import without_collections
from scitfds.support.types import Json

if TYPE_CHECKING:
    from scitfds import PartsBuilder


def add_data_dir(parser: argparse.ArgumentParser, may_be_remote: bool = False) -> None:
    meaning = "where datasets are kept (default: $TFDS_DATA_DIR, or ~/tensorflow_datasets)"
    if may_be_remote:
        meaning += "; or a URL"
    parser.add_argument("--data_dir", metavar="DIR", help=meaning)
    if may_be_remote:
        parser.add_argument(
            "--storage_options", metavar="JSON", help="for a URL: obstore's options"
        )


def add_stored_dataset(parser: argparse.ArgumentParser) -> None:
    meaning = "NAME[/CONFIG][:VERSION], or the dataset's own folder"
    parser.add_argument("name", metavar="NAME", help=meaning)
    add_data_dir(parser, may_be_remote=True)


def storage_options(args: argparse.Namespace) -> dict[str, Json] | None:
    return args.storage_options and json_object(args.storage_options, "--storage_options")


def add_build_flags(parser: argparse.ArgumentParser) -> None:
    """The flags of `build` and `convert`. `prepare` reads them."""
    add_data_dir(parser)
    group = parser.add_argument_group("how to build")
    add = group.add_argument
    add("--overwrite", action="store_true", help="replace the dataset once the new one is complete")
    add("--append", action="store_true", help="read only new files, into the next minor version")
    add("--workers", type=positive_int, metavar="N", help="threads (default: all usable cores)")
    add("--scheduler", metavar="ADDRESS", help="build on this dask.distributed cluster")
    add("--plain", action="store_true", help="use TFDS's own single-threaded flow")
    add("--num_shards", type=positive_int, metavar="N", help="shards in each split")
    add("--max_shard_size_mb", type=positive_int, metavar="N", help="largest shard, in MiB")
    add("--max_examples_per_split", type=positive_int, metavar="N", help="make a truncated trial")
    add("--file_format", choices=FILE_FORMATS, help="default: tfrecord")
    add("--beam_pipeline_options", help=argparse.SUPPRESS)


def prepare(builder: PartsBuilder, args: argparse.Namespace, **download_config: object) -> None:
    """Builds as the flags say, and prints how to load the result."""
    flags = {field.name: getattr(args, field.name) for field in dataclasses.fields(BuildSettings)}
    download_config["beam_options"] = args.beam_pipeline_options
    BuildSettings(**flags).prepare(builder, getattr(args, "download_dir", None), **download_config)
    print(_load_line(builder, args.data_dir))


def _load_line(builder: PartsBuilder, data_dir: str | None) -> str:
    """The Python that loads a built dataset."""
    config = builder.builder_config
    custom = config is not None and config is not builder.get_default_builder_config()
    name = f"{builder.name}/{config.name}" if custom else builder.name
    splits = list(builder.info.splits)
    split = "train" if "train" in splits or not splits else splits[0]
    where = f", data_dir={os.path.abspath(os.path.expanduser(data_dir))!r}" if data_dir else ""
    call = "load" if builder.info.file_format.value == "tfrecord" else "data_source"
    return f"tfds.{call}({name!r}, split={split!r}{where})"


def json_object(text: str, flag: str) -> dict[str, Json]:
    try:
        value = json.loads(text)
    except ValueError as error:
        raise UsageError(f"{flag} is not valid JSON ({error}). Check the quotes.") from error
    if not isinstance(value, dict):
        raise UsageError(f"{flag} must be a JSON object.")
    return value


@contextlib.contextmanager
def tensorflow_on_demand() -> Iterator[None]:
    """For a command that runs no code of the user's: a build imports it, beside its reading."""
    from scitfds.building import preloading

    token = preloading.importer.set(import_tensorflow_without_gpus)
    try:
        yield
    finally:
        preloading.importer.reset(token)


def import_tensorflow_without_gpus() -> None:
    """No command computes on one, and TensorFlow would take all of its memory."""
    is_new = "tensorflow" not in sys.modules
    # It would bring these in wherever they are installed, for a third of its time.
    hidden = [name for name in ("keras", "jax") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        with without_collections():
            import tensorflow as tf

            if is_new:
                tf.config.set_visible_devices([], "GPU")
                gc.freeze()  # its objects stay until the command ends
    finally:
        for name in hidden:
            del sys.modules[name]
