"""Numba code on plain NumPy arrays. Nothing here checks its arguments: the ops above do."""
