"""These sections show how well each class or label is found, and whether the model's probabilities hold."""

import functools
import math

import numpy as np

from trainkit.figures.charts import draw_calibration
from trainkit.figures.confusion import MOST_CLASSES_WITH_COUNTS, ConfusionMatrix, draw_confusion
from trainkit.figures.drawing import short_name
from trainkit.inference.assessment import Assessment
from trainkit.inference.confusion import Confusion
from trainkit.reporting.blocks import Block, Figure, Figures, Folded, Notice, Paragraph, Section, Table, number, percent
from trainkit.reporting.measuring.findings import ClassFindings, LabelFindings
from trainkit.support.text import width_of

_ROWS_UNFOLDED = 20
_PAIRS_LISTED = 10
_MOST_IN_A_NARROW_MATRIX = 12
_INCHES_A_LETTER = 0.07


def _unit(findings: ClassFindings) -> str:
    """Return the word for what each has a class."""
    if not findings.task.evidence.is_per_pixel:
        return "samples"
    return "pixels" if len(findings.output_shape) > 2 else "positions"


def confusion_section(confusion: Confusion, names: list[str], findings: ClassFindings) -> Section:
    """Show the matrix. Of many classes, it has those that are confused the most, and a table lists the pairs."""
    cells, samples = confusion.cells(), confusion.totals()[:, 2]
    mistakes = cells[cells[:, 0] != cells[:, 1]]
    mistakes = mistakes[np.argsort(-mistakes[:, 2], kind="stable")]
    by_mistakes = dict.fromkeys([*mistakes[:, :2].reshape(-1).tolist(), *range(len(names))])
    shown = sorted(list(by_mistakes)[:MOST_CLASSES_WITH_COUNTS])
    inside = cells[np.isin(cells[:, :2], shown).all(1)]
    counts = np.zeros((len(shown), len(shown)), np.int64)
    counts[np.searchsorted(shown, inside[:, 0]), np.searchsorted(shown, inside[:, 1])] = inside[:, 2]
    matrix = ConfusionMatrix("", [names[place] for place in shown], counts, samples[shown])
    margin = 0.6 + _INCHES_A_LETTER * max(width_of(short_name(name)) for name in matrix.classes)
    side = max(2.2, len(shown) * (0.26 if counts.max() < 1000 else 0.34))
    draw = functools.partial(draw_confusion, confusion=matrix, with_scale=False)
    text = (
        f"Each row counts the {_unit(findings)} of one true class. The darker a cell, the larger its share of the row."
    )
    if len(shown) < len(names):
        text += f" Of {len(names):,} classes, these are the {len(shown)} from the commonest mistakes."
    figure = Figure("the confusion matrix", draw, (side + margin, side + 0.8 * margin))
    blocks: list[Block] = [Paragraph(text), Figures([figure])]
    if len(shown) < len(names) and len(mistakes):
        pairs = [(names[true], names[other], number(count)) for true, other, count in mistakes[:_PAIRS_LISTED].tolist()]
        blocks.append(Table(("true", "taken for", _unit(findings)), pairs, left=2))
    return Section("Confusion matrix", blocks, is_narrow=len(shown) <= _MOST_IN_A_NARROW_MATRIX)


def precision_and_recall_section(assessment: Assessment, findings: ClassFindings) -> Section:
    """List each class's results. Labels have no confusion matrix, so their rows count the two kinds of mistake."""
    title, results = "Precision and recall", list(assessment.per_class().items())
    if not results or assessment.totals is None:
        return Section(title, [Notice("There is no table, because the labels lie on the output's last axis.")])
    are_labels = isinstance(findings, LabelFindings)
    shares = "precision", "recall", *(("iou", "dice") if assessment.is_per_pixel else ("f1",))
    header = ["label" if are_labels else "class", *shares, _unit(findings)]
    rows = [[name, *(_share(own[key]) for key in shares), number(own["samples"])] for name, own in results]
    text = "Precision is the share of a class's predictions that are right. Recall is the share of it that is found."
    if are_labels:
        header += ["missed", "false alarms"]
        for row, (hits, predictions, samples) in zip(rows, assessment.totals.tolist(), strict=True):
            row += [number(samples - hits), number(predictions - hits)]
        text = text.replace("class", "label") + " Each label is a question of its own, so there is no confusion matrix."
    if len(rows) <= _ROWS_UNFOLDED:
        return Section(title, [Paragraph(text), Table(header, rows)], is_narrow=not are_labels)
    f1 = [own["f1"] if own["samples"] else math.inf for _, own in results]
    rows = [rows[place] for place in np.argsort(f1, kind="stable")]
    text += f" These are the {_ROWS_UNFOLDED} with the lowest F1."
    rest = Folded(f"The other {len(rows) - _ROWS_UNFOLDED:,}", Table(header, rows[_ROWS_UNFOLDED:]))
    return Section(title, [Paragraph(text), Table(header, rows[:_ROWS_UNFOLDED]), rest])


def _share(value: float) -> str:
    return number(None) if math.isnan(value) else f"{value:.3f}"


def calibration_section(findings: ClassFindings) -> Section:
    """Show whether what the model gives a probability of 80% is true 80% of the time."""
    stated, observed, counts = findings.calibration.bins()
    if not len(counts):
        return Section("Calibration", [Notice("There is no chart, because all labels are ignored.")])
    if isinstance(findings, LabelFindings):
        labels = "probability of a label", "share where it applies"
    elif len(findings.class_counts) == 2:
        name = short_name(findings.task.class_names(2)[1], 20)
        labels = f"probability of {name}", f"share that is {name}"
    else:
        labels = "probability of the answer", "share that is right"
    text = (
        "On the dashed line, what the model gives a probability of 80% is true 80% of the time. A larger dot stands "
        f"for more {_unit(findings)}. The mean distance from the line, the expected calibration error, is "
        f"{percent(findings.calibration.error())}."
    )
    draw = functools.partial(draw_calibration, stated=stated, observed=observed, counts=counts, labels=labels)
    return Section("Calibration", [Paragraph(text), Figures([Figure("calibration", draw)])], is_narrow=True)
