"""Both engines, and the random-access source, against stock TFDS."""

import io
import itertools

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from etils.epath import gpath, register
from hypothesis import given, settings
from PIL import Image

import scitfds
from scitfds.loading.random_access import decode_record
from scitfds.loading.sources.decoding import Decoder
from scitfds.loading.sources.placement import is_one_span
from scitfds.loading.sources.text import with_strings
from scitfds.storage.images import decode_image
from scitfds.storage.records import Records
from scitfds.storage.schema import Feature, features_in
from scitfds.support import nests, ragged
from tests import builders
from tests.schemas import schemas
from tests.support import assert_same_bits, stock_examples

kinds = tfds.features
_numbers = itertools.count()


def unbatched(dataset):
    for batch in scitfds.as_numpy(dataset) if isinstance(dataset, tf.data.Dataset) else dataset:
        columns = nests.flatten(batch)
        yield from (
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        )


@settings(max_examples=15)
@given(schemas())
def test_any_schema_comes_back_exactly(tmp_path, schema):
    features, examples = schema
    made = builders.make(
        tmp_path / str(next(_numbers)), dict(features), {"train": examples}, ordered=True
    )
    builder = builders.prepare(made)
    readers = [
        unbatched(scitfds.load(builder, batch_size=4, engine=e)) for e in ("indexed", "graph")
    ]
    readers.append(unbatched(scitfds.batches(builder, batch_size=4)))
    source = scitfds.data_source(builder)
    readers.append(nests.flatten(source[n]) for n in range(len(source)))
    for reader in readers:
        for loaded, example in zip(reader, examples, strict=True):
            for name, value in example.items():
                if value.dtype.hasobject:
                    assert np.array(loaded[name,], object).tolist() == value.tolist()
                elif value.size:
                    assert_same_bits(loaded[name,], value)
                else:
                    assert len(loaded[name,]) == 0


class InMemory:
    record_bytes = 1

    reads_directly = False

    def __init__(self, records):
        self.records = records

    def read(self, indices, scratch=None, direct=None):
        return Records.of([self.records[index] for index in indices])

    def refusal(self, index, cause):
        return ValueError(f"record {index} {cause}")


@settings(max_examples=150)
@given(schemas())
def test_the_compiled_decoder_agrees_with_the_plain_one(schema):
    features, examples = schema
    records = list(map(features.serialize_example, examples))
    compiled = list(filter(is_one_span, features_in(features.to_json())))
    columns = Decoder(InMemory(records), compiled).read(np.arange(len(records)))
    for row, record in enumerate(records):
        for one, column in zip(compiled, map(with_strings, columns.values()), strict=True):
            plain = np.asarray(decode_record(compiled, record)[one.path], one.dtype)
            assert_same_bits(np.asarray(ragged.as_lists(column)[row], one.dtype), plain)


def test_records_in_an_unusual_wire_form_or_in_none():
    pair = [Feature(("n",), "ints", np.dtype(np.int64), (2,))]
    # The value before the key, and the integers unpacked.
    unusual = bytes.fromhex("0a0d 0a0b 1206 1a04 0805 0807 0a01 6e")
    assert Decoder(InMemory([unusual]), pair).read(np.arange(1))["n"].tolist() == [[5, 7]]
    usual = tf.train.Example.FromString(unusual).SerializeToString()
    for cut in range(len(usual)):
        with pytest.raises(ValueError, match="record 1"):
            Decoder(InMemory([usual, usual[:cut]]), pair).read(np.arange(2))


@pytest.fixture(scope="module")
def rich(tmp_path_factory):
    """Features that stock TFDS built, of the kinds that only it can decode."""
    features = {
        "image": kinds.Image(shape=(None, None, 3)),
        "tile": kinds.Image(shape=(2, 2, 1)),
        "objects": kinds.Sequence(
            {"box": kinds.BBoxFeature(), "kind": kinds.ClassLabel(num_classes=5)}
        ),
        "nested": kinds.Sequence(kinds.Sequence(np.int32)),
        "optional": kinds.Scalar(np.int32, optional=True),
        "lossy": np.float64,
    }
    rng = np.random.default_rng(0)
    examples = [
        {
            "image": rng.integers(0, 256, (2 + n, 7 - n, 3), "u1"),
            "tile": rng.integers(0, 256, (2, 2, 1), "u1"),
            "objects": {"box": [kinds.BBox(0.0, 0.0, 0.5, 1.0)] * n, "kind": [*range(n)]},
            "nested": [[n] * row for row in range(n)],
            "optional": n or None,
            "lossy": 0.1 * n,
        }
        for n in range(5)
    ]
    return builders.stock(tmp_path_factory.mktemp("rich"), features, {"train": examples})


def as_lists(value):
    if isinstance(value, list):
        return list(map(as_lists, value))
    return value.to_list() if hasattr(value, "to_list") else np.asarray(value).tolist()


