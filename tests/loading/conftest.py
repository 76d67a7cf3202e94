import functools

import numpy as np
import pytest
import tensorflow_datasets as tfds

import scitfds
from tests import builders

FEATURES = {
    "id": np.int64,
    "x": tfds.features.Tensor(shape=(3, 2), dtype=np.int16, encoding="bytes"),
    "y": tfds.features.Tensor(shape=(2,), dtype=np.float32),
    "more": {"name": tfds.features.Text(), "weight": np.float32},
}


def numbered(n):
    x = np.arange(n, n + 6, dtype="i2").reshape(3, 2)
    return {"id": n, "x": x, "y": np.float32([n, 0.1]), "more": {"name": f"n{n}", "weight": n / 2}}


SPLITS = {"train": [*map(numbered, range(103))], "test": [*map(numbered, range(103, 123))]}


@pytest.fixture(scope="session")
def data_dir(tmp_path_factory):
    """The same examples, in four shards a split: `made` by scitfds, and `stock_made` by TFDS."""
    folder = tmp_path_factory.mktemp("data")
    ours = builders.make(folder, FEATURES, SPLITS, supervised_keys=("x", "y"))
    builders.prepare(ours, num_shards=4)
    builders.stock(folder, FEATURES, SPLITS, num_shards=4)
    return folder


@pytest.fixture
def load(data_dir):
    def load(split="train", name="made", **options):
        return scitfds.load(name, split, **{"data_dir": data_dir, "batch_size": 10, **options})

    return load


@pytest.fixture
def ids(load):
    """The ids in each batch."""

    def ids(*args, **options):
        return [batch["id"].numpy().tolist() for batch in load(*args, features=["id"], **options)]

    return ids


@pytest.fixture(params=["indexed", "graph"])
def engine(request):
    return request.param


@pytest.fixture(params=["indexed", "graph", "batches"])
def loader(request):
    if request.param == "batches":
        return scitfds.batches
    return functools.partial(scitfds.load, engine=request.param)


@pytest.fixture
def batches(data_dir):
    def batches(split="train", name="made", **options):
        return scitfds.batches(name, split, **{"data_dir": data_dir, "batch_size": 10, **options})

    return batches
