"""This module reads the signatures of functions, whatever their annotations name."""

import inspect
import sys
from collections.abc import Callable
from typing import Any


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Return the signature of a function or class, even if its annotations name what only a type checker imports."""
    if sys.version_info >= (3, 14):  # which evaluates annotations when they are first asked for
        import annotationlib

        return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)
    return inspect.signature(function)
