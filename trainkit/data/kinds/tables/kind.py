"""`TableKind` opens CSV and TSV files, and describes their columns for `trainkit init`."""

import os
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, cast

from annotated_types import MinLen

from trainkit.data.kinds.base import DataKind, Line, Location, Preprocessing, RecipeKey, Settings, Starter
from trainkit.data.kinds.tables.cells import SUFFIXES
from trainkit.data.kinds.tables.columns import describe_column
from trainkit.data.kinds.tables.reading import read_table, read_table_like
from trainkit.data.kinds.tables.table import Table, check_preprocessing
from trainkit.data.sources import Source
from trainkit.errors import InputError, brief, listing
from trainkit.support.notices import notify
from trainkit.support.registry import register

_COLUMNS_IN_COMMENTS = 40
_Name = Annotated[str, MinLen(1), "a name"]


@register("data kind")
class TableKind(DataKind):
    """A table's columns are scaled and encoded by its training rows. Its keys are the arguments of `read_table`."""

    name, plural = "table", "tables"
    keys: ClassVar = {
        "target": RecipeKey(
            _Name | None, None, "A table's column to predict: `target`, `label` or `class`, or else the last."
        ),
        "drop": RecipeKey(list[Any], [], "A table's columns to leave out."),
        "categorical": RecipeKey(list[Any], [], "A table's columns that hold categories, whatever they look like."),
        "task": RecipeKey(
            Literal["classification", "regression"] | None, None, "For a table; inferred from its target."
        ),
        "decimal": RecipeKey(Literal[".", ","] | None, None, "A table's decimal mark, if its numbers do not show it."),
        "encoding": RecipeKey(
            _Name | None, None, "A table's encoding, such as `windows-1251`, if it is not Unicode or Windows-1252."
        ),
    }

    def recognises(self, location: Location) -> bool:
        return Path(location).suffix.lower() in SUFFIXES and not os.path.isdir(location)

    def open(self, location: Location, settings: Settings) -> Table:
        # YAML reads a name such as 2024 as a number.
        names: Settings = {key: list(map(str, settings[key])) for key in ("drop", "categorical")}
        return read_table(location, **settings | names)

    def reopen(self, location: Location, preprocessing: Preprocessing, with_targets: bool) -> Source:
        return read_table_like(location, preprocessing, with_targets)

    def check_stored(self, preprocessing: Preprocessing) -> None:
        check_preprocessing(preprocessing)

    def report_choices(self, train: Source) -> Settings:
        table = cast(Table, train)
        notify(table.describe())
        return {"target": table.preprocessing["target"]["name"], "task": table.preprocessing["task"]}

    def starter(self, train: Location, val: Location | None, settings: Settings) -> Starter:
        table = self.open(train, settings)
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
            Line("target", found["target"]["name"]),
            Line("task", found["task"], "if you change it, give the last layer one output, or one for each class"),
            Line("drop", [], "columns to leave out"),
            Line("categorical", [], "columns of numbers that are codes, such as postcodes"),
            Line(comment="The inputs, which are scaled and encoded by the training rows:"),
            *(Line(comment=text) for text in (*inputs, *left_out)),
        ]
        if settings["encoding"]:
            lines.insert(0, Line("encoding", settings["encoding"]))
        what = f"one of {len(classes)} classes: {listing(classes)}" if classes else "a quantity"
        return Starter(table, f"{len(table):,} rows, to predict {brief(found['target']['name'])}, {what}.", lines)
