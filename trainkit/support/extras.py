"""This module imports the optional libraries that only some jobs need."""

import importlib
from types import ModuleType

from trainkit.errors import InputError


def import_extra(module: str, purpose: str, package: str | None = None) -> ModuleType:
    """Import an optional library, or raise an InputError that says that `purpose` needs it and how to install it.

    `package` is the name to install, if it is not the module's. The message never offers `trainkit[extra]`, because on
    PyPI that name belongs to another project.
    """
    top = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ImportError as error:
        state = "is not installed" if error.name in (top, module) else f"does not load ({error})"
        raise InputError(
            f"{purpose} needs {package or top}, which {state}. Install it: python -m pip install {package or top}"
        ) from None
