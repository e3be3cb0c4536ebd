"""This package holds the differentiable functions. `declaration.py` explains how they get their public names.

Importing this package imports all its modules, which completes `Tensor`.
"""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
