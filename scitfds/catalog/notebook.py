"""`scitfds.preview`."""

import base64

from scitfds.catalog.drawing import Picture
from scitfds.catalog.overview import Overview, overview_of
from scitfds.catalog.rendering import render
from scitfds.catalog.sampling import SampleLimits
from scitfds.catalog.sources import Sources
from scitfds.loading.splits.examples import InPlace
from scitfds.loading.splits.mixture import Name
from scitfds.support.arguments import check_place
from scitfds.support.types import PathLike


class Preview:
    """HTML in a notebook, and a summary elsewhere."""

    def __init__(self, entry: Overview) -> None:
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
    name: Name,
    split: str = "train",
    *,
    data_dir: PathLike | None = None,
) -> Preview:
    """A dataset's features, pictures and statistics, which a notebook displays.

    `split` may be a TFDS slice. Of a large one it reads a sample, and it runs no TensorFlow.
    """
    check_place(data_dir)
    budget = SampleLimits()
    if isinstance(name, InPlace):
        return Preview(overview_of(Sources(name), split, budget))
    # These import TFDS, which opened sources do without.
    from scitfds.catalog.records import Records
    from scitfds.tf.stored import open_stored

    return Preview(overview_of(Records(open_stored(name, data_dir), budget), split, budget))


def _embedded(picture: Picture) -> str:
    return f"data:image/{picture.kind};base64,{base64.b64encode(picture.content).decode()}"
