"""There is no compiler for models, since ops are compiled already. These functions return what they are given."""

import typing
from typing import Any

from trainkit.nn.module import Module

__all__ = [
    "Final",
    "ScriptModule",
    "annotate",
    "export",
    "ignore",
    "is_scripting",
    "is_tracing",
    "script",
    "script_if_tracing",
    "script_method",
    "trace",
    "unused",
]

Final, ScriptModule = typing.Final, Module


def script(obj: Any, optimize: Any = None, *, example_inputs: Any = None) -> Any:
    """Return the model, function or class itself."""
    return obj


def trace(func: Any, example_inputs: Any = None, *, check_trace: bool = True, strict: bool = True) -> Any:
    """Return the model or function itself. Unlike a trace, it goes on following its branches and its mode."""
    return func


def ignore(drop: Any = False) -> Any:
    """Leave the decorated function as it is. It works with or without brackets."""
    return script if isinstance(drop, bool) else drop


def annotate(the_type: Any, the_value: Any) -> Any:
    """Return the value."""
    return the_value


def is_scripting() -> bool:
    """Return False, since code always runs as Python."""
    return False


export = script_if_tracing = script_method = unused = script
is_tracing = is_scripting
