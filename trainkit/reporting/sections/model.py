"""This module chooses the sections that examine a model on its data, by its task and its kind of data."""

import functools

import numpy as np

from trainkit.errors import InputError
from trainkit.figures.charts import draw_importance
from trainkit.figures.drawing import PANEL_INCHES
from trainkit.reporting.blocks import (
    Block,
    Figure,
    Figures,
    Folded,
    Notice,
    Paragraph,
    Section,
    Table,
    number,
    sentence,
)
from trainkit.reporting.measuring.findings import ClassFindings, QuantityFindings
from trainkit.reporting.measuring.importance import permutation_importance
from trainkit.reporting.measuring.scoring import Scored
from trainkit.reporting.samples import Samples
from trainkit.reporting.sections import classes, mistakes, quantities

_MOST_BARS = 20


def unexamined_section(reason: object) -> Section:
    """Say why there is nothing on where the model is wrong."""
    return Section("Where it is wrong", [Notice(f"The model's answers could not be examined: {sentence(reason)}")])


def model_sections(scored: Scored) -> list[Section]:
    """Return the sections on where the model is wrong and what it relies on."""
    findings, assessment, sections = scored.findings, scored.assessment, []
    if findings is None:
        return [unexamined_section(scored.obstacle)]
    importance, ranked_columns = _importance_sections(scored)
    samples = Samples(scored, ranked_columns)
    if isinstance(findings, QuantityFindings):
        sections.append(quantities.against_truth_section(scored, findings))
    elif isinstance(findings, ClassFindings):
        if assessment.confusion is not None and assessment.classes is not None:
            sections.append(classes.confusion_section(assessment.confusion, assessment.classes, findings))
        sections += classes.precision_and_recall_section(assessment, findings), classes.calibration_section(findings)
    sections += importance  # before the samples, which fill many screens of a phone
    if findings.seen != len(scored.source):
        sections.append(unexamined_section("the run's step does not return an output for each sample"))
    elif isinstance(findings, QuantityFindings):
        sections.append(quantities.largest_errors_section(scored, findings, samples))
    elif isinstance(findings, ClassFindings):
        section = mistakes.masks_section if findings.task.evidence.is_per_pixel else mistakes.mistakes_section
        sections.append(section(findings, samples))
    return sections


def _importance_sections(scored: Scored) -> tuple[list[Section], list[str]]:
    """Return the section on the data's columns, if it has any, and their names with the most important first."""
    title = "Importance of each column"
    try:
        found = permutation_importance(scored)
    except InputError as error:
        return [Section(title, [Notice(f"The importance was not measured: {sentence(error)}")])], []
    if found is None:
        return [], []
    order = np.argsort(-found.rises.mean(1), kind="stable")
    names, label = [found.columns[place] for place in order], f"rise in {found.score}"
    means, spreads, shuffles = found.rises[order].mean(1), found.rises[order].std(1), found.rises.shape[1]
    top = slice(_MOST_BARS)
    draw = functools.partial(draw_importance, names=names[top], means=means[top], spreads=spreads[top], label=label)
    text = f"This is the importance by permutation: the {label} when one column is shuffled among {found.rows:,} rows."
    if len(scored.parts) > 1:
        text += " Each fold's model is tried on the rows that it left out."
    if shuffles > 1:
        text += f" A bar is the mean of {shuffles} shuffles, and its line their standard deviation."
    text += " Columns that say the same can stand in for each other, and then each looks less important."
    rows = [(name, number(mean)) for name, mean in zip(names, means.tolist(), strict=True)]
    blocks: list[Block] = [
        Paragraph(text),
        Figures([Figure("each column's importance", draw, (PANEL_INCHES[0], 0.7 + 0.22 * len(names[top])))]),
        Folded(f"All {len(names):,} columns, as numbers", Table(("column", label), rows)),
    ]
    return [Section(title, blocks, is_narrow=True)], names
