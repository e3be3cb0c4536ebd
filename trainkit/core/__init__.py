"""This package holds the tensor, the tape that records ops, dtypes and randomness."""
