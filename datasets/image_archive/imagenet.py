"""ImageNet's tars, and its flat validation set, whose labels are in a list and not in folders."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import tensorflow_datasets as tfds
from tensorflow_datasets.core.download.checksums import UrlInfo

from scitfds.building import checksums
from scitfds.errors import SourceError
from scitfds.support.types import Json

LABEL_LISTS = ("synset_labels.txt", "validation_labels.txt")
_NUM_VALIDATION = 50_000


def validation_number(name: str) -> int | None:
    match = re.search(r"(?:^|/)ILSVRC2012_val_(\d{8})\.\w+$", name)
    return int(match[1]) if match else None


def validation_classes(names: Sequence[str], own_list: Path | None) -> dict[str, str]:
    """The class of each file, from the user's list or else from the one that TFDS ships."""
    path = own_list or tfds.core.tfds_path("datasets/imagenet2012/validation_labels.txt")
    lines = [line.strip() for line in path.read_bytes().decode("utf-8-sig", "replace").splitlines()]
    classes = list(filter(None, lines))
    remedy = "It needs one class name for each validation image, in the order of their names."
    if len(classes) == len(names):
        return dict(zip(sorted(names, key=lambda name: name.split("/")[-1]), classes, strict=True))
    numbers = {name: validation_number(name) or 0 for name in names}
    if len(classes) != _NUM_VALIDATION or not all(0 < n <= len(classes) for n in numbers.values()):
        cause = f"its {len(classes):,} lines do not match the {len(names):,} images"
        raise SourceError(path, cause, remedy)
    return {name: classes[number - 1] for name, number in numbers.items()}


def check_tars(
    root: Path, archives: Sequence[Path], url_infos: Mapping[str, UrlInfo]
) -> Mapping[str, Json]:
    """Marks a tar that has an official name and other contents."""
    known = {info.filename: info for info in url_infos.values()}
    named = (path for path in archives if path.name in known)
    differing = [path.name for path in named if not checksums.matches(path, [known[path.name]])]
    return checksums.mark_mismatches(root, differing)
