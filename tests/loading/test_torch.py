"""`scitfds.torch.loader` in plain loops."""

import functools
import inspect
import itertools
import math
import pickle
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest
import tensorflow_datasets as tfds
import torch
from hypothesis import given
from hypothesis import strategies as st

import scitfds
from scitfds.torch.tensors import as_tensor
from scitfds.torch.trainer import TrainerProgress
from tests import builders
from tests.support import assert_same_bits, run_python

TYPES = "bool", "int8", "uint8", "int16", "uint16", "uint32", "uint64", "float16", "float64"
STEPS = 11  # of an epoch of `made`


@pytest.fixture
def loader(data_dir):
    def loader(split="train", name="made", **options):
        options = {"data_dir": data_dir, "batch_size": 10, "shuffle": True, **options}
        return scitfds.torch.loader(name, split, **options)

    return loader


@pytest.fixture
def truth(batches):
    """The ids of each step of four epochs."""
    return ids_in(batches(shuffle=True, epochs=4))


@pytest.fixture(scope="module")
def varied(tmp_path_factory):
    features = {name: tfds.features.Tensor(shape=(2,), dtype=np.dtype(name)) for name in TYPES}
    features["hits"] = tfds.features.Tensor(shape=(None, 2), dtype=np.float32)
    features["words"] = tfds.features.Sequence(tfds.features.Text())
    examples = [
        {name: np.array([n, 1]).astype(name) for name in TYPES}
        | {"hits": np.full((n % 4, 2), n, "f4"), "words": ["word"] * (n % 3)}
        for n in range(9)
    ]
    folder = tmp_path_factory.mktemp("varied")
    builders.prepare(builders.make(folder, features, {"train": examples}))
    return folder


def ids_in(batches):
    return [batch["id"].tolist() for batch in batches]


def assert_tensors_of(actual, expected):
    if isinstance(expected, np.ndarray):
        if not expected.dtype.hasobject:
            assert actual.dtype == getattr(torch, expected.dtype.name)
            is_new = expected.dtype.name == "bfloat16"
            actual = (actual.view(torch.int16) if is_new else actual).numpy().view(expected.dtype)
        assert isinstance(actual, np.ndarray)
        assert_same_bits(actual, expected)
        return
    assert type(actual) is type(expected)
    if isinstance(expected, dict):
        assert list(actual) == list(expected)
        actual, expected = actual.values(), expected.values()
    for ours, theirs in zip(actual, expected, strict=True):
        assert_tensors_of(ours, theirs)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"as_supervised": True},
        {"labels": ["y"], "origin": True},
        {"dtype": "bfloat16"},
        {"transforms": {"x": scitfds.transforms.RandomFlip((0, 1))}, "epochs": 2},
        {"rank": 5, "world_size": 10},  # whose last batch has no rows
    ],
    ids=lambda options: ",".join(options),
)
def test_it_gives_the_batches_as_tensors(loader, batches, options):
    assert_tensors_of(list(loader(**options)), list(batches(shuffle=True, **options)))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"padded": True},
        {"padded": scitfds.Pad()},
        {"flat": True},
        {"dtype": "bfloat16"},
        {"rank": 1, "world_size": 2},
    ],
    ids=str,
)
def test_every_type_and_varying_shapes(varied, options):
    options = {"data_dir": varied, "batch_size": 4, **options}
    expected = list(scitfds.batches("made", **options))
    assert_tensors_of(list(scitfds.torch.loader("made", **options)), expected)


def test_it_takes_every_option_of_batches():
    ours, theirs = (
        inspect.signature(f).parameters for f in (scitfds.torch.loader, scitfds.batches)
    )
    assert list(ours) == [*theirs, "pin_memory"]


@pytest.mark.parametrize("dtype", [torch.bfloat16, {"y": torch.bfloat16}], ids=str)
def test_a_type_may_be_pytorchs(loader, dtype):
    assert next(iter(loader(dtype=dtype)))["y"].dtype == torch.bfloat16


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_map_gets_arrays_and_they_are_not_copied(loader, dtype):
    def with_address(batch, rng):
        return batch["y"], batch["y"].ctypes.data, "as it is"

    for y, address, text in loader(map=with_address, dtype=dtype):
        assert (y.data_ptr(), text) == (address, "as it is")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "array",
    [
        np.arange(6.0)[::-1],
        np.arange(6, dtype=">i4"),
        np.broadcast_to(np.float32(3), (2, 3)),
        np.arange(6).astype(ml_dtypes.bfloat16)[::-2],
        np.zeros(3, "i1,f4")["f1"],
        np.array([1 + 2j], "c8"),
        np.empty((0, 3), ml_dtypes.bfloat16),
        np.array(1.5),
    ],
    ids=lambda array: f"{array.dtype}{array.strides}",
)
def test_whatever_array_a_function_returns(loader, array):
    tensor = next(iter(loader(map=lambda batch, rng: array)))
    assert_tensors_of(tensor, array.astype(array.dtype.newbyteorder("=")))


