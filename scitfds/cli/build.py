"""`scitfds build`."""

import argparse
import dataclasses
import os
import re

import scitfds
from scitfds.cli import common
from scitfds.errors import UsageError
from scitfds.tf import registry


def add_arguments(parser: argparse.ArgumentParser) -> None:
    names = ", ".join(registry.FOLDER_BY_NAME)
    example = """'{"name": "small", "cube_size": 64}'"""
    add = parser.add_argument
    add("name", metavar="NAME", help=f"{names}, or the folder of your own builder")
    add("--manual_dir", metavar="SRC", help="the folder with the source files")
    add("--config", metavar="JSON", help=f"the dataset's options under a name, such as {example}")
    add("--download_dir", metavar="DIR", help="default: DATA_DIR/downloads")
    add("--mirror", metavar="URL", help="download from here, not the official host")
    add("--register_checksums", action="store_true", help="record the checksums of downloads")
    common.add_build_flags(parser)


def run(args: argparse.Namespace) -> None:
    common.import_tensorflow_without_gpus()
    if args.mirror:
        os.environ["SCITFDS_MIRROR"] = args.mirror
    cls = registry.find_builder(args.name)
    if not issubclass(cls, scitfds.PartsBuilder):
        raise UsageError(f"{args.name} is not a scitfds.PartsBuilder. Use `tfds build` for it.")
    builder = cls(data_dir=args.data_dir, config=_config(cls, args.config))
    common.prepare(
        builder, args, manual_dir=args.manual_dir, register_checksums=args.register_checksums
    )


def _config(cls: "type[scitfds.PartsBuilder]", text: str | None) -> object:
    """The name of one of the builder's configs, or a new config."""
    import tensorflow_datasets as tfds

    if text is None or text in cls.builder_configs:
        return text
    if not cls.BUILDER_CONFIGS:
        raise UsageError(f"{cls.name} has no options. Drop --config.")
    options = common.json_object(text, "--config")
    name = options.get("name")
    is_usable = isinstance(name, str) and re.fullmatch(r"\w[\w.-]*", name)
    if not is_usable or name in cls.builder_configs:
        raise UsageError(
            f"""--config needs a name of its own, such as "name": "mine". The result then loads """
            f"as '{cls.name}/mine'."
        )
    known = [field.name for field in dataclasses.fields(cls.builder_config_cls)]
    if unknown := options.keys() - known:
        own = ", ".join(known[len(dataclasses.fields(tfds.core.BuilderConfig)) :])
        raise UsageError(f"{cls.name} has no option '{min(unknown)}'. It has: {own}.")
    return cls.builder_config_cls(**options)
