"""`scitfds.preview`."""

import base64

import tensorflow_datasets as tfds

from scitfds.catalog.drawing import Picture
from scitfds.catalog.entry import CatalogEntry, describe
from scitfds.catalog.rendering import render
from scitfds.support.arguments import check_place
from scitfds.support.types import PathLike
from scitfds.tf.stored import open_stored


class Preview:
    """HTML in a notebook, and a summary elsewhere."""

    def __init__(self, entry: CatalogEntry) -> None:
        self._entry = entry

    def _repr_html_(self) -> str:
        return render("preview.html", _embedded, entry=self._entry)

    def __repr__(self) -> str:
        entry = self._entry
        splits = ", ".join(f"{split.name} {split.num_examples:,}" for split in entry.splits)
        mark = " (synthetic)" if entry.synthetic else ""
        title = f"{entry.title}{mark}: {splits}; {entry.size}"
        return "\n".join([title, *(f"  {f.name}: {f.type_name} {f.shape}" for f in entry.listed)])


def preview(
    name: PathLike | tfds.core.DatasetBuilder,
    split: str = "train",
    *,
    data_dir: PathLike | None = None,
) -> Preview:
    """A dataset's features, pictures and statistics, which a notebook displays.

    `split` may be a TFDS slice. Of a large one it reads a sample, and it runs no TensorFlow.
    """
    check_place(data_dir)
    return Preview(describe(open_stored(name, data_dir), None, split))


def _embedded(picture: Picture) -> str:
    return f"data:image/{picture.kind};base64,{base64.b64encode(picture.content).decode()}"
