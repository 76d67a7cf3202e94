"""The compiled ways of `data_source` give what the plain decoder does, in the same types."""

import numpy as np
import pytest
import tensorflow_datasets as tfds
from hypothesis import given, settings

import scitfds
from scitfds.loading.random_access import decode_record
from scitfds.loading.sources.single import SingleDecoder, decodes_singly
from scitfds.storage.records import Records
from scitfds.storage.schema import features_in
from scitfds.support import nests
from tests import builders
from tests.schemas import schemas
from tests.support import assert_same_bits

Tensor = tfds.features.Tensor


def assert_alike(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, bytes):
        assert found == expected
    else:
        assert_same_bits(np.asarray(found), np.asarray(expected))
    if isinstance(found, np.ndarray):
        assert found.flags.writeable and found.flags.c_contiguous and found.flags.aligned


@settings(max_examples=100)
@given(schemas())
def test_one_record_is_decoded_as_the_plain_way_does(schema):
    described, examples = schema
    features = [*filter(decodes_singly, features_in(described.to_json()))]
    for record in map(described.serialize_example, examples if features else []):
        found = SingleDecoder(features).decode(Records.of([record]))
        for value, expected in zip(found, decode_record(features, record).values(), strict=True):
            assert_alike(value, expected)


@pytest.mark.parametrize("shape", [(None, 2), (3,)])
def test_values_that_do_not_fit_are_left_to_the_plain_way(shape):
    def described(shape):
        return tfds.features.FeaturesDict({"x": Tensor(shape=shape, dtype=np.float32)})

    record = described((5,)).serialize_example({"x": np.ones(5, "f4")})
    decoder = SingleDecoder(features_in(described(shape).to_json()))
    assert decoder.decode(Records.of([record])) is None


@pytest.mark.parametrize("features", [["flag", "name", "hits/x", "grid"], ["flag", "hits"]])
def test_single_items_and_batches_are_the_examples(features, tmp_path):
    described = {
        "flag": np.bool_,
        "name": tfds.features.Text(),
        "grid": Tensor(shape=(2, 3), dtype=np.int16, encoding="bytes"),
        "hits": {
            "x": Tensor(shape=(None, 2), dtype=np.float32),
            "cell": Tensor(shape=(None,), dtype=np.int32),
        },
    }
    rows = [
        {
            "flag": np.bool_(n % 2),
            "name": b"n\0" * n,
            "grid": np.full((2, 3), -n, "i2"),
            "hits": {"x": np.full((n, 2), n, "f4"), "cell": np.arange(n, dtype="i4")},
        }
        for n in range(5)
    ]
    builder = builders.prepare(builders.make(tmp_path, described, {"train": rows}, ordered=True))
    source, indices = scitfds.data_source(builder, features=features), [3, np.int32(0), -1, 3]
    for examples in ([source[n] for n in indices], source.__getitems__(indices)):
        for example, index in zip(examples, indices, strict=True):
            leaves = nests.flatten(example)
            assert len(leaves) == 3 + ("grid" in features)
            for path, value in leaves.items():
                assert_alike(value, nests.flatten(rows[index])[path])
    assert source.__getitems__([]) == []
    with pytest.raises(IndexError, match="index -6 is out of range for 5"):
        source.__getitems__([0, -6])
