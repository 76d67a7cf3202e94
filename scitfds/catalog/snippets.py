"""The lines that take a dataset to a training loop."""

import dataclasses

from scitfds.catalog.provenance import is_tfrecord
from scitfds.tf.stored import Stored

_BATCH_BYTES = 64 << 20
_LINE = 80


@dataclasses.dataclass(frozen=True)
class Snippet:
    title: str
    language: str
    code: str
    note: str = ""
    warning: str = ""


def load_snippets(stored: Stored, split: str, data_dir: str | None) -> list[Snippet]:
    info, where = stored.info, [f"data_dir={data_dir!r}"] if data_dir else []
    name = "/".join(filter(None, (info.name, info.config_name))) + f":{info.version}"
    named = [repr(name), f"split={split!r}"]
    snippets = _with_scitfds(stored, [*named, *where]) if is_tfrecord(stored) else []
    note = ""
    if data_dir and "://" in data_dir and not data_dir.startswith("gs://"):
        where, note = (
            ["data_dir='data'"],
            f"First copy {data_dir}/{info.full_name}/ to data/{info.full_name}/.",
        )
    call = _call(f"ds = tfds.{'load' if is_tfrecord(stored) else 'data_source'}", [*named, *where])
    code = f"import tensorflow_datasets as tfds\n\n{call}"
    # Beside lines that run as they stand, one that needs a download first is only in the way.
    return (
        snippets if snippets and note else [*snippets, Snippet("TFDS alone", "python", code, note)]
    )


def _with_scitfds(stored: Stored, arguments: list[str]) -> list[Snippet]:
    size = max(1, min(32, _BATCH_BYTES // max(1, stored.record_bytes - 4096)))
    arguments = [*arguments, f"batch_size={size}", "shuffle=True"]
    pairs = ["as_supervised=True"] if stored.supervised_keys else []
    keras = _call("ds = scitfds.load", [*arguments, *pairs])
    keras += (
        "\n# model.fit(ds, epochs=10)" if pairs else "\n# For model.fit, add labels=[...] above."
    )
    readable = [feature for feature in stored.features if feature.encoding]
    if len(readable) < len(stored.features):
        arguments.append(f"features={[feature.name for feature in readable]!r}")
    loop = _call("batches = scitfds.batches", arguments) + "\nfor batch in batches:\n    "
    torch = f"{loop}tensors = torch.utils.data.default_convert(batch)"
    put = "jax.device_put(batch)"
    if any(feature.dtype.hasobject for feature in readable):
        put = "jax.tree.map(lambda x: x if x.dtype == object else jax.device_put(x), batch)"
    jax = f"{loop}arrays = {put}"
    if any(f.dtype.name.endswith(("int64", "float64", "128")) for f in readable):
        jax = f"jax.config.update('jax_enable_x64', True)  # or JAX cuts values to 32 bits\n{jax}"
    snippets = [
        Snippet("PyTorch", "python", f"import scitfds\nimport torch\n\n{torch}"),
        Snippet("JAX", "python", f"import jax\nimport scitfds\n\n{jax}"),
    ]
    return [
        Snippet("Keras", "python", f"import scitfds\n\n{keras}"),
        *(snippets if readable else ()),
    ]


def _call(head: str, arguments: list[str]) -> str:
    line = f"{head}({', '.join(arguments)})"
    if len(line) <= _LINE:
        return line
    return "".join([f"{head}(\n", *(f"    {argument},\n" for argument in arguments), ")"])
