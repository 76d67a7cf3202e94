import collections
import itertools

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from hypothesis import given
from hypothesis import strategies as st

from scitfds import ScitfdsError
from scitfds.loading.options import Options
from scitfds.loading.order.permutation import keys_for, permute
from scitfds.loading.order.schedule import Schedule
from scitfds.storage.records import Selection


def flat(batches):
    return list(itertools.chain.from_iterable(batches))


def at(schedule, step):
    return schedule.draw(range(step, step + 1)).examples.tolist()


def order(size, seed=0, epoch=0, block=1, positions=None, run=permute):
    positions = np.arange(size) if positions is None else positions
    run(positions, size, block, keys_for("order", seed, epoch))
    return positions


@given(st.integers(1, 3000), st.integers(-5, 5), st.integers(1, 50))
def test_an_epoch_is_a_permutation(size, seed, block):
    assert sorted(order(size, seed, block=min(block, size))) == [*range(size)]


def test_the_compiled_order_is_the_plain_one_and_never_changes():
    with np.errstate(over="ignore"):
        assert order(300, run=permute.py_func).tolist() == order(300).tolist()
    assert order(10**9, positions=np.arange(3)).tolist() == [74566088, 691944639, 621120511]


@pytest.mark.parametrize("size", [3, 5])
def test_every_order_of_a_small_split_is_as_likely(size):
    counts = np.array(
        [*collections.Counter(tuple(order(size, epoch=n)) for n in range(6000)).values()]
    )
    assert len(counts) == np.prod(range(1, size + 1))
    assert np.sum((counts - counts.mean()) ** 2 / counts.mean()) < len(counts) + 5 * np.sqrt(
        2 * len(counts)
    )


def test_a_step_of_a_billion_examples_draws_from_all_of_them():
    schedule = Schedule(10**9, Options(batch_size=4096, shuffle=True))
    examples = at(schedule, 10**12)
    assert np.histogram(examples, 8, (0, 10**9))[0].min() > 400


def test_block_shuffling_keeps_neighbours_together_in_new_blocks():
    first, second = (order(1003, epoch=epoch, block=10)[:1000].reshape(-1, 10) for epoch in (0, 1))
    assert np.all(np.diff(first) % 1003 == 1)
    assert set(first[:, 0]) != set(second[:, 0])


@given(st.integers(1, 200), st.integers(1, 9), st.integers(1, 9), st.booleans())
def test_a_step_is_the_same_however_it_is_shared(size, batch, world, drop):
    drop = drop and size >= batch * world
    common = {"shuffle": True, "epochs": 2, "drop_remainder": drop}
    whole = Schedule(size, Options(batch_size=batch * world, **common))
    workers = [
        Schedule(size, Options(batch_size=batch, rank=r, world_size=world, **common))
        for r in range(world)
    ]
    assert {worker.stop_step for worker in workers} == {whole.stop_step}
    for step in range(whole.stop_step):
        shares = [at(worker, step) for worker in workers]
        assert flat(shares) == at(whole, step)
        assert max(map(len, shares)) - min(map(len, shares)) <= 1


def test_each_epoch_is_a_new_order_of_everything(ids, engine):
    batches = ids(shuffle=True, epochs=2, engine=engine)
    first, second = flat(batches[:11]), flat(batches[11:])
    assert sorted(first) == sorted(second) == [*range(103)]
    assert first != second
    assert batches == ids(shuffle=True, epochs=2, threads=3, prefetch=0, engine=engine)
    assert batches[0] != ids(shuffle=True, seed=1, engine=engine)[0]


@pytest.mark.parametrize("name", ["made", "stock_made"])
@pytest.mark.parametrize(
    "split", ["train[:80%]", "train+test", "test[-3:]+train[30:70]+train[:2]", "all"]
)
def test_slices_select_what_tfds_selects(data_dir, ids, engine, name, split):
    config = tfds.ReadConfig(interleave_cycle_length=1)
    truth = tfds.load(f"{name}:1.0.0", split=split, data_dir=data_dir, read_config=config)
    assert flat(ids(split, name, engine=engine)) == [int(example["id"]) for example in truth]


@pytest.mark.parametrize("shuffle", [False, True])
def test_more_workers_than_shards_take_equal_steps_and_see_all_once(ids, engine, shuffle):
    workers = [
        ids(batch_size=4, rank=r, world_size=5, shuffle=shuffle, engine=engine) for r in range(5)
    ]
    assert [len(batches[-1]) for batches in workers] == [1, 1, 1, 0, 0]
    assert {len(batches) for batches in workers} == {6}
    assert sorted(flat(flat(workers))) == [*range(103)]
    if not shuffle:
        assert [flat(step) for step in zip(*workers, strict=True)] == ids(batch_size=20)


def test_resuming_continues_exactly_with_random_transforms(load, engine):
    def noisy(x, seed):
        return x + tf.random.stateless_uniform(tf.shape(x), seed)

    def run(start):
        batches = load(
            shuffle=True, epochs=3, start_step=start, transforms={"y": noisy}, engine=engine
        )
        values = [batch["y"].numpy().tolist() for batch in batches]
        assert len(batches) == len(values)
        return values

    whole = run(0)
    assert len({round(batch[0][1], 5) for batch in whole}) == 33
    for start in (14, 22, 40):
        assert run(start) == whole[start:]


def test_resuming_reads_nothing_that_it_skips(ids, monkeypatch):
    rows, read = [], Selection.read
    monkeypatch.setattr(Selection, "read", lambda s, r, *a: rows.extend(r) or read(s, r, *a))
    assert len(flat(ids(shuffle=True, epochs=1000, start_step=10998))) == len(rows) == 13


def test_cardinality_and_static_batch_size(load, engine):
    dropped = load(epochs=2, drop_remainder=True, engine=engine)
    assert len(dropped) == len(list(dropped)) == 20
    assert dropped.element_spec["x"].shape == (10, 3, 2)
    endless = load(epochs=None, engine=engine)
    assert endless.cardinality() == tf.data.INFINITE_CARDINALITY
    assert len(list(endless.take(40))) == 40


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size must be"),
        ({"rank": 2, "world_size": 2}, "rank must be below"),
        ({"epochs": 1.5}, "epochs must be"),
        ({"batch_size": 200, "drop_remainder": True}, "would drop them all"),
        ({"split": "dev"}, "Its splits are: train, test"),
        ({"split": "train[:0]"}, "selects no examples"),
        ({"name": "mnist"}, "no dataset 'mnist' is built here .it has: made:1.0.0"),
        ({"features": ["z"]}, "no feature 'z'"),
        ({"transforms": {"x": np.log1p}}, "use TensorFlow ops"),
        ({"dtype": "int8"}, "dtype must be"),
        ({"name": "stock_made", "as_supervised": True}, "no supervised keys"),
    ],
)
def test_mistakes_are_explained(load, options, message):
    with pytest.raises(ScitfdsError, match=message):
        load(**options)


def test_a_global_seed_of_zero_changes_nothing(ids, engine):
    tf.random.set_seed(None)
    expected = ids(shuffle=True, engine=engine)
    tf.random.set_seed(0)
    try:
        assert ids(shuffle=True, engine=engine) == expected
    finally:
        tf.random.set_seed(None)
