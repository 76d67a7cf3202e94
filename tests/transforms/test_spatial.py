"""Crops and flips, on arrays whose values say where they are."""

import functools

import numpy as np
import pytest
import tensorflow_datasets as tfds

import scitfds
from scitfds.errors import UsageError
from scitfds.transforms import RandomCrop, RandomFlip, Standardize
from tests import builders

SHAPES = {"image": (6, 5, 2), "mask": (6, 5), "volume": (3, 4, 5, 2), "signal": (None,)}
SHAPES |= {"scan": (None, None, 2), "first": (2, 6, 5)}
LOADERS = [scitfds.batches, scitfds.load, functools.partial(scitfds.load, engine="graph")]


def example(n):
    shapes = {
        name: [size or 4 + (n + axis) % 3 for axis, size in enumerate(s)]
        for name, s in SHAPES.items()
    }
    arrays = {
        k: np.arange(np.prod(shape), dtype="i4").reshape(shape) for k, shape in shapes.items()
    }
    return {**arrays, "n": n}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    tensor = functools.partial(tfds.features.Tensor, dtype=np.int32, encoding="bytes")
    features = {name: tensor(shape=shape) for name, shape in SHAPES.items()} | {"n": np.int64}
    splits = {"train": [*map(example, range(60))]}
    return builders.prepare(
        builders.make(tmp_path_factory.mktemp("s"), features, splits, ordered=True)
    )


def rows(values):
    return [np.array(row.to_list() if hasattr(row, "to_list") else row) for row in values]


def corner_of(piece, whole):
    corner = np.unravel_index(piece.flat[0], whole.shape)
    cut = tuple(slice(start, start + size) for start, size in zip(corner, piece.shape, strict=True))
    np.testing.assert_array_equal(piece, whole[cut])
    return tuple(map(int, corner))


@pytest.mark.parametrize("loader", LOADERS)
def test_crops_are_pieces_from_everywhere(loader, built):
    crops = {"signal": RandomCrop(3), "scan": RandomCrop((3, 4)), "volume": RandomCrop((2, 4, 3))}
    crops["first"] = RandomCrop((5, 4), axes=(-2, -1))
    (batch,) = loader(built, batch_size=60, transforms=crops)
    shapes = {"signal": (3,), "scan": (3, 4, 2), "volume": (2, 4, 3, 2), "first": (2, 5, 4)}
    corners = {}
    for name, shape in shapes.items():
        assert tuple(batch[name].shape) == (60, *shape) and batch[name].dtype == np.int32
        corners[name] = {corner_of(p, example(n)[name]) for n, p in enumerate(rows(batch[name]))}
    assert [len(corners[name]) for name in ("signal", "volume", "first")] == [4, 6, 4]
    (batch,) = loader(built, batch_size=60, transforms={"scan": RandomCrop(2)})
    for n, piece in enumerate(rows(batch["scan"])):
        assert piece.shape == (2, *example(n)["scan"].shape[1:])
        corner_of(piece, example(n)["scan"])


@pytest.mark.parametrize("loader", LOADERS)
def test_each_axis_is_flipped_on_its_own(loader, built):
    flips = {"signal": RandomFlip(0), "scan": RandomFlip((0, 1)), "volume": RandomFlip([0, 1, -2])}
    (batch,) = loader(built, batch_size=60, transforms=flips)
    for name, count in (("signal", 2), ("scan", 4), ("volume", 8)):
        seen = set()
        for n, flipped in enumerate(rows(batch[name])):
            axes = tuple(np.flatnonzero(np.unravel_index(flipped.argmin(), flipped.shape)))
            np.testing.assert_array_equal(np.flip(flipped, axes), example(n)[name])
            seen.add(axes)
        assert len(seen) == count


@pytest.mark.parametrize("loader", LOADERS[:2])
@pytest.mark.parametrize("windows", [None, scitfds.Windows(2, 1, time="n", step=1)])
def test_features_given_together_stay_aligned(loader, windows, built):
    transforms = {
        "image": Standardize(0, 2),
        ("image", "mask"): [RandomCrop((3, 2)), RandomFlip(1)],
    }
    options = {"features": ["image", "mask"], "transforms": transforms, "windows": windows}
    (batch,) = loader(built, batch_size=60, **options)
    if windows:
        np.testing.assert_array_equal(batch["past"]["mask"][:, :1], batch["future"]["mask"])
    image, mask = (np.asarray((batch["past"] if windows else batch)[k]) for k in ("image", "mask"))
    assert mask.shape[-2:] == (3, 2) and len(np.unique(mask, axis=0)) > 15
    np.testing.assert_array_equal(image[..., 0], mask)


def test_an_example_that_is_drawn_twice_gets_two_crops(built):
    options = {"weights": np.arange(60) == 0, "transforms": {"mask": RandomCrop((2, 2))}}
    (batch,) = scitfds.batches(built, batch_size=60, **options)
    assert len(np.unique(batch["mask"], axis=0)) > 10


@pytest.mark.parametrize("loader", LOADERS[:2])
@pytest.mark.parametrize(
    "transforms, cause",
    [
        ({"mask": RandomCrop((7, 2))}, "smaller than the crop"),
        ({"mask": RandomCrop((2, 2, 2))}, "not different axes"),
        ({"mask": RandomFlip((0, -2))}, "not different axes"),
        ({("mask", "volume"): RandomCrop((2, 2))}, "no crop fits both"),
    ],
)
def test_what_does_not_fit_is_refused_on_opening(loader, transforms, cause, built):
    with pytest.raises(UsageError, match=cause):
        loader(built, batch_size=2, transforms=transforms)
