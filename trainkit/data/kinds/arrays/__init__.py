"""Arrays in .npz and .npy files, and the built-in data sets."""
