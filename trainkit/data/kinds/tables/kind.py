"""`TableKind` opens tables of every format, and describes their columns for `trainkit init`."""

import os
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, cast

from annotated_types import Ge, MinLen

from trainkit.data.kinds.base import (
    SPLIT_KEY,
    TASK_KEY,
    DataKind,
    Line,
    Location,
    Preprocessing,
    RecipeKey,
    Settings,
    Starter,
)
from trainkit.data.kinds.tables.formats import SUFFIXES
from trainkit.data.kinds.tables.interpreting import table_to_train_on, training_cells, with_words_settled
from trainkit.data.kinds.tables.options import Options
from trainkit.data.kinds.tables.reading import read_table, read_table_like
from trainkit.data.kinds.tables.split_columns import point_out_splits
from trainkit.data.kinds.tables.table import Table, check_preprocessing, describe_column
from trainkit.data.kinds.tables.targets import target_columns
from trainkit.data.kinds.tables.text.starter import lines_for_text, with_text_found
from trainkit.data.kinds.tables.text.table import check_text, holds_text
from trainkit.data.sources import Source
from trainkit.errors import InputError, brief, listing
from trainkit.support.notices import notify
from trainkit.support.registry import register

_COLUMNS_IN_COMMENTS = 40
_TASK_COMMENTS = {
    "plain": "if you change it, give the last layer one output, or one for each class",
    "rich": "if you change it, change the metrics too",
}
_Name = Annotated[str, MinLen(1), "a name"]
_Place = Annotated[int, Ge(0), "a number"]
_Names = Annotated[list[_Name | _Place], MinLen(1), "a list of them"]


@register("data kind")
class TableKind(DataKind):
    """A table's columns are scaled and encoded by its training rows. Its keys are the arguments of `read_table`."""

    name, plural = "table", "tables"
    keys: ClassVar = {
        "target": RecipeKey(
            _Name | _Place | _Names | None,
            None,
            "A table's column to predict, or a list of them. By default `target`, `label` or `class`, or the last.",
        ),
        "drop": RecipeKey(list[Any], [], "A table's columns to leave out."),
        "categorical": RecipeKey(list[Any], [], "A table's columns that hold categories, whatever they look like."),
        "numeric": RecipeKey(
            list[Any], [], "A table's columns that hold numbers, whatever they look like. Words count as missing."
        ),
        "task": TASK_KEY,
        "split": SPLIT_KEY,
        "header": RecipeKey(bool | None, None, "Whether a table has a row of names. If not, its columns are 1, 2, 3."),
        "decimal": RecipeKey(Literal[".", ","] | None, None, "A table's decimal mark, if its numbers do not show it."),
        "encoding": RecipeKey(
            _Name | None, None, "A table's encoding, such as `windows-1251`, if it is not Unicode or Windows-1252."
        ),
        "sheet": RecipeKey(_Name | _Place | None, None, "The name of the sheet to read, if a workbook has several."),
        "features": RecipeKey(
            Literal["plain", "rich"] | None,
            None,
            "`rich` reads a table's dates, scales its numbers robustly, and keeps thousands of categories.",
        ),
        "dayfirst": RecipeKey(bool | None, None, "Whether a table's 01/02/2024 is in February, if no date shows it."),
        "text": RecipeKey(_Name | _Place | None, None, "A table's column of free text. Other inputs are left out."),
        "tokenizer": RecipeKey(
            _Name | None, None, "For `text`: `hf:OWNER/REPO` or a tokenizer.json. By default a vocabulary is fitted."
        ),
        "max_length": RecipeKey(
            _Place | None, None, "Longer texts are cut. By default 1,000 words, or 256 tokens of a `tokenizer`."
        ),
    }

    def recognises(self, location: Location) -> bool:
        return Path(location).suffix.lower() in SUFFIXES and not os.path.isdir(location)

    def open(self, location: Location, settings: Settings) -> Source:
        return read_table(location, **settings)

    def reopen(self, location: Location, preprocessing: Preprocessing, with_targets: bool) -> Source:
        return read_table_like(location, preprocessing, with_targets)

    def check_stored(self, preprocessing: Preprocessing) -> None:
        check_preprocessing(preprocessing)
        if holds_text(preprocessing):
            check_text(preprocessing["text"])

    def report_choices(self, train: Source) -> Settings:
        table = cast(Table, train)
        notify(table.describe())
        return {"target": _target_setting(table.preprocessing), "task": table.preprocessing["task"]}

    def starter(self, train: Location, val: Location | None, settings: Settings) -> Starter:
        is_as_stated = settings["features"] or settings["text"] is not None
        options = Options(**settings if is_as_stated else settings | {"features": "rich"})
        cells = training_cells(Path(train), options)
        options = with_words_settled(cells, options if is_as_stated else with_text_found(cells, options))
        table = table_to_train_on(cells, options)
        if len(table) < 2:
            raise InputError(f"{train} has one row, and a model needs more to learn from")
        found, classes = table.preprocessing, table.classes
        left_out = [f"{brief(name)} is left out: {reason}." for name, reason in found["left_out"].items()]
        for sentence in left_out:
            notify(sentence)
        if settings["target"] is None:
            notify("To predict another column, name it with --target.")
        inputs = [f"  {fitted['name']}: {describe_column(fitted)}" for fitted in found["columns"]]
        if len(inputs) > _COLUMNS_IN_COMMENTS:
            inputs[_COLUMNS_IN_COMMENTS:] = [f"  and {len(inputs) - _COLUMNS_IN_COMMENTS:,} more"]
        lines = [
            Line("target", _target_setting(found)),
            Line("task", found["task"], _TASK_COMMENTS[options.features or "rich"]),
            Line("features", options.features, "rich gives dates, embeddings and robust scaling"),
            Line("drop", options.drop, "columns to leave out"),
            Line("categorical", options.categorical, "columns of numbers that are codes, such as postcodes"),
            Line("numeric", options.numeric, "columns that are numbers, whatever they look like"),
            Line(comment="The inputs, which are scaled and encoded by the training rows:"),
            *(Line(comment=text) for text in (*inputs, *left_out)),
        ]
        if holds_text(found):
            lines[2:] = [*lines_for_text(table, options), *(Line(comment=text) for text in left_out)]
        stated = (key for key in ("sheet", "encoding", "header", "decimal", "dayfirst") if settings[key] is not None)
        lines[:0] = [Line(key, settings[key]) for key in stated]
        what = f"one of {len(classes)} classes: {listing(classes)}" if classes else "a quantity"
        if "columns" in found["target"]:
            what = "labels that may all apply" if classes else "quantities"
        targets = listing(brief(fitted["name"]) for fitted in target_columns(found))
        if val is None and options.split is None:
            lines[:0] = point_out_splits(cells, [*options.drop, *(fitted["name"] for fitted in target_columns(found))])
        rows = f"texts in {brief(options.text)}" if holds_text(found) else "rows"
        return Starter(table, f"{len(table):,} {rows}, to predict {targets}, {what}.", lines)


def _target_setting(preprocessing: Preprocessing) -> str | list[str]:
    names = [fitted["name"] for fitted in target_columns(preprocessing)]
    return names[0] if len(names) == 1 else names
