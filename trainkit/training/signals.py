"""Turning Ctrl-C and other signals into a request to pause at the end of the step."""

import signal
import threading
import time
from typing import Any

_NAMES = "SIGINT", "SIGTERM", "SIGUSR1", "SIGBREAK"  # the last is Ctrl-Break on Windows
_ECHO_SECONDS = 0.1  # a launcher may pass on a Ctrl-C that the terminal has sent to both


class StopSignals:
    """Inside this block, a signal only sets `received` to its number. A second Ctrl-C interrupts at once."""

    def __init__(self) -> None:
        self.received, self._received_at = 0, 0.0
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
        if not self.received:
            self.received, self._received_at = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self._received_at > _ECHO_SECONDS:
            raise KeyboardInterrupt

    def pass_on(self) -> None:
        """If a signal came, end the program as that signal would have."""
        if self.received:
            raise KeyboardInterrupt if self.received == signal.SIGINT else SystemExit(128 + self.received)
