"""This module turns the bytes of a user's file into text, for recipes and tables alike."""

import codecs
from typing import NamedTuple

from trainkit.errors import InputError, brief


class Decoded(NamedTuple):
    """This is a file's text, with the encoding that it was read in.

    `damaged_line` is set if the bytes fit no one encoding. It counts from 1, and `text` is then partly wrong.
    """

    text: str
    encoding: str
    damaged_line: int | None = None

    @property
    def is_unicode(self) -> bool:
        """Tell whether the encoding is a UTF. In any other, wrong letters can come out with no error."""
        return self.encoding.lower().startswith("utf")


def decode(data: bytes, encoding: str | None = None) -> Decoded:
    """Read `data` as its byte-order mark says, or else as UTF-8, or else in `encoding` (Windows-1252 by default)."""
    from bs4.dammit import EncodingDetector, UnicodeDammit  # slow to import, and most programs read no text

    body, marked = EncodingDetector.strip_byte_order_mark(data)
    if not body:  # the library would log a warning about it
        return Decoded("", "utf-8")
    other = codec_name(encoding) if encoding else "windows-1252"
    # Zero bytes are valid UTF-8, but they mean UTF-16 or UTF-32.
    wanted = [other] if encoding and b"\0" in body else ["utf-8", other]
    # Latin-1 takes any bytes, so the library never goes on to ask an XML declaration or an installed guesser.
    found = UnicodeDammit(data, user_encodings=[*wanted, "latin-1"])
    text, used = str(found.unicode_markup), str(found.original_encoding)
    if used == (marked or wanted[0]):
        return Decoded(text, used)
    before = body.decode(marked or encoding or "utf-8", "replace").partition("\ufffd")[0]  # up to the first misfit
    if used == other and not marked and (encoding or before.isascii()):  # else it began as UTF-8
        return Decoded(text, used)
    return Decoded(text, used, len(f"{before}.".splitlines()))


def codec_name(encoding: str) -> str:
    """Return Python's own name for a text encoding, or raise an InputError if there is no such encoding."""
    try:
        "".encode(encoding)  # codecs.lookup alone also finds those that make no text, such as zlib
    except (LookupError, TypeError, ValueError):
        raise InputError(
            f"there is no encoding named {brief(encoding)}; give one such as windows-1251, shift_jis or gb18030"
        ) from None
    return codecs.lookup(encoding).name
