"""This module finds a table's column of free text for `trainkit init`, and gives its recipe's `data` section."""

import re
from dataclasses import replace

from trainkit.core.dtypes import NDArray
from trainkit.data.kinds.base import Line
from trainkit.data.kinds.tables import columns
from trainkit.data.kinds.tables.cells import Cells
from trainkit.data.kinds.tables.options import Options
from trainkit.data.kinds.tables.rich.dates import holds_dates
from trainkit.data.kinds.tables.table import Table
from trainkit.data.kinds.tables.text.vocabulary import UNSPACED
from trainkit.data.kinds.tables.values import holds_numbers
from trainkit.errors import InputError, brief, listing
from trainkit.support.notices import notify

_WORD = re.compile(rf"[{UNSPACED}]{{1,2}}|[^\W\d_][^\s{UNSPACED}]*")
_ROWS_TO_LOOK_AT, _LETTERS_TO_LOOK_AT = 500, 500
_FEWEST_WORDS = 2.5  # in a usual cell; first and last names have fewer
_WORDS_OF_PROSE = 5  # titled names and addresses have fewer, and are not worth a notice


def _words_per_text(texts: NDArray) -> float:
    """Return the mean number of words in a column's filled cells, or 0 if they are categories, numbers or dates."""
    filled = texts[texts != ""]
    sample = [text[:_LETTERS_TO_LOOK_AT] for text in filled[:: len(filled) // _ROWS_TO_LOOK_AT + 1].tolist()]
    if not sample or columns.are_levels(len(set(sample)), len(sample)):
        return 0
    words = sum(len(_WORD.findall(text)) for text in sample) / len(sample)
    return 0 if words < _FEWEST_WORDS or holds_numbers(texts) or holds_dates(texts) else words


def _is_input(cells: Cells, name: str) -> bool:
    """Say whether a model of the table could learn from this column."""
    texts = cells[name]
    if columns.numbers_rows(name, texts) or columns.is_named_identifier(name, len(set(texts.tolist())), len(texts)):
        return False
    if holds_numbers(texts):
        return bool((texts != "").any())
    return columns.reason_to_leave_out(name, columns.feature_categories(cells, name)) in (None, columns.DATES)


def with_text_found(cells: Cells, options: Options) -> Options:
    """Return options that name the column of free text, if it is the only input. Otherwise tell the user of any."""
    if options.text is not None:
        return options
    groups = [str(options.split["group"])] if options.split and "group" in options.split else []  # which are no input
    stated, dropped, named = (
        {cells.names[place] for name in listed if (place := cells.place_of(name)) is not None}
        for listed in ([*options.categorical, *options.numeric], [*options.drop, *groups], options.targets)
    )
    names = [name for name in cells.names if name and name not in dropped]
    lengths = {name: _words_per_text(cells[name]) for name in names if name not in stated | named}
    free = [name for name, words in lengths.items() if words]
    others = [name for name in names if name not in free]
    if not free or not others:
        return options
    targets = options.targets or [columns.likely_target(cells, others)]
    options = replace(options, target=targets)  # by default the last column, which may be the text
    if any(name in stated or _is_input(cells, name) for name in others if name not in {*named, *targets}):
        for name in (name for name in free if lengths[name] >= _WORDS_OF_PROSE):
            notify(f"{brief(name)} holds free text. To learn from it, and not the other columns, name it with --text.")
        return options
    if len(free) > 1:
        raise InputError(
            f"{cells.path} has free text in {listing(map(brief, free))}, and a model takes one such column; "
            "name it with --text"
        )
    return replace(options, text=free[0], features=None, dayfirst=None)


def lines_for_text(table: Table, options: Options) -> list[Line]:
    """Return the lines of a recipe that name a table's text. The lists may still say what its targets hold."""
    lists = [Line(key, names) for key in ("drop", "categorical", "numeric") if (names := getattr(options, key))]
    return [Line("text", table.preprocessing["text"]["name"], "the only input"), *lists]
