"""This module makes a table to train on from its cells: it picks the target and the inputs, and reads each column."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from trainkit.data.kinds.tables import columns, formats, spellings
from trainkit.data.kinds.tables.cells import Cells
from trainkit.data.kinds.tables.columns import Values
from trainkit.data.kinds.tables.formats.workbooks import Sheet
from trainkit.data.kinds.tables.options import Options
from trainkit.data.kinds.tables.rich.dates import DateReader, holds_dates
from trainkit.data.kinds.tables.split_columns import with_keys
from trainkit.data.kinds.tables.table import Table
from trainkit.data.kinds.tables.targets import (
    check_classes,
    holds_yes_or_no,
    rows_with_targets,
    target_columns,
    yes_or_no,
)
from trainkit.data.kinds.tables.text import published, vocabulary
from trainkit.data.kinds.tables.text.table import TextTable
from trainkit.data.kinds.tables.values import (
    NA_WORDS,
    Categories,
    NumberReader,
    Numbers,
    categories,
    holds_numbers,
    is_no_number,
    without_words,
    words_among,
)
from trainkit.data.sources.split_rule import SplitRule
from trainkit.errors import InputError, brief, listing
from trainkit.support.advice import data_setting
from trainkit.support.notices import notify, warn


class NothingToLearnFrom(InputError):
    """Every column but the target was left out. A run that began with one of them can still go on."""

    read_as: Callable[[dict[str, Any]], Table | None]

    def open_for(self, stored: dict[str, Any] | None) -> Table:
        """Return the table as a run with this preprocessing read it, or else raise this error."""
        table = self.read_as(stored) if stored and stored["kind"] == "table" else None
        if table is None:
            raise self
        return table


class NoTokenizer(NothingToLearnFrom):
    """The texts' tokenizer cannot be loaded. A run that has stored it can still go on."""


def training_cells(data: formats.TableData, options: Options, inputs: Sequence[str] = ()) -> Cells:
    """Read the cells of a file or a DataFrame to train on. It is known to have the columns `inputs`."""
    formats.refuse_unused(data, options.encoding, options.header, options.sheet)
    expected = [*options.targets, *inputs, *([options.text] if options.text else [])]
    sheet = Sheet(options.sheet)
    cells = formats.open_cells(data, expected, (), options.encoding, options.header, False, sheet, options.text)
    return cells.without_empty_end() if options.header is False else cells


def table_to_train_on(cells: Cells, options: Options) -> Table:
    """Interpret the cells of a training file. Whatever the options leave open is inferred."""
    again = cells.path.absolute() if isinstance(cells.path, Path) else cells  # a file's cells would take memory
    read_as = functools.partial(_read_as_stored, again, cells.path, options)
    try:
        table = _with_split(_Interpreter(cells, options).table(), cells, options)
    except NothingToLearnFrom as error:
        error.read_as = read_as
        raise
    table.read_as, table.read_cells = read_as, functools.partial(_cells_again, again, options)
    return table


def _cells_again(source: Path | Cells, options: Options) -> Cells:
    return source if isinstance(source, Cells) else training_cells(source, options)


def targets_to_train_on(cells: Cells, options: Options) -> Table:
    """Interpret only the targets of a training file, whose rows have their inputs elsewhere."""
    return _with_split(_TargetInterpreter(cells, options).table(), cells, options)


def _read_as_stored(source: Path | Cells, name: Path | str, options: Options, stored: dict[str, Any]) -> Table | None:
    """Read a table again with the choices of a stored run. Return None if the options or the table rule them out."""
    targets = [fitted["name"] for fitted in target_columns(stored)]
    options = replace(options, target=options.targets or targets)
    cells = _cells_again(source, options)
    if not {*targets, *(fitted["name"] for fitted in stored["columns"])} <= set(cells.names):
        return None
    return _with_split(_Interpreter(replace(cells, path=name), options, stored).table(), cells, options)


def _with_split(table: Table, cells: Cells, options: Options) -> Table:
    """Give the table the rule by which a share of its rows is set aside, if the options have one."""
    if (rule := SplitRule.of(options.split)) is not None:
        rule = replace(rule, dayfirst=options.dayfirst)
        table.split = with_keys(rule, cells.at_lines(table.lines), table.preprocessing["decimal"] or None)
    return table


