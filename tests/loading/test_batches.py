"""`scitfds.batches`: its loops, its state, and what a user may do with a batch."""

import itertools
import json
import pickle
import threading

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from hypothesis import given, settings
from hypothesis import strategies as st

import scitfds
from scitfds import ScitfdsError
from scitfds.storage.slices import SplitSize, resolve
from scitfds.support import nests
from scitfds.transforms import Log1p
from tests.support import assert_same_bits


def numbers(batches):
    return [np.asarray(batch["id"]).tolist() for batch in batches]


def flat(batches):
    return list(itertools.chain.from_iterable(numbers(batches)))


def our_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("scitfds_")]


@pytest.mark.parametrize(
    "options",
    [
        {"name": "stock_made"},
        {"shuffle": True, "seed": 3, "epochs": 2, "start_step": 4},
        {"shuffle": True, "block_size": 4, "drop_remainder": True, "split": "train[10%:]+test"},
        {"shuffle": True, "batch_size": 4, "rank": 4, "world_size": 5},
        {"as_supervised": True, "transforms": {"x": Log1p()}, "dtype": "bfloat16"},
        {"features": ["x", "more"], "labels": ["y"], "dtype": "float16", "memory_budget": 500},
    ],
)
def test_batches_are_those_of_load(batches, load, options):
    ours, theirs = batches(**options), load(**options)
    assert len(ours) == len(theirs)
    for batch, truth in zip(ours, scitfds.as_numpy(theirs), strict=True):
        tf.nest.map_structure(assert_same_bits, batch, truth)


_bounds = st.none() | st.integers(-100, 100)


@settings(max_examples=300)
@given(st.lists(st.integers(1, 90), min_size=1, max_size=5), _bounds, _bounds, st.booleans())
def test_a_slice_is_the_one_that_tfds_makes(lengths, start, stop, in_percent):
    ends = ("" if end is None else f"{end}{'%' * in_percent}" for end in (start, stop))
    spec = "train[{}:{}]".format(*ends)
    naming = tfds.core.ShardedFileTemplate(
        "/d", dataset_name="d", split="train", filetype_suffix="r"
    )
    split = tfds.core.SplitInfo("train", lengths, 0, naming)
    firsts = dict(zip(map(str, split.filepaths), np.cumsum([0, *lengths]), strict=False))
    try:
        pieces = tfds.core.SplitDict([split])[spec].file_instructions
    except (ValueError, AssertionError):
        with pytest.raises(ValueError):
            resolve(spec, {"train": SplitSize(lengths)})
        return
    truth = [firsts[p.filename] + p.skip + n for p in pieces for n in range(p.take)]
    assert [n for _, rows in resolve(spec, {"train": SplitSize(lengths)}) for n in rows] == truth


def test_each_loop_is_the_next_epoch(batches, ids):
    truth, looped = ids(shuffle=True, epochs=4), batches(shuffle=True)
    assert numbers(looped) + numbers(looped) == truth[:22]
    assert numbers(itertools.islice(looped, 2)) == truth[22:24]
    assert numbers(looped) == truth[33:]
    repeated = batches(shuffle=True, reshuffle_each_iteration=False)
    assert numbers(repeated) == numbers(repeated) == truth[:11]
    endless = batches(shuffle=True, epochs=None)
    assert numbers(itertools.islice(endless, 44)) == truth
    with pytest.raises(TypeError, match="no end"):
        len(endless)


@pytest.mark.parametrize("taken", [0, 4, 11, 15])
def test_a_state_resumes_with_the_same_random_draws(batches, taken):
    options = {
        "shuffle": True,
        "transforms": {"y": lambda y, seed: y + np.random.default_rng(seed).random(y.shape)},
        "map": lambda batch, rng: [*batch["y"].flat, rng.random()],
    }

    def loops(source):
        return itertools.chain.from_iterable(itertools.repeat(source))

    truth = list(itertools.islice(loops(batches(**options)), 30))
    first, second = batches(threads=1, **options), batches(threads=3, **options)
    assert list(itertools.islice(loops(first), taken)) == truth[:taken]
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert len(second) == 11 - taken % 11
    assert list(itertools.islice(loops(second), 30 - taken)) == truth[taken:]
    assert len({row[-1] for row in truth}) == 30


def test_a_state_of_another_order_is_refused(batches):
    state = batches(shuffle=True).state_dict()
    batches(shuffle=True, batch_size=5, world_size=2).load_state_dict(state)
    for other in ({"seed": 1}, {"batch_size": 5}, {"split": "test"}):
        with pytest.raises(ScitfdsError, match="would not continue"):
            batches(shuffle=True, **other).load_state_dict(state)
    with pytest.raises(ScitfdsError, match="not the state_dict"):
        batches().load_state_dict({})


def test_a_pickled_copy_goes_on_with_the_next_epoch(batches):
    original = batches(shuffle=True, transforms={"y": np.sqrt})
    first = numbers(original)
    assert numbers(pickle.loads(pickle.dumps(original))) == numbers(original) != first


def test_writing_to_a_batch_changes_no_other(batches):
    looped = batches(features=["id", "x", "y"])
    held = list(looped)
    truth = pickle.loads(pickle.dumps(held))
    for _ in range(2):
        for batch, expected in zip(looped, truth, strict=True):
            for name, values in batch.items():
                assert_same_bits(values, expected[name])
                assert values.flags.c_contiguous
                values[...] = 0
    tf.nest.map_structure(assert_same_bits, held, truth)


def test_map_runs_on_the_loaders_threads_which_end_with_the_loop(batches):
    names = batches(epochs=None, map=lambda batch, rng: threading.current_thread().name)
    for step, name in enumerate(names):
        assert name.startswith("scitfds")
        if step == 5:
            assert our_threads()
            break
    assert not our_threads()
    with pytest.raises(ZeroDivisionError):
        list(batches(map=lambda batch, rng: 1 / int(batch["id"].size == 10)))
    assert not our_threads()


def test_a_failing_transform_is_named(batches):
    with pytest.raises(ScitfdsError, match="transform of 'y' failed") as caught:
        list(batches(transforms={"y": lambda y: y[:, 5]}))
    assert isinstance(caught.value.__cause__, IndexError)


def test_nested_names_and_text(batches):
    (batch,) = batches("test", batch_size=99)
    assert list(nests.flatten(batch["more"])) == [("name",), ("weight",)]
    assert batch["more"]["name"].tolist() == [b"n%d" % n for n in batch["id"]]


def test_functions_get_one_step_at_a_time_from_memory_too(batches):
    options = {"shuffle": True, "features": ["id"], "epochs": 6, "rank": 3, "world_size": 5}
    options["map"] = lambda batch, rng: (batch["id"], rng.random())
    for more in ({}, {"transforms": {"id": lambda ids: ids - ids.sum()}}):
        expected = list(batches(memory_budget=1, **options, **more))
        looped = batches(reshuffle_each_iteration=False, **(options | {"epochs": 60}), **more)
        list(looped)
        assert looped.feed.is_in_memory
        np.testing.assert_equal(list(looped)[: len(expected)], expected)
