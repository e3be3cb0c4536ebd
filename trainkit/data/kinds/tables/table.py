"""A `Table` is a data set whose columns are scaled and encoded by its training rows. See docs/tables.md."""

from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from trainkit.core import fingerprints
from trainkit.core.dtypes import NDArray, float32
from trainkit.data.kinds.tables import columns
from trainkit.data.kinds.tables.columns import Fitted, Values
from trainkit.data.kinds.tables.rich import encoding
from trainkit.data.kinds.tables.targets import encoded_targets, fit_targets, target_columns
from trainkit.data.sources import Column, Position, Source
from trainkit.data.sources.base import refuse_non_finite
from trainkit.errors import as_given, one_line
from trainkit.support.notices import notify

_WIDEST = 10_000_000


class Table(Source):
    """This data set is some `rows` of a file's parsed columns. docs/checkpoints.md describes `preprocessing`."""

    preprocessing: dict[str, Any]
    # A whole training file has this, to read the file again with the choices in a stored run's preprocessing.
    read_as: Callable[[dict[str, Any]], "Table | None"] | None = None
    read_cells: Callable[[], Any] | None = None  # and this, to read its cells again
    # A later file has these: its columns as written, where they spell yes and no in another way than training did.
    unmatched_truths: Mapping[str, Values] = MappingProxyType({})

    def __init__(
        self, name: str, parsed: Mapping[str, Values], lines: NDArray, rows: NDArray, preprocessing: dict[str, Any]
    ) -> None:
        self.name, self.preprocessing, self._parsed, self._rows = name, preprocessing, parsed, rows
        self._all_lines, self.lines = lines, lines[rows]
        target = preprocessing["target"]
        self.classes = target.get("classes")
        self.labels_are_names = self.classes is not None and "columns" not in target
        self._inputs = [part for fitted in preprocessing["columns"] for part in self._encoded(fitted)]
        self._widths = [part.width for fitted in preprocessing["columns"] for part in parts_of(fitted)]
        if target_columns(preprocessing)[0]["name"] in parsed:
            self.targets = encoded_targets(target, parsed, rows)

    @classmethod
    def fitted(
        cls, name: str, parsed: Mapping[str, Any], lines: NDArray, rows: NDArray, facts: dict[str, Any]
    ) -> "Table":
        """Make a table with statistics of `rows` alone. `facts` is the rest of `preprocessing`, with the target."""
        targets = [fitted["name"] for fitted in target_columns(facts)]
        fit_column = encoding.fit_column if facts.get("features") == "rich" else columns.fit_column
        inputs = [fit_column(key, values, rows) for key, values in parsed.items() if key not in targets]
        output = fit_targets(targets, parsed, rows, facts["task"])
        return cls(name, parsed, lines, rows, facts | {"columns": inputs, "target": output})

    def following(self, stored: dict[str, Any] | None) -> "Table":
        """Return this table with the columns and classes of a stored run, if they are not those that were inferred."""
        if self.read_as is None or not stored or stored["kind"] != "table":
            return self
        if _choices(stored) == _choices(self.preprocessing):
            return self
        table = self.read_as(stored)
        if table is None or _choices(table.preprocessing) != _choices(stored):
            return self  # the data or its settings have changed, which the resume reports
        notify(f"{self.name} is read with the columns and classes that the run began with. A new run would differ.")
        return table

    def without_matched_truths(self) -> "Table":
        """Return this table as the first release read it, for which 1 was not the category True."""
        parsed = {**self._parsed, **self.unmatched_truths}
        return type(self)(self.name, parsed, self._all_lines, self._rows, self.preprocessing)

    def _encoded(self, fitted: Fitted) -> list[NDArray]:
        """Return each part of a column as one value a row. Categories are spread out by the batch, to save memory."""
        column: Any = self._parsed[fitted["name"]]
        if _is_rich(fitted):
            return encoding.encoded(fitted, column, self._rows)
        if "mean" in fitted:
            return [columns.standardized(column.values[self._rows], fitted)]
        return [columns.places_in(fitted["categories"], column)[self._rows]]

    def parts(self, kept: NDArray, held: NDArray) -> tuple[Source, Source]:
        train = self.fitted(self.name, self._parsed, self._all_lines, self._rows[kept], self.preprocessing)
        if train.classes != self.classes:  # a fold may hold out all of a rare class, and still needs its output
            with_all_classes = train.preprocessing | {"target": self.preprocessing["target"]}
            train = type(self)(self.name, self._parsed, self._all_lines, self._rows[kept], with_all_classes)
        return train, type(self)(self.name, self._parsed, self._all_lines, self._rows[held], train.preprocessing)

    def _subset(self, indices: NDArray) -> "Table":
        return type(self)(self.name, self._parsed, self._all_lines, self._rows[indices], self.preprocessing)

    def sample_names(self) -> Iterator[str]:
        return (f"{as_given(self.name)}:{line}" for line in self.lines.tolist())

    def __len__(self) -> int:
        return len(self._rows)

    def fetch(self, indices: NDArray, position: Position) -> list[Column]:
        x, first = np.zeros((len(indices), sum(self._widths)), float32), 0
        for column, width in zip(self._inputs, self._widths, strict=True):
            values = column[indices]
            if values.dtype == float32:
                gaps = np.isnan(values)
                x[:, first] = np.where(gaps, 0, values)
                x[:, first + 1 : first + width] = gaps[:, None]
            else:
                known = np.flatnonzero(values >= 0)
                x[known, first + values[known]] = 1
            first += width
        refuse_non_finite(x, indices, (0,), self.name)
        return [x] if self.targets is None else [x, self.targets[indices]]

    def fingerprint(self) -> str:
        arrays = self._inputs if self.targets is None else [*self._inputs, self.targets]
        return fingerprints.fingerprint({str(place): array for place, array in enumerate(arrays)})

    def describe(self) -> str:
        """Return what was inferred, as text with a line for each column."""
        left_out = self.preprocessing["left_out"]
        form, shown = self._about_inputs()
        shown |= {name: f"left out: {reason}" for name, reason in left_out.items()}
        for fitted in target_columns(self.preprocessing):
            about = fitted | {"categories": self.classes} if "classes" in fitted else fitted
            values = "yes or no" if self.preprocessing["task"] == "multilabel" else columns.describe_column(about)
            shown[fitted["name"]] = f"the target, for {self.preprocessing['task']}: {values}"
        width = min(max(map(len, shown)), 30)
        lines = [one_line(f"  {name:<{width}}  {text}") for name, text in shown.items()]
        return "\n".join([f"{self.name}: {len(self):,} rows to train on, as {form}", *lines])

    def _about_inputs(self) -> tuple[str, dict[str, str]]:
        """Return what the model gets, in a few words, and a line on each column that it comes from."""
        shown = {fitted["name"]: describe_column(fitted) for fitted in self.preprocessing["columns"]}
        return f"{sum(self._widths)} inputs", shown


