"""This module puts a report together, for one run or for a group of them."""

import contextlib
import logging
import logging.handlers
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from trainkit.checkpoint.objects.trust import UntrustedCode
from trainkit.errors import InputError
from trainkit.inference.fold_models import best_checkpoints
from trainkit.reporting.blocks import Block, Notice, Page, Paragraph, Section, sentence
from trainkit.reporting.measuring.scoring import score, score_folds
from trainkit.reporting.named_runs import group_of_runs
from trainkit.reporting.sections import groups, provenance
from trainkit.reporting.sections.model import model_sections, unexamined_section
from trainkit.reporting.sections.scores import curves_section, out_of_fold_scores_section, scores_section
from trainkit.reporting.stored_run import StoredRun, has_saved_nothing
from trainkit.support.notices import notify
from trainkit.tuning.run_group import FOLDS, SWEEP, RunGroup, kind_of_group, read_group

_MOST_WARNINGS = 10


def make_report(paths: Sequence[Path], data: str | None, trust_code: bool) -> Page:
    """Return the page on these runs. `data` replaces the validation data of the one that is examined."""
    paths = list(dict.fromkeys(paths))
    if len(paths) > 1:
        if folders := [path for path in paths if kind_of_group(path)]:
            raise InputError(
                f"{folders[0]} holds a sweep or folds, which get a report of their own. "
                "Name it alone, or name the runs inside it"
            )
        group, doubts = group_of_runs(paths)
        page = _page_of_group(f"{len(paths):,} runs", group, data, trust_code)
        return page._replace(opening=[*page.opening, *map(Notice, doubts)])
    title = paths[0].resolve().name if paths[0].is_dir() else str(paths[0])
    if (found := read_group(paths[0])) is not None:
        return (_page_of_folds if found.kind == FOLDS else _page_of_group)(title, found, data, trust_code)
    if has_saved_nothing(paths[0]):
        return Page(title, [], provenance.unsaved_run_sections(paths[0]))
    return Page(title, *_examine(paths[0], data, trust_code))


def _page_of_folds(title: str, folds: RunGroup, data: str | None, trust_code: bool) -> Page:
    """Compare the folds, and examine all their out-of-fold answers together, or else the first fold's alone."""
    try:
        if len(folds.complete) < len(folds.members):
            raise InputError("not all folds are finished")
        with _recording_warnings() as warnings:
            scored = score_folds(best_checkpoints(folds.folder), data, trust_code)
    except InputError as error:
        page = _page_of_group(title, folds, data, trust_code)
        reason = Notice(f"The folds' answers could not be examined together: {sentence(error)}")
        return page._replace(opening=[*page.opening, reason])
    first = StoredRun.read(folds.members[0].folder)
    opening = Paragraph(
        "This page compares the folds of a cross-validation, and then examines their out-of-fold answers together. "
        "The recipe and the fingerprints at its end are the first fold's."
    )
    on_models = [out_of_fold_scores_section(scored), *model_sections(scored)]
    on_first = [provenance.recipe_section(first), provenance.reproducing_section(first)]
    return Page(title, [opening, *_as_notices(warnings)], [*groups.group_sections(folds, None), *on_models, *on_first])


def _page_of_group(title: str, group: RunGroup, data: str | None, trust_code: bool) -> Page:
    """Compare the runs, and go on with the best one. Of folds that is the first, as the best was only the luckiest."""
    examined = next(filter(groups.has_checkpoint, groups.ranked(group)), None)
    sections = groups.group_sections(group, examined)
    if examined is None:
        return Page(title, [], [*sections, unexamined_section("no run has a checkpoint")])
    name = groups.name_of(examined, group)
    which = "the best" if group.kind != FOLDS and examined is group.best else "the first in the table"
    subject = {SWEEP: "the trials of a sweep", FOLDS: "the folds of a cross-validation"}.get(group.kind, "these runs")
    opening = [Paragraph(f"This page compares {subject}, and then examines {which}, {name}.")]
    about, details = _examine(examined.folder, data, trust_code)
    return Page(title, opening, [*sections, Section(f"In detail: {name}", about), *details])


def _examine(path: Path, data: str | None, trust_code: bool) -> tuple[list[Block], list[Section]]:
    """Return what there is to say first of one run, and its sections."""
    run = StoredRun.read(path)
    with _recording_warnings() as warnings:
        try:
            scored = score(run.checkpoint, data, trust_code)
        except InputError as error:
            if data is not None or isinstance(error, UntrustedCode):  # these the user can mend at once
                raise
            notify(f"The report has only what the run recorded: {error}")
            scored, on_model = None, [unexamined_section(error)]
    if scored is not None:
        on_model = model_sections(scored)
    opening = [*provenance.progress_blocks(run), *_as_notices(warnings)]
    on_run = [scores_section(run, scored), curves_section({"": run.summary.state})]
    return opening, [*on_run, *on_model, provenance.recipe_section(run), provenance.reproducing_section(run)]


def _as_notices(warnings: Sequence[logging.LogRecord]) -> list[Block]:
    messages = list(dict.fromkeys(record.getMessage() for record in warnings))[:_MOST_WARNINGS]
    return [Notice(f"Warning: {message}") for message in messages]


@contextlib.contextmanager
def _recording_warnings() -> Iterator[list[logging.LogRecord]]:
    """Keep the block's warnings, such as that the data has changed, since the page's reader sees no terminal."""
    handler, logger = logging.handlers.BufferingHandler(sys.maxsize), logging.getLogger("trainkit")
    handler.setLevel(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logger.removeHandler(handler)
