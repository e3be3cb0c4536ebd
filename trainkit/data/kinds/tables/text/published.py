"""This module applies the tokenizer that goes with pretrained weights, by way of the tokenizers library."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from trainkit.core.dtypes import NDArray
from trainkit.data.kinds.tables.text.tokens import PADDING, Tokens
from trainkit.errors import InputError, brief
from trainkit.support.extras import import_extra
from trainkit.support.web import hub

USUAL_LIMIT = 256
_REQUIREMENT = '"tokenizers<1"'  # in quotes that every shell takes
_FILE = "tokenizer.json"
_LARGEST_FILE = 20 << 20  # a checkpoint's header must hold it
_TEXTS_PER_PIECE = 1024
_LETTERS_PER_TOKEN = 100  # no more of a text is read, so that a huge one costs little


def load(source: str) -> dict[str, Any]:
    """Return what a checkpoint stores of the tokenizer in a repository of the Hub, a folder or a file."""
    _library()
    path = hub.download(source, _FILE) if hub.is_on_hub(source) else Path(source).expanduser()
    path = path / _FILE if path is not None and path.is_dir() else path
    if path is None or not path.is_file():
        raise InputError(f"there is no {_FILE} at {source}; give that file, its folder, or hf:OWNER/REPO")
    if path.stat().st_size > _LARGEST_FILE:
        raise InputError(f"the tokenizer of {source} is larger than the limit of {_LARGEST_FILE >> 20} MiB")
    tokenizer = _parsed(path.read_bytes(), f"the tokenizer of {source}")
    description = json.loads(tokenizer.to_str())
    first = tokenizer.id_to_token(PADDING)
    if "pad" not in str(first).lower():
        raise InputError(f"the tokenizer of {source} has {brief(first)} as token 0, which must be its padding")
    if description["model"].get("dropout"):
        raise InputError(f"the tokenizer of {source} splits words at random, so no run would reproduce")
    text = json.dumps(description, ensure_ascii=False, separators=(",", ":"), sort_keys=True)
    return {"source": source, "tokenizer": text, "vocab_size": max(tokenizer.get_vocab().values()) + 1}


def tokens_of(texts: NDArray, description: str, max_length: int) -> Tokens:
    """Turn texts into at most `max_length` tokens each, with those that the tokenizer adds at the ends."""
    tokenizer = _parsed(description.encode(), "the stored tokenizer")
    tokenizer.no_padding()
    tokenizer.enable_truncation(max_length)
    tokenizer.encode_special_tokens = True  # a text that spells out [PAD] or [SEP] stays text
    most_letters = max_length * _LETTERS_PER_TOKEN

    def each() -> Iterator[tuple[Sequence[int], bool]]:
        for first in range(0, len(texts), _TEXTS_PER_PIECE):
            for text in texts[first : first + _TEXTS_PER_PIECE].tolist():
                found = tokenizer.encode(text[:most_letters])
                yield found.ids, bool(found.overflowing) or len(text) > most_letters

    return Tokens.gathered(each())


def _library() -> Any:
    purpose = "a pretrained model's tokenizer"
    library = import_extra("tokenizers", purpose, _REQUIREMENT)
    if not library.__version__.startswith("0."):
        raise InputError(
            f"{purpose} cannot be applied with tokenizers {library.__version__}, whose interface is another. "
            f"Install an earlier one: python -m pip install {_REQUIREMENT}"
        )
    return library


def _parsed(content: bytes, name: str) -> Any:
    parse = _library().Tokenizer.from_buffer
    try:
        return parse(content)
    except ValueError as error:
        raise InputError(f"{name} cannot be read: {error}") from None
