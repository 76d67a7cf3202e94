"""Parsing `tf.train.Example` through the protobuf library."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

BYTES, FLOATS, INTS = "bytes_list", "float_list", "int64_list"
LIST_TYPES = {BYTES: np.dtype(object), FLOATS: np.dtype(np.float32), INTS: np.dtype(np.int64)}
_FEATURE_LISTS = 2  # the field that a SequenceExample adds

# The generated classes come only with TensorFlow or TFDS, which take seconds to import.
_SCHEMA = """
name: "example.proto" syntax: "proto3"
message_type { name: "Bytes" field { name: "value" number: 1 label: 3 type: TYPE_BYTES } }
message_type { name: "Floats" field { name: "value" number: 1 label: 3 type: TYPE_FLOAT } }
message_type { name: "Ints" field { name: "value" number: 1 label: 3 type: TYPE_INT64 } }
message_type {
  name: "Feature" oneof_decl { name: "kind" }
  field { name: "bytes_list" number: 1 label: 1 type_name: ".Bytes" oneof_index: 0 }
  field { name: "float_list" number: 2 label: 1 type_name: ".Floats" oneof_index: 0 }
  field { name: "int64_list" number: 3 label: 1 type_name: ".Ints" oneof_index: 0 }
}
message_type {
  name: "Features"
  field { name: "feature" number: 1 label: 3 type_name: ".Features.FeatureEntry" }
  nested_type {
    name: "FeatureEntry" options { map_entry: true }
    field { name: "key" number: 1 label: 1 type: TYPE_STRING }
    field { name: "value" number: 2 label: 1 type_name: ".Feature" }
  }
}
message_type {
  name: "Example" field { name: "features" number: 1 label: 1 type_name: ".Features" }
}
"""
_pool = descriptor_pool.DescriptorPool()
_pool.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
_Example = message_factory.GetMessageClass(_pool.FindMessageTypeByName("Example"))


class ValueList(Protocol):
    value: Sequence[bytes]  # or numbers, which `as_array` reads

    def SerializeToString(self) -> bytes: ...


# For each key: its kind of list, or None if it has none, and the list.
Lists = Mapping[str, tuple[str | None, ValueList]]


def parse(record: bytes, strict: bool = False) -> Lists:
    """A `ValueError` completes the sentence "record 7 ...".

    Protobuf takes almost any message for an Example, so `strict` refuses unknown fields.
    """
    other = "is not a tf.train.Example, the only kind of record that scitfds reads"
    try:
        example = _Example.FromString(record)
    except DecodeError as error:
        raise ValueError(other) from error
    if strict:
        extra = {(field.field_number, field.wire_type) for field in UnknownFieldSet(example)}
        if UnknownFieldSet(example.features) or extra - {(_FEATURE_LISTS, 2)}:
            raise ValueError(other)
        if extra:
            raise ValueError(
                "is not a tf.train.Example: it looks like a SequenceExample, with feature lists"
            )
    lists = {}
    for key, feature in example.features.feature.items():
        kind = feature.WhichOneof("kind")
        stored = getattr(feature, kind or BYTES)
        if strict and (UnknownFieldSet(feature) or UnknownFieldSet(stored)):
            raise ValueError(other)
        lists[key] = kind, stored
    return lists


def as_array(kind: str, stored: ValueList) -> np.ndarray:
    count = len(stored.value)
    if kind == FLOATS:  # from the packed bytes, which is quick and keeps the bits of a NaN
        packed = stored.SerializeToString()
        return np.frombuffer(packed, "<f4", count, len(packed) - 4 * count)
    return np.fromiter(stored.value, LIST_TYPES[kind], count)


def only(record: bytes, name: str) -> bytes:
    """The record with just one feature, or one group of them."""
    example = _Example.FromString(record)
    for key in list(example.features.feature):
        if not f"{key}/".startswith(f"{name}/"):
            del example.features.feature[key]
    return example.SerializeToString()
