"""This module writes predictions as the CSV table of `trainkit predict`."""

import csv
import functools
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TextIO

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.data.sources import Source
from trainkit.errors import InputError, brief
from trainkit.inference.results import Prediction, Predictions, column_prefix
from trainkit.support.nested import leaves_by_path
from trainkit.support.notices import notify
from trainkit.support.text import spreadsheet_text

_MOST_VALUES_IN_A_CELL = 64


def kept_columns(sources: Sequence[Source], names: Iterable[str]) -> dict[str, NDArray]:
    """Return these columns of the tables, as they are written there, with a text for each sample."""
    names = list(names)
    for source in sources if names else ():
        if source.cells is None:
            raise InputError(f"--keep copies a table's column, and {source.name} is not a table")
        source.cells.refuse_unknown(dict.fromkeys(names, "which --keep names"))
    return {name: np.concatenate([source.cells[name] for source in sources]) for name in names}


def probability_columns(predictions: Predictions) -> dict[str, NDArray]:
    """Return a column for each class, and refuse a model that has none."""
    if not (columns := predictions._probability_columns()):
        raise InputError("--probabilities is for a model that gives each sample a class or labels; leave it out")
    return columns


def oversized_label(predictions: Predictions) -> NDArray | None:
    """Return a sample's answer if it is too much for a cell of a table, as a mask is."""
    labels = () if predictions._quantities else by_output(predictions[0].label, predictions.outputs)
    return next((item for item in labels if isinstance(item, np.ndarray) and item.size > _MOST_VALUES_IN_A_CELL), None)


def write_csv(
    predictions: Predictions, file: TextIO, kept: Mapping[str, NDArray], probabilities: Mapping[str, NDArray]
) -> None:
    """Write a row for each sample: its name, the kept columns, the answers and the probabilities."""
    prefixes = map(column_prefix, leaves_by_path(predictions.outputs))
    answers = predictions._quantities or [prefix + name for prefix in prefixes for name in ("label", "confidence")]
    header = ["input", *_apart_from(kept, {"input", *answers, *probabilities}), *answers, *probabilities]
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(spreadsheet_text, header))
    for place, row in enumerate(predictions):
        texts = (spreadsheet_text(text) for text in (row.input, *(column[place] for column in kept.values())))
        shares = (f"{column[place]:.6g}" for column in probabilities.values())
        writer.writerow([*texts, *_answer_cells(row, predictions), *shares])


def _apart_from(names: Iterable[str], taken: set[str]) -> list[str]:
    """Return the headings of the kept columns. One that the results have too, as is usual for `label`, is changed."""
    headings = []
    for name in names:
        heading = name
        while heading in taken:
            heading = f"kept_{heading}"
        if heading != name:
            notify(f"The results have a column {brief(name)} of their own, so the kept one is {brief(heading)}.")
        headings.append(heading)
        taken = taken | {heading}
    return headings


def _answer_cells(row: Prediction, predictions: Predictions) -> list[str]:
    if predictions._quantities:
        return [f"{value:.9g}" for value in row.label]
    cells = []
    labels, confidences = (by_output(values, predictions.outputs) for values in (row.label, row.confidence))
    for label, confidence in zip(labels, confidences, strict=True):
        cells.append(f"{label:.9g}" if isinstance(label, float) else spreadsheet_text(_as_text(label)))
        cells.append("" if confidence is None else f"{confidence:.6f}")
    return cells


def by_output(values: Any, outputs: Any) -> list[Any]:
    """Return a sample's value for each of the model's outputs."""
    return [functools.reduce(operator.getitem, path, values) for path in leaves_by_path(outputs)]


def _as_text(label: Any) -> str:
    if isinstance(label, str | int):
        return str(label)
    return " ".join(map(str, getattr(label, "flat", label)))
