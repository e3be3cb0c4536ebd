"""This module opens the strings that a Python caller gives to a model of text, and tells them from paths."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import narwhals.dependencies
import numpy as np

from trainkit.data.archives import is_archive
from trainkit.data.kinds.tables.cells import TEXT
from trainkit.data.kinds.tables.formats import SUFFIXES
from trainkit.data.kinds.tables.text.table import TextTable, holds_text
from trainkit.errors import InputError, brief


class Strings(TextTable):
    """These are texts with no table around them, so each is its own name."""

    def sample_names(self) -> Iterator[str]:
        return iter(self.texts.tolist())


def open_strings(given: Any, preprocessing: dict[str, Any] | None) -> Strings | None:
    """Return a string, or a list, array or Series of them, as texts for this model. Anything else gives None."""
    if preprocessing is None or not holds_text(preprocessing):
        return None
    if narwhals.dependencies.is_into_series(given):
        texts = narwhals.from_native(given, series_only=True).fill_null("").to_list()
    elif isinstance(given, str | list | tuple | np.ndarray):
        texts = [given] if isinstance(given, str) else list(given)
        if not any(isinstance(text, str) for text in texts) or all(map(_names_table, texts)):
            return None
    else:
        return None
    for place, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(f"the model takes texts, and item {place} is {brief(text)}; give '' for a missing one")
    try:
        parsed: dict[str, Any] = {preprocessing["text"]["name"]: np.array(texts, TEXT)}
    except UnicodeError as error:
        raise InputError(f"a text is not valid Unicode: {error}") from None
    return Strings("the list of texts", parsed, np.arange(len(texts)), np.arange(len(texts)), preprocessing)


def _names_table(item: Any) -> bool:
    """Say whether this is a table's path. One that is mistyped counts, lest it be scored as a text in silence."""
    if not isinstance(item, str):
        return isinstance(item, os.PathLike)
    is_named_so = Path(item).suffix.lower() in SUFFIXES or is_archive(Path(item))
    return is_named_so and (len(item.split()) == 1 or os.path.isfile(item))
