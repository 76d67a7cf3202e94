"""The TFRecord framing, and the `tf.train.Example`s inside it."""
