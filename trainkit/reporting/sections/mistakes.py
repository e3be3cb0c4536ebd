"""These sections show the samples on which a model of classes, labels or masks is most wrong."""

from collections.abc import Callable, Sequence

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.reporting.blocks import Block, Card, Cards, Legend, Paragraph, Section, counted, percent
from trainkit.reporting.measuring.findings import ClassFindings, Example, LabelFindings
from trainkit.reporting.pictures import class_colours, picture, with_mask
from trainkit.reporting.samples import Samples, first_values

_MOST_LISTED = 6
_MASKS_SHOWN = 6
_MOST_IN_LEGEND = 40


def mistakes_section(findings: ClassFindings, samples: Samples) -> Section:
    """Show the most confident mistakes. If there is none, show the right answers that were closest to being wrong."""
    make_card = _card_of_labels if isinstance(findings, LabelFindings) else _card_of_class
    names, shown = findings.task.class_names(len(findings.class_counts)), findings.worst[: findings.mistakes or None]
    cards = [make_card(example, names, findings, samples) for example in shown]
    if not findings.mistakes:
        text = f"The model makes no mistake on {counted(findings.seen, 'sample')}. These answers came closest to one."
    else:
        text = f"The model is wrong about {findings.mistakes:,} of {counted(findings.seen, 'sample')}"
        text += f", and surest of these {len(cards)}." if len(cards) < findings.mistakes else "."
        text += " A confident mistake can also be a wrong label."
    return Section("Most confident mistakes", [Paragraph(text), *samples.heat_notes(), Cards(cards)])


def _card_of_class(example: Example, names: list[str], findings: ClassFindings, samples: Samples) -> Card:
    true, chosen = int(example.true), int(example.predicted.argmax())
    verdict = [("true", names[true]), ("predicted", names[chosen]), ("probability", percent(example.predicted[chosen]))]
    if findings.task.evidence.output_width == 1:  # the one output speaks for the second class
        direction = np.array([1 if chosen else -1])
    else:  # what raises all scores alike speaks for no class
        direction = (np.arange(len(names)) == chosen) - 1 / len(names)
    return samples.card(example.place, verdict, samples.heat(example.place, direction, names[chosen]))


def _card_of_labels(example: Example, names: list[str], findings: ClassFindings, samples: Samples) -> Card:
    true, probabilities = example.true, example.predicted
    gaps = np.where(true >= 0, np.abs(true - probabilities), -1)
    order = np.argsort(-gaps, kind="stable")
    applies, is_predicted = true[order] == 1, probabilities[order] > 0.5

    def with_probabilities(labels: NDArray) -> str:
        return _listed([f"{names[label]}\N{LEFT-TO-RIGHT MARK} ({percent(probabilities[label])})" for label in labels])

    verdict = [("true", _listed([names[label] for label in np.flatnonzero(true == 1)]) or "no label")]
    if len(missed := order[applies & ~is_predicted]):
        verdict.append(("missed", with_probabilities(missed)))
    if len(added := order[(true[order] == 0) & is_predicted]):
        verdict.append(("false alarm", with_probabilities(added)))
    if len(verdict) == 1:
        verdict.append(("least sure", with_probabilities(order[:1])))
    heat = samples.heat(example.place, np.arange(len(names)) == order[0], names[order[0]])
    return samples.card(example.place, verdict, heat)


def _listed(texts: list[str]) -> str:
    rest = f" and {len(texts) - _MOST_LISTED:,} more" if len(texts) > _MOST_LISTED else ""
    return ", ".join(texts[:_MOST_LISTED]) + rest


def masks_section(findings: ClassFindings, samples: Samples) -> Section:
    """Show the true and the predicted mask over the images with the most wrong pixels."""
    shown, names = findings.worst[:_MASKS_SHOWN], findings.task.class_names(len(findings.class_counts))
    if not samples.are_images or len(findings.output_shape) != 3 or findings.task.evidence.class_axis != 1:
        return _positions_section(shown, samples)
    as_mask: Callable[[NDArray], NDArray] = np.asarray
    text_of_clear, clear = "The commonest class has no colour.", int(findings.class_counts.argmax())
    if isinstance(findings, LabelFindings):
        as_mask, clear, text_of_clear = _strongest_label, -1, "Where labels overlap, one of them is drawn."
    cards, present = [], set[int]()
    for example in shown:
        image, masks = samples.backdrop(example.place), [as_mask(example.true), as_mask(example.predicted)]
        present.update(np.unique(masks).tolist())
        true, predicted = (with_mask(image, mask, clear) for mask in masks)
        pictures = [picture(image, "image"), picture(true, "true"), picture(predicted, "predicted")]
        cards.append(Card(samples.name(example.place), [("wrong pixels", percent(example.severity))], pictures))
    blocks: list[Block] = [
        Paragraph(f"Of {counted(findings.seen, 'image')}, these have the most wrong pixels. {text_of_clear}"),
        _legend(sorted(label for label in present if label >= 0), names, clear),
        Cards(cards),
    ]
    return Section("Masks", blocks)


def _positions_section(shown: Sequence[Example], samples: Samples) -> Section:
    """Show sequences or volumes, over which no mask can be drawn, by their first positions."""
    cards = []
    for example in shown:
        answers = [("true", first_values(example.true)), ("predicted", first_values(example.predicted))]
        cards.append(samples.card(example.place, [("wrong", percent(example.severity)), *answers]))
    return Section("Worst samples", [Paragraph("These have the largest share of wrong positions."), Cards(cards)])


def _strongest_label(answers: NDArray) -> NDArray:
    return np.where(answers.max(0) > 0.5, answers.argmax(0), -1)


def _legend(classes: Sequence[int], names: list[str], clear: int) -> Legend:
    colours = (
        "#ffffff" if label == clear else f"#{class_colours(np.array(label)).tobytes().hex()}" for label in classes
    )
    return Legend([(colour, names[label]) for colour, label in zip(colours, classes, strict=True)][:_MOST_IN_LEGEND])
