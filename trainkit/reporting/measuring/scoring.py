"""This module finds a run's validation data, and passes the model over it once, as `trainkit evaluate` does."""

from dataclasses import dataclass

import numpy as np

from trainkit.checkpoint.file import Checkpoint
from trainkit.core.tensor import Tensor
from trainkit.data.loader import Loader
from trainkit.data.sources import Source
from trainkit.errors import InputError
from trainkit.evaluation.masks import match_masks_to_model
from trainkit.inference.assessment import Assessment, assess_source, refuse_several_inputs_or_outputs
from trainkit.inference.trained_model import TrainedModel
from trainkit.inference.validation_data import Role, role_of, validation_data
from trainkit.reporting.measuring.findings import Findings, findings_for
from trainkit.tasks.metrics import Metric

_USAGE = "trainkit report RUN --data DATA"


@dataclass
class Scored:
    """This holds a model, its data and what the pass found. If there are no `findings`, `obstacle` says why."""

    trained: TrainedModel
    loader: Loader
    assessment: Assessment
    findings: Findings | None
    obstacle: str

    @property
    def source(self) -> Source:
        """These are the samples that were scored."""
        return self.loader.source


class _Watcher:
    """This hands each batch to the findings of its task, which is known only once the pass has begun."""

    def __init__(self, trained: TrainedModel, samples: int) -> None:
        self._head, self._samples = trained.objective.heads[0], samples
        self.findings: Findings | None = None
        self.obstacle = "the run has a step of its own, and only that knows how to call the model"
        self._has_given_up = False

    def tally(self, output: Tensor, target: Tensor) -> int:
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
        _refuse_run_without_data(checkpoint)  # first, as no code needs trust if none will run
    trained = TrainedModel(checkpoint, trust_code, with_loss=True)
    if data is None:
        source, role = validation_data(checkpoint, trained, f"{_USAGE}, where DATA may be the same data's new place")
    else:
        source, role = _given(checkpoint, trained, data)
    watcher = _Watcher(trained, len(source))
    assessment = assess_source(trained, source, role, Metric("watcher", watcher.tally, float))
    loader = trained.loader(source)
    match_masks_to_model(trained.objective, loader)
    return Scored(trained, loader, assessment, watcher.findings, watcher.obstacle)


def _refuse_run_without_data(checkpoint: Checkpoint) -> None:
    with checkpoint.interpreting():
        parts = checkpoint.metadata["run"]["data"]
        if "val" not in parts:
            raise InputError(f"the run has no validation data. Name some that it was not trained on: {_USAGE}")
        if parts["val"]["location"] is None:
            raise InputError(f"the run was started from Python, which supplied its data. Name that data: {_USAGE}")


def _given(checkpoint: Checkpoint, trained: TrainedModel, data: str) -> tuple[Source, Role]:
    """Open data that the user names. Of all the run's samples, only those that it set aside are taken."""
    source = trained.open(data)
    with checkpoint.interpreting():
        parts = checkpoint.metadata["run"]["data"]
        may_be_share = "val" in parts and not isinstance(parts["val"]["location"], str)
        is_whole = may_be_share and len(source) == parts["train"]["samples"] + parts["val"]["samples"]
    if is_whole:
        return validation_data(checkpoint, trained, _USAGE, whole=data)
    return source, role_of(source, data, checkpoint)
