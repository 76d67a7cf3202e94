"""Independent draws from one example's stateless seed."""

import zlib
from typing import Any


def stream(seeds: Any, purpose: str) -> Any:
    """Seeds for one purpose. Stateless ops that share a seed give related numbers."""
    import tensorflow as tf

    salt = tf.constant([zlib.crc32(purpose.encode()) << 31, 0], tf.int64)
    return tf.bitwise.bitwise_xor(seeds, salt)
