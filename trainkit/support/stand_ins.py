"""This module lets the user see the name of their own archive wherever its unpacked copy in the cache was read."""

import os

_originals: dict[str, str] = {}


def stand_in_for(original: os.PathLike[str], copy: os.PathLike[str]) -> None:
    """Record that the folder `copy` is read in place of `original`."""
    _originals[os.fspath(copy)] = as_given(os.fspath(original))  # one archive may lie in another


def as_given(text: str) -> str:
    """Return a path or a message with the original's name in place of each stand-in's."""
    for copy, original in tuple(_originals.items()):
        if copy in text:
            text = type(text)(text.replace(copy, original))
    return text
