"""Writes records as other people's converters do: with TensorFlow alone."""

import numpy as np
import tensorflow as tf


def feature(value):
    if isinstance(value, bytes):
        value = [value]
    if isinstance(value, list) and value and isinstance(value[0], bytes):
        return tf.train.Feature(bytes_list=tf.train.BytesList(value=value))
    values = np.ravel(value)
    if values.dtype.kind == "f":
        return tf.train.Feature(float_list=tf.train.FloatList(value=values))
    return tf.train.Feature(int64_list=tf.train.Int64List(value=values))


def example(values):
    features = tf.train.Features(feature={key: feature(v) for key, v in values.items()})
    return tf.train.Example(features=features).SerializeToString()


def write(path, examples, compression=""):
    """Each example is a dict of values, or a record's bytes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for values in examples:
            writer.write(values if isinstance(values, bytes) else example(values))
    return path


def numbered(path, numbers, compression=""):
    return write(path, [{"n": n} for n in numbers], compression)


def rows(dataset, name):
    """One feature of every example, as nested lists."""
    values = [batch[name] for batch in dataset]
    lists = [v.to_list() if isinstance(v, tf.RaggedTensor) else v.numpy().tolist() for v in values]
    return [row for some in lists for row in some]
