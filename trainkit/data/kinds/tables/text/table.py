"""A `TextTable` is a table whose input is one column of free text, as tokens."""

import functools
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from trainkit.core import fingerprints
from trainkit.core.dtypes import NDArray
from trainkit.data.kinds.tables.options import TEXT_LIMIT
from trainkit.data.kinds.tables.table import Table
from trainkit.data.kinds.tables.targets import fit_targets, target_columns
from trainkit.data.kinds.tables.text import published, vocabulary
from trainkit.data.kinds.tables.text.tokens import Tokens
from trainkit.data.sources import Column, Position
from trainkit.errors import brief
from trainkit.support.notices import notify


def holds_text(preprocessing: dict[str, Any] | None) -> bool:
    """Say whether this is the preprocessing of a column of text."""
    return "text" in (preprocessing or {})


class TextTable(Table):
    """This data set gives tokens of shape (N, L), padded with 0 to the longest text of each batch."""

    @classmethod
    def fitted(cls, name: str, parsed: Mapping[str, Any], lines: NDArray, rows: NDArray, facts: dict[str, Any]) -> Self:
        """Make a table whose vocabulary comes from `rows` alone, unless `facts` has a published tokenizer."""
        text = facts["text"]
        if "tokenizer" not in text:
            largest = text.get("vocab_size", vocabulary.LARGEST)  # a model may have been sized for the whole table
            text = text | vocabulary.fit(parsed[text["name"]][rows], text["max_length"], largest)
        target = fit_targets([fitted["name"] for fitted in target_columns(facts)], parsed, rows, facts["task"])
        return cls(name, parsed, lines, rows, facts | {"columns": [], "text": text, "target": target})

    @property
    def vocab_size(self) -> int:
        """A model's embedding needs this many rows, of which the first is for padding."""
        return int(self.preprocessing["text"]["vocab_size"])

    @property
    def texts(self) -> NDArray:
        """These are the rows' texts, as the table has them."""
        column: Any = self._parsed[self.preprocessing["text"]["name"]]
        return np.asarray(column[self._rows])

    @functools.cached_property
    def _tokens(self) -> Tokens:
        text = self.preprocessing["text"]
        if "tokenizer" in text:
            tokens, unit = published.tokens_of(self.texts, text["tokenizer"], text["max_length"]), "tokens"
        else:
            tokens, unit = vocabulary.tokens_of(self.texts, text["vocabulary"], text["max_length"]), "words"
        if tokens.cut:
            notify(
                f"{self.name}: {tokens.cut:,} of {len(self):,} texts are cut to their first {text['max_length']:,} "
                f"{unit}, which is the `max_length` of training."
            )
        if unknown := np.count_nonzero((np.diff(tokens.edges) == 0) & (self.texts != "")):
            notify(f"{self.name}: {unknown:,} of {len(self):,} texts have no known word, and count as empty.")
        return tokens

    def fetch(self, indices: NDArray, position: Position) -> list[Column]:
        x = self._tokens.padded(indices)
        return [x] if self.targets is None else [x, self.targets[indices]]

    def extremes(self, place: int) -> NDArray:
        """Return the longest text and the one with the highest token, which a model may have no room for."""
        numbers, edges, _ = self._tokens
        if place or not len(numbers):
            return np.arange(0)
        return np.unique([np.diff(edges).argmax(), np.searchsorted(edges, numbers.argmax(), "right") - 1])

    def fingerprint(self) -> str:
        arrays = {"tokens": self._tokens.numbers, "edges": self._tokens.edges}
        return fingerprints.fingerprint(arrays if self.targets is None else arrays | {"targets": self.targets})

    def _about_inputs(self) -> tuple[str, dict[str, str]]:
        text = self.preprocessing["text"]
        origin = f"the tokenizer of {text['source']}" if "tokenizer" in text else "a vocabulary from these rows"
        return "tokens", {text["name"]: f"text, with {origin}: {self.vocab_size:,} tokens"}


def check_text(text: dict[str, Any]) -> None:
    """Raise a LookupError, TypeError or ValueError unless this is what a `TextTable` stores of its column."""
    strings = [text["tokenizer"], text["source"]] if "tokenizer" in text else text["vocabulary"]
    if not all(isinstance(item, str) for item in (text["name"], *strings)) or not isinstance(text["vocab_size"], int):
        raise TypeError("the vocabulary is not text")
    if not TEXT_LIMIT.accepts(text["max_length"]):
        raise ValueError(f"max_length is {brief(text['max_length'])}")
