"""This package holds the tensor, the tape that records ops, dtypes and randomness."""

import importlib

# The ops give `Tensor` its operators and methods, which it needs whichever module a program or a pickle imports first.
importlib.import_module("trainkit.ops")
