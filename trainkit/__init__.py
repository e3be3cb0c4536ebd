"""trainkit: train neural networks on CPUs, fast and to the same bits everywhere."""

import importlib.util
import sys
from typing import TYPE_CHECKING, Any

from trainkit._aliases import AliasImporter
from trainkit._version import __version__ as __version__

if TYPE_CHECKING:
    from trainkit._api import *  # noqa: F403

sys.meta_path.insert(0, AliasImporter())


def __getattr__(name: str) -> Any:
    """Import on first use, so that `trainkit --help` does not wait for Numba."""
    if name == "__all__" or not name.startswith("_"):
        if name.isidentifier() and importlib.util.find_spec(f"{__name__}.{name}"):
            return importlib.import_module(f"{__name__}.{name}")
        api = importlib.import_module(f"{__name__}._api")
        if name == "__all__" or name in api.__all__:
            globals()[name] = getattr(api, name)
            return globals()[name]
    raise AttributeError(f"module 'trainkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__getattr__("__all__"))
