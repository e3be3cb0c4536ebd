"""This module finds the IPython shell or the notebook that is running trainkit, without importing IPython."""

import importlib
import sys
from typing import Any


def ipython_shell() -> Any:
    """Return the IPython shell of this process, or None if there is none."""
    ipython = sys.modules.get("IPython")
    return ipython.get_ipython() if ipython else None


def in_notebook() -> bool:
    """Return whether this process is a Jupyter kernel, whose output may be HTML and pictures."""
    return getattr(ipython_shell(), "kernel", None) is not None


def display(by_media_type: dict[str, Any], **options: Any) -> Any:
    """Show something under the running cell. It comes in several forms, of which the notebook takes the richest."""
    return importlib.import_module("IPython.display").display(by_media_type, raw=True, **options)
