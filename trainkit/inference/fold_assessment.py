"""This module scores a folder of folds: the folds' mean on new data, or else each fold on the samples it left out."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from trainkit.checkpoint.file import Checkpoint
from trainkit.core.dtypes import NDArray
from trainkit.data.sources import Source
from trainkit.distributed import world
from trainkit.errors import InputError
from trainkit.inference.assessment import Assessment, assess, assess_source
from trainkit.inference.fold_models import in_own_units, mean_of_folds
from trainkit.inference.trained_model import TrainedModel
from trainkit.inference.validation_data import Role, role_of, share_of, validation_share
from trainkit.support.notices import without_repeats
from trainkit.tasks.metrics import Metric


class FoldShare(NamedTuple):
    """This holds a fold's model, all the data as that model reads it, and the `rows` that it did not train on."""

    trained: TrainedModel
    whole: Source
    rows: NDArray

    def samples(self) -> Source:
        """Return the samples that the fold left out."""
        return share_of(self.whole, self.rows)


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
    models = models_to_score(checkpoints, trust_code, encoding, views)
    with without_repeats():
        if data is None:
            return assess_out_of_fold(fold_shares(checkpoints, models))[0]
        return _averaged(checkpoints, models, data)


def models_to_score(
    checkpoints: Sequence[Checkpoint], trust_code: bool, encoding: str | None = None, views: str | None = None
) -> list[TrainedModel]:
    """Load the folds' models with their losses, or raise if they cannot be scored as one."""
    if world().size > 1:
        raise InputError("folds are evaluated in one process; start the command without mpiexec")
    models = [TrainedModel(item, trust_code, with_loss=True, encoding=encoding, views=views) for item in checkpoints]
    if models[0].objective.step is not None or models[0].several_steps:
        raise InputError("a `step` calls the model itself, so it cannot score several folds as one; name one fold")
    return models


def _averaged(checkpoints: Sequence[Checkpoint], models: Sequence[TrainedModel], data: Any) -> Assessment:
    sources = [model.open(data) for model in models]  # each fold has its own scales, categories and vocabulary
    role = role_of(sources[0], data, checkpoints[0])
    models[0].check_inputs(sources[0])
    outputs = [in_own_units(model, model.outputs(source)) for model, source in zip(models, sources, strict=True)]
    role = Role(role.split, f"{role.description}, by the mean of {len(models)} folds")
    return assess_source(models[0], sources[0], role, known_outputs=mean_of_folds(models, outputs))


def fold_shares(
    checkpoints: Sequence[Checkpoint], models: Sequence[TrainedModel], place: str | None = None
) -> list[FoldShare]:
    """Find the samples that each fold left out. `place` is where their data is now, if it has moved."""
    shares = [
        FoldShare(model, *validation_share(checkpoint, model, place))
        for checkpoint, model in zip(checkpoints, models, strict=True)
    ]
    refuse_overlap([share.rows for share in shares])
    return shares


def refuse_overlap(rows_by_fold: Sequence[NDArray]) -> None:
    """Raise if a sample is in two folds. Others are then in none, as the folds were not dealt together."""
    if np.bincount(np.concatenate(rows_by_fold)).max() > 1:
        raise InputError(
            "the folds validate on some of the same samples, as when the seed or the split changes between them. "
            "Train them again with --overwrite"
        )


def assess_out_of_fold(shares: Sequence[FoldShare], watcher: Metric | None = None) -> tuple[Assessment, Source]:
    """Score all folds' answers together. Return that with their samples, fold by fold, as the first fold reads them."""
    outputs = [in_own_units(share.trained, share.trained.outputs(share.samples())) for share in shares]
    if not all(isinstance(item, np.ndarray) for item in outputs):
        raise InputError("the model returns a dict, and no data file holds targets for one; use trainer.evaluate")
    if len({item.shape[1:] for item in outputs}) > 1:
        raise InputError("the folds' models differ in their outputs, so they cannot be scored as one; name one fold")
    source = share_of(shares[0].whole, np.concatenate([share.rows for share in shares]))
    role = Role("validation", "out of fold: each sample by the fold that did not train on it")
    return assess_source(shares[0].trained, source, role, watcher, np.concatenate(outputs)), source
