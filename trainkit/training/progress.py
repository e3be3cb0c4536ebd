"""Telling the user how a run is going: a bar on a terminal, plain lines elsewhere."""

import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

from tqdm import tqdm

from trainkit.errors import notify

_SECONDS_BETWEEN_BARS, _SECONDS_BETWEEN_LINES = 0.2, 30.0
_BAR = "{desc} {percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt}{postfix}"


def describe_scores(scores: Mapping[str, Any]) -> str:
    return "  ".join(f"{name} {_number(name, value)}" for name, value in scores.items())


def _number(name: str, value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:.4f}" if 0.01 <= abs(value) < 1000 and "scale" not in name and name != "lr" else f"{value:.5g}"


class Progress:
    def __init__(self, epochs: int, samples: int, batch_size: int, verbose: bool) -> None:
        self._epochs, self._samples, self._batch_size, self._verbose = epochs, samples, batch_size, verbose
        self._bar: tqdm | None = None
        self._pause = _SECONDS_BETWEEN_BARS if sys.stderr.isatty() else _SECONDS_BETWEEN_LINES

    def begin_epoch(self, epoch: int, position: int) -> None:
        self._epoch, self._first_position = epoch, position
        self._position, self._title = position, f"epoch {epoch + 1}/{self._epochs}"
        self._started = self._shown = self._stepped = time.monotonic()
        if self._verbose and sys.stderr.isatty():
            done, total = self._steps(position), self._steps(self._samples)
            self._bar = tqdm(
                desc=self._title, initial=done, total=total, leave=False, bar_format=_BAR, dynamic_ncols=True
            )

    def _steps(self, samples: int) -> int:
        return -(-samples // self._batch_size)

    def step(self, position: int, scores: Callable[[], Mapping[str, Any]]) -> None:
        self._position, self._stepped = position, time.monotonic()
        if not self._verbose or self._stepped - self._shown < self._pause:
            return
        self._shown, text = self._stepped, f"{describe_scores(scores())}  {self._pace()}"
        if self._bar is None:
            notify(f"{self._title}  step {self._steps(position)}/{self._steps(self._samples)}  {text}")
        else:
            self._bar.n = self._steps(position)
            self._bar.set_postfix_str(text)

    @property
    def samples_per_second(self) -> float:
        return (self._position - self._first_position) / max(self._stepped - self._started, 1e-9)

    @property
    def seconds(self) -> float:
        """Since the epoch began, or was resumed."""
        return time.monotonic() - self._started

    def _pace(self) -> str:
        speed, left = self.samples_per_second, (self._epochs - self._epoch) * self._samples - self._position
        return f"{speed:,.0f} samples/s" + (f"  {tqdm.format_interval(left / speed)} left" if left and speed else "")

    def end_epoch(self, row: Mapping[str, Any]) -> None:
        self.close()
        scores = {name: value for name, value in row.items() if name not in ("epoch", "step")}
        self.say(f"{self._title}  {describe_scores(scores)}  {self._pace()}")

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def say(self, message: str) -> None:
        if self._verbose:
            notify(message)
