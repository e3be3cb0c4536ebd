"""Stopping at the end of a step when a signal asks for it."""

import signal
import threading
from typing import Any

_NAMES = "SIGINT", "SIGTERM", "SIGUSR1"


class StopRequested(Exception):
    """Leaves validation, which a resume repeats."""


class StopSignals:
    """Inside the block, a signal only sets `received`. A second Ctrl-C does not wait."""

    def __init__(self) -> None:
        self.received = 0
        self._outer: dict[int, Any] = {}

    def __enter__(self) -> "StopSignals":
        if threading.current_thread() is threading.main_thread():
            for number in (getattr(signal, name) for name in _NAMES if hasattr(signal, name)):
                self._outer[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *error: object) -> None:
        for number, handler in self._outer.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def _note(self, number: int, frame: object) -> None:
        if number == self.received == signal.SIGINT:
            raise KeyboardInterrupt
        self.received = self.received or number

    def pass_on(self) -> None:
        """End the program as the signal would have."""
        if self.received:
            raise KeyboardInterrupt if self.received == signal.SIGINT else SystemExit(128 + self.received)
