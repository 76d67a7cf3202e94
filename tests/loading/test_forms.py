"""Padding, flat values and stacks, against loops over the examples that were stored."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds

import scitfds
from scitfds import Pad, ScitfdsError, Windows
from scitfds.transforms import JitterPoints, RandomCrop, RandomFlip, Standardize, SubsamplePoints
from tests import builders
from tests.support import assert_same_bits

kinds = tfds.features
FEATURES = {
    "id": np.int32,
    "a": np.float32,
    "b": np.float32,
    "big": np.int64,
    "name": kinds.Text(),
    "jet": kinds.Tensor(shape=(None, 3), dtype=np.float32, encoding="bytes"),
    "hits": {
        "charge": kinds.Tensor(shape=(None,), dtype=np.int16),
        "time": kinds.Tensor(shape=(None,), dtype=np.float32),
    },
    "image": kinds.Tensor(shape=(None, None, 2), dtype=np.uint8, encoding="bytes"),
    "edges": kinds.Tensor(shape=(2, None), dtype=np.int64),
    "words": kinds.Sequence(kinds.Text()),
    "nested": kinds.Sequence(kinds.Sequence(np.int32)),
}
VARYING = {"jet": 1, "image": 2, "edges": 2, "words": 1, "nested": 2}  # axes up to the last


def example(n):
    rng = np.random.default_rng(n)
    hits, particles = n % 4, 1 + n * 5 % 7
    return {
        "id": n,
        "a": np.float32(n / 3),
        "b": np.float32(-n),
        "big": 2**53 + n,
        "name": ("é" * (n % 3) + "\0" * (n == 7)).encode(),
        "jet": rng.random((particles, 3), "f4") + 1,
        "hits": {"charge": rng.integers(1, 9, hits, "i2"), "time": rng.random(hits, "f4")},
        "image": rng.integers(1, 255, (2 + n % 3, 2 + n % 4, 2), "u1"),
        "edges": rng.integers(1, 9, (2, 1 + n % 5)),
        "words": [f"w{k}".encode() for k in range(n % 3)],
        "nested": [[*range(1, 2 + k)] for k in range(n % 4)],
    }


EXAMPLES = [*map(example, range(23))]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder, keys = tmp_path_factory.mktemp("forms"), ({"a": "a", "b": "b"}, "id")
    builder = builders.make(
        folder, FEATURES, {"train": EXAMPLES}, ordered=True, rows=99, supervised_keys=keys
    )
    return builders.prepare(builder)


def in_tensorflow(made, engine, function=False, **options):
    if function:  # which leaves the rest of the work to TensorFlow
        options["transforms"] = {**options.get("transforms", {}), "id": tf.identity}
    dataset = scitfds.load(made, engine=engine, **options)
    for batch in dataset:
        specs, found = (tf.nest.flatten(x) for x in (dataset.element_spec, batch))
        assert all(spec.is_compatible_with(x) for spec, x in zip(specs, found, strict=True))
    return list(scitfds.as_numpy(dataset))


@pytest.fixture(params=["batches", "indexed", "function", "graph"])
def read(request, made):
    def read(**options):
        options = {"batch_size": 5, "reshuffle_each_iteration": False, **options}
        if request.param == "batches":
            return list(scitfds.batches(made, epochs=2, **options))  # the second is from memory
        engine = "graph" if request.param == "graph" else "indexed"
        return in_tensorflow(made, engine, request.param == "function", epochs=2, **options)

    return read


def plainly_padded(entries, widths, value, like):
    def extent(entry, depth):
        return max((extent(x, depth - 1) for x in entry), default=0) if depth else len(entry)

    widths = [n or extent(entries, 1 + axis) for axis, n in enumerate(widths)]
    out = np.full((len(entries), *widths, *like.shape[1 + len(widths) :]), value, like.dtype)
    mask = np.zeros(out.shape[: 1 + len(widths)], bool)

    def fill(place, entry):
        if len(place) == mask.ndim:
            out[place], mask[place] = entry, True
        for n, part in enumerate(entry[: mask.shape[len(place)]] if len(place) < mask.ndim else ()):
            fill((*place, n), part)

    fill((), entries)
    return out, mask


@pytest.mark.parametrize("pad", [Pad(), Pad(9, value=7), Pad(2, truncate=True)], ids=str)
def test_padding_and_masks(read, pad):
    for batch in read(padded=pad, features=["id", "name", *VARYING]):
        assert "id_mask" not in batch
        assert batch["name"].tolist() == [EXAMPLES[n]["name"] for n in batch["id"]]
        for name, axes in VARYING.items():
            widths = [2, pad.to] if name == "edges" else [pad.to] * axes
            entries, value = [EXAMPLES[n][name] for n in batch["id"]], pad.value
            out, mask = plainly_padded(
                entries, widths, b"" if name == "words" else value, batch[name]
            )
            assert_same_bits(batch[name], out)
            assert_same_bits(batch[f"{name}_mask"], mask)


def test_a_pad_for_each_feature_beside_flat_ones(read):
    pads = {"image": Pad((5, None), 255), "words": Pad(value="-"), "hits/time": Pad(4, np.nan)}
    names = ["id", "image", "words", "hits"]
    for inputs, labels in read(padded=pads, flat=True, features=names, labels=["jet"]):
        own = [EXAMPLES[n] for n in inputs["id"]]
        image = plainly_padded([x["image"] for x in own], [5, None], 255, inputs["image"])
        np.testing.assert_equal((inputs["image"], inputs["image_mask"]), image)
        assert set(inputs["words"][~inputs["words_mask"]]) <= {b"-"}
        hits = inputs["hits"]
        assert_same_bits(np.isnan(hits["time"]), ~hits["time_mask"])
        assert_same_bits(hits["charge"], np.concatenate([x["hits"]["charge"] for x in own]))
        assert_same_bits(labels["jet"], np.concatenate([x["jet"] for x in own]))
        assert_same_bits(labels["jet_offsets"], np.cumsum([0, *(len(x["jet"]) for x in own)]))


@pytest.mark.parametrize("options", [{}, {"batch_size": 11, "rank": 1, "world_size": 2}], ids=str)
def test_edges_go_end_to_end_along_their_own_axis(read, options):
    for batch in read(flat=True, features=["id", "edges"], **options):
        own = [np.empty((2, 0), int), *(EXAMPLES[n]["edges"] for n in batch["id"])]
        assert_same_bits(batch["edges"], np.concatenate(own, axis=1))
        assert_same_bits(batch["edges_offsets"], np.cumsum([x.shape[1] for x in own]))


def test_a_middle_axis_of_an_opened_source_is_flat_too(tmp_path):
    items, bounds = np.arange(2 * 3 * 9 * 4.0).reshape(2, 3, 9, 4), [0, 4, 4, 9]
    np.savez(tmp_path / "a.npz", items=items, bounds=bounds)
    opened = scitfds.open(tmp_path / "a.npz", ragged=[["items", "bounds"]])
    (batch,) = scitfds.batches(opened, batch_size=3, flat=True, shuffle=False)
    assert_same_bits(batch["items"], items)
    assert batch["items_offsets"].tolist() == bounds


@pytest.mark.parametrize(
    "options", [{"padded": Pad()}, {"padded": Pad(8)}, {"flat": True}], ids=str
)
def test_a_batch_of_no_rows(read, options):
    batches = read(features=["id", "jet"], batch_size=11, rank=1, world_size=2, **options)
    assert [len(batch["id"]) for batch in batches] == [11, 0] * 2
    assert (len(batches[1]["jet"]), batches[1]["jet"].shape[-1]) == (0, 3)
    assert batches[1].get("jet_offsets", [0]) == [0]


@pytest.mark.parametrize("engine", ["indexed", "graph"])
def test_static_shapes(made, engine):
    options = {"padded": {"edges": Pad(6)}, "flat": True, "drop_remainder": True, "engine": engine}
    specs = scitfds.load(made, batch_size=5, features=["jet", "edges"], **options).element_spec
    assert {name: spec.shape.as_list() for name, spec in specs.items()} == {
        "edges": [5, 2, 6],
        "edges_mask": [5, 2, 6],
        "jet": [None, 3],
        "jet_offsets": [6],
    }


def test_an_example_that_is_too_long(read):
    with pytest.raises(
        (ScitfdsError, tf.errors.OpError), match=r"jet.* has the length 7.*truncate"
    ):
        read(padded=Pad(6), features=["id", "jet"])


def test_windows_of_varying_rows(made):
    options = {"windows": Windows(3, 2, within=False), "features": ["id", "jet"], "padded": Pad()}
    for batch in [
        *scitfds.batches(made, batch_size=4, **options),
        *in_tensorflow(made, "indexed", batch_size=4, **options),
        *in_tensorflow(made, "indexed", True, batch_size=4, **options),
    ]:
        assert_same_bits(batch["future"]["id"], batch["past"]["id"][:, :2] + 3)
        for part in batch.values():
            entries = [[EXAMPLES[n]["jet"] for n in window] for window in part["id"]]
            expected = plainly_padded(entries, [None, None], 0, part["jet"])
            np.testing.assert_equal((part["jet"], part["jet_mask"]), expected)


def test_stacks(read):
    stack = {"x": ["b", "a"], "wide": ["a", "id"], "pairs": ["hits"]}
    for batch in read(stack=stack, features=["id", "a"], padded=Pad()):
        assert set(batch) == {"id", "a", "x", "wide", "pairs", "pairs_mask"}
        own = [EXAMPLES[n] for n in batch["id"]]
        assert_same_bits(batch["x"], np.float32([[x["b"], x["a"]] for x in own]))
        assert_same_bits(batch["wide"], np.float64([[x["a"], x["id"]] for x in own]))
        pairs = np.concatenate([np.stack([*x["hits"].values()], -1) for x in own])
        assert_same_bits(batch["pairs"][batch["pairs_mask"]], pairs)


def test_members_leave_the_batch_and_a_stack_may_take_their_place(made, loader):
    first = next(iter(loader(made, batch_size=3, stack={"a": ["a", "b"]})))
    assert (set(first), first["a"].shape) == (FEATURES.keys() - {"b"}, (3, 2))
    x, y = next(iter(loader(made, batch_size=3, stack={"x": ["a", "b"]}, as_supervised=True)))
    assert_same_bits(x, first["a"])
    assert list(y) == [0, 1, 2]


def test_transforms_of_members_and_of_the_stack(read, made):
    figures = scitfds.statistics(made, features=["a"])["a"]
    transforms = {"x": lambda x: x * 2, "a": Standardize(figures), "b": lambda b: b + 1}
    for batch in read(stack={"x": ["a", "b"]}, features=["id"], transforms=transforms):
        a = (batch["id"] / 3 - figures.mean) / figures.std
        np.testing.assert_allclose(batch["x"], np.stack([a, 1 - batch["id"]], 1) * 2, atol=1e-5)


@pytest.mark.parametrize(
    ("stack", "words"),
    [(["a", "big"], "would round"), (["hits/time", "words"], "is text"), (["a", "jet"], "shape")],
)
def test_what_cannot_be_stacked(read, stack, words):
    with pytest.raises((ScitfdsError, tf.errors.OpError), match=words):
        read(stack={"x": stack}, features=["id"])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"padded": 64}, r"Pad\(to=64\)"),
        ({"padded": {"jet": 64}}, "padded must be"),
        ({"padded": {"id": Pad()}}, "one shape"),
        ({"padded": {"jet": Pad()}, "features": ["id"]}, "not loaded"),
        ({"padded": Pad(value=-1), "features": ["image"]}, "uint8, which cannot hold"),
        ({"padded": Pad(value=0.5), "features": ["edges"]}, "cannot hold"),
        ({"padded": Pad(value=1e9), "features": ["jet"], "dtype": "float16"}, "cannot hold"),
        ({"padded": Pad((2, 3)), "features": ["jet"]}, "one for each axis"),
        ({"padded": True, "flat": True}, "either flat or padded"),
        ({"flat": True, "features": ["image"]}, "along one axis"),
        ({"flat": True, "features": ["jet"], "stack": {"jet_offsets": ["a"]}}, "its own"),
        ({"stack": ["a", "b"]}, "stack must be a dict"),
        ({"stack": {"x": []}}, "empty"),
        ({"stack": {"x": ["a", "c"]}}, "no feature 'c'"),
        ({"stack": {"id": ["a", "b"]}}, "another name"),
        ({"stack": {"x": ["a", "id"]}, "as_supervised": True}, "no place"),
    ],
    ids=str,
)
def test_mistakes_are_refused_on_opening(made, loader, options, words):
    with pytest.raises(ScitfdsError, match=words):
        loader(made, batch_size=2, **options)


@pytest.mark.parametrize(
    "given", [{"to": 0}, {"to": 2.5}, {"value": [0]}, {"truncate": True}], ids=str
)
def test_a_pad_checks_its_arguments(given):
    with pytest.raises(ScitfdsError, match=next(iter(given))):
        Pad(**given)


@pytest.mark.parametrize("function", [None, "before", "between"])
def test_a_seed_gives_load_the_draws_of_batches(made, function):
    between = [lambda x: x] if function == "between" else []
    transforms = {"id": lambda n: n + 1} if function == "before" else {}
    transforms |= {
        "jet": [JitterPoints(), *between, SubsamplePoints(4, aligned=[])],
        "image": [RandomFlip((0, 1)), *between, RandomCrop(2, axes=1)],
    }
    options = {"batch_size": 4, "shuffle": True, "seed": 5, "epochs": 2, "transforms": transforms}
    options |= {"features": ["id", "jet", "image"], "padded": Pad()}
    np.testing.assert_equal(
        list(scitfds.as_numpy(scitfds.load(made, **options))),
        list(scitfds.batches(made, **options)),
    )


def test_the_lists_that_a_function_returns_are_padded_or_refused(made):
    def tokens(convert):
        transforms = {"name": lambda names: [convert(list(name)) for name in names]}
        options = {"features": ["name"], "transforms": transforms, "padded": Pad()}
        return next(iter(scitfds.batches(made, batch_size=2, **options)))

    np.testing.assert_equal(tokens(np.array)["name"], [[0, 0], [*"é".encode()]])
    with pytest.raises(ScitfdsError, match="list of arrays"):
        tokens(list)


@pytest.mark.parametrize("options", [{"padded": Pad(9)}, {"padded": True}, {"flat": True}], ids=str)
@pytest.mark.parametrize("function", [lambda rows: rows[:1], lambda rows: rows * 2, lambda _: []])
def test_a_function_may_change_the_number_of_rows(made, options, function):
    options = {"features": ["jet"], "transforms": {"jet": function}, **options}
    batch = next(iter(scitfds.batches(made, batch_size=4, **options)))
    expected = function([x["jet"] for x in EXAMPLES[:4]])
    assert len(batch.get("jet_offsets", [0, *batch["jet"]])) == len(expected) + 1
    assert batch["jet"][batch["jet"] != 0].tolist() == [n for x in expected for n in x.flat]


@pytest.mark.parametrize("batch_size", [1, 4])
def test_a_function_leaves_the_same_axes_to_pad(made, batch_size):
    options = {"batch_size": batch_size, "features": [*VARYING], "padded": Pad(9)}
    transforms = dict.fromkeys(VARYING, lambda rows: rows)
    for ours, theirs in zip(
        scitfds.batches(made, transforms=transforms, **options),
        scitfds.batches(made, **options),
        strict=True,
    ):
        for name, values in theirs.items():
            assert_same_bits(ours[name], values)


def test_a_few_long_examples_do_not_multiply_the_memory(tmp_path):
    lengths = [2000 if n > 600 and not n % 8 else 1 for n in range(3000)]
    examples = [{"x": np.ones(n, "f4")} for n in lengths]
    features = {"x": kinds.Tensor(shape=(None,), dtype=np.float32, encoding="bytes")}
    builder = builders.prepare(
        builders.make(tmp_path, features, {"train": examples}, ordered=True, rows=9999)
    )
    options = {"batch_size": 8, "padded": True, "memory_budget": 4 << 20, "threads": 1}
    sums = []
    for batch in scitfds.batches(builder, **options):
        sums += batch["x"].sum(1).tolist()
        assert batch["x"].base.nbytes <= 2 << 20
    assert sums == lengths


def test_text_takes_no_float_type(made, loader):
    with pytest.raises(ScitfdsError, match="is text"):
        loader(made, batch_size=2, dtype={"name": "float16"})
