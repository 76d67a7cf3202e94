"""The tf.data settings that both engines share."""

import math
import weakref
from collections.abc import Callable

import tensorflow as tf

from scitfds.loading.budget import Budget
from scitfds.loading.finishing.request import Nest
from scitfds.loading.order.schedule import Schedule
from scitfds.tf.passes import DatasetPasses
from scitfds.tf.python_op import traced
from scitfds.tf.transforms.base import Batched

_assembled: weakref.WeakValueDictionary[int, tf.data.Dataset] = weakref.WeakValueDictionary()


def keeps_no_batches(dataset: tf.data.Dataset) -> bool:
    """True for a dataset of our own, to which the user has added no stage."""
    return id(dataset) in _assembled


def assemble(
    steps: tf.data.Dataset,
    make_batch: Callable[..., "Nest[Batched]"] | None,
    schedule: Schedule,
    passes: DatasetPasses,
    record_bytes: int,
    budget: Budget,
) -> tf.data.Dataset:
    """Maps `make_batch` over `steps`, with as many batches under way as the budget allows."""
    options = schedule.options
    dataset = steps.map(traced(make_batch)) if make_batch else steps
    nbytes = max(record_bytes, example_bytes(dataset.element_spec))
    working, ready = budget.in_flight(nbytes * options.batch_size)
    if make_batch:
        dataset = steps.map(traced(make_batch), num_parallel_calls=working, deterministic=True)
    if ready:
        dataset = dataset.prefetch(ready)
    dataset = passes.counted(dataset)
    settings = tf.data.Options()
    # The autotuner would override the budget, and freeing its iterator can block for seconds.
    settings.autotune.enabled = False
    # Our own threads, so that reading never waits behind the model's ops.
    settings.threading.private_threadpool_size = budget.threads
    policy = tf.data.experimental.AutoShardPolicy
    sharded = options.share.world_size > 1
    settings.experimental_distribute.auto_shard_policy = policy.OFF if sharded else policy.DATA
    dataset = passes.sized(dataset.with_options(settings))
    _assembled[id(dataset)] = dataset
    return dataset


def example_bytes(specs: object) -> int:
    """The least that one example takes of a batch."""
    return sum(map(_example_bytes, tf.nest.flatten(specs)))


def _example_bytes(spec: tf.TypeSpec) -> int:
    if not isinstance(spec, tf.TensorSpec) or spec.dtype == tf.string or not spec.shape.rank:
        return 0
    return math.prod(length or 1 for length in spec.shape[1:]) * spec.dtype.size
