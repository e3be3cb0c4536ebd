"""These sections show a run's scores beside a baseline, and its curves."""

import functools
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

from trainkit.errors import InputError
from trainkit.figures.curves import draw_curves, run_colour, score_names
from trainkit.inference.assessment import Assessment
from trainkit.reporting.blocks import (
    Block,
    Figure,
    Figures,
    Legend,
    Notice,
    Paragraph,
    Section,
    Table,
    counted,
    number,
    sentence,
)
from trainkit.reporting.measuring.baseline import score_baseline
from trainkit.reporting.measuring.findings import QuantityFindings
from trainkit.reporting.measuring.scoring import Scored
from trainkit.reporting.stored_run import StoredRun
from trainkit.run.state import RunState
from trainkit.support.arguments import is_real

_MOST_PANELS = 12
_NO_SCORES = "epoch", "step", "lr", "skipped", "loss_scale", "skipped_steps"


def scores_section(run: StoredRun, scored: Scored | None) -> Section:
    """List the scores as they were measured now, or else as the run recorded them."""
    recorded = {str(name): value for name, value in run.recorded_scores.items() if is_real(value)}
    training = {name: value for name, value in recorded.items() if name not in _NO_SCORES and name[:4] != "val_"}
    validation = {name[4:]: value for name, value in recorded.items() if name[:4] == "val_"}
    columns: dict[str, Mapping[str, Any]] = {"validation": validation}
    blocks: list[Block] = []
    if scored is None:
        blocks.append(Paragraph("These scores were recorded in training. There is no baseline, which needs the data."))
    else:
        found = scored.assessment
        blocks.append(Paragraph(f"The model was scored on {_about_samples(found)}."))
        # The user's own metrics are not stored, so they keep the values that the run recorded.
        is_validation = found.role.split == "validation"
        columns = {"validation": validation | found.scores} if is_validation else {"model": found.scores}
        columns["baseline"], about_baseline = _baseline(scored)
        columns.setdefault("validation", validation)
        blocks += about_baseline, *(_disagreements(validation, found.scores) if is_validation else ())
    columns["training"] = training
    names = list(dict.fromkeys(name for scores in columns.values() for name in scores))
    if not names:
        return Section("Scores", [Notice("There are no scores, because the checkpoint is not from an epoch's end.")])
    test = run.test_scores
    columns["test"] = {name: test[name] for name in names if name in test}
    columns = {heading: scores for heading, scores in columns.items() if scores}
    blocks.insert(1, _table(names, columns))
    return Section("Scores", [*blocks, *_remarks(run, scored, columns)])


def out_of_fold_scores_section(scored: Scored) -> Section:
    """List the scores of all folds' answers together."""
    found, (baseline, about_baseline) = scored.assessment, _baseline(scored)
    table = _table(list(found.scores), {"out of fold": found.scores} | ({"baseline": baseline} if baseline else {}))
    remark = "These scores pool the answers, so they can differ from the means of the folds' scores."
    if _has_standardized_targets(scored):
        remark += " The loss is of targets that are standardized as in the first fold."
    opening = Paragraph(f"The models were scored on {_about_samples(found)}.")
    return Section("Scores", [opening, table, about_baseline, Paragraph(remark)])


def _about_samples(found: Assessment) -> str:
    views = f", averaged over the views {found.views.name!r}" if found.views else ""
    return f"{counted(found.samples, 'sample')} of {os.path.basename(found.data)}, {found.role.description}{views}"


def _table(names: Sequence[str], columns: Mapping[str, Mapping[str, Any]]) -> Table:
    rows = [[name, *(number(scores.get(name)) for scores in columns.values())] for name in names]
    return Table(["score", *columns], rows)


def _has_standardized_targets(scored: Scored) -> bool:
    return isinstance(scored.findings, QuantityFindings) and "target" in (scored.trained.preprocessing or {})


def _disagreements(recorded: Mapping[str, float], measured: Mapping[str, float]) -> list[Block]:
    """Warn if the validation data scores otherwise than in training, since the page is then on something else."""
    pairs = ((name, recorded[name], score) for name, score in measured.items() if name in recorded)
    differing = [
        f"{name} {number(then)}"
        for name, then, now in pairs
        if math.isfinite(then) and not math.isclose(then, now, rel_tol=1e-3, abs_tol=1e-6)
    ]
    text = (
        f"In training, validation gave other scores: {', '.join(differing)}. The data may have changed, or the run "
        "used something that this checkpoint lacks, such as a script's step, sample weights or averaged weights."
    )
    return [Notice(text)] if differing else []


def _baseline(scored: Scored) -> tuple[dict[str, float], Block]:
    """Return the baseline's scores, and what it is or why there is none."""
    if scored.findings is None:
        return {}, Notice(f"There is no baseline: {sentence(scored.obstacle)}")
    try:
        answer, scores = score_baseline(scored, scored.findings)
    except InputError as error:
        return {}, Notice(f"There is no baseline: {sentence(error)}")
    return scores, Paragraph(f"The baseline ignores the input. It always answers {answer}.")


def _remarks(run: StoredRun, scored: Scored | None, columns: Mapping[str, Any]) -> list[Block]:
    remarks = []
    if "training" in columns:
        remarks.append("Training scores are means over the epoch, during which the model changed.")
    state = run.summary.state
    if "validation" in columns and state.epoch > 1 and state.best and state.best["monitor"].startswith("val_"):
        remarks.append("The validation data chose the epoch, so its scores may be a little better than on new data.")
    if "test" in columns:
        remarks.append(f"The {number(run.test_scores.get('samples'))} test samples were scored once, at the run's end.")
    if scored and _has_standardized_targets(scored):
        remarks.append("Losses are of standardized targets, and the other scores are in their own units.")
    return [Paragraph(" ".join(remarks))] if remarks else []


def curves_section(runs: Mapping[str, RunState], title: str = "Curves", remark: str = "") -> Section:
    """Draw the panels of `trainkit plot`, each as a figure of its own so that a phone can stack them."""
    if not (names := score_names(runs)):
        return Section(title, [Notice("There are no curves, because no epoch has finished.")])
    if len({row.get("lr") for state in runs.values() for row in state.rows}) == 1:  # a flat line says nothing
        names = [name for name in names if name != "lr"]
    is_validated = any(str(name).startswith("val_") for state in runs.values() for name in state.history())
    text = "Training is dashed and validation solid. " if is_validated else ""
    blocks: list[Block] = [Paragraph(f"{text}A dot marks the best epoch. {remark}".strip())]
    if len(runs) > 1:
        blocks.append(Legend([(run_colour(place, len(runs)), name) for place, name in enumerate(runs)]))
    draws = {name: functools.partial(draw_curves, score=name, runs=runs) for name in names[:_MOST_PANELS]}
    blocks.append(Figures([Figure(f"{name} by epoch", draw) for name, draw in draws.items()]))
    if len(names) > _MOST_PANELS:
        blocks.append(Notice(f"These are the first {_MOST_PANELS} of {len(names)} scores. `trainkit plot` draws all."))
    return Section(title, blocks)
