"""The tf.data settings that both engines share."""

import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from scitfds.loading.options import Options
from scitfds.loading.order import Schedule


def traced(function: Callable[..., Any]) -> Callable[..., Any]:
    """Keeps AutoGraph off our code: it is slow, and would bury our errors in its own."""
    return tf.autograph.experimental.do_not_convert(function)


def with_batch_size(batch: Any, options: Options) -> Any:
    """Makes the batch size static where every batch has it, as XLA and TPUs need."""

    def fix(value: Any) -> Any:
        if isinstance(value, tf.Tensor) and value.shape.rank and value.shape[0] is None:
            value.set_shape([options.batch_size, *value.shape[1:]])
        return value

    return tf.nest.map_structure(fix, batch) if options.drop_remainder else batch


def assemble(
    steps: Any,
    make_batch: Callable[..., Any],
    schedule: Schedule,
    record_bytes: int,
    parallel: bool = True,
) -> Any:
    """Maps `make_batch` over `steps`, with as many batches under way as the budget allows."""
    options = schedule.options
    dataset = steps.map(traced(make_batch))
    specs = tf.nest.flatten(dataset.element_spec)
    example_bytes = max(record_bytes, sum(map(_example_bytes, specs)))
    working, ready = options.in_flight(example_bytes * options.batch_size)
    if parallel:
        dataset = steps.map(traced(make_batch), num_parallel_calls=working, deterministic=True)
    if schedule.stop_step is None:
        count = tf.data.INFINITE_CARDINALITY
    else:
        count = max(0, schedule.stop_step - options.start_step)
    dataset = dataset.apply(tf.data.experimental.assert_cardinality(count))
    if ready:
        dataset = dataset.prefetch(ready)
    settings = tf.data.Options()
    # The autotuner would override the budget, and freeing its iterator can block for seconds.
    settings.autotune.enabled = False
    # Our own threads, so that reading never waits behind the model's ops.
    settings.threading.private_threadpool_size = options.num_threads
    policy = tf.data.experimental.AutoShardPolicy
    sharded = options.world_size > 1
    settings.experimental_distribute.auto_shard_policy = policy.OFF if sharded else policy.DATA
    return dataset.with_options(settings)


def _example_bytes(spec: Any) -> int:
    if not isinstance(spec, tf.TensorSpec) or spec.dtype == tf.string or not spec.shape.rank:
        return 0
    return math.prod(length or 1 for length in spec.shape[1:]) * spec.dtype.size
