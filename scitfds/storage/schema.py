"""The features of a stored dataset, read from TFDS's features.json without TFDS."""

import dataclasses
import functools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, TypedDict, cast

import numpy as np

from scitfds.support import nests
from scitfds.support.nests import KeyPath
from scitfds.support.types import Shape, dtype_of

# "record" is no feature of TFDS's: it stands for the whole serialized record.
Encoding = Literal["bytes", "zlib", "ints", "floats", "strings", "image", "record"]
_LIST_BY_KIND: dict[str, Encoding] = {"b": "ints", "i": "ints", "u": "ints", "O": "strings"}
_TEXT = np.dtype(object)


@dataclasses.dataclass(frozen=True)
class Feature:
    """One tensor of an example.

    Attributes:
        encoding: How its values lie in a record. None if only its own class can decode it.
        shape: Of one value, inside any sequences.
        sequence: The lengths of the `Sequence`s around it, outermost first.
        optional: A record may lack it.
        num_classes: Of a `ClassLabel` that says so.
        stored_as: Its type in a record, if it is `widened`.
        is_static: All examples share it, and it is in none of their records.
    """

    path: KeyPath
    encoding: Encoding | None
    dtype: np.dtype = _TEXT
    shape: Shape = ()
    sequence: Shape = ()
    optional: bool = False
    num_classes: int = dataclasses.field(default=0, compare=False)
    stored_as: np.dtype | None = None
    is_static: bool = dataclasses.field(default=False, compare=False)

    @functools.cached_property
    def name(self) -> str:
        return nests.joined(self.path)

    @property
    def whole_shape(self) -> Shape:
        """Of one example."""
        return (*self.sequence, *self.shape)

    @functools.cached_property
    def fixed_shape(self) -> tuple[int, ...] | None:
        """The shape in every example, or None if it varies."""
        lengths = self.whole_shape
        known = tuple(length for length in lengths if length is not None)
        return known if known == lengths and len(self.sequence) < 2 else None

    @functools.cached_property
    def nbytes(self) -> int:
        """Bytes of one decoded example, or 0 where that is not fixed."""
        if self.fixed_shape is None or self.dtype.hasobject:
            return 0
        return math.prod(self.fixed_shape) * self.dtype.itemsize

    @property
    def is_one_value(self) -> bool:
        return self.fixed_shape is not None and set(self.fixed_shape) <= {1}

    def widened(self) -> "Feature":
        """An optional one in a type whose lowest value, which stands for absent, is no real one."""
        kind, size = self.dtype.kind, self.dtype.itemsize
        if not (self.optional and (kind in "bu" or (kind == "i" and size <= 2))):
            return self
        wide = np.dtype(np.float64 if size == 8 else np.int64)
        return dataclasses.replace(self, dtype=wide, stored_as=self.dtype)

    def undecoded(self) -> "Feature":
        """An image as the bytes of its file."""
        return Feature(self.path, "strings")


RECORD = Feature((), "record")


def list_encoding(dtype: np.dtype) -> Encoding:
    """The kind of list that TFDS keeps values of this type in."""
    return _LIST_BY_KIND.get(dtype.kind, "floats")


class FeatureJson(TypedDict, total=False):
    """A feature as JSON. TFDS has written a `type` and its `content`, and now writes a proto."""

    type: str
    content: "Content | str"
    proto_cls: str
    pythonClassName: str


class _Dimensions(TypedDict, total=False):
    dimensions: list[str]


class Content(TypedDict, total=False):
    features: dict[str, FeatureJson]
    feature: FeatureJson
    length: int | str | None
    languages: list[str]
    shape: _Dimensions | list[int | None]
    dtype: str
    encoding: str
    optional: bool
    numClasses: str
    lazyDecode: bool
    lazy_decode: bool


def features_in(node: FeatureJson) -> list[Feature]:
    """Every tensor, sorted by path."""
    return list(_walk(node, (), ()))


def _walk(node: FeatureJson, path: KeyPath, sequence: Shape) -> Iterator[Feature]:
    qualified, content = _opened(node)
    kind = qualified.rpartition(".")[2] if qualified.startswith("tensorflow_datasets.") else None
    if kind == "FeaturesDict":
        for name, child in sorted(content.get("features", {}).items()):
            yield from _walk(child, (*path, name), sequence)
    elif kind in ("Sequence", "Dataset"):
        yield from _walk(content["feature"], path, (*sequence, *_shape([content.get("length", 0)])))
    elif kind == "Translation":
        for name in sorted(content["languages"]):
            yield Feature((*path, name), "strings", sequence=sequence)
    elif kind == "TranslationVariableLanguages":
        for name in ("language", "translation"):
            yield Feature((*path, name), "strings", sequence=(*sequence, None))
    else:
        yield _tensor(kind, content, Feature(path, None, sequence=sequence))


def _tensor(kind: str | None, content: Content, blank: Feature) -> Feature:
    like = functools.partial(dataclasses.replace, blank)
    if kind == "Text":
        return like(encoding="strings")
    if kind == "ClassLabel":
        count = int(content.get("numClasses", 0))
        return like(encoding="ints", dtype=np.dtype(np.int64), num_classes=count)
    if kind == "BBoxFeature":
        return like(encoding="floats", dtype=np.dtype(np.float32), shape=(4,))
    needs_a_codec = content.get("lazyDecode") or content.get("lazy_decode")
    if kind not in ("Tensor", "Scalar", "Audio", "Image", "LabeledImage", "Video") or needs_a_codec:
        return blank
    given, name = content.get("shape") or [], content.get("dtype", "uint8")
    shape = _shape(given if isinstance(given, list) else given.get("dimensions", []))
    dtype = _TEXT if name == "string" or dtype_of(name).kind in "SU" else dtype_of(name)
    if kind == "Video":
        frames, *frame = shape
        sequence = (*blank.sequence, frames)
        return like(encoding="image", dtype=dtype, shape=tuple(frame), sequence=sequence)
    if kind in ("Image", "LabeledImage"):
        return like(encoding="image", dtype=dtype, shape=shape)
    raw: dict[str, Encoding] = {"bytes": "bytes", "zlib": "zlib"}
    encoding = raw.get(content.get("encoding", "").lower()) or list_encoding(dtype)
    return like(encoding=encoding, dtype=dtype, shape=shape, optional=bool(content.get("optional")))


def _opened(node: FeatureJson) -> tuple[str, Content]:
    """A feature's class and its content, in whichever form it was written."""
    content: Content
    if "type" in node:
        qualified, is_proto, given = node["type"], "proto_cls" in node, node["content"]
        content = json.loads(given) if isinstance(given, str) else given
    else:
        qualified, is_proto = node["pythonClassName"], "jsonFeature" not in node
        (only,) = (value for value in node.values() if isinstance(value, Mapping))
        content = cast(Content, only) if is_proto else json.loads(only["json"])
    if qualified.endswith(".FeaturesDict") and not is_proto:
        content = Content(features=cast(dict[str, FeatureJson], content))
    return qualified, content


def _shape(lengths: Sequence[int | str | None]) -> Shape:
    return tuple(None if length is None or int(length) < 0 else int(length) for length in lengths)
