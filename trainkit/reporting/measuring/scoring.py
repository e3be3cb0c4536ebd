"""This module passes a model over its data once, as `trainkit evaluate` does, and watches its answers."""

from dataclasses import dataclass

import numpy as np

from trainkit.checkpoint.file import Checkpoint
from trainkit.core.tensor import Tensor
from trainkit.data.loader import Loader
from trainkit.data.sources import Source
from trainkit.evaluation.masks import match_masks_to_model
from trainkit.inference.assessment import Assessment, assess_source, refuse_several_inputs_or_outputs
from trainkit.inference.trained_model import TrainedModel
from trainkit.reporting.measuring.examined_data import examined_data, refuse_run_without_data
from trainkit.reporting.measuring.findings import Findings, findings_for
from trainkit.tasks.metrics import Metric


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
        refuse_run_without_data(checkpoint)  # first, as no code needs trust if none will run
    trained = TrainedModel(checkpoint, trust_code, with_loss=True)
    source, role = examined_data(checkpoint, trained, data)
    watcher = _Watcher(trained, len(source))
    assessment = assess_source(trained, source, role, Metric("watcher", watcher.tally, float))
    loader = trained.loader(source)
    match_masks_to_model(trained.objective, loader)
    return Scored(trained, loader, assessment, watcher.findings, watcher.obstacle)
