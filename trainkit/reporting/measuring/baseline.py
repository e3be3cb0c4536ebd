"""The baseline is a model that ignores its input. It answers with the classes' shares, or with the mean target."""

import copy
import dataclasses
import math
from typing import NamedTuple

import numpy as np

from trainkit import nn
from trainkit.core.dtypes import NDArray, float32
from trainkit.core.tensor import Tensor, wrap
from trainkit.data.kinds.images.folders import ImageFiles
from trainkit.data.loader import Loader
from trainkit.data.sources import Arrays
from trainkit.errors import InputError
from trainkit.evaluation import passes
from trainkit.reporting.measuring.findings import ClassFindings, Findings, LabelFindings, QuantityFindings
from trainkit.reporting.measuring.scoring import Scored
from trainkit.support.text import shortened
from trainkit.tasks.base import CLASS_LOSSES

_LEAST_SHARE = 1e-7  # whose logarithm is finite, and which float32 tells from 0 beside 1
_VALUES_IN_A_BATCH = 1 << 18


class Baseline(NamedTuple):
    """`answer` ends the sentence "It always answers"."""

    answer: str
    scores: dict[str, float]


class _Constant(nn.Module):
    def __init__(self, output: NDArray) -> None:
        super().__init__()
        self._output = output.astype(float32)

    def forward(self, x: Tensor) -> Tensor:
        return wrap(np.repeat(self._output[None], len(x), 0))


def score_baseline(scored: Scored, findings: Findings) -> Baseline:
    """Score the constant answer with the run's own loss and metrics. An InputError says why that cannot be done."""
    answer, output = _constant_answer(findings)
    objective, source = copy.copy(scored.trained.objective), scored.source
    objective.model, objective.warns_of_mismatches = _Constant(output), False
    objective.heads = [dataclasses.replace(head) for head in objective.heads]
    loader, values = scored.loader, max(output.size, math.prod(scored.trained.input_shape))
    if isinstance(source, ImageFiles) and source.targets is not None and objective.step is None:
        loader, values = Loader(Arrays(np.zeros(len(source), float32), source.targets), (), 0), output.size
    try:
        scores = passes.validate(objective, loader, max(1, _VALUES_IN_A_BATCH // values))
    except Exception as error:  # the user's step or loss may want anything of the model
        raise InputError(f"the run's step or loss does not take a constant answer ({error})") from None
    if isinstance(findings, ClassFindings) and not isinstance(objective.loss, CLASS_LOSSES):
        scores.pop("loss", None)  # another loss may not read the output as the shares that it stands for
    if "r2" in scores:
        scores["r2"] = round(scores["r2"], 6)  # the mean has 0, but for rounding errors
    return Baseline(answer, scores)


def _constant_answer(findings: Findings) -> tuple[str, NDArray]:
    """Return the answer in words, and as one sample's output."""
    if isinstance(findings, QuantityFindings):
        if (mean := findings.mean()) is None:
            raise InputError("the targets differ in shape, so they have no mean")
        offset, unit = findings.scale()
        return "with the mean of these samples' targets", ((mean.reshape(-1) - offset) / unit).reshape(mean.shape)
    assert isinstance(findings, ClassFindings)
    task, counts, shape = findings.task, findings.class_counts, findings.output_shape
    is_yes_or_no = isinstance(findings, LabelFindings) or task.evidence.output_width == 1
    if isinstance(findings, LabelFindings):
        answer, shares = "yes to the labels that most of these samples have", counts / np.maximum(findings.questions, 1)
    else:
        name = task.class_names(len(counts))[counts.argmax()]
        answer, shares = f"“{shortened(name, 60)}”, the commonest class in these samples", counts / max(counts.sum(), 1)
        shares = shares[1:] if is_yes_or_no else shares
    shares = shares.clip(_LEAST_SHARE, 1 - _LEAST_SHARE)
    if not task.threshold:  # the model gives logits
        shares = np.log(shares / (1 - shares) if is_yes_or_no else shares)
    if task.evidence.is_per_pixel and task.evidence.class_axis == 1:
        return answer, np.broadcast_to(shares.reshape(-1, *[1] * (len(shape) - 1)), shape)
    return answer, np.broadcast_to(shares, shape) if task.evidence.is_per_pixel else shares.reshape(shape)
