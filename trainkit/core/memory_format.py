"""Scripts name the order in which values should lie in memory. trainkit chooses that itself, whatever they name."""

import enum
from typing import Any

from trainkit.errors import InputError, brief


class memory_format(enum.Enum):
    """This is the type of `tk.channels_last` and its kin. Images lie channels last whichever one is asked for."""

    contiguous_format, preserve_format, channels_last, channels_last_3d = range(4)


def check_memory_format(given: Any) -> None:
    """Refuse a `memory_format` argument that is none."""
    if not isinstance(given, memory_format | None):
        raise InputError(f"memory_format must be one such as tk.channels_last, got {brief(given)}")
