"""Telling the user things, through the logger named "trainkit".

Notices appear on standard error with no setup, since many of them explain a result. To see the warnings alone:

    logging.getLogger("trainkit").setLevel(logging.WARNING)
"""

import logging
import sys

from trainkit.errors import printable

_logger = logging.getLogger("trainkit")


class _StandardError(logging.Handler):
    """Prints each notice, unless the program's own logging already shows it on the terminal."""

    def emit(self, record: logging.LogRecord) -> None:
        others = [*_logger.handlers, *logging.root.handlers] if _logger.propagate else _logger.handlers
        if not any(getattr(handler, "stream", None) in (sys.stderr, sys.stdout) for handler in others):
            prefix = "Warning: " if record.levelno == logging.WARNING else ""
            print(prefix + record.getMessage(), file=sys.stderr, flush=True)


_logger.addHandler(_StandardError())
_logger.setLevel(_logger.level or logging.INFO)


def notify(message: str) -> None:
    """Report progress, or a choice that trainkit made for the user."""
    _logger.info(printable(message))


def warn(message: str) -> None:
    """Report something that probably makes the result worse than the user expects."""
    _logger.warning(printable(message))


def silence(silent: bool) -> None:
    """Turn all notices off or on again. Every rank but the first turns them off."""
    _logger.disabled = silent
