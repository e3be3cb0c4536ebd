"""This module passes a model over its data once, as `trainkit evaluate` does, and watches its answers."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trainkit.checkpoint.file import Checkpoint
from trainkit.core.tensor import Tensor
from trainkit.data.loader import Loader
from trainkit.data.sources import Source
from trainkit.errors import InputError
from trainkit.evaluation.masks import match_masks_to_model
from trainkit.inference.assessment import Assessment, assess_source, refuse_several_inputs_or_outputs, settle_task
from trainkit.inference.fold_assessment import assess_out_of_fold, fold_shares, models_to_score
from trainkit.inference.trained_model import TrainedModel
from trainkit.reporting.measuring.examined_data import examined_data, refuse_run_without_data
from trainkit.reporting.measuring.findings import Findings, findings_for
from trainkit.support.notices import without_repeats
from trainkit.tasks.metrics import Metric

_MOST_POOLED_OUTPUTS = 100_000_000  # unlike one model's, those of folds are all in memory at once


class Part(NamedTuple):
    """This holds one model and the samples that it answered for, as it reads them."""

    trained: TrainedModel
    loader: Loader


@dataclass
class Scored:
    """This holds a model, its data and what the pass found. If there are no `findings`, `obstacle` says why.

    The samples are those of the `parts`, in turn. A run has one part, and folds have one each. `trained` and `loader`
    are then the first fold's, and serve for what all folds share, such as the classes and the targets.
    """

    trained: TrainedModel
    loader: Loader
    assessment: Assessment
    findings: Findings | None
    obstacle: str
    parts: Sequence[Part]

    @property
    def source(self) -> Source:
        """These are the samples that were scored."""
        return self.loader.source

    def model_for(self, place: int) -> TrainedModel:
        """Return the model that answered for a sample."""
        ends = np.cumsum([len(part.loader.source) for part in self.parts])
        return self.parts[int(np.searchsorted(ends, place, "right"))].trained


class _Watcher:
    """This hands each batch to the findings of its task, which is known only once the pass has begun."""

    def __init__(self, trained: TrainedModel, samples: int) -> None:
        self._head, self._samples = trained.objective.heads[0], samples
        self.findings: Findings | None = None
        self.obstacle = "the run has a step of its own, and only that knows how to call the model"
        self._has_given_up = False

    def as_metric(self) -> Metric:
        """Return what a pass takes, to show this watcher its batches."""
        return Metric("watcher", self._tally, float)

    def _tally(self, output: Tensor, target: Tensor) -> int:
        """Watch one batch. The result stands in for the tally that a metric returns."""
        if self._has_given_up:
            return 0
        self.findings = self.findings or findings_for(self._head.task, self._samples)
        if self.findings is None:
            self._give_up(f"reports know nothing of the task {self._head.task.name!r}")
        elif not np.isfinite(values := output.numpy()).all():
            self._give_up("the model's outputs are not all finite, as when training diverges")
        else:
            self.findings.watch(values, target.numpy())
        return 0

    def _give_up(self, obstacle: str) -> None:
        self.findings, self.obstacle, self._has_given_up = None, obstacle, True


def score(checkpoint: Checkpoint, data: str | None, trust_code: bool) -> Scored:
    """Score the checkpoint on `data`, or else on the run's validation data. An InputError says why it cannot be."""
    refuse_several_inputs_or_outputs(checkpoint)
    if data is None:
        refuse_run_without_data(checkpoint)  # first, as no code needs trust if none will run
    trained = TrainedModel(checkpoint, trust_code, with_loss=True)
    source, role = examined_data(checkpoint, trained, data)
    watcher = _Watcher(trained, len(source))
    assessment = assess_source(trained, source, role, watcher.as_metric())
    part = _part(trained, source)
    return Scored(*part, assessment, watcher.findings, watcher.obstacle, [part])


def score_folds(checkpoints: Sequence[Checkpoint], data: str | None, trust_code: bool) -> Scored:
    """Score each sample by the fold that left it out. `data` is their data's new place. An InputError says why not."""
    refuse_several_inputs_or_outputs(checkpoints[0])
    models = models_to_score(checkpoints, trust_code)
    with without_repeats():
        try:
            shares = fold_shares(checkpoints, models, data)
        except InputError:
            if data is None:
                raise
            raise InputError(f"{os.path.basename(data)} is not the data that the folds were made from") from None
        parts = [_part(share.trained, share.samples()) for share in shares]
        count = sum(len(share.rows) for share in shares)
        outputs = [settle_task(*part)[1] for part in parts]  # each model is measured later, for the columns' importance
        if count * outputs[0].size > _MOST_POOLED_OUTPUTS:
            raise InputError(f"the folds' outputs have over {_MOST_POOLED_OUTPUTS:,} values in all")
        watcher = _Watcher(models[0], count)
        assessment, source = assess_out_of_fold(shares, watcher.as_metric())
        return Scored(*_part(models[0], source), assessment, watcher.findings, watcher.obstacle, parts)


def _part(trained: TrainedModel, source: Source) -> Part:
    loader = trained.loader(source)
    match_masks_to_model(trained.objective, loader)
    return Part(trained, loader)
