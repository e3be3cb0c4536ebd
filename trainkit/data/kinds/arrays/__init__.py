"""This package opens arrays in .npz and .npy files, and the built-in data sets."""
