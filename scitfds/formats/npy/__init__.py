"""NumPy's .npy files, and the .npz archives of them."""
