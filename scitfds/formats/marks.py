"""What CF, NeXus and Keras say in attributes about which arrays matter."""

import re

import numpy as np

from scitfds.formats.attributes import text
from scitfds.formats.contents import Contents, Marks
from scitfds.support.nests import KeyPath

_KERAS = {"keras_version", "layer_names", "model_config"}


def marks_in(contents: Contents) -> Marks:
    paths = [array.path for array in contents.arrays]
    described = (path for path in paths if path[:-1] in contents.attributes)
    marks = Marks(signals={p: _axes(contents, p) for p in described if _is_signal(contents, p)})
    while step := text(contents.attribute(marks.default_group, "default")):
        marks.default_group += (step,)
    for path, attributes in contents.attributes.items():
        if axis := text(attributes.get("axis")):
            marks.axes[path] = axis.upper()
        hints = text(attributes.get("interpretation")), text(attributes.get("IMAGE_VERSION"))
        if "image" in hints or "1.2" in hints:
            marks.images.add(path)
    keras = _KERAS & contents.attributes.get((), {}).keys()
    marks.is_model = bool(keras) or {path[-2:-1] for path in paths} == {("vars",)}
    return marks


def _is_signal(contents: Contents, path: KeyPath) -> bool:
    if text(contents.attribute(path[:-1], "NX_class")) != "NXdata":
        return False
    old_mark = contents.attribute(path, "signal")
    named = text(contents.attribute(path[:-1], "signal")) == path[-1]
    return named or "1" in (text(old_mark), *map(str, np.asarray(old_mark).flat))


def _axes(contents: Contents, signal: KeyPath) -> tuple[str, ...]:
    listed = contents.attribute(signal[:-1], "axes")
    listed = contents.attribute(signal, "axes") if listed is None else listed
    axes = [name for item in np.asarray(listed).flat for name in re.split("[:,]", text(item))]
    return tuple(f"axis {place}" if name == "." else name for place, name in enumerate(axes))
