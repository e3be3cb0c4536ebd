"""These figures show a model's calibration, its errors and what it relies on, and how a setting moves a score."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from trainkit.core.dtypes import NDArray
from trainkit.figures.drawing import lighten, matplotlib, short_name

_IDEAL = {"color": "grey", "linestyle": "--", "linewidth": 1}
_MOST_DOTS = 3000
_WIDE_RANGE = 30  # a setting that spans more than this factor gets a logarithmic axis
_MOST_CHOICES_NAMED = 20


def draw_calibration(axes: Any, stated: NDArray, observed: NDArray, counts: NDArray, labels: tuple[str, str]) -> None:
    """Draw how often something was true against the probability that it was given, with a dot for each bin."""
    axes.plot([0, 1], [0, 1], **_IDEAL)
    axes.plot(stated, observed, linewidth=1)
    axes.scatter(stated, observed, s=8 + 150 * counts / counts.max(), zorder=3, clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel=short_name(labels[0], 50), ylabel=short_name(labels[1], 40))
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter("{x:.0%}")
    lighten(axes)


def draw_predicted_against_true(axes: Any, name: str, true: NDArray, predicted: NDArray) -> None:
    """Draw a dot for each value, or their density if they are many. Either is a bitmap, whose size has a limit."""
    low, high = min(true.min(), predicted.min()), max(true.max(), predicted.max())
    margin = 0.04 * (high - low) or 0.5
    limits = float(low - margin), float(high + margin)
    if len(true) <= _MOST_DOTS:
        axes.scatter(true, predicted, s=12, alpha=0.5, linewidths=0, rasterized=len(true) > 300)
    else:
        counts = np.histogram2d(predicted, true, 100, [limits, limits])[0]
        scale = matplotlib("colors").LogNorm(0.1, counts.max())  # a lone value stays visible
        axes.imshow(counts, "Blues", scale, aspect="auto", interpolation="none", origin="lower", extent=limits * 2)
    axes.plot(limits, limits, **_IDEAL)
    axes.set(xlim=limits, ylim=limits, title=short_name(name, 40), xlabel="true", ylabel="predicted")
    axes.locator_params(nbins=5)
    lighten(axes)


def draw_importance(axes: Any, names: Sequence[str], means: NDArray, spreads: NDArray, label: str) -> None:
    """Draw a bar for each column, from the top down."""
    places = np.arange(len(names))
    axes.barh(places, means, xerr=spreads, error_kw={"linewidth": 1})
    axes.set_yticks(places, [short_name(name, 20) for name in names])
    axes.set(xlabel=label, ylim=(len(names) - 0.4, -0.6))
    axes.locator_params(axis="x", nbins=5)
    lighten(axes, grid="x")


def draw_score_against_setting(
    axes: Any, names: tuple[str, str], values: Sequence[Any], scores: Sequence[float], kinds: Sequence[str]
) -> None:
    """Draw a dot for each run. `names` are the setting's and the score's. A kind is "best", "cut short" or "whole"."""
    if all(type(value) in (int, float) for value in values):
        places = np.array(values, np.float64)
        _scale_for_numbers(axes, places)
    else:
        choices = sorted(set(map(str, values)))
        places = np.array([choices.index(str(value)) for value in values])
        shown = [short_name(choice, 20) for choice in choices] if len(choices) <= _MOST_CHOICES_NAMED else []
        slant = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"} if len("".join(shown)) > 30 else {}
        axes.set_xticks(range(len(shown)), shown, **slant)
        axes.set_xlim(-0.5, len(choices) - 0.5)
    looks: dict[str, dict[str, Any]] = {
        "cut short": {"facecolors": "none", "edgecolors": "grey"},
        "whole": {"color": "C0", "alpha": 0.8},
        "best": {"color": "C1", "marker": "*", "s": 140, "edgecolors": "black", "linewidths": 0.5},
    }
    for kind, look in looks.items():
        chosen = np.array(kinds) == kind
        axes.scatter(places[chosen], np.array(scores)[chosen], rasterized=bool(chosen.sum() > 100), **look)
    if names[1].endswith("loss") and 0 < min(scores) < max(scores) / _WIDE_RANGE:
        axes.set_yscale("log")
        _with_plain_numbers(axes.yaxis)
    axes.set(xlabel=short_name(names[0], 50), ylabel=short_name(names[1], 40))
    lighten(axes)


def _scale_for_numbers(axes: Any, values: NDArray) -> None:
    if 0 < values.min() < values.max() / _WIDE_RANGE:
        axes.set_xscale("log")
        _with_plain_numbers(axes.xaxis)
    else:
        axes.locator_params(axis="x", nbins=5, integer=not (values % 1).any())


def _with_plain_numbers(axis: Any) -> None:
    """Label a logarithmic axis without the formulas that matplotlib would write, which the style leaves unparsed."""
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(matplotlib("ticker").NullFormatter())
