"""Passes over `scitfds.load`, by hand and by Keras."""

import gc
import json

import keras
import numpy as np
import pytest
import tensorflow as tf

from scitfds import ScitfdsError
from scitfds.transforms import RandomFlip
from tests.support import run_python

STEPS = 11


def numbers(dataset):
    return [batch["id"].numpy().tolist() for batch in dataset]


def fitted(dataset, **options):
    """The ids of each step, by epoch."""
    epochs = []

    class Recorder(keras.Model):
        def call(self, ids):
            return ids

        def train_step(self, batch):
            epochs[-1].append(batch["id"].numpy().tolist())
            return {}

        def test_step(self, batch):
            return {}

    model = Recorder()
    model.compile(run_eagerly=True)
    begin = keras.callbacks.LambdaCallback(on_epoch_begin=lambda *_: epochs.append([]))
    model.fit(dataset, verbose=0, shuffle=False, callbacks=[begin], **options)
    return epochs


def by_epoch(steps):
    return [steps[first : first + STEPS] for first in range(0, len(steps), STEPS)]


def test_each_pass_is_the_next_epoch(load, ids, engine):
    truth = by_epoch(ids(shuffle=True, epochs=3, engine=engine))
    dataset = load(shuffle=True, engine=engine)
    iter(dataset)  # which asks for nothing
    assert [numbers(dataset), *by_epoch(numbers(dataset.repeat(2)))] == truth
    assert truth[0] != truth[1] and len(dataset) == STEPS
    repeated = load(shuffle=True, engine=engine, reshuffle_each_iteration=False)
    assert numbers(repeated) == numbers(repeated) == truth[0]


def test_a_pass_without_end_repeats_no_epoch_of_the_one_before(load, ids, engine):
    dataset = load(shuffle=True, engine=engine, epochs=None)
    first, second = (by_epoch(numbers(dataset.take(2 * STEPS))) for _ in range(2))
    assert first == by_epoch(ids(shuffle=True, epochs=2, engine=engine))
    assert second[0] not in first


def test_an_unshuffled_pass_keeps_its_order_and_draws_anew(load, engine):
    dataset = load(batch_size=103, engine=engine, transforms={"x": RandomFlip(0)})
    (first,), (second,) = dataset, dataset
    assert (first["id"].numpy() == second["id"].numpy()).all()
    assert (first["x"].numpy() != second["x"].numpy()).any()


@pytest.mark.filterwarnings("ignore:Your input ran out")
@pytest.mark.parametrize(("start", "steps_per_epoch"), [(0, None), (21, None), (14, STEPS)])
def test_keras_resumes_with_the_batches_of_an_unbroken_run(
    load, ids, engine, start, steps_per_epoch
):
    truth = by_epoch(ids(shuffle=True, epochs=4, engine=engine))
    epoch, step = divmod(start, STEPS)
    dataset = load(shuffle=True, features=["id"], engine=engine, start_step=start)
    options = {"steps_per_epoch": steps_per_epoch, "validation_data": load("test", features=["id"])}
    seen = fitted(dataset.map(dict).prefetch(2), initial_epoch=epoch, epochs=4, **options)
    assert seen == [truth[epoch][step:], *truth[epoch + 1 :]]


def test_a_look_at_a_resumed_load_skips_nothing(load, ids):
    dataset = load(shuffle=True, epochs=2, start_step=4)
    next(iter(dataset))
    assert len(dataset) == 2 * STEPS - 4
    assert numbers(dataset) == ids(shuffle=True, epochs=2)[4:]
    assert len(numbers(dataset)) == len(dataset) == 2 * STEPS
    over = load(shuffle=True, epochs=2, start_step=2 * STEPS)
    assert [numbers(over), numbers(over)] == [[], ids(shuffle=True, epochs=4)[2 * STEPS :]]
    alone = iter(load(start_step=4))
    gc.collect()
    assert len(list(alone)) == STEPS - 4


def test_the_graph_engine_refuses_to_resume_where_keras_would_look(load):
    with tf.distribute.OneDeviceStrategy("CPU").scope():
        with pytest.raises(ScitfdsError, match="reshuffle_each_iteration=False"):
            load(engine="graph", start_step=3)
        assert len(load(engine="graph", start_step=3, reshuffle_each_iteration=False)) == 8


_FIT = """
import json, sys
import tensorflow as tf
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
import keras, scitfds

def mean(truth, _):
    return keras.ops.mean(truth[:, 0])

with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
    model = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(2)])
    model.compile("sgd", "mae", metrics=[mean])
options = dict(batch_size=20, shuffle=True, drop_remainder=True, as_supervised=True, start_step=9)
dataset = scitfds.load("made", data_dir=sys.argv[1], **options)
history = model.fit(dataset, initial_epoch=1, epochs=4, shuffle=False, verbose=0).history
print(json.dumps([int(model.optimizer.iterations.numpy()), history["mean"]]))
"""


def test_the_look_that_keras_takes_under_a_strategy_is_no_pass(data_dir, ids):
    outcome = run_python("-c", _FIT, data_dir)
    assert outcome.code == 0, outcome.err
    steps, means = json.loads(outcome.out)
    truth = ids(batch_size=20, shuffle=True, drop_remainder=True, epochs=4)
    assert steps == 1 + 5 + 5
    assert means == pytest.approx([np.mean(truth[a:b]) for a, b in ((9, 10), (10, 15), (15, 20))])


@pytest.mark.parametrize("options", [{}, {"as_supervised": True}, {"labels": ["more"]}], ids=str)
def test_a_loop_gets_what_the_stock_iterator_gives(load, options):
    dataset = load(reshuffle_each_iteration=False, **options)
    expected, iterator = list(tf.data.Dataset.__iter__(dataset)), iter(dataset)
    assert isinstance(iterator, tf.data.Iterator)
    found = [next(iterator), tf.function(lambda it: next(it))(iterator), iterator.get_next()]
    found += [tf.function(lambda: next(iterator))(), *iterator]
    for ours, theirs in zip(found, expected, strict=True):
        tf.nest.map_structure(np.testing.assert_array_equal, ours, theirs)
    assert repr(found[0]) == repr(expected[0])
    assert next(iterator, None) is None
