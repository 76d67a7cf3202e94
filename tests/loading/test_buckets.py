"""Batches of similar length keep every promise of the order."""

import numpy as np
import pytest
import tensorflow_datasets as tfds

import scitfds
from scitfds import ScitfdsError
from scitfds.loading.options import Options
from scitfds.loading.order import buckets
from scitfds.loading.order.schedule import Schedule
from tests import builders


def lognormal(size, sigma=0.7):
    return np.ceil(np.random.default_rng(0).lognormal(3, sigma, size)).astype("f4")


LENGTHS = lognormal(203).astype(int)


@pytest.fixture(scope="module")
def tracks(tmp_path_factory):
    features = {
        "id": np.int64,
        "x": tfds.features.Tensor(shape=(None,), dtype=np.float32),
        "length": np.int64,
        "text": tfds.features.Text(),
        "debt": np.int64,
        "pair": tfds.features.Tensor(shape=(2,), dtype=np.int64),
    }
    examples = [
        {"id": n, "x": np.ones(k, "f4"), "length": k, "text": "a" * k, "debt": -k, "pair": [k, k]}
        for n, k in enumerate(LENGTHS)
    ]
    builder = builders.make(
        tmp_path_factory.mktemp("t"), features, {"train": examples}, ordered=True, rows=999
    )
    return builders.prepare(builder)


@pytest.fixture
def ids(tracks):
    def ids(load=scitfds.batches, **options):
        options = {"batch_size": 8, "shuffle": True, "bucket": "x", "features": ["id"], **options}
        return [np.asarray(batch["id"]).tolist() for batch in load(tracks, **options)]

    return ids


def steps_of(lengths, epoch=0, **options):
    schedule = Schedule(len(lengths), Options(shuffle=True, **options), lengths=lengths)
    steps = schedule.steps_per_epoch
    draw = schedule.draw(range(epoch * steps, (epoch + 1) * steps))
    return np.split(draw.examples, draw.bounds[1:-1])


@pytest.mark.parametrize(("size", "sigma", "batch_size"), [(20_000, 1, 64), (600_000, 1.5, 32)])
def test_little_of_a_batch_is_padding(size, sigma, batch_size):
    lengths = lognormal(size, sigma)
    first, second = (steps_of(lengths, epoch, batch_size=batch_size) for epoch in (0, 1))
    assert np.array_equal(np.sort(np.concatenate(first)), np.arange(size))
    widths = np.array([lengths[step].max() for step in first])
    assert 1 - lengths.sum() / (widths @ [*map(len, first)]) < 0.1
    assert abs(np.corrcoef(widths, np.arange(len(widths)))[0, 1]) < 0.2
    assert len({*map(frozenset, first)} & {*map(frozenset, second)}) < 0.1 * len(first)


@pytest.mark.parametrize("seed", range(20))
def test_ranks_and_steps_agree_across_pools(monkeypatch, seed):
    monkeypatch.setattr(buckets, "_POOL_STEPS", 3)
    monkeypatch.setattr(buckets, "_POOL_EXAMPLES", 1)
    rng = np.random.default_rng(seed)
    batch, world, drop = int(rng.integers(1, 6)), int(rng.integers(1, 4)), bool(seed % 2)
    lengths, common = lognormal(int(rng.integers(15, 200))), {"seed": seed, "drop_remainder": drop}
    whole = steps_of(lengths, 1, batch_size=batch * world, **common)
    ranks = [
        steps_of(lengths, 1, batch_size=batch, rank=r, world_size=world, **common)
        for r in range(world)
    ]
    np.testing.assert_equal([*map(np.concatenate, zip(*ranks, strict=True))], whole)
    seen = np.concatenate(whole)
    assert (
        len(set(seen))
        == len(seen)
        == len(lengths) - (len(lengths) % (batch * world) if drop else 0)
    )


def test_the_order_is_fixed_for_a_seed():
    steps = steps_of(np.arange(1, 11, dtype="f4"), batch_size=3, seed=1)
    assert [step.tolist() for step in steps] == [[7, 8, 9], [0, 1, 2], [3, 4, 5], [6]]


def test_every_way_to_name_a_length_gives_one_order(ids):
    expected = ids()
    assert sorted(n for step in expected for n in step) == list(range(203))
    assert ids(bucket="length") == ids(bucket="text") == ids(scitfds.load) == expected
    assert ids(bucket="s", stack={"s": ["x", "x"]}) == ids(threads=1) == expected != ids(seed=1)


def test_without_shuffle_they_run_from_short_to_long(ids):
    found = np.concatenate(ids(shuffle=False))
    assert found.tolist() == LENGTHS.argsort(kind="stable").tolist()


def test_subsets_and_weights(ids):
    assert sorted(np.concatenate(ids(subset=[5, 5, *range(100, 150)]))) == [5, 5, *range(100, 150)]
    weights = np.arange(203) % 2
    assert sorted(np.concatenate(ids(weights=weights))) == sorted(
        np.concatenate(ids(weights=weights, bucket=None))
    )


def test_resuming(tracks, ids):
    options = {"batch_size": 8, "shuffle": True, "features": ["id"], "epochs": 2}
    whole, stopped = ids(epochs=2), scitfds.batches(tracks, bucket="x", **options)
    assert len(stopped) == len(whole) == 52
    assert ids(epochs=2, start_step=30) == whole[30:]
    next(iter(stopped))
    resumed = scitfds.batches(tracks, bucket="x", **options)
    resumed.load_state_dict(stopped.state_dict())
    assert [batch["id"].tolist() for batch in resumed] == whole[1:]
    with pytest.raises(ScitfdsError, match="bucket = 'x'"):
        scitfds.batches(tracks, **options).load_state_dict(stopped.state_dict())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"bucket": True}, "name of a feature"),
        ({"bucket": "y"}, "no feature 'y'"),
        ({"bucket": "pair"}, "one shape"),
        ({"bucket": "debt"}, "negative"),
        ({"block_size": 4}, "block_size"),
        ({"load": scitfds.load, "engine": "graph"}, "random access"),
    ],
)
def test_mistakes(ids, options, words):
    with pytest.raises(ScitfdsError, match=words):
        ids(**options)
