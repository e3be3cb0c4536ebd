"""trainkit: train neural networks on CPUs, fast and to the same bits everywhere."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from trainkit._aliases import AliasImporter
from trainkit._lacking import missing_attribute
from trainkit._pytorch_paths import LackingImporter, PathImporter
from trainkit._version import __version__ as __version__

_ALIASES, _PATHS = AliasImporter(), PathImporter()
sys.meta_path[:0] = _ALIASES, _PATHS
sys.meta_path.append(LackingImporter())


def _import_on_first_use(name: str) -> Any:
    """Return a public name or a subpackage. Importing them late spares `trainkit --help` the wait for NumPy."""
    if name == "__all__":
        return sorted(key for key in vars(importlib.import_module("trainkit._api")) if not key.startswith("_"))
    if name.isidentifier() and not name.startswith("_"):
        if _ALIASES.find_spec(f"trainkit.{name}") or _PATHS.find_spec(f"trainkit.{name}", globals()["__path__"]):
            return importlib.import_module(f"trainkit.{name}")
        if name in (api := vars(importlib.import_module("trainkit._api"))):
            globals()[name] = api[name]
            return api[name]
    raise missing_attribute("", name)


def __dir__() -> Any:
    return _import_on_first_use("__all__")


if TYPE_CHECKING:
    from trainkit._api import *  # noqa: F403
    from trainkit._api_ops import *  # noqa: F403
else:  # type checkers would accept any name if they saw this
    __getattr__ = _import_on_first_use
