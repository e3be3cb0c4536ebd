"""This module lets a message advise Python arguments to a Python caller, and flags or recipe keys to a command's user.

    raise InputError(f"the folder is in use; name another with {advice(python='out=', command='--out')}")

Call `advice` when the message is made, and not at import, when nobody knows yet who will read it.
"""

import contextlib
from collections.abc import Iterator

_is_in_command = False  # one for the whole process, so that a command's threads see it too
_is_in_init = False


@contextlib.contextmanager
def advising_commands() -> Iterator[None]:
    """Word all advice inside this block for the user of the `trainkit` command."""
    global _is_in_command
    before, _is_in_command = _is_in_command, True
    try:
        yield
    finally:
        _is_in_command = before


@contextlib.contextmanager
def advising_init() -> Iterator[None]:
    """Word advice inside this block for the user of `trainkit init`, who has no recipe to change yet."""
    global _is_in_init
    before, _is_in_init = _is_in_init, True
    try:
        yield
    finally:
        _is_in_init = before


def advice(*, python: str, command: str, init: str | None = None) -> str:
    """Return the wording that suits the way in which trainkit was called."""
    if _is_in_init and init is not None:
        return init
    return command if _is_in_command else python


def data_setting(key: str) -> str:
    """Return the name under which the user can set one of a table's keys, such as "target"."""
    return advice(
        python=f"tk.data.read_table(path, {key}=...)", command=f"data.{key}", init=f"--{key.replace('_', '-')}"
    )


def setting_name(key: str) -> str:
    """Return a recipe's key such as "fit.epochs" as the user knows it: in Python, that is the argument "epochs"."""
    section, _, argument = key.partition(".")
    return advice(python=argument if section in ("fit", "data") and argument else key, command=key)
