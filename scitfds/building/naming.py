"""Names for converted datasets. Importing this does not import TFDS."""

import re
from pathlib import Path

from scitfds.building.tfds_names import CATALOG
from scitfds.errors import UsageError
from scitfds.tf.registry import FOLDER_BY_NAME

# TFDS lowers the capitals in a name before it looks for the folder.
_NAME = re.compile(r"[a-z][a-z0-9_]{0,127}")


def check_name(name: str | None) -> str:
    if name is None:
        raise UsageError("The dataset needs a name. Give one with --name.")
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        cause = "is not up to 128 lower-case letters, digits and _, starting with a letter"
    elif name in CATALOG:
        cause = "is in TFDS's own catalog, so `tfds.load` would download that dataset instead"
    elif name in FOLDER_BY_NAME:
        cause = "belongs to a packaged dataset of scitfds"
    else:
        return name
    raise UsageError(
        f"The name {name!r} {cause}. Choose another, such as '{usable_name(str(name))}'."
    )


def usable_name(text: str) -> str:
    name = re.sub(r"[^a-z0-9]+", "_", Path(text).name.partition(".")[0].lower()).strip("_")[:100]
    is_free = _NAME.fullmatch(name) and name not in CATALOG and name not in FOLDER_BY_NAME
    return name if is_free else f"my_{name or 'data'}"
