"""This module reads the column that a table is split by, and finds columns that it should perhaps be split by."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.data.kinds.base import Line
from trainkit.data.kinds.tables.cells import TEXT, Cells
from trainkit.data.kinds.tables.columns import feature_categories
from trainkit.data.kinds.tables.rich.dates import DateReader, holds_dates
from trainkit.data.kinds.tables.values import NumberReader, holds_numbers
from trainkit.data.sources.split_rule import SplitRule
from trainkit.errors import brief
from trainkit.support.notices import notify
from trainkit.support.shell import command_line

_SUBJECTS = "patient|subject|participant|person|user|customer|client|speaker|author|student|household|session|device"
_SUBJECT = re.compile(
    rf"(?i:({_SUBJECTS}|animal|donor|lesion|group)[\W_]*(id|no|nr|num|number|code|name)?\W?|(.*[\W_])?(id|uuid))"
    r"|.*[a-z](Id|ID)"
)
_NUMBERED_TIME = re.compile(r"(?i)year|date|timestamp|unix[\W_]?time")
_FEWEST_GROUPS = 5


def groups_in(cells: Cells, name: str) -> NDArray:
    """Return each row's group. Spellings such as P7 and p7 are one group, since parting them would leak."""
    found = feature_categories(cells, name, keeps_na=True)
    return np.asarray(np.array(found.names, TEXT)[found.codes])


def with_keys(rule: SplitRule, cells: Cells, decimal: str | None = None) -> SplitRule:
    """Return the rule with each row's group or time. A row that has none is refused, as it could be on either side."""
    if rule.column is None:
        return rule
    name, dayfirst = cells.name_of(rule.column, "which `split` names"), None
    if rule.group:
        keys = groups_in(cells, name)
    elif holds_dates(cells[name]):
        keys, dayfirst = DateReader(cells, [name], rule.dayfirst).dates(name)
    elif holds_numbers(cells[name]):
        keys = NumberReader(cells, [name], decimal).numbers(name).values
    else:
        raise cells.fault(name, 0, "is no date or number, so the rows cannot be split by time. Write it as 2024-12-31")
    if (missing := keys == "" if rule.group else np.isnan(keys)).any():
        problem = f"is missing, as in {missing.sum():,} rows in all, and the split goes by it. Fill in or remove them"
        raise cells.fault(name, int(missing.argmax()), problem)
    return replace(rule, keys=keys, dayfirst=dayfirst)


def point_out_splits(cells: Cells, excluded: Collection[str]) -> list[Line]:
    """Tell the user of columns that make a random split score too well, and return comments for the recipe."""
    lines = []
    for key, name, reason in _likely_splits(cells, excluded):
        notify(f"{reason}: run init again with {command_line('--split', f'{key}={name}')}")
        lines.append(Line(comment=f"split: {{{key}: {json.dumps(name, ensure_ascii=False)}}}  # {reason}."))
    return lines


def _likely_splits(cells: Cells, excluded: Collection[str]) -> Iterator[tuple[str, str, str]]:
    """Yield "group" or "time", a column and the reason, for the first column that looks like each of the two."""
    names = [name for name in cells.names if name and name not in excluded]
    for name in filter(_SUBJECT.fullmatch, names):
        filled = cells[name][cells[name] != ""]
        if _FEWEST_GROUPS <= (distinct := len(set(filled.tolist()))) <= 0.9 * len(filled):
            found = f"{brief(name)} looks like a repeated subject, with {distinct:,} values in {len(filled):,} rows"
            yield "group", name, f"{found}. If new ones are to be predicted, a random split scores too well"
            break
    for name in names:
        texts = cells[name]
        is_time = holds_dates(texts) or (_NUMBERED_TIME.fullmatch(name) and holds_numbers(texts))
        if is_time and "birth" not in name.lower() and (texts != texts[0]).any():
            found = f"{brief(name)} looks like a time"
            yield "time", name, f"{found}. If later rows are to be predicted, a random split scores too well"
            break
