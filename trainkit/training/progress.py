"""Telling the user how a run is going: a bar on a terminal or in a notebook, plain lines elsewhere."""

import bisect
import contextlib
import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tqdm import tqdm

from trainkit.errors import one_line
from trainkit.support.notebooks import in_notebook
from trainkit.support.notices import print_progress
from trainkit.support.text import format_score
from trainkit.training.notebook_bar import NotebookBar

_SECONDS_BETWEEN_BARS, _SECONDS_BETWEEN_LINES = 0.2, 30.0
_BAR = "{desc} {percentage:3.0f}%|{bar}| {unit}"  # tqdm would put a comma before a postfix
_BESIDE_TEXT = len(" 100%|###| ")


def describe_scores(scores: Mapping[str, Any]) -> str:
    """Return scores as one line, such as "loss 0.4312  accuracy 0.8500"."""
    return one_line("  ".join(f"{name} {format_score(name, value)}" for name, value in scores.items()))


def _terminal_width() -> int:
    """Return the usable width, or 79 if it is unknown. The last column stays free, or the line would wrap."""
    with contextlib.suppress(OSError, ValueError):
        return (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1
    return 79


class Progress:
    """Reports how `epochs` epochs over `samples` samples go. Unless `verbose`, it only times them."""

    def __init__(self, epochs: int, samples: int, batch_size: int, verbose: bool) -> None:
        self._epochs, self._samples, self._batch_size, self._verbose = epochs, samples, batch_size, verbose
        self._bar: tqdm | None = None
        self._notebook = NotebookBar() if verbose and in_notebook() else None
        self._is_on_terminal = self._notebook is None and sys.stderr.isatty()
        self._interval = _SECONDS_BETWEEN_BARS if self._notebook or self._is_on_terminal else _SECONDS_BETWEEN_LINES
        self._drawn: float | None = None  # when the notebook's bar was last drawn

    def begin_epoch(self, epoch: int, position: int, batch_ends: Sequence[int] = ()) -> None:
        """Start the clock and the bar for an epoch, counted from 0, of which `position` samples are already done.

        `batch_ends` says how many are done after each batch, as a DataLoader's may differ in size and in number.
        """
        self._batch_ends = batch_ends or [*range(self._batch_size, self._samples, self._batch_size), self._samples]
        self._samples = self._batch_ends[-1]
        self._epoch, self._first_position = epoch, position
        self._position, self._title = position, f"epoch {epoch + 1}/{self._epochs}"
        self._started = self._shown = self._stepped = time.perf_counter()
        if self._notebook is not None:
            # Epochs may take a millisecond, and a notebook drops the output of a kernel that sends too much.
            if self._drawn is None or self._started - self._drawn >= self._interval:
                self._draw_in_notebook(self._notebook, self._title)
        elif self._verbose and self._is_on_terminal:
            done, total = self._steps(position), self._steps(self._samples)
            look: dict[str, Any] = {"bar_format": _BAR, "unit": "", "ncols": _terminal_width(), "nrows": 24}
            self._bar = tqdm(desc=self._title, initial=done, total=total, leave=False, **look)

    def _steps(self, samples: int) -> int:
        return bisect.bisect_right(self._batch_ends, samples)

    def step(self, position: int, scores: Callable[[], Mapping[str, Any]]) -> None:
        """Note that `position` samples are done. `scores` is called only when it is time to show them."""
        self._position, self._stepped = position, time.perf_counter()
        if not self._verbose or self._stepped - self._shown < self._interval:
            return
        self._shown, count = self._stepped, f"{self._steps(position)}/{self._steps(self._samples)}"
        if self._bar is None:
            line = f"{self._title}  step {count}  {describe_scores(scores())}  {self._pace()}"
            if self._notebook is None:
                print_progress(line)
            else:
                self._draw_in_notebook(self._notebook, line)
            return
        self._bar.n, self._bar.ncols = self._steps(position), _terminal_width()
        self._bar.unit = self._shortened(count, scores(), _terminal_width() - len(self._title) - _BESIDE_TEXT)
        self._bar.refresh()

    def _draw_in_notebook(self, bar: NotebookBar, status: str) -> None:
        self._drawn = time.perf_counter()
        bar.draw((self._epoch + self._position / self._samples) / self._epochs, status)

    def _shortened(self, count: str, scores: Mapping[str, Any], room: int) -> str:
        """Fit the text beside the bar into `room` columns, by dropping the step count and then the last scores."""
        parts = [count, *(describe_scores({name: value}) for name, value in scores.items()), self._pace()]
        if len("  ".join(parts)) > room:
            del parts[0]
        while len(parts) > 2 and len("  ".join(parts)) > room:
            del parts[-2]
        return "  ".join(parts)

    @property
    def samples_per_second(self) -> float:
        """The speed of this epoch's training steps, which leaves out validation."""
        return (self._position - self._first_position) / max(self._stepped - self._started, 1e-9)

    @property
    def seconds(self) -> float:
        """The time since the epoch began, or was resumed."""
        return time.perf_counter() - self._started

    def _pace(self) -> str:
        speed, left = self.samples_per_second, (self._epochs - self._epoch) * self._samples - self._position
        return f"{speed:,.0f} samples/s" + (f"  {tqdm.format_interval(left / speed)} left" if left and speed else "")

    def end_epoch(self, row: Mapping[str, Any]) -> None:
        """Show a line with the epoch's scores. On a terminal, it takes the bar's place."""
        scores = {name: value for name, value in row.items() if name not in ("epoch", "step")}
        line = f"{self._title}  {describe_scores(scores)}"
        if self._notebook is None:
            self.close()
            self.say(f"{line}  {self._pace()}")
        else:
            self._notebook.add_epoch(f"{line}  {self.samples_per_second:,.0f} samples/s")

    def close(self) -> None:
        """Remove a terminal's bar. A notebook's stays, and shows where the run ended."""
        if self._notebook is not None and self._drawn is not None:
            self._draw_in_notebook(self._notebook, self._title)
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def say(self, message: str) -> None:
        """Show a message, if the run is verbose."""
        if self._verbose:
            print_progress(message)
