"""The transforms in TensorFlow ops."""