def test_any_tfds_features_load(rich, loader):
    workers = [loader(rich, batch_size=2, rank=r, world_size=2) for r in (0, 1)]
    first, second = (list(unbatched(worker)) for worker in workers)
    for loaded, truth in zip(
        first[:2] + second + first[2:], stock_examples(rich.data_dir), strict=True
    ):
        assert {k: as_lists(v) for k, v in loaded.items()} == {
            k: as_lists(v) for k, v in nests.flatten(truth).items()
        }


def test_the_source_decodes_any_tfds_features(rich):
    names = ["image", "tile", "objects", "lossy"]
    source = scitfds.data_source(rich, features=names)
    for loaded, truth in zip(source, stock_examples(rich.data_dir), strict=True):
        for path, value in nests.flatten(loaded).items():
            assert as_lists(value) == as_lists(nests.flatten(truth)[path])


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("mode", ["1", "L", "P", "LA", "RGB", "RGBA", "I;16"])
def test_images_decode_as_in_tensorflow(mode, dtype):
    noise = np.random.default_rng(0).integers(0, 2**16, (5, 6, 4), "u2")
    image = Image.fromarray(noise[..., 0] if mode == "I;16" else noise.astype("u1")).convert(mode)
    image.save(encoded := io.BytesIO(), "PNG")
    features = kinds.FeaturesDict({"image": kinds.Image(dtype=dtype)})
    record = features.serialize_example({"image": encoded.getvalue()})
    decoded = decode_image(encoded.getvalue(), 3, np.dtype(dtype))
    assert_same_bits(decoded, features.deserialize_example(record)["image"])


def test_ragged_features_can_be_padded_and_chosen_by_name(rich, loader):
    (batch,) = loader(rich, batch_size=5, features=["image", "objects/kind"], padded=True)
    assert {path: value.shape for path, value in nests.flatten(batch).items()} == {
        ("image",): (5, 6, 7, 3),
        ("objects", "kind"): (5, 4),
    }


def test_selection_and_structure(load, engine):
    def first(**options):
        return next(iter(load(engine=engine, **options)))

    whole = first()
    assert list(nests.flatten(first(features=["more"]))) == [("more", "name"), ("more", "weight")]
    x, y = first(as_supervised=True)
    assert_same_bits(x, whole["x"])
    assert_same_bits(y, whole["y"])
    inputs, labels = first(features=["x", "more/weight"], labels=["id", "y"], dtype="bfloat16")
    assert tf.nest.map_structure(lambda value: value.dtype, (inputs, labels)) == (
        {"x": tf.int16, "more": {"weight": tf.bfloat16}},
        {"id": tf.int64, "y": tf.float32},
    )
    assert first(dtype={"x": "float16"})["x"].dtype == tf.float16
    assert_same_bits(
        first(transforms={"id": [lambda n: n + 1, lambda n: n * 2]})["id"], whole["id"] * 2 + 2
    )


def test_the_graph_engine_holds_no_python(load):
    graph = load(engine="graph", shuffle=True, transforms={"x": scitfds.transforms.Log1p()})
    assert b"PyFunc" not in graph._as_serialized_graph().numpy()
    assert b"PyFunc" in load()._as_serialized_graph().numpy()


def test_a_remote_path_gets_the_graph_engine(data_dir, ids, monkeypatch):
    """TensorFlow's in-memory file system stands in for a bucket."""
    for name, value in {
        "_URI_PREFIXES": ("ram://",),
        "_URI_SCHEMES": {"ram"},
        "_URI_MAP_ROOT": {"ram://": "/ram/"},
        "_PREFIX_TO_BACKEND": {**gpath._PREFIX_TO_BACKEND, "ram": gpath.backend_lib.tf_backend},
    }.items():
        monkeypatch.setattr(gpath, name, value)
    monkeypatch.setitem(register._URI_PREFIXES_TO_CLS, "ram://", gpath.PosixGPath)
    for file in (path for path in (data_dir / "made" / "1.0.0").iterdir() if path.is_file()):
        with tf.io.gfile.GFile(f"ram://bucket/made/1.0.0/{file.name}", "wb") as copy:
            copy.write(file.read_bytes())
    assert ids(name="ram://bucket/made/1.0.0") == ids()


@pytest.mark.parametrize("like", ["made", {"x": (3, 2), "id": tf.TensorSpec((), tf.int64)}])
def test_null_dataset(data_dir, like):
    batches = list(scitfds.null_dataset(like, batch_size=7, steps=3, data_dir=data_dir))
    assert len(batches) == 3
    assert (batches[0]["x"].shape, batches[0]["id"].dtype) == ((7, 3, 2), tf.int64)


def test_more_axes_than_tensorflow_can_slice(tmp_path):
    values = np.arange(10, dtype="f4").reshape(5, *[1] * 8, 2)
    feature = kinds.Tensor(shape=values.shape[1:], dtype=np.float32, encoding="bytes")
    made = builders.make(
        tmp_path, {"x": feature}, {"train": [{"x": v} for v in values]}, ordered=True
    )
    batches = scitfds.load(builders.prepare(made), batch_size=2)
    assert_same_bits(np.concatenate([batch["x"] for batch in batches]), values)
