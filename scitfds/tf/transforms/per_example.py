"""Work and random draws for each example of a batch."""

import zlib
from collections.abc import Callable
from typing import Any


def for_each(function: Callable[..., Any], columns: tuple[Any, ...], result: Any) -> Any:
    """Stacks `function` of each row of the `columns`. `result` is the spec of one."""
    import tensorflow as tf

    one = tf.autograph.experimental.do_not_convert(lambda row: function(*row))
    # Whole batches already run side by side.
    return tf.map_fn(one, columns, fn_output_signature=result, parallel_iterations=1)


def stream(seeds: Any, purpose: str) -> Any:
    """Seeds for one purpose. Stateless ops that share a seed give related numbers."""
    import tensorflow as tf

    salt = tf.constant([zlib.crc32(purpose.encode()) << 31, 0], tf.int64)
    return tf.bitwise.bitwise_xor(seeds, salt)


def fractions(seeds: Any, purpose: str) -> Any:
    """A uniform float64 in [0, 1) for each seed, without a loop."""
    import tensorflow as tf

    # The spare row is because an empty batch has no fingerprint.
    hashes = tf.fingerprint(tf.pad(stream(seeds, purpose), [[0, 1], [0, 0]]))[:-1]
    return tf.cast(tf.bitcast(hashes[:, :4], tf.uint32), tf.float64) / 2**32
