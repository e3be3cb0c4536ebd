"""This figure shows which classes a model takes for which."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.errors import printable
from trainkit.figures.drawing import matplotlib, short_name

MOST_CLASSES_WITH_COUNTS = 20
_MOST_CLASSES_WITH_WIDE_CELLS = 4
_MOST_CLASS_NAMES = 100


class ConfusionMatrix(NamedTuple):
    """`counts[true, predicted]` is the number of samples of one class that the model took for another."""

    title: str
    classes: Sequence[str]
    counts: NDArray  # a row for each true class
    samples: NDArray | None = None  # of each true class, if the matrix leaves some classes out


def draw_confusion(axes: Any, confusion: ConfusionMatrix, with_scale: bool = True) -> None:
    """Draw the matrix, coloured by each cell's share of its true class. A small one has its counts written in."""
    counts, size = confusion.counts, len(confusion.classes)
    samples = counts.sum(1) if confusion.samples is None else confusion.samples
    shares = counts / np.maximum(samples[:, None], 1)
    # The square root keeps rare mistakes visible.
    scale = matplotlib("colors").PowerNorm(0.5, 0, 1)
    image = axes.imshow(shares, cmap="Blues", norm=scale, interpolation="nearest")
    if with_scale:
        bar = axes.figure.colorbar(image, cax=axes.inset_axes([1.03, 0, 0.03, 1]), label="share of the true class")
        bar.set_ticks([0, 0.05, 0.25, 0.5, 1], labels=["0", "5%", "25%", "50%", "100%"])
    places = range(0, size, math.ceil(size / _MOST_CLASS_NAMES))
    names = [short_name(confusion.classes[place]) for place in places]
    font = 9 if size <= 40 else 6
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if size <= 40 else {"rotation": 90}
    axes.set_xticks(places, names, fontsize=font, **(slant if max(map(len, names)) > 2 else {}))
    axes.set_yticks(places, names, fontsize=font)
    axes.set(title=printable(confusion.title), xlabel="predicted", ylabel="true")
    if size > MOST_CLASSES_WITH_COUNTS:
        return
    for true, predicted in np.argwhere(counts):
        colour = "white" if shares[true, predicted] > 0.4 else "black"
        count = counts[true, predicted]
        text = count if size <= _MOST_CLASSES_WITH_WIDE_CELLS and count < 10**7 else _short_count(count)
        axes.text(predicted, true, text, ha="center", va="center", color=colour, fontsize=8)


def _short_count(count: int) -> str:
    """Write a count in at most four characters, which fit a cell."""
    if count < 10_000:
        return str(count)
    return f"{count / 1e3:.0f}k" if count < 999_500 else f"{count / 1e6:.{int(count < 9_950_000)}f}M"