def _is_rich(fitted: Fitted) -> bool:
    return "knots" in fitted or "width" in fitted


def parts_of(fitted: Fitted) -> list[encoding.Part]:
    """Return the inputs that a column becomes, in their order."""
    if _is_rich(fitted):
        return encoding.parts_of(fitted)
    return [encoding.Part("category" if "categories" in fitted else "standardised", columns.width_of(fitted))]


def describe_column(fitted: Fitted) -> str:
    """Return a line for the user on what an input column holds."""
    return encoding.describe_column(fitted) if _is_rich(fitted) else columns.describe_column(fitted)


class InputLayout(NamedTuple):
    """This tells a model which of a table's inputs are worth embedding."""

    width: int
    ranks: list[int]  # the places of those that run from -1 to 1
    many_categories: dict[int, int]  # the first place and the number of inputs of each column that has many


def input_layout(preprocessing: dict[str, Any]) -> InputLayout:
    """Return the layout of the inputs that a table with this preprocessing gives."""
    place, ranks, many_categories = 0, [], {}
    for fitted in preprocessing["columns"]:
        for part in parts_of(fitted):
            if part.role.endswith("rank"):
                ranks.append(place)
            elif encoding.is_many(fitted):
                many_categories[place] = part.width
            place += part.width
    return InputLayout(place, ranks, many_categories)


def output_count(preprocessing: dict[str, Any]) -> int:
    """Return how many outputs a model needs: one for each class, label or quantity."""
    return len(preprocessing["target"].get("classes") or target_columns(preprocessing))


def _choices(preprocessing: dict[str, Any]) -> list[Any]:
    """Return what was decided about a table's columns, which does not depend on the rows that were set aside."""
    names = [(fitted["name"], "mean" in fitted) for fitted in (*preprocessing["columns"], preprocessing["target"])]
    return [names, preprocessing.get("keeps_na"), preprocessing.get("merged_spellings")]


def check_preprocessing(preprocessing: dict[str, Any]) -> None:
    """Raise a LookupError, TypeError or ValueError unless this is what a `Table` stores."""
    texts = [
        preprocessing["separator"],
        preprocessing["decimal"],
        *(preprocessing.get(key, "") for key in ("encoding", "sheet")),
    ]
    texts += [
        name for key in ("left_out", "numeric", "keeps_na", "merged_spellings") for name in preprocessing.get(key, ())
    ]
    if not isinstance(width := preprocessing.get("width", 0), int) or width > _WIDEST:
        raise ValueError("the number of columns is out of range")
    target, scaled = preprocessing["target"], list(preprocessing["columns"])
    if preprocessing.get("task") == "multilabel":
        texts += [*target["classes"], *(fitted["name"] for fitted in target["columns"])]
    else:
        scaled += target_columns(preprocessing)
        for key in ("mean", "std") if "columns" in target else ():
            if target[key] != [fitted[key] for fitted in target["columns"]]:
                raise ValueError("the targets' statistics disagree")
    for fitted in scaled:
        texts += [fitted["name"], *fitted.get("categories", fitted.get("classes", ()))]
        if _is_rich(fitted):
            encoding.check_column(fitted)
        if fitted.keys().isdisjoint(("categories", "classes", "dayfirst")):
            texts.append(fitted["unit"])
            if not (np.isfinite([fitted["mean"], fitted["std"]]).all() and fitted["has_gaps"] in (0, 1)):
                raise ValueError("a column's statistics are out of range")
    if not all(isinstance(text, str) for text in texts):
        raise TypeError("a name is not text")
