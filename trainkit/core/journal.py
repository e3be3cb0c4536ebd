"""A journal of the objects that change in place, from which a run learns what its checkpoints would miss.

Tensors, optimizers and generators report themselves. The journal refers to them weakly, so an object that was only
temporary is gone from it by the time it is read. `history/outside/` reads it.
"""

import contextlib
import threading
from collections import deque
from collections.abc import Iterator
from typing import Any
from weakref import WeakValueDictionary

from trainkit.core.writes import tick

ById = WeakValueDictionary[int, Any]  # arrays cannot be hashed, and tensors compare by value


class Journal:
    """Holds what has changed since its page was last turned."""

    def __init__(self) -> None:
        self.opened = self.turned = tick()
        self.ignored = ById()
        self.changed = ById()
        self.changed_apart = ById()  # in work that the ranks share out, so that each did it for other samples
        self.drawn_ahead: deque[Any] = deque()  # generators; the threads that load samples ahead add to it
        self.is_apart = False
        self.has_company = False  # whether another thread has had a run of its own meanwhile

    def turn_page(self) -> None:
        """Forget the changes so far."""
        self.turned = tick()
        if self.changed:
            self.changed, self.changed_apart = ById(), ById()


class _Current(threading.local):
    journal: Journal | None = None
    is_running = False  # whether this thread is in a run, be it one that keeps no journal


_current = _Current()
_of_all_threads: list[Journal] = []
_threads_in_runs: list[int] = []


@contextlib.contextmanager
def writing_to(journal: Journal | None) -> Iterator[None]:
    """Send this thread's changes to the journal for the length of a run. With None, an outer run still sees them."""
    outer = _current.journal, _current.is_running
    _current.journal, _current.is_running = journal or _current.journal, True
    if journal is not None:
        _of_all_threads.append(journal)
    _threads_in_runs.append(threading.get_ident())
    for each in _of_all_threads.copy():
        each.has_company |= len(set(_threads_in_runs)) > 1
    try:
        yield
    finally:
        _current.journal, _current.is_running = outer
        _threads_in_runs.remove(threading.get_ident())
        if journal is not None:
            _of_all_threads.remove(journal)


@contextlib.contextmanager
def apart() -> Iterator[None]:
    """Mark the changes in this block as made in work that the ranks share out."""
    journal = _current.journal or Journal()
    outer, journal.is_apart = journal.is_apart, True
    try:
        yield
    finally:
        journal.is_apart = outer


def note_change(item: Any) -> None:
    """Record that an array was written to, that a tensor got another array, or that an optimizer stepped."""
    journal = _current.journal
    if journal is not None and id(item) not in journal.ignored:
        journal.changed[id(item)] = item
        if journal.is_apart:
            journal.changed_apart[id(item)] = item


def note_draw(generator: Any, seeded: int, is_loading: bool) -> None:
    """Record a draw, unless the generator was made or seeded on this page. `seeded` is a time on the ops' clock.

    `is_loading` says that this thread works for some run, as one that loads samples ahead does.
    """
    if _current.journal is not None:
        if seeded < _current.journal.turned:
            note_change(generator)
    elif is_loading and not _current.is_running:
        for journal in _of_all_threads.copy():
            if seeded < journal.opened:  # such a thread does not keep time with the pages
                journal.drawn_ahead.append(generator)