@pytest.mark.parametrize("dtype", ["datetime64[s]", "U3", "i1,f4", np.longdouble, object])
def test_a_type_that_pytorch_lacks_stays(loader, dtype):
    array = np.zeros(3, dtype)
    assert as_tensor(array) is next(iter(loader(map=lambda batch, rng: array))) is array


def test_each_loop_is_the_next_epoch_and_iter_alone_is_none(loader, truth):
    ours = loader()
    iter(ours)
    assert len(ours) == STEPS and ids_in(ours) == truth[:STEPS]
    assert ids_in(itertools.islice(ours, 2)) == truth[STEPS : STEPS + 2]
    assert ids_in(ours) == truth[2 * STEPS : 3 * STEPS]


def test_set_epoch(loader, truth):
    ours = loader()
    for _ in range(2):
        ours.set_epoch(2)
        assert ours.state_dict()["step"] == 2 * STEPS
        assert ids_in(ours) == truth[2 * STEPS : 3 * STEPS]
    assert ids_in(ours) == truth[3 * STEPS :]
    ours.sampler.set_epoch(0)
    assert ids_in(ours) == truth[:STEPS]
    with pytest.raises(scitfds.ScitfdsError, match="epoch must be a whole number"):
        ours.set_epoch(-1)


def test_set_epoch_with_other_kinds_of_loop(loader, truth):
    same, double = loader(reshuffle_each_iteration=False), loader(epochs=2)
    endless = loader(epochs=None)
    for ours in (same, double, endless):
        ours.set_epoch(1)
    assert ids_in(same) == truth[:STEPS]
    assert len(double) == 2 * STEPS and ids_in(double) == truth[2 * STEPS :]
    assert ids_in(itertools.islice(endless, 3 * STEPS)) == truth[STEPS:]
    with pytest.raises(TypeError, match="no end"):
        len(endless)


@pytest.mark.parametrize("step", [3, STEPS, STEPS + 4, 2 * STEPS])
@pytest.mark.parametrize("way", ["state", "state after set_epoch", "start_step"])
@pytest.mark.parametrize("counts_the_epoch", [False, True])
def test_resuming_in_a_loop_that_sets_the_epoch(loader, truth, step, way, counts_the_epoch):
    """A checkpoint at the last batch may name that epoch, or the next."""
    stopped = loader(epochs=None)
    seen = ids_in(itertools.islice(stopped, step))
    first = (step if counts_the_epoch else step - 1) // STEPS
    ours = loader(start_step=step if way == "start_step" else 0)
    if way == "state":
        ours.load_state_dict(stopped.state_dict())
    for epoch in range(first, 4):
        ours.set_epoch(epoch)
        if way == "state after set_epoch" and epoch == first:
            ours.load_state_dict(stopped.state_dict())
        assert len(ours) == STEPS
        seen += ids_in(ours)
    assert seen == truth


def test_states_are_those_of_batches(loader, batches, truth):
    theirs, ours = batches(shuffle=True, start_step=25), loader()
    ours.set_epoch(0)
    ours.load_state_dict(theirs.state_dict())
    assert ours.state_dict() == theirs.state_dict()
    assert ids_in(ours) + ids_in(ours) == truth[25:]
    with pytest.raises(scitfds.ScitfdsError, match="saved with seed"):
        loader(seed=1).load_state_dict(ours.state_dict())


@pytest.fixture
def join(monkeypatch):
    def join():
        monkeypatch.setenv("RANK", "1")
        monkeypatch.setenv("WORLD_SIZE", "2")

    return join


@pytest.mark.parametrize("is_sent", [False, True])
def test_it_follows_the_rank_of_its_process(loader, batches, truth, join, is_sent):
    fresh, used, told, started = loader(), loader(), loader(), loader(start_step=8)
    whole, given = loader(world_size=1), loader(rank=0, world_size=2)
    next(iter(used))
    told.set_epoch(2)
    loaders = [fresh, used, told, started, whole, given]
    sent = pickle.dumps(loaders)
    join()
    loaders = pickle.loads(sent) if is_sent else loaders
    ours, others = (ids_in(batches(shuffle=True, rank=n, world_size=2, epochs=3)) for n in (1, 0))
    assert [len(one) for one in loaders] == [6, 6, 6, 6, STEPS, 6]
    expected = [ours[:6], ours[6:12], ours[12:], ours[8:12], truth[:STEPS], others[:6]]
    assert [*map(ids_in, loaders)] == expected
    assert ids_in(loader()) == ours[:6]


