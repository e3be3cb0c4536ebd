"""This module tells the user things, through the logger named "trainkit".

Notices appear on standard error with no setup, since many of them explain a result. To see the warnings alone:

    logging.getLogger("trainkit").setLevel(logging.WARNING)
"""

import contextlib
import logging
import sys
from collections.abc import Iterator

from trainkit.errors import as_given, lines, one_line
from trainkit.support.notebooks import in_notebook

_logger = logging.getLogger("trainkit")
_is_silent = False  # not the logger's own `disabled`, which logging.config resets


class _StandardError(logging.Handler):
    """This handler prints each notice, unless the program's own logging already shows it on the terminal."""

    def emit(self, record: logging.LogRecord) -> None:
        handlers = [*_logger.handlers, *logging.root.handlers] if _logger.propagate else _logger.handlers
        streams = [getattr(handler, "stream", None) for handler in handlers if handler.level <= record.levelno]
        if sys.stderr not in streams and sys.stdout not in streams:
            prefix = "Warning: " if record.levelno == logging.WARNING else ""
            print(prefix + record.getMessage(), file=sys.stderr, flush=True)


_logger.addHandler(_StandardError())
_logger.addFilter(lambda record: not _is_silent)
_logger.setLevel(_logger.level or logging.INFO)


def notify(message: str) -> None:
    """Report what trainkit is doing, or a choice that it made for the user."""
    _logger.info(lines(as_given(message)), stacklevel=2)


def warn(message: str) -> None:
    """Report something that probably makes the result worse than the user expects."""
    _logger.warning(lines(as_given(message)), stacklevel=2)


def print_progress(line: str) -> None:
    """Print a line that `verbose=True` asked for. Like the progress bar, it does not depend on logging's settings."""
    if not _is_silent:
        stream = sys.stdout if in_notebook() else sys.stderr  # a notebook paints standard error red
        print(one_line(line), file=stream, flush=True)


@contextlib.contextmanager
def without_repeats() -> Iterator[None]:
    """Give each notice only once in this block, in which several runs or models read the same data."""
    given: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        was_given = record.getMessage() in given
        given.add(record.getMessage())
        return not was_given

    _logger.addFilter(is_new)
    try:
        yield
    finally:
        _logger.removeFilter(is_new)


def shows_bars() -> bool:
    """Return whether a progress bar belongs on standard error: it is a terminal, and this process may speak."""
    return not _is_silent and sys.stderr is not None and sys.stderr.isatty()


def silence(silent: bool) -> None:
    """Turn all notices and progress lines off or on again. Every rank but the first turns them off."""
    global _is_silent
    _is_silent = silent
