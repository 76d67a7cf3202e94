"""Everything that reading needs of TensorFlow and TFDS."""