def with_words_settled(cells: Cells, options: Options) -> Options:
    """Return options that list each column with a few words among its numbers, and tell the user how."""
    reading, options = _Interpreter(cells, options), replace(options)
    must_be_quantity = options.task == "regression" or len(reading.targets) > 1
    for name in reading.names:
        texts = cells[name]
        if name in reading.as_text | reading.as_numbers | {reading.text} or not holds_numbers(texts):
            continue
        if not (words := words_among(texts)).any():
            continue
        distinct, is_target = len(set(texts.tolist())), name in reading.targets
        if not is_target and columns.is_named_identifier(name, distinct, len(texts)):
            key, effect = "drop", "it looks like an identifier"
        elif columns.are_levels(distinct, len(texts)) and not (is_target and must_be_quantity):
            key, effect = "categorical", "each value is a category"
        else:
            key, effect = "numeric", "such words count as missing"
        found = listing(map(brief, dict.fromkeys(texts[words].tolist())), 3)
        notify(f"{brief(name)} has {found} among its numbers. The recipe lists it under `{key}`: {effect}.")
        setattr(options, key, [*getattr(options, key), name])
    return options


class _Interpreter:
    """This decides what each column is for, and reads it. With a run's `stored` preprocessing, it follows that run."""

    def __init__(self, cells: Cells, options: Options, stored: dict[str, Any] | None = None) -> None:
        self._cells, self._options, self._stored = cells, options, stored
        self._facts: dict[str, Any] = {"kind": "table", "separator": cells.separator}
        self._keeps_na: list[str] = []
        self._decimal = ""
        listed = ((key, name) for key in ("drop", "categorical", "numeric") for name in getattr(options, key))
        roles = {name: f"which `{key}` names" for key, name in listed}
        roles |= {} if options.text is None else {options.text: "which is to be the text"}
        rule = SplitRule.of(options.split) or SplitRule()
        roles |= {rule.column: "which `split` names"} if rule.column else {}
        cells.refuse_unknown(dict.fromkeys(options.targets, "which is to be the target") | roles)
        self._left_out = {cells.name_of(name, ""): "dropped" for name in options.drop}
        self.as_text = {cells.name_of(name, "") for name in options.categorical}
        self.as_numbers = {cells.name_of(name, "") for name in options.numeric}
        inputs = stored["columns"] if stored else []
        self._wanted = self.as_text | self.as_numbers | {fitted["name"] for fitted in inputs}
        wanted_or_predicted = self._wanted | {cells.name_of(name, "") for name in options.targets}
        if rule.group and (group := cells.name_of(rule.group, "")) not in wanted_or_predicted:
            self._left_out.setdefault(group, "the split's groups")  # validation has only values that are new
        self._stored_as_text = {fitted["name"] for fitted in inputs if "categories" in fitted}
        self.names = [cells.name_of(name, "") for name in cells.names if name and name not in self._left_out]
        self.text = None if options.text is None else cells.name_of(options.text, "")
        self.targets = self._choose_targets()
        if self.text is not None:
            self._leave_out_all_but_text(self.text)
        identifiers = {name for name, why in (stored or {}).get("left_out", {}).items() if why == columns.IDENTIFIER}
        for name in self.names:  # before rows with no target are left out, which would break the count
            if name in self._wanted or name in self.targets or name in self._left_out:
                continue
            if name in identifiers or columns.numbers_rows(name, cells[name]):
                self._left_out[name] = columns.IDENTIFIER
        self.names = [name for name in self.names if name not in self._left_out]

    def _choose_targets(self) -> list[str]:
        cells = self._cells
        if len(self.names) < 2:
            raise InputError(
                f"{cells.path} needs a target and another column, and has {listing(map(brief, self.names)) or 'none'}; "
                "separate columns with commas, semicolons or tabs"
            )
        if both := sorted(self.as_text & self.as_numbers):
            raise InputError(f"{brief(both[0])} is in both `categorical` and `numeric`; take it out of one")
        targets = [cells.name_of(name, "") for name in self._options.targets]
        targets = targets or [columns.likely_target(cells, [name for name in self.names if name != self.text])]
        for target in targets:
            if target in self._left_out or (target in self.as_text and self._options.task == "regression"):
                setting = "drop" if target in self._left_out else "categorical"
                raise InputError(f"{brief(target)} is the target; take it out of `{setting}`")
            if targets.count(target) > 1:
                raise InputError(f"{brief(target)} is named as a target twice; name it once")
        return targets

    def _leave_out_all_but_text(self, text: str) -> None:
        if text in (*self.targets, *self._left_out):
            raise InputError(f"{brief(text)} is the text, so it can be neither the target nor dropped")
        for name in sorted(self._wanted - set(self.targets)):
            raise InputError(f"with a column of text, only a target is `categorical` or `numeric`, not {brief(name)}")
        self._wanted.add(text)
        others = (name for name in self.names if name != text and name not in self.targets)
        self._left_out |= dict.fromkeys(others, "the text is the only input")

    def _stated_task(self) -> str | None:
        """Return the task that the user states, or that several targets imply."""
        cells, task = self._cells, self._options.task
        if len(self.targets) == 1 or task in ("regression", "multilabel"):
            return task
        are_labels = all(holds_yes_or_no(cells[name]) and name not in self.as_numbers for name in self.targets)
        others = [name for name in self.targets if not self._is_numeric(name)]
        if task is None and (are_labels or not others):
            return "multilabel" if are_labels else "regression"
        problem = "the task is classification" if task else f"{listing(map(brief, others))} holds categories"
        raise InputError(
            f"{cells.path}: several targets are all quantities (regression), or all yes or no (multilabel), and "
            f"{problem}. Train a model of its own for each column of classes"
        )

    def table(self) -> Table:
        """Read the columns, and return the table with statistics of all its rows."""
        options, targets = self._options, self.targets
        for name in (name for name in self.names if name in self.as_numbers):
            self._take_as_numbers(name)
        task = self._stated_task()
        is_quantity = task == "regression" or (task != "multilabel" and self._is_numeric(targets[0]))
        self._keeps_na = [name for name in self.names if self._has_na_as_value(name)]
        for target in targets:
            self._cells = rows_with_targets(self._cells, target, is_quantity, target in self._keeps_na)
        cells = self._cells
        numeric = [name for name in self.names if name not in (*targets, self.text) and self._is_numeric(name)]
        reader = NumberReader(cells, [*numeric, *targets] if is_quantity else numeric, options.decimal)
        self._decimal = cells.mark_of_categories(reader.decimal)
        parsed = self._inputs(reader, set(numeric)) if self.text is None else self._texts(self.text)
        for target in targets:
            values = reader.numbers(target) if is_quantity else None
            task = task or ("regression" if target in self.as_numbers else columns.likely_task(values))
            if task == "multilabel":
                parsed[target] = yes_or_no(cells, target)
            else:
                parsed[target] = values if values is not None and task == "regression" else self._classes(values)
        output = {"columns": [{"name": name} for name in targets]}
        facts = self._facts | {"task": task, "target": output, "left_out": self._left_out}
        facts["decimal"] = reader.decimal or ""
        if self._keeps_na:
            facts["keeps_na"] = self._keeps_na
        if options.encoding:
            facts["encoding"] = options.encoding
        if options.sheet is not None:
            facts["sheet"] = options.sheet
        if options.features == "rich":
            facts["features"] = "rich"
        if options.header is False:
            facts["width"] = len(cells.names)
        form = Table if self.text is None else TextTable
        return form.fitted(str(cells.path), parsed, cells.lines, np.arange(len(cells.lines)), facts)

    def _is_numeric(self, name: str) -> bool:
        if name in self.as_numbers or name in self.as_text:
            return name in self.as_numbers
        return name not in self._stored_as_text and holds_numbers(self._cells[name])

    def _holds_dates(self, name: str) -> bool:
        is_text = name in self.as_text or name in self._stored_as_text
        return self._options.features == "rich" and not is_text and holds_dates(self._cells[name])

    def _take_as_numbers(self, name: str) -> None:
        """Empty the cells of a column that hold no number, and have later files read likewise."""
        texts = self._cells[name]
        if (words := words_among(texts)).any() and all(map(is_no_number, texts[~words])):
            raise self._cells.fault(
                name, int(words.argmax()), "is no number, nor is any other; take it out of `numeric`"
            )
        self._cells = without_words(self._cells, name)
        self._facts.setdefault("numeric", []).append(name)

    def _may(self, fact: str, name: str) -> bool:
        """Say whether a column may be read in the way that this list in the preprocessing records."""
        return self._stored is None or name in self._stored.get(fact, ())

    def _has_na_as_value(self, name: str) -> bool:
        """Say whether NA is a value of this column: one that is listed as categorical, and holds other words too."""
        if name not in self.as_text or not self._may("keeps_na", name):
            return False
        found = categories(self._cells[name], keeps_na=True).names
        others = [text for text in found if text and text.lower() not in NA_WORDS]
        if len(others) == len(found) - ("" in found) or (others and spellings.truths_in(others)):
            return False
        # An input's missing values are a category anyway, so NA only needs telling from other gaps.
        return not all(map(spellings.is_number, others)) and (name in self.targets or "" in found)

    def _inputs(self, reader: NumberReader, numeric: set[str]) -> dict[str, Values]:
        cells, parsed = self._cells, dict[str, Values]()
        inputs = [name for name in self.names if name not in self.targets]
        dated = [name for name in inputs if name not in numeric and self._holds_dates(name)]
        date_reader = DateReader(cells, dated, self._options.dayfirst)
        is_rich = self._options.features == "rich"
        for name in inputs:
            values: Numbers | Categories
            if name in dated:
                parsed[name] = date_reader.dates(name)
                continue
            if name in numeric:
                values = reader.numbers(name)
            else:
                values = columns.feature_categories(cells, name, name in self._keeps_na)
            if name not in self._wanted and (reason := columns.reason_to_leave_out(name, values)):
                self._left_out[name] = "unclear dates, or codes" if is_rich and reason == columns.DATES else reason
            elif isinstance(values, Categories):
                values = self._merged(name, values, spellings.unified(values, self._decimal))
                parsed[name] = spellings.with_unusual_spellings(values, cells[name]) if is_rich else values
            else:
                parsed[name] = values
        self._left_out |= {
            f"column {place + 1}": "it has no name" for place, name in enumerate(cells.names) if not name
        }
        if not parsed:
            reasons = listing(f"{brief(name)} ({reason})" for name, reason in self._left_out.items())
            raise NothingToLearnFrom(
                f"{cells.path} has no column to learn from. Left out: {reasons}. "
                f"To keep one, list it with {data_setting('numeric')} or {data_setting('categorical')}"
            )
        for name in parsed:
            if name not in self.as_text and name not in numeric and columns.names_splits(cells[name]):
                warn(
                    f"{cells.path}: {brief(name)} seems to assign rows to training and testing, but it is read as an "
                    "input, and rows of every part are trained on. Save each part as a file of its own."
                )
        return parsed

    def _texts(self, name: str) -> dict[str, Any]:
        """Return the column of text, and record how it is to be split into tokens."""
        texts, source, stored = self._cells[name], self._options.tokenizer, (self._stored or {}).get("text", {})
        if not (texts != "").any():
            raise InputError(f"{self._cells.path} has no text in its column {brief(name)}")
        usual = vocabulary.USUAL_LIMIT if source is None else published.USUAL_LIMIT
        self._facts["text"] = {"name": name, "max_length": int(self._options.max_length or usual)}
        if source is not None and stored.get("source") == source:
            self._facts["text"] = stored | self._facts["text"]
        elif source is not None:
            try:
                self._facts["text"] |= published.load(source)
            except InputError as error:
                raise NoTokenizer(*error.args) from None
        return {name: texts}

    def _classes(self, numbers: Numbers | None) -> Categories:
        """Read the target as classes. `numbers` are its values, if they are numbers and not `categorical`."""
        (target,) = self.targets
        found = categories(self._cells[target], target in self._keeps_na)
        if numbers is None:
            alike = spellings.unified(found, self._decimal)
        else:
            meanings = np.empty(len(found.names))
            meanings[found.codes] = numbers.values
            alike = spellings.merged_by_meaning(found, meanings.tolist())
        found = self._merged(target, found, alike)
        check_classes(self._cells, target, found, is_stated=target in self.as_text)
        return found

    def _merged(self, name: str, found: Categories, alike: Categories) -> Categories:
        """Return `alike`, in which spellings of one value are merged, and record it if that differs from `found`."""
        if len(alike.names) == len(found.names) or not self._may("merged_spellings", name):
            return found
        self._facts.setdefault("merged_spellings", []).append(name)
        return alike


class _TargetInterpreter(_Interpreter):
    """This reads the targets as any table's, and no inputs."""

    def _inputs(self, reader: NumberReader, numeric: set[str]) -> dict[str, Values]:
        return {}
