"""Watching a run for changes that a resume, or another number of ranks, would not repeat."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from trainkit.core import determinism, journal
from trainkit.core.journal import ById, Journal
from trainkit.core.random import Generator
from trainkit.core.tensor import Tensor
from trainkit.distributed import world
from trainkit.history import attributes
from trainkit.history.outside import naming
from trainkit.history.outside import state as outside
from trainkit.history.outside.holding import Holdings
from trainkit.history.outside.lasting import Census
from trainkit.nn.lazy import Lazy
from trainkit.nn.module import Module
from trainkit.optim import Optimizer
from trainkit.run.record import Run
from trainkit.support.notices import warn

_DRAW_FROM_RNG = "Draw from tk.rng() instead, which is keyed by the position in the run."


class ChangeWatch:
    """Reports, once each, the objects that a run changes and does not save, and those that its ranks change apart.

    `record` gets the words for each unsaved object, so that checkpoints can tell a resume of them. A run that neither
    saves nor has several ranks is not watched.
    """

    def __init__(self, run: Run, record: Callable[[str], None]) -> None:
        self._run, self._record = run, record
        self._journal: Journal | None = None
        self._has_ranks, self._is_first_check = world().size > 1, True
        self._checked_for_saving, self._checked_for_ranks, self._reported = ById(), ById(), ById()
        self._changed_apart: list[Any] = []

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Watch for the length of a block, in which the loop calls the other methods."""
        if self._run.folder is not None or self._has_ranks:
            self._census = Census(Holdings(self._run).belongs_to_trainer)
            self._journal, self._plain_state = Journal(), self._digest_plain_state()
        with journal.writing_to(self._journal):
            yield

    @contextlib.contextmanager
    def validating(self) -> Iterator[None]:
        """Watch a validation. If it is cut short, the saved generators go back, since a resume validates again."""
        run = self._run
        saved = [*run.outside.values(), *attributes.mutable_values({"model": run.model} | outside.modules(run.outside))]
        with contextlib.ExitStack() as rewinding, journal.apart():
            for generator in (item for item in saved if isinstance(item, Generator)):
                rewinding.callback(generator.load_state_dict, generator.state_dict())
            yield
            rewinding.pop_all()
        self.after_shared_work()

    def after_shared_work(self) -> None:
        """Note what has changed during a step or a validation without being a tensor, an optimizer or a generator."""
        if self._has_ranks:
            now = self._digest_plain_state()
            changed = [name for name, digest in now.items() if digest != self._plain_state.get(name, digest)]
            self._changed_apart = [self._run.outside[name] for name in changed]

    def after_callbacks(self, is_epoch_end: bool = False) -> None:
        """Report what has changed since the last call. On several ranks, all must call it."""
        page = self._journal
        if page is None:
            return
        changed = self._census.changed_silently(thorough=is_epoch_end or self._is_first_check)
        if page.has_company:  # a silent change may be the other run's
            changed = []
        if page.changed:
            changed += self._census.lasting(page.changed)
        drawn_ahead = self._take_drawn_ahead(page) if page.drawn_ahead else []
        if changed or drawn_ahead or self._has_ranks:
            self._report(page, changed, drawn_ahead)
        self._is_first_check = False
        page.turn_page()

    def _take_drawn_ahead(self, page: Journal) -> list[Generator]:
        taken = [page.drawn_ahead.popleft() for _ in range(len(page.drawn_ahead))]
        return [generator for generator in taken if self._census.has_moved(generator)]

    def _report(self, page: Journal, changed: list[Any], drawn_ahead: list[Generator]) -> None:
        holdings = Holdings(self._run)
        if self._run.folder is not None:
            self._report_drawn_ahead(drawn_ahead)
            unchecked = _first_time(changed, self._checked_for_saving)
            self._report_unsaved([item for item in unchecked if not holdings.holds_directly(item)], holdings)
            for item in unchecked:
                if not self._has_ranks or holdings.belongs_to_trainer(item):
                    page.ignored[id(item)] = item  # which keeps later steps cheap
        if self._has_ranks:
            apart = [*(item for item in changed if id(item) in page.changed_apart), *self._changed_apart]
            apart = _first_time([*apart, *drawn_ahead], self._checked_for_ranks)
            self._report_apart([item for item in apart if not holdings.belongs_to_trainer(item)], holdings)
            self._plain_state = self._digest_plain_state()

    def _report_drawn_ahead(self, generators: list[Generator]) -> None:
        for generator in _first_time(generators, self._checked_for_saving):
            words = naming.describe(generator, self._run)
            self._record(words)
            warn(
                f"{words} draws while samples are loaded ahead, where not even state= can save its place, "
                f"so a resume will differ from the unbroken run. {_DRAW_FROM_RNG}"
            )

    def _report_unsaved(self, changed: list[Any], holdings: Holdings) -> None:
        run = self._run
        for optimizer in [item for item in changed if isinstance(item, Optimizer)]:
            moved = [item for item in optimizer._parameters() if item.requires_grad and item.grad is not None]
            changed += [item for item in moved if not holdings.holds_directly(item)]
        unsaved = [owner.item for owner in naming.owners(changed, run) if not holdings.holds_copy_of(owner.parts)]
        described = [naming.describe(item, run) for item in _first_time(unsaved, self._reported)]
        if not described:
            return
        for words in described:
            self._record(words)
        them = "it" if len(described) == 1 else "them"
        remedy = f"Give {them} to the Trainer as state={{'name': object}}."
        if run.origin is not None:
            remedy = f"Make {them} part of the model, or in Python give {them} to the Trainer as state=."
        warn(
            f"by the end of step {run.state.step} the run has changed {' and '.join(sorted(described))}, "
            f"which no checkpoint holds, so a resume will differ from the unbroken run. {remedy}"
        )

    def _report_apart(self, changed: list[Any], holdings: Holdings) -> None:
        """Tell every rank of the objects that any has changed in its own share of the work."""
        run, own = self._run, {}
        for item, parts in naming.owners(changed, run):
            is_given = any(item is given for given in run.outside.values()) or holdings.holds_directly(parts[0])
            own[naming.describe(item, run)] = _remedy_for_ranks(item), is_given
        found = {words: details for of_rank in world().gather(own) for words, details in of_rank.items()}
        if not found:
            return
        remedies = " ".join(dict.fromkeys(remedy for remedy, _ in found.values()))
        problem = (
            f"{' and '.join(sorted(found))} changed while each of the {world().size} ranks worked on other samples "
            f"(in step {run.state.step}, or the validation after it)"
        )
        is_promised = any(is_given for _, is_given in found.values())  # the others may be mere counters or scratch
        if is_promised and determinism.switch.enabled and not determinism.switch.warn_only:
            determinism.report(problem, f"{remedies} Or use one process.")
        warn(f"{problem}, so the result may depend on the number of ranks. {remedies} Or use one process.")

    def _digest_plain_state(self) -> dict[str, str]:
        """Hash whatever the objects of `state=` can change with no word to the journal, such as a counter."""
        digests: dict[str, str] = {}
        if not self._has_ranks:
            return digests
        for name, item in self._run.outside.items():
            if isinstance(item, Module):
                if not any(isinstance(layer, Lazy) for layer in item.modules()):  # its first run is alike on all ranks
                    digests[name] = str(attributes.summaries({name: item}))
            elif not isinstance(item, Tensor | Generator):
                state = item.state_dict()
                digests[name] = outside.digest(state["state"] if isinstance(item, Optimizer) else state)
        return digests


def _first_time(items: list[Any], seen: ById) -> list[Any]:
    """Return the items that are not in `seen`, and add them to it."""
    new = {id(item): item for item in items if id(item) not in seen}
    seen.update(new)
    return list(new.values())


def _remedy_for_ranks(item: Any) -> str:
    if isinstance(item, Generator):
        return _DRAW_FROM_RNG
    if isinstance(item, Optimizer):
        return (
            "Give the Trainer every optimizer with a step of its own: optimizer={'d': ..., 'g': ...}, and step= alike."
        )
    return "Make the change in a callback's on_step_end, which every rank runs alike."
