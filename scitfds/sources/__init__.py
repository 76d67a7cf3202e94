"""Files to NumPy. Nothing here imports TensorFlow or TFDS."""
