"""`scitfds build`."""

from __future__ import annotations

import argparse
import dataclasses
import os
import re
from typing import TYPE_CHECKING

from scitfds.cli import common
from scitfds.errors import UsageError
from scitfds.tf import registry

if TYPE_CHECKING:
    import tensorflow_datasets as tfds


def add_arguments(parser: argparse.ArgumentParser) -> None:
    names = ", ".join(registry.FOLDER_BY_NAME)
    parser.add_argument("name", metavar="NAME", help=f"{names}, or the folder of your own builder")
    parser.add_argument("--manual_dir", metavar="SRC", help="the folder with the source files")
    parser.add_argument(
        "--config",
        metavar="JSON",
        help="""the dataset's options under a name, such as '{"name": "small", "cube_size": 64}'""",
    )
    parser.add_argument("--download_dir", metavar="DIR", help="default: DATA_DIR/downloads")
    parser.add_argument("--mirror", metavar="URL", help="download from here, not the official host")
    parser.add_argument(
        "--register_checksums", action="store_true", help="record the checksums of downloads"
    )
    common.add_build_flags(parser)


def run(args: argparse.Namespace) -> None:
    common.import_tensorflow_quietly()
    from scitfds import PartsBuilder

    if args.mirror:
        os.environ["SCITFDS_MIRROR"] = args.mirror
    cls = registry.find_builder(args.name)
    if not issubclass(cls, PartsBuilder):
        raise UsageError(f"{args.name} is not a scitfds.PartsBuilder. Use `tfds build` for it.")
    builder = cls(data_dir=args.data_dir, config=_config(cls, args.config))
    arguments = common.build_arguments(
        args, manual_dir=args.manual_dir, register_checksums=args.register_checksums
    )
    builder.download_and_prepare(download_dir=args.download_dir, **arguments)
    print(common.load_line(builder, args.data_dir))


def _config(
    cls: type[tfds.core.DatasetBuilder], text: str | None
) -> tfds.core.BuilderConfig | str | None:
    import tensorflow_datasets as tfds

    if text is None or text in cls.builder_configs:
        return text
    if not cls.BUILDER_CONFIGS:
        raise UsageError(f"{cls.name} has no options. Drop --config.")
    options = common.json_object(text, "--config")
    name = options.get("name")
    if (
        not isinstance(name, str)
        or not re.fullmatch(r"\w[\w.-]*", name)
        or name in cls.builder_configs
    ):
        raise UsageError(
            f"""--config needs a name of its own, such as "name": "mine". The result then loads """
            f"as '{cls.name}/mine'."
        )
    known = [field.name for field in dataclasses.fields(cls.builder_config_cls)]
    for unknown in options.keys() - known:
        own = ", ".join(known[len(dataclasses.fields(tfds.core.BuilderConfig)) :])
        raise UsageError(f"{cls.name} has no option '{unknown}'. It has: {own}.")
    return cls.builder_config_cls(**options)
