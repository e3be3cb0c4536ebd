"""`History`, the scores of a run by epoch, as `fit` returns them."""

import itertools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

import yaml

from trainkit.errors import InputError, OtherSpelling
from trainkit.history import plots
from trainkit.run.state import RunState
from trainkit.support.extras import import_extra
from trainkit.support.text import format_score, html_table

_MOST_ROWS_SHOWN, _ROWS_AT_EACH_END = 30, 10


class History(dict[str, list[Any]]):
    """A dict with a list for each score, which has one value an epoch. A notebook shows it as a table."""

    _best: Mapping[str, Any] | None = None  # as in RunState

    @classmethod
    def _of(cls, state: RunState) -> "History":
        history = cls(state.history())
        history._best = state.best
        return history

    @property
    def history(self) -> NoReturn:
        """This is where Keras keeps the scores, so it raises an error that says where ours are."""
        raise OtherSpelling("the history is itself the dict of scores; write history['loss']")

    def plot(self, path: str | os.PathLike[str] | None = None) -> Any:
        """Draw a panel of curves for each score, and return the matplotlib figure.

        With a `path` that ends in .png, .svg, .pdf or .jpg, the picture is written there. A notebook shows it under
        the cell. Elsewhere it opens in a window, unless there is a `path`.
        """
        if not (rows := self._rows()):
            raise InputError("no epoch has finished, so the history has no curves yet")
        state = RunState(rows=rows, best=dict(self._best) if self._best else None)
        return plots.plot_history(state, None if path is None else Path(path))

    def to_pandas(self) -> Any:
        """Return a pandas DataFrame with a row for each epoch, and a column for each of this dict's keys."""
        return import_extra("pandas", "history.to_pandas()").DataFrame(dict(self))

    def _rows(self) -> list[dict[str, Any]]:
        return [dict(zip(self, values, strict=True)) for values in itertools.zip_longest(*self.values())]

    def _repr_html_(self) -> str | None:
        """Return the table that a notebook shows. A long run's has only its first and last epochs."""
        rows = [
            ["" if value is None else format_score(str(name), value) for name, value in row.items()]
            for row in self._rows()
        ]
        if len(rows) > _MOST_ROWS_SHOWN:
            rows[_ROWS_AT_EACH_END:-_ROWS_AT_EACH_END] = [["…"] * len(self)]
        return html_table(list(self), rows, left=0) if rows else None


# PyYAML goes by a value's exact type, and would refuse to write this dict.
for _dumper in yaml.SafeDumper, yaml.Dumper:
    yaml.add_representer(History, yaml.SafeDumper.represent_dict, _dumper)
