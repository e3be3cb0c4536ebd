"""A first recipe for a table, and the dense network that other rows of numbers get too."""

import math
from pathlib import Path

from trainkit.data.kinds.tables.reading import describe_table
from trainkit.errors import InputError, brief, listing
from trainkit.recipe.starter.draft import Draft, comment, quoted, validation_share
from trainkit.support.notices import notify

_COLUMNS_IN_COMMENTS = 40
_FEWEST_STEPS, _MOST_EPOCHS = 300, 100


def draft_for_table(path: Path, target: str | None, encoding: str | None = None) -> Draft:
    facts = describe_table(path, target=target, encoding=encoding)
    if facts.rows < 2:
        raise InputError(f"{path} has one row, and a model needs more to learn from")
    kind = f"one of {len(facts.classes)} classes: {listing(facts.classes)}" if facts.classes else "a quantity"
    about = f"{facts.rows:,} rows, to predict {brief(facts.target)}, {kind}."
    left_out = [f"{brief(name)} is left out: {reason}." for name, reason in facts.left_out.items()]
    notify("\n".join([about, *left_out, *["To predict another column, name it with --target."] * (target is None)]))
    draft = Draft([about], path, validation_share(facts.rows))
    columns = [comment(f"  {name}: {text}") for name, text in facts.columns.items()]
    hidden = len(columns) - _COLUMNS_IN_COMMENTS
    draft.data = [
        f"target: {quoted(facts.target)}",
        f"task: {facts.task}  # if you change it, give the last layer one output, or one for each class",
        "drop: []  # columns to leave out",
        "categorical: []  # columns of numbers that are codes, such as postcodes",
        "# The inputs, which are scaled and encoded by the training rows:",
        *columns[:_COLUMNS_IN_COMMENTS],
        *[f"#   and {hidden:,} more"] * (hidden > 0),
        *map(comment, left_out),
    ]
    if encoding:
        draft.data.insert(0, f"encoding: {quoted(encoding)}")
    if facts.class_counts:
        draft.score_classes(facts.class_counts)
    else:
        draft.metrics = ["mae", "rmse", "r2"]
    add_dense_network(draft, facts.rows, len(facts.classes) if facts.classes else 1)
    return draft


def add_dense_network(draft: Draft, samples: int, outputs: int, flatten: bool = False, size: float = 1) -> None:
    """Few rows get a small network that is held back firmly, so that it stays near a linear model.

    `size` is that of a typical target.
    """
    if samples < 1_000:
        widths, dropout, draft.weight_decay, draft.rate, draft.batch_size, epochs = [64], 0.3, 1.0, 0.01, 32, 30
    elif samples < 50_000:
        widths, dropout, draft.weight_decay, draft.rate, draft.batch_size, epochs = [128] * 2, 0.1, 0.1, 0.01, 128, 30
    else:
        widths, dropout, draft.weight_decay, draft.rate, draft.batch_size, epochs = [256] * 2, 0, 0.01, 3e-3, 512, 10
    if size > 10:  # each layer's weights must grow by their share of it, in as many steps
        growth = size ** (1 / (len(widths) + 1))
        draft.rate, draft.weight_decay = (float(f"{x:.2g}") for x in (draft.rate * growth, draft.weight_decay / growth))
    draft.epochs = min(max(epochs, math.ceil(_FEWEST_STEPS / math.ceil(samples / draft.batch_size))), _MOST_EPOCHS)
    layers = ["Flatten"] * flatten
    for width in widths:
        layers += [f"{{type: Linear, out_features: {width}}}", "SiLU", f"{{type: Dropout, p: {dropout}}}"]
    layers.append(f"{{type: Linear, out_features: {outputs}}}")
    draft.model = ["layers:", *(f"  - {layer}" for layer in layers)]
