"""This module scores a folder of folds: the folds' mean on new data, or else each fold on the samples it left out."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from trainkit.checkpoint.file import Checkpoint
from trainkit.distributed import world
from trainkit.errors import InputError
from trainkit.inference.assessment import Assessment, assess, assess_source
from trainkit.inference.fold_models import in_own_units, mean_of_folds
from trainkit.inference.trained_model import TrainedModel
from trainkit.inference.validation_data import Role, role_of, validation_share
from trainkit.support.notices import without_repeats


def assess_all(
    checkpoints: Sequence[Checkpoint],
    data: Any = None,
    trust_code: bool = False,
    encoding: str | None = None,
    views: str | None = None,
) -> Assessment:
    """Score what `best_checkpoints` returned: one run as `assess` does, or folds as one model."""
    if len(checkpoints) == 1:
        return assess(checkpoints[0], data, trust_code, encoding, views)
    if world().size > 1:
        raise InputError("folds are evaluated in one process; start the command without mpiexec")
    models = [TrainedModel(item, trust_code, with_loss=True, encoding=encoding, views=views) for item in checkpoints]
    if models[0].objective.step is not None or models[0].several_steps:
        raise InputError("a `step` calls the model itself, so it cannot score several folds as one; name one fold")
    with without_repeats():
        return _out_of_fold(checkpoints, models) if data is None else _averaged(checkpoints, models, data)


def _averaged(checkpoints: Sequence[Checkpoint], models: Sequence[TrainedModel], data: Any) -> Assessment:
    sources = [model.open(data) for model in models]  # each fold has its own scales, categories and vocabulary
    role = role_of(sources[0], data, checkpoints[0])
    models[0].check_inputs(sources[0])
    outputs = [in_own_units(model, model.outputs(source)) for model, source in zip(models, sources, strict=True)]
    role = Role(role.split, f"{role.description}, by the mean of {len(models)} folds")
    return assess_source(models[0], sources[0], role, known_outputs=mean_of_folds(models, outputs))


def _out_of_fold(checkpoints: Sequence[Checkpoint], models: Sequence[TrainedModel]) -> Assessment:
    shares = list(map(validation_share, checkpoints, models))
    outputs = [
        in_own_units(model, model.outputs(whole._subset(rows)))
        for model, (whole, rows) in zip(models, shares, strict=True)
    ]
    if not all(isinstance(item, np.ndarray) for item in outputs):
        raise InputError("the model returns a dict, and no data file holds targets for one; use trainer.evaluate")
    source = shares[0][0]._subset(np.concatenate([rows for _, rows in shares]))
    role = Role("validation", "out of fold: each sample by the fold that did not train on it")
    return assess_source(models[0], source, role, known_outputs=np.concatenate(outputs))
