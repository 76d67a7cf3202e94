"""Every `BatchSource` gives what the plain decoder does."""

import sys

import numpy as np
import pytest
import tensorflow_datasets as tfds
from hypothesis import given, settings

from scitfds.loading.random_access import decode_record
from scitfds.loading.sources.decoding import Decoder
from scitfds.loading.sources.memory import kept_in_memory
from scitfds.loading.sources.text import as_text, with_strings
from scitfds.storage.records import Records
from scitfds.storage.schema import features_in
from scitfds.support import ragged
from scitfds.support.types import Region
from tests.schemas import schemas
from tests.support import assert_same_bits


class Held:
    record_bytes, reads_directly = 1, False

    def __init__(self, records):
        self.records, self.count = records, 0

    def __len__(self):
        return len(self.records)

    def read(self, indices, scratch=None, direct=None):
        self.count += len(indices)
        return Records.of([self.records[index] for index in indices])

    def refusal(self, index, cause):
        return ValueError(f"record {index} {cause}")


def decoder_of(features, examples):
    held = Held([*map(features.serialize_example, examples)])
    return held, Decoder(held, features_in(features.to_json()))


def entries(values):
    return ragged.as_lists(with_strings(values))


@settings(max_examples=60)
@given(schemas())
def test_memory_gives_what_was_decoded(schema):
    held, decoder = decoder_of(*schema)
    features, rng = features_in(schema[0].to_json()), np.random.default_rng(0)
    truth = [decode_record(features, record) for record in held.records]
    for in_runs in (False, True):
        source = kept_in_memory(decoder, 1 << 24, in_runs) or decoder
        for rows in rng.integers(0, len(held), (4, 3)):
            read = source.read(rows)
            for one in features:
                for row, entry in zip(rows, entries(read[one.name]), strict=True):
                    expected = np.asarray(truth[row][one.path], one.dtype)
                    assert_same_bits(np.asarray(entry, one.dtype), expected)


@pytest.fixture
def tracks():
    features = tfds.features.FeaturesDict(
        {
            "x": tfds.features.Tensor(shape=(None, 2), dtype=np.int64),
            "grid": tfds.features.Tensor(shape=(5, 4), dtype=np.int16, encoding="bytes"),
            "name": tfds.features.Text(),
        }
    )
    numbers = np.arange(2000) % 100
    examples = [
        {
            "x": numbers[n : 3 * n + 6].reshape(-1, 2),
            "grid": np.int16(numbers[n : n + 20].reshape(5, 4)),
            "name": "n" * n,
        }
        for n in range(50)
    ]
    return examples, *decoder_of(features, examples)


@pytest.mark.parametrize(("room", "is_kept"), [(1 << 20, True), (9000, False)])
def test_what_varies_is_kept_only_while_there_is_room(tracks, room, is_kept):
    examples, held, decoder = tracks
    source = kept_in_memory(decoder, room, in_runs=False)
    assert source.nbytes <= room
    for rows in np.random.default_rng(0).permutation(150).reshape(-1, 5) % 50:
        read = source.read(rows)
        np.testing.assert_equal(entries(read["x"]), [examples[n]["x"] for n in rows])
        assert entries(read["name"]).tolist() == [b"n" * n for n in rows]
    assert (held.count == 50) == is_kept


def test_a_region_of_each_example(tracks):
    examples, _, decoder = tracks
    rows, corners = np.array([7, 0, 30]), np.array([[3], [0], [1]])
    for source in (decoder, *[kept_in_memory(decoder, 1 << 20, in_runs=False)] * 2):
        read = source.read(rows, dict.fromkeys(["x", "grid"], Region((0,), corners, (2,))))
        for name in ("x", "grid"):
            cuts = [examples[n][name][k : k + 2] for n, (k,) in zip(rows, corners, strict=True)]
            assert_same_bits(read[name], np.stack(cuts))
        assert entries(read["name"]).tolist() == [b"n" * n for n in rows]


@pytest.mark.parametrize("encoding", ["bytes", "zlib"])
def test_arrays_with_several_axes_that_vary(encoding):
    box = tfds.features.Tensor(shape=(None, 2, None, 3), dtype=np.int16, encoding=encoding)
    arrays = [
        np.arange(6 * a * b, dtype="i2").reshape(a, 2, b, 3) for a, b in [(2, 5), (0, 3), (1, 1)]
    ]
    held, decoder = decoder_of(tfds.features.FeaturesDict({"x": box}), [{"x": x} for x in arrays])
    for found, expected in zip(entries(decoder.read(np.arange(3))["x"]), arrays, strict=True):
        assert_same_bits(found, expected)
    held.records[0] = held.records[0].replace(bytes([2, 2, 5, 3]), bytes([2, 5, 2, 3]))
    with pytest.raises(ValueError, match="record 0 has a 'x' that is not int16"):
        decoder.read(np.array([2, 0]))


def test_strings_keep_every_byte_and_are_freed():
    strings = np.array([b"", b"a\0", b"\0\0b", bytes(range(256)) * 9], object)
    found = with_strings(as_text(strings))
    assert found.tolist() == strings.tolist()
    last = found[-1]
    del found
    assert sys.getrefcount(last) == 2
