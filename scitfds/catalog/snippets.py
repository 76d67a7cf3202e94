"""The lines that take a dataset to a training loop."""

import dataclasses

from scitfds.catalog.formatting import call
from scitfds.catalog.overview import Overview
from scitfds.catalog.provenance import is_tfrecord
from scitfds.catalog.recipe import Recipe
from scitfds.catalog.schema import read_from
from scitfds.catalog.task import task_of
from scitfds.tf.stored import Stored

_BATCH_BYTES = 64 << 20
_INSTALL = (
    "scitfds is not on PyPI. Get its source folder from the author of this page, and run "
    "`pip install .` there. That brings TensorFlow and Keras. Install `torch` or `jax` yourself."
)


@dataclasses.dataclass(frozen=True)
class Snippet:
    title: str
    language: str
    code: str
    note: str = ""
    warning: str = ""


def load_snippets(
    stored: Stored, shown: Overview, split: str, data_dir: str | None
) -> tuple[list[str], list[Snippet]]:
    """With the paragraphs that go before them."""
    info, where = stored.info, [f"data_dir={data_dir!r}"] if data_dir else []
    name = "/".join(filter(None, (info.name, info.config_name))) + f":{info.version}"
    named = [repr(name), f"split={split!r}"]
    said, snippets = [_INSTALL] if is_tfrecord(stored) else [], list[Snippet]()
    features = read_from(stored, split)
    readable = [feature.name for feature in features if feature.encoding]
    if is_tfrecord(stored) and readable:
        size = max(1, min(32, _BATCH_BYTES // max(1, stored.record_bytes - 4096)))
        if task := task_of(shown, split):
            recipe = Recipe(stored, shown, task, split, size, [f"name={name!r}", *where])
            said.append(recipe.in_words())
            codes = {"Keras": recipe.keras(), "PyTorch": recipe.torch(), "JAX": recipe.jax()}
            snippets += [Snippet(title, "python", code) for title, code in codes.items()]
        else:
            said.append("It has no numbers that a model could take as its input as they are.")
        some = [f"features={readable!r}"] if len(readable) < len(features) else []
        line = call("batches = scitfds.batches", [*named, *where, f"batch_size={size}", *some])
        code = f"import scitfds\n\n{line}\nbatch = next(iter(batches))"
        snippets.append(Snippet("To look at it: all features, in NumPy", "python", code))
    note = ""
    if data_dir and "://" in data_dir and not data_dir.startswith("gs://"):
        where = ["data_dir='data'"]
        note = f"First copy {data_dir}/{info.full_name}/ to data/{info.full_name}/."
    # Beside lines that run as they stand, one that needs a download first is only in the way.
    if not (snippets and note):
        line = call(f"ds = tfds.{'load' if is_tfrecord(stored) else 'data_source'}", named + where)
        code = f"import tensorflow_datasets as tfds\n\n{line}"
        snippets.append(Snippet("To look at it: TFDS alone", "python", code, note))
    return said, snippets
