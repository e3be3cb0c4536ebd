"""Telling the user how a run is going: a bar on a terminal, plain lines elsewhere."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

from tqdm import tqdm

from trainkit.support.notices import print_progress

_SECONDS_BETWEEN_BARS, _SECONDS_BETWEEN_LINES = 0.2, 30.0
_BAR = "{desc} {percentage:3.0f}%|{bar}| {unit}"  # tqdm would put a comma before a postfix
_BESIDE_TEXT = len(" 100%|###| ")


def describe_scores(scores: Mapping[str, Any]) -> str:
    """Return scores as one line, such as "loss 0.4312  accuracy 0.8500"."""
    return "  ".join(f"{name} {_format_score(name, value)}" for name, value in scores.items())


def _format_score(name: str, value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    is_ordinary = 0.01 <= abs(value) < 1000 and "scale" not in name and name != "lr"
    return f"{value:.4f}" if is_ordinary else f"{value:.5g}"


def _terminal_width() -> int:
    """Return the usable width, or 79 if it is unknown. The last column stays free, or the line would wrap."""
    with contextlib.suppress(OSError, ValueError):
        return (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1
    return 79


class Progress:
    """Reports on stderr how `epochs` epochs over `samples` samples go. Unless `verbose`, it only times them."""

    def __init__(self, epochs: int, samples: int, batch_size: int, verbose: bool) -> None:
        self._epochs, self._samples, self._batch_size, self._verbose = epochs, samples, batch_size, verbose
        self._bar: tqdm | None = None
        self._interval = _SECONDS_BETWEEN_BARS if sys.stderr.isatty() else _SECONDS_BETWEEN_LINES

    def begin_epoch(self, epoch: int, position: int) -> None:
        """Start the clock and the bar for an epoch, counted from 0, of which `position` samples are already done."""
        self._epoch, self._first_position = epoch, position
        self._position, self._title = position, f"epoch {epoch + 1}/{self._epochs}"
        self._started = self._shown = self._stepped = time.monotonic()
        if self._verbose and sys.stderr.isatty():
            done, total = self._steps(position), self._steps(self._samples)
            look: dict[str, Any] = {"bar_format": _BAR, "unit": "", "ncols": _terminal_width(), "nrows": 24}
            self._bar = tqdm(desc=self._title, initial=done, total=total, leave=False, **look)

    def _steps(self, samples: int) -> int:
        return -(-samples // self._batch_size)

    def step(self, position: int, scores: Callable[[], Mapping[str, Any]]) -> None:
        """Note that `position` samples are done. `scores` is called only when it is time to show them."""
        self._position, self._stepped = position, time.monotonic()
        if not self._verbose or self._stepped - self._shown < self._interval:
            return
        self._shown, count = self._stepped, f"{self._steps(position)}/{self._steps(self._samples)}"
        if self._bar is None:
            print_progress(f"{self._title}  step {count}  {describe_scores(scores())}  {self._pace()}")
            return
        self._bar.n, self._bar.ncols = self._steps(position), _terminal_width()
        self._bar.unit = self._shortened(count, scores(), _terminal_width() - len(self._title) - _BESIDE_TEXT)
        self._bar.refresh()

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
        return time.monotonic() - self._started

    def _pace(self) -> str:
        speed, left = self.samples_per_second, (self._epochs - self._epoch) * self._samples - self._position
        return f"{speed:,.0f} samples/s" + (f"  {tqdm.format_interval(left / speed)} left" if left and speed else "")

    def end_epoch(self, row: Mapping[str, Any]) -> None:
        """Replace the bar by a line with the epoch's scores."""
        self.close()
        scores = {name: value for name, value in row.items() if name not in ("epoch", "step")}
        self.say(f"{self._title}  {describe_scores(scores)}  {self._pace()}")

    def close(self) -> None:
        """Remove the bar, if there is one."""
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def say(self, message: str) -> None:
        """Show a message, if the run is verbose."""
        if self._verbose:
            print_progress(message)
