"""The tf.data settings that both engines share."""

import math
from collections.abc import Callable

import tensorflow as tf

from scitfds.loading.budget import Budget
from scitfds.loading.finishing.choosing import Nest
from scitfds.loading.order.schedule import Schedule
from scitfds.tf.passes import DatasetPasses
from scitfds.tf.python_op import traced
from scitfds.tf.transforms.base import Batched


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
    # Our own threads, so that reading never waits behind the model's ops. Two more hand batches on.
    settings.threading.private_threadpool_size = budget.threads + 2
    policy = tf.data.experimental.AutoShardPolicy
    sharded = options.share.world_size > 1
    settings.experimental_distribute.auto_shard_policy = policy.OFF if sharded else policy.DATA
    return passes.sized(dataset.with_options(settings))


def example_bytes(specs: object) -> int:
    """The least that one example takes of a batch."""
    return sum(map(_example_bytes, tf.nest.flatten(specs)))


def _example_bytes(spec: tf.TypeSpec) -> int:
    if not isinstance(spec, tf.TensorSpec) or spec.dtype == tf.string or not spec.shape.rank:
        return 0
    return math.prod(length or 1 for length in spec.shape[1:]) * spec.dtype.size
