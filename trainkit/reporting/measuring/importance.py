"""A column's importance is how much worse the model does once that column's values are shuffled among the rows."""

import copy
import dataclasses
import itertools
from typing import NamedTuple

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.core.random import Generator
from trainkit.data.kinds.tables.table import Table, parts_of
from trainkit.data.kinds.tables.text.table import TextTable
from trainkit.data.loader import Loader
from trainkit.data.sources import Arrays
from trainkit.errors import InputError
from trainkit.evaluation import passes
from trainkit.reporting.measuring.findings import QuantityFindings
from trainkit.reporting.measuring.scoring import Part, Scored
from trainkit.tasks.metrics import METRICS

MOST_COLUMNS = 1000
_FEWEST_ROWS, _MOST_ROWS, _MOST_SHUFFLES = 200, 5000, 5
_ROWS_IN_ALL_PASSES = 200_000
_MOST_VALUES = 20_000_000
_BATCH_SIZE = 512


class Importance(NamedTuple):
    """`rises[column, shuffle]` is how much `score`, an error, rose on so many `rows`."""

    columns: list[str]
    rises: NDArray
    score: str
    rows: int


def _input_columns(loader: Loader) -> dict[str, slice]:
    """Return the inputs that each column of a table or of a flat array becomes. Other data has no columns."""
    source = loader.source
    if isinstance(source, TextTable):
        return {}
    if isinstance(source, Table):
        columns = source.preprocessing["columns"]
        edges = itertools.accumulate((sum(part.width for part in parts_of(fitted)) for fitted in columns), initial=0)
        return {fitted["name"]: slice(*ends) for fitted, ends in zip(columns, itertools.pairwise(edges), strict=True)}
    inputs = loader.probe().inputs
    if inputs.ndim != 2 or not inputs.is_floating_point():
        return {}
    return {f"x[:, {place}]": slice(place, place + 1) for place in range(inputs.shape[1])}


def permutation_importance(scored: Scored) -> Importance | None:
    """Shuffle each column in turn, in a sample of the rows. Return None for data that has no columns.

    Each fold's model gets its own rows, and counts by their number. An InputError says why it cannot be done.
    """
    if not (columns := _input_columns(scored.loader)):
        return None
    if len(columns) > MOST_COLUMNS:
        raise InputError(f"the data has {len(columns):,} columns, and a report shuffles at most {MOST_COLUMNS:,}")
    width, samples = max(inputs.stop for inputs in columns.values()), len(scored.source)
    count = int(np.clip(_ROWS_IN_ALL_PASSES // (len(columns) * _MOST_SHUFFLES), _FEWEST_ROWS, _MOST_ROWS))
    count = min(count, samples, _MOST_VALUES // width)
    shuffles = int(np.clip(_ROWS_IN_ALL_PASSES // (len(columns) * count), 1, _MOST_SHUFFLES))
    counts, score = [count * len(part.loader.source) // samples for part in scored.parts], _score_to_watch(scored)
    rises = [_rises(part, rows, shuffles, score) for part, rows in zip(scored.parts, counts, strict=True)]
    name = "error rate" if score == "accuracy" else score
    return Importance(list(columns), np.average(rises, 0, counts), name, sum(counts))


def _rises(part: Part, count: int, shuffles: int, score: str) -> NDArray:
    """Return how much one model's error rises on `count` of its rows, for each column and shuffle."""
    if count < 2:
        raise InputError("shuffling needs two rows or more for each model")
    columns, seed = _input_columns(part.loader), part.trained.seed
    batch = part.loader.load(np.sort(Generator(seed, "report", "rows").permutation(len(part.loader.source))[:count]))
    if batch.targets is None:
        raise InputError("shuffling needs targets other than the inputs themselves")
    x, *others = (np.array(column.numpy()) for column in batch.columns())
    objective = copy.copy(part.trained.objective)
    metrics = [] if score == "loss" else [METRICS[score]]
    objective.heads = [dataclasses.replace(objective.heads[0], metrics=metrics)]

    def measured() -> float:
        found = passes.validate(objective, Loader(Arrays(x, *others), (), seed), _BATCH_SIZE)[score]
        return 1 - found if score == "accuracy" else found

    orders = [Generator(seed, "report", "shuffle", turn).permutation(count) for turn in range(shuffles)]
    unshuffled, rises = measured(), np.zeros((len(columns), shuffles))
    for place, inputs in enumerate(columns.values()):
        original = x[:, inputs].copy()
        for turn, order in enumerate(orders):
            x[:, inputs] = original[order]
            rises[place, turn] = measured() - unshuffled
        x[:, inputs] = original
    return rises


def _score_to_watch(scored: Scored) -> str:
    """Choose the loss, which feels what accuracy misses. One quantity's error is easier to read in its own units."""
    findings, has_loss = scored.findings, "loss" in scored.assessment.scores
    if isinstance(findings, QuantityFindings):
        return "loss" if has_loss and findings.output_shape not in ((), (1,)) else "mae"
    return "loss" if has_loss else "accuracy"