def test_a_state_of_one_process_is_refused_once_there_are_two(loader, join):
    ours = loader()
    ours.load_state_dict(ours.state_dict() | {"step": 3})
    join()
    with pytest.raises(scitfds.ScitfdsError, match=r"batch_size \* world_size"):
        next(iter(ours))


def test_a_pickled_copy_starts_at_the_next_epoch(loader, truth):
    ours = loader()
    next(iter(ours))
    assert ids_in(pickle.loads(pickle.dumps(ours))) == truth[STEPS : 2 * STEPS]


class Wrapped(torch.utils.data.IterableDataset):
    def __init__(self, loader):
        self.loader = loader

    def __iter__(self):
        return (batch["id"] for batch in self.loader)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_inside_a_dataloader(loader, truth):
    around = functools.partial(torch.utils.data.DataLoader, batch_size=None)
    alone = around(Wrapped(loader()))
    assert [ids.tolist() for _ in range(2) for ids in alone] == truth[: 2 * STEPS]
    for refused in (around(loader()), around(Wrapped(loader()), num_workers=1)):
        with pytest.raises(scitfds.ScitfdsError, match="takes the place of a DataLoader"):
            list(refused)


def test_a_tensor_may_be_changed_in_place(loader):
    ours = loader(shuffle=False, features=["y"])
    first = [batch["y"].clone() for batch in ours]
    for batch in ours:
        batch["y"].zero_()
    assert torch.equal(torch.cat([batch["y"] for batch in ours]), torch.cat(first))


def test_map_may_return_any_nest(loader):
    class Pair(NamedTuple):
        ids: object
        more: object

    pair = next(iter(loader(map=lambda batch, rng: Pair(batch["id"], [{"y": batch["y"]}, None]))))
    assert pair.ids.dtype == torch.int64 and pair.more[0]["y"].is_cpu and pair.more[1] is None
    with pytest.raises(scitfds.ScitfdsError, match="map must be a function"):
        loader(map=3, pin_memory=True)


@given(st.integers(1, 7), st.integers(1, 20), st.integers(0, 60), st.integers(0, 19), st.booleans())
def test_under_a_trainer_a_batch_follows_from_the_count_alone(loop, length, before, done, moves_on):
    """However many batches earlier epochs had, and wherever in its own the Trainer stands."""
    done %= length
    loops = math.ceil(length / loop)
    steps = [range(n * loops * loop, n * loops * loop + length) for n in range(90)]
    unbroken = [step if moves_on else step % loop for some in steps for step in some]
    epoch, lead = divmod(before, length)
    trainer = TrainerProgress(True, epoch, before + done, done, length, lead)
    ours = [first + n for first, count in trainer.stretches(loop, moves_on) for n in range(count)]
    assert ours == unbroken[before + done :][: loop - done % loop]


def test_pin_memory_without_an_accelerator_warns(loader, truth):
    with pytest.warns(scitfds.ScitfdsWarning, match="no accelerator") as caught:
        assert ids_in(loader(pin_memory=True)) == truth[:STEPS]
    assert caught[0].filename == __file__
    with pytest.raises(scitfds.ScitfdsError, match="pin_memory must be True or False"):
        loader(pin_memory="False")


def test_pinning_on_a_pretended_accelerator(loader, batches, monkeypatch):
    devices, pinned, empty = set(), [], torch.empty

    def allocate(*shape, pin_memory, **options):
        pinned.append(empty(*shape, **options))
        return pinned[-1] if pin_memory else None

    pretended = {"is_available": lambda: True, "current_accelerator": lambda: torch.device("cuda")}
    pretended |= {"current_device_index": lambda: 3, "set_device_index": devices.add}
    for name, function in pretended.items():
        monkeypatch.setattr(torch.accelerator, name, function)
    monkeypatch.setattr(torch, "empty", allocate)
    options = {"dtype": {"y": "bfloat16"}, "rank": 5, "world_size": 10, "threads": 1}
    ours = list(loader(pin_memory=True, **options))
    assert_tensors_of(ours, list(batches(shuffle=True, **options)))
    assert devices == {3} and any(tensor is ours[0]["y"] for tensor in pinned)


def test_pytorch_is_imported_late_and_its_absence_is_one_error(data_dir):
    script = """
import sys
from scitfds import *
import scitfds
assert "torch" not in globals() and scitfds.torch.loader and "torch" not in sys.modules
sys.modules["torch"] = None
try:
    scitfds.torch.loader("made", data_dir=sys.argv[1], batch_size=4)
except scitfds.ScitfdsError as error:
    print(error)
"""
    outcome = run_python("-c", script, data_dir)
    assert "pip install torch" in outcome.out, outcome.err
