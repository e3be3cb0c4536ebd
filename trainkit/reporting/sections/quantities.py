"""These sections show a regression's predictions against the truth, and the samples with its largest errors."""

import functools
import math

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.figures.charts import draw_predicted_against_true
from trainkit.reporting.blocks import Block, Card, Cards, Figure, Figures, Paragraph, Section, Table, number
from trainkit.reporting.measuring.findings import Example, QuantityFindings
from trainkit.reporting.measuring.scoring import Scored
from trainkit.reporting.pictures import image_of, is_image, picture
from trainkit.reporting.samples import Samples, target_names


def against_truth_section(scored: Scored, findings: QuantityFindings) -> Section:
    """Draw a chart for each target, and list the scores of several."""
    true, predicted = findings.pairs()
    text = "A right prediction lies on the dashed line."
    if findings.has_few_targets:
        names = target_names(scored, true.shape[1])
    else:
        names, text = ["all outputs"], f"{text} The chart pools {true.size:,} values of the model's many outputs."
    figures = []
    for name, *values in zip(names, true.T, predicted.T, strict=True):
        draw = functools.partial(draw_predicted_against_true, name=name, true=values[0], predicted=values[1])
        figures.append(Figure(f"predicted against true values of {name}", draw))
    blocks: list[Block] = [Paragraph(text), Figures(figures)]
    if len(names) > 1:
        rows = [(name, *_scores(*values)) for name, *values in zip(names, true.T, predicted.T, strict=True)]
        blocks.append(Table(("target", "mae", "baseline's mae", "rmse", "r2"), rows))
    return Section("Predicted against true", blocks, is_narrow=len(names) == 1)


def _scores(true: NDArray, predicted: NDArray) -> list[str]:
    squared, variance = float(np.square(predicted - true).mean()), float(true.var())
    errors = (float(np.abs(guess - true).mean()) for guess in (predicted, true.mean()))
    return list(map(number, (*errors, math.sqrt(squared), 1 - squared / variance if variance else None)))


def largest_errors_section(scored: Scored, findings: QuantityFindings, samples: Samples) -> Section:
    """Show the samples with the largest errors."""
    make_card = _card_of_quantities if findings.has_few_targets else _card_of_many_outputs
    cards = [make_card(example, scored, findings, samples) for example in findings.worst]
    text = f"The model is furthest off for these {len(cards)} of {findings.seen:,} samples."
    return Section("Largest errors", [Paragraph(text), *samples.heat_notes(), Cards(cards)])


def _card_of_quantities(example: Example, scored: Scored, findings: QuantityFindings, samples: Samples) -> Card:
    true, predicted = example.true.reshape(-1), example.predicted.reshape(-1)
    names = target_names(scored, len(true))
    pairs = [(number(own), number(other)) for own, other in zip(true.tolist(), predicted.tolist(), strict=True)]
    if len(names) == 1:
        verdict = list(zip(("true", "predicted"), pairs[0], strict=True))
    else:
        verdict = [(name, f"true {own}, predicted {other}") for name, (own, other) in zip(names, pairs, strict=True)]
    worst = int(np.abs((predicted - true) / findings.scale()[1]).argmax())
    heat = samples.heat(example.place, np.arange(len(names)) == worst, f"a high {names[worst]}")
    return samples.card(example.place, verdict, heat)


def _card_of_many_outputs(example: Example, scored: Scored, findings: QuantityFindings, samples: Samples) -> Card:
    true, predicted = example.true, example.predicted
    verdict = [("rmse", number(math.sqrt(np.square(predicted - true).mean())))]
    if not is_image(true.shape, true.dtype):
        return samples.card(example.place, verdict)
    low, span = true.min(), np.ptp(true) or 1  # both are drawn on the target's scale, so that they can be compared
    images = (image_of(np.clip((values - low) / span, 0, 1)) for values in (true, predicted))
    return samples.card(example.place, verdict, list(map(picture, images, ("true", "predicted"))))
