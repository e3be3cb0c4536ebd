"""This module recognises one value in its several spellings: 1 and 1.000000, 1067 and 01067, or True and 1."""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence

from trainkit.core.dtypes import NDArray
from trainkit.data.kinds.tables.values import Categories, merged

TRUTHS = {"true": "1", "yes": "1", "1": "1", "false": "0", "no": "0", "0": "0"}
_NUMBER = re.compile(r"[-+]?([0-9]{1,100}([.,][0-9]*)?|[.,][0-9]+)([eE][-+]?[0-9]{1,2})?")
_MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,])[0-9]{3}")


def number_in(name: str, decimal: str = "") -> int | float | None:
    """Return the number that a category's name spells, or None. 1.000 is one only if its mark is `decimal`."""
    unclear = _MAY_BE_THOUSANDS.fullmatch(name)
    if not _NUMBER.fullmatch(name) or (unclear and unclear[1] != decimal):
        return None
    return int(name) if name.lstrip("+-").isdecimal() else float(name.replace(",", "."))  # a float would cut long codes


def is_number(name: str) -> bool:
    """Say whether a category's name spells a number."""
    return _NUMBER.fullmatch(name) is not None


def truths_in(names: Collection[str], decimal: str = "") -> dict[str, str]:
    """Return "1" or "0" for each name, if all mean yes or no or are missing. Otherwise return an empty dict."""
    found = {}
    for name in filter(None, names):
        number = number_in(name, decimal)
        found[name] = f"{abs(number):.0f}" if number in (0, 1) else TRUTHS.get(name.lower(), "")
    return found if all(found.values()) else {}


def unified(column: Categories, decimal: str) -> Categories:
    """Merge the spellings of each whole number, and 1 and 0 with the words that they stand beside for yes and no.

    01 and 1, or 1.1 and 1.10, stay apart, since they may be codes or versions.
    """
    truths = truths_in(column.names, decimal)
    words = [name for name in truths if not is_number(name)]
    if len({truths[word] for word in words}) < len(words):  # "yes" and "true" may be two answers
        truths = {}

    def meaning(name: str) -> Hashable:
        number = number_in(name, decimal)
        if number is None or number % 1 or re.match(r"[-+]?0[0-9]", name):
            return int(truths[name]) if name in words and truths else name
        return number

    return merged_by_meaning(column, list(map(meaning, column.names)))


def merged_by_meaning(column: Categories, meanings: Sequence[Hashable]) -> Categories:
    """Merge the categories that have equal `meanings`, one for each name, under the shortest of their names."""
    shortest: dict[Hashable, str] = {}
    for name, meaning in sorted(zip(column.names, meanings, strict=True), key=lambda pair: (len(pair[0]), pair[0])):
        shortest.setdefault(meaning, name)
    return merged((shortest[meaning] for meaning in meanings), column.codes)


def with_unusual_spellings(column: Categories, texts: NDArray) -> Categories:
    """Note the cells whose category takes Unicode's rules to find, such as m² for m2. An exported graph has none."""
    codes = dict(zip(texts, column.codes.tolist(), strict=True))
    unusual = sorted(text for text in codes if not text.isascii() or text != " ".join(text.split()))
    names = {text: column.names[codes[text]] for text in unusual}
    return column._replace(spellings={text: name for text, name in names.items() if text != name})


def respelled(column: Categories, known: Sequence[str], decimal: str = "") -> Categories:
    """Restore the spellings of `known` where another program wrote a number or a truth value in its own way."""
    own: Mapping[str, Hashable] = truths_in(column.names, decimal)
    theirs: Mapping[str, Hashable] = truths_in(known, decimal)
    if not (own and theirs):
        own, theirs = ({name: number_in(name, decimal) for name in names} for names in (column.names, known))
    counts, are_known = Counter(theirs.values()), set(known)
    spellings = {meaning: name for name, meaning in theirs.items() if meaning is not None and counts[meaning] == 1}
    names = [name if name in are_known else spellings.get(own.get(name), name) for name in column.names]
    return Categories(names, column.codes)
