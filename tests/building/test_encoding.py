"""Whole columns of rows that vary, against TFDS's own serializer."""

import numpy as np
import pytest
import tensorflow_datasets as tfds

from scitfds.building import encoding, generation
from scitfds.building.generation import ExampleError
from scitfds.formats.runs import Runs
from scitfds.storage.tfrecord import encoding as wire
from scitfds.tf import tfds_private

Tensor = tfds.features.Tensor


def encoded(feature, column):
    return encoding.Encoder(tfds.features.FeaturesDict({"x": feature})).encode([column]).joined()


@pytest.mark.parametrize(
    ("dtype", "how"),
    [("i8", "none"), ("u4", "none"), ("f4", "none"), ("f8", "bytes"), ("O", "none")],
)
def test_rows_of_any_length_are_the_records_of_tfds(dtype, how, monkeypatch):
    monkeypatch.setattr(encoding, "_LISTED_AT_ONCE", 50)
    rng = np.random.default_rng(0)
    counts = [0, 3000, *rng.integers(0, 40, 60), 0]
    rows = [rng.integers(-(2**40), 2**40, (2, n)) >> rng.integers(0, 40, (2, n)) for n in counts]
    rows = [(row.astype("S") if dtype == "O" else row).astype(dtype).T for row in rows]
    kind = np.str_ if dtype == "O" else np.dtype(dtype).type
    feature = Tensor(shape=(None, 2), dtype=kind, encoding=how)
    serialize = tfds.features.FeaturesDict({"x": feature}).serialize_example
    parse = tfds_private.example_proto().FromString
    for record, row in zip(encoded(feature, rows), rows, strict=True):
        stock = serialize({"x": row})
        assert (parse(record), len(record)) == (parse(stock), len(stock))


def test_runs_joined_by_the_kernel_are_the_records_of_tfds(monkeypatch):
    rng = np.random.default_rng(0)
    edges = np.cumsum([5, 0, 200, *rng.integers(0, 4, 300)])
    numbers = rng.integers(-(2**30), 2**30, (2000, 2)) >> rng.integers(0, 30, (2000, 2))
    kinds = {"i8": "none", "f8": "bytes", "i4": "bytes", "?": "bytes"}
    features = {
        k: Tensor(shape=(None, 2), dtype=np.dtype(k).type, encoding=e) for k, e in kinds.items()
    }
    columns = {k: Runs(numbers.astype(">i4" if k == "i4" else k), edges) for k in kinds}
    features |= {"text": Tensor(shape=(None, 2), dtype=np.str_), "n": np.int64}
    columns |= {"text": Runs(numbers.astype("S").astype(object), edges), "n": numbers[:302, 0]}
    features = tfds.features.FeaturesDict({**features, "one": np.float64})
    columns["one"] = rng.random(302)
    records = encoding.Encoder(features).encode([columns[name] for name in sorted(columns)])
    parse = tfds_private.example_proto().FromString
    for n, record in enumerate(records.joined()):
        example = {name: column[n] for name, column in columns.items()}
        example["i4"] = example["i4"].astype("i4")
        assert parse(record) == parse(features.serialize_example(example))
    monkeypatch.setattr(wire, "is_numba_loaded", lambda: True)
    assert bytes(records.end_to_end()) == b"".join(records.joined())


@pytest.mark.parametrize("form", [list, lambda texts: np.array(texts, object)])
@pytest.mark.parametrize(
    ("texts", "stored"),
    [
        (["", "é\0", "a" * 200], [b"", b"\xc3\xa9\0", b"a" * 200]),
        ([b"\xff\0", b""], [b"\xff\0", b""]),
        (["\udcff", "a"], [b"\xff", b"a"]),
        (["a", b"b"], [b"a", b"b"]),
    ],
)
def test_texts_keep_every_byte(texts, stored, form):
    parse = tfds_private.example_proto().FromString
    features = [parse(r).features.feature["x"] for r in encoded(tfds.features.Text(), form(texts))]
    assert [list(one.bytes_list.value) for one in features] == [[text] for text in stored]


def test_one_odd_row_among_many_is_refused():
    feature, rows = Tensor(shape=(None, 2), dtype=np.int32), [np.ones((3, 2), np.int32)] * 9
    with pytest.raises(ExampleError, match=r"should be \(None, 2\), not \(2, 3\)"):
        encoded(feature, [*rows, rows[0].T, *rows])
    with pytest.raises(ExampleError, match="does not fit int32"):
        encoded(feature, [*rows, np.full((3, 2), 0.5)])
    with pytest.raises(ExampleError, match="None is not text"):
        encoded(tfds.features.Text(), ["a", None])


def test_a_generators_lists_names_and_wider_arrays_are_gathered_exactly():
    tokens = Tensor(shape=(None,), dtype=np.int32)
    label = tfds.features.ClassLabel(names=["b", "a"])
    features = tfds.features.FeaturesDict({"list": tokens, "in": {"wide": tokens}, "y": label})

    def examples(most):
        reused = []
        for n in range(20):
            yield n, {"list": reused, "in": {"wide": np.arange(n) * most}, "y": "ab"[n % 2]}
            reused.append(n)

    def records(most):
        ((_, columns),) = generation._gathered(features, examples(most))
        return encoding.Encoder(features).encode(columns).joined()

    parse = tfds_private.example_proto().FromString
    for record, (_, example) in zip(records(-7), examples(-7), strict=True):
        example["in"]["wide"] = example["in"]["wide"].astype(np.int32)
        assert parse(record) == parse(features.serialize_example(example))
    with pytest.raises(ExampleError, match="2147483648 does not fit int32"):
        records(2**27)
