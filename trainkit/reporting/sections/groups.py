"""These sections compare the runs of a group: a table of them, and the score against each setting."""

import collections
import functools
import math
import statistics
from typing import Any

from trainkit.checkpoint.folder import checkpoints_in
from trainkit.figures.charts import draw_score_against_setting
from trainkit.recipe.comparison import read_run
from trainkit.reporting.blocks import Block, Facts, Figure, Figures, Notice, Paragraph, Section, Table, number
from trainkit.reporting.named_runs import RUNS
from trainkit.reporting.sections.scores import curves_section
from trainkit.tuning.run_group import COMPLETE, FOLDS, SWEEP, Member, RunGroup, as_in_yaml

_WORDS = {SWEEP: "trial", FOLDS: "fold", RUNS: "run"}
_MOST_CURVES = {SWEEP: 5, FOLDS: 10, RUNS: 10}  # one poor trial can flatten all other curves
_MOST_SETTINGS_DRAWN = 12


def name_of(member: Member, group: RunGroup) -> str:
    """Return what the page calls a run."""
    return str(member.folder) if group.kind == RUNS else member.folder.name


def has_checkpoint(member: Member) -> bool:
    """Say whether anything of the run's model is left."""
    return member.folder.is_file() or bool(checkpoints_in(member.folder))


def _score(member: Member, group: RunGroup) -> float:
    return member.scores.get(group.monitor, math.nan)


def _by_score(group: RunGroup) -> list[Member]:
    """Return the runs from the best score down. Folds keep their order, as none is better."""
    sign = 1 if group.mode == "min" else -1

    def rank(member: Member) -> float:
        score = _score(member, group)
        return math.inf if math.isnan(score) else sign * score

    return group.members if group.kind == FOLDS else sorted(group.members, key=rank)


def ranked(group: RunGroup) -> list[Member]:
    """Return the complete runs and then the others, each from the best down."""
    return sorted(_by_score(group), key=lambda member: member.state != COMPLETE)


def group_sections(group: RunGroup, examined: Member | None) -> list[Section]:
    """Return the sections on all the runs. `examined` is the one that the page goes on with."""
    word = _WORDS[group.kind]
    if not group.members:
        return [Section(f"The {word}s", [Notice(f"There is nothing to show, because no {word} has ended yet.")])]
    drawn = [member for member in _by_score(group) if has_checkpoint(member)][: _MOST_CURVES[group.kind]]
    states = {name_of(member, group): read_run(member.folder).state for member in drawn}
    which = "first" if group.kind == FOLDS else "best"
    remark = f"These are the {which} {len(drawn)} of {len(group.members):,}." if len(drawn) < len(group.members) else ""
    sections = [
        _table_section(group, examined),
        _spread_section(group) if group.kind == FOLDS else _settings_section(group),
    ]
    return [*sections, curves_section(states, f"Curves of the {word}s", remark)]


def _as_text(setting: Any) -> str:
    return f"{setting:.10g}" if isinstance(setting, float) else str(as_in_yaml(setting))


def _table_section(group: RunGroup, examined: Member | None) -> Section:
    word, members, names = _WORDS[group.kind], ranked(group), group.score_names
    tally = collections.Counter(member.state for member in members)
    text = f"{', '.join(f'{count:,} {state}' for state, count in tally.items())}. "
    text += "Scores are those of each one's best epoch."
    if group.kind != FOLDS:
        text += f" Complete {word}s come first, from the {'lowest' if group.mode == 'min' else 'highest'} {names[0]}."
    if group.kind == SWEEP and group.monitor.startswith("val_"):
        text += " The best one was picked on the validation data, so it may do a little worse on new data."
    # The score that ranks them comes first, where a phone shows it without scrolling.
    header = [word, names[0], *group.spaces, *names[1:], "best epoch", "epochs", "state"]
    rows = []
    for member in members:
        scores = [number(member.scores.get(name)) for name in names]
        settings = [_as_text(member.settings.get(key, number(None))) for key in group.spaces]
        epochs = number(member.best_epoch), number(member.epochs)
        rows.append([name_of(member, group), scores[0], *settings, *scores[1:], *epochs, member.state])
    blocks: list[Block] = [Paragraph(text), Table(header, rows, marked=members.index(examined) if examined else None)]
    if group.caveat:
        blocks.insert(1, Notice(f"Read this ranking with care: {group.caveat}"))
    if notes := [(name_of(member, group), member.note) for member in members if member.note]:
        blocks += Paragraph(f"These {word}s did not end well."), Facts(notes[:100])
    return Section(f"The {word}s", blocks)


def _spread_section(group: RunGroup) -> Section:
    title, complete = "Mean and spread", group.complete
    if len(complete) < 2:
        return Section(title, [Notice("There is no spread, because fewer than two folds are complete.")])
    rows = []
    for name in group.score_names:
        values = [member.scores.get(name, math.nan) for member in complete]
        if all(map(math.isfinite, values)):
            rows.append([name, *(number(how(values)) for how in (statistics.fmean, statistics.stdev, min, max))])
        else:
            rows.append([name, *[number(None)] * 4])
    text = f"These are over the {len(complete)} complete folds. Each one validates on the samples that it left out."
    return Section(title, [Paragraph(text), Table(("score", "mean", "std. dev.", "lowest", "highest"), rows)])


def _settings_section(group: RunGroup) -> Section:
    title = "Score against each setting"
    members = [member for member in group.members if math.isfinite(_score(member, group))]
    if not members or not group.spaces:
        reason = "no setting differs" if members else f"no {_WORDS[group.kind]} has a {group.monitor}"
        return Section(title, [Notice(f"There are no charts, because {reason}.")])
    keys = [key for key in group.spaces if any(key in member.settings for member in members)]
    figures = [_against_setting(key, members, group) for key in keys[:_MOST_SETTINGS_DRAWN]]
    text = "A star marks the best. A hollow dot did not train to its end, so its score is from fewer epochs."
    blocks: list[Block] = [Paragraph(text), Figures(figures)]
    if len(keys) > _MOST_SETTINGS_DRAWN:
        blocks.append(Notice(f"These are the first {_MOST_SETTINGS_DRAWN} of {len(keys):,} settings."))
    if group.kind == SWEEP:
        blocks += Paragraph("The sweep searched these spaces."), Facts(list(group.spaces.items()))
    return Section(title, blocks)


def _against_setting(key: str, members: list[Member], group: RunGroup) -> Figure:
    """Chart the runs that have this setting. One with another optimizer, say, may lack it."""
    members, best = [member for member in members if key in member.settings], group.best
    values, scores = [member.settings[key] for member in members], [_score(member, group) for member in members]
    if not all(type(value) in (int, float) and math.isfinite(value) for value in values):
        values = list(map(_as_text, values))
    kinds = ["best" if member is best else "whole" if member.state == COMPLETE else "cut short" for member in members]
    names = key, group.monitor
    draw = functools.partial(draw_score_against_setting, names=names, values=values, scores=scores, kinds=kinds)
    return Figure(f"{group.monitor} against {key}", draw)
