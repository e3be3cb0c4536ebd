"""This module splits texts into words, fits a vocabulary to them, and turns them into its tokens.

A word gives up to three tokens: itself, its start, which its inflected forms share, and its pair with the next word.
Stored vocabularies depend on these rules, so they are part of the file format.
"""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.data.kinds.tables.text.tokens import Tokens

USUAL_LIMIT = 1000
LARGEST = 100_000
# Thai, Lao, Tibetan, Burmese, Khmer, Chinese and Japanese put no spaces between words.
UNSPACED = r"\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff\U00020000-\U0003ffff"
_SIGNS = r"!-/:-@\[-`{-~\u00a1-\u00bf\u060c\u061b\u061f\u06d4\u0964\u0965\u2010-\u303f\U0001f000-\U0001ffff"
# Python's \w would cut words at their vowel marks, as in Hindi, and differs between its versions.
_WORD = re.compile(rf"[^\s{UNSPACED}{_SIGNS}]+|\S")
_START = 5  # letters
_LETTERS_TO_FIT_ON = 20_000_000  # counting the pairs in more would take gigabytes


def _words(text: str, max_length: int) -> tuple[list[str], bool]:
    """Return a text's first words, and whether it has more."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")
    words = [found[0] for found in itertools.islice(_WORD.finditer(text), max_length + 1)]
    return words[:max_length], len(words) > max_length


def _pieces(words: list[str]) -> Iterator[str]:
    for word, following in itertools.zip_longest(words, words[1:]):
        yield word
        if len(word) >= _START:
            yield f"{word[:_START]}-"
        if following:
            yield f"{word} {following}"


def fit(texts: NDArray, max_length: int, largest: int = LARGEST) -> dict[str, Any]:
    """Return what a checkpoint stores of these texts' commonest pieces. With padding, there are at most `largest`."""
    counts = Counter[str]()
    for text in texts[:: int(np.strings.str_len(texts).sum()) // _LETTERS_TO_FIT_ON + 1]:
        counts.update(_pieces(_words(text, max_length)[0]))
    useful = (piece for piece, count in counts.items() if count > 1 or _WORD.fullmatch(piece))
    commonest = sorted(useful, key=lambda piece: (-counts[piece], piece))[: largest - 1]
    return {"vocabulary": commonest, "vocab_size": len(commonest) + 1}


def tokens_of(texts: NDArray, vocabulary: list[str], max_length: int) -> Tokens:
    """Turn the first `max_length` words of each text into tokens. Pieces that the vocabulary lacks are left out."""
    numbers = {piece: number for number, piece in enumerate(vocabulary, 1)}
    split = (_words(text, max_length) for text in texts)
    return Tokens.gathered((list(filter(None, map(numbers.get, _pieces(words)))), was_cut) for words, was_cut in split)
