"""The tensor, the tape that records ops, dtypes and randomness."""
