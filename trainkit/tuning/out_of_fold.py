"""This module writes each sample's prediction by the fold that did not train on it."""

import csv
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trainkit.checkpoint.folder import fold_folder
from trainkit.core.dtypes import NDArray
from trainkit.data.kinds.masks.folder import MaskFolder
from trainkit.data.kinds.tables.targets import target_columns
from trainkit.data.sources import Source
from trainkit.data.splitting import are_labels
from trainkit.distributed import world
from trainkit.errors import InputError, as_given
from trainkit.inference import result_table
from trainkit.inference.fold_assessment import refuse_overlap
from trainkit.inference.fold_models import best_checkpoints
from trainkit.inference.mask_files import sees_whole_images, write_masks
from trainkit.inference.prediction import as_predictions, outputs_for
from trainkit.inference.trained_model import TrainedModel
from trainkit.inference.validation_data import validation_share
from trainkit.support import files
from trainkit.support.nested import Nested, map_leaves
from trainkit.support.notices import notify, warn
from trainkit.support.text import spreadsheet_text
from trainkit.tuning.group_folder import OUT_OF_FOLD, writing_in


class _Fold(NamedTuple):
    number: int
    rows: NDArray  # the numbers of the samples that it left out
    outputs: Nested  # for those, or None if they are too large for the table


def write_out_of_fold(folder: Path, data: str) -> None:
    """Write out-of-fold.csv for finished folds, in the data's order. Larger outputs go into each fold's folder.

    `data` is where the training data is now, since a fold that ended before it was moved still names the old place.
    """
    folds = []
    for number, checkpoint in enumerate(best_checkpoints(folder), start=1):
        trained = TrainedModel(checkpoint, trust_code=True, with_loss=True)  # this process has run that recipe's code
        if trained.several_steps or (trained.objective.step is not None and not trained.objective.heads[0].metrics):
            notify("There are no out-of-fold predictions, as only the recipe's step may know how to call the model.")
            return
        whole, rows = validation_share(checkpoint, trained, data)
        if world().rank:  # it has only helped to open the data, which ranks do together
            continue
        try:
            folds.append(_Fold(number, rows, _outputs(trained, whole, rows, fold_folder(folder, number))))
        except InputError as error:
            warn(f"there are no out-of-fold predictions: {error}")
            return
    if folds:
        refuse_overlap([fold.rows for fold in folds])
        with writing_in(folder):
            files.write_bytes(folder / f"{OUT_OF_FOLD}.csv", _as_csv(trained, whole, folds))
        where = "" if folds[0].outputs is not None else ", which names the fold whose folder has each"
        notify(f"The out-of-fold predictions are in {folder / OUT_OF_FOLD}.csv{where}.")


def _outputs(trained: TrainedModel, whole: Source, rows: NDArray, run: Path) -> Nested:
    """Return the outputs for these samples. Those that no table can hold are written in the run's folder instead."""
    if isinstance(whole, MaskFolder) and trained.gives_masks and sees_whole_images(trained):
        write_masks(trained, [whole.paths[row] for row in rows], run / OUT_OF_FOLD)
        return None
    outputs = outputs_for(trained, [whole._subset(rows)])
    first = as_predictions(trained, [""], map_leaves(lambda values: values[:1], outputs))
    if not isinstance(outputs, np.ndarray) or result_table.oversized_label(first) is None:
        return outputs
    with writing_in(run), files.replacing(run / f"{OUT_OF_FOLD}.npy") as file:
        np.save(file, outputs)
    return None


def _as_csv(trained: TrainedModel, whole: Source, folds: Sequence[_Fold]) -> bytes:
    rows = np.concatenate([fold.rows for fold in folds])
    order, all_names, text = np.argsort(rows), list(whole.sample_names()), io.StringIO()
    home = os.path.join(os.path.dirname(as_given(whole.name)), "")  # the run knows its data by an absolute path
    names = [all_names[row].removeprefix(home) for row in rows[order]]
    numbers = np.concatenate([np.full(len(fold.rows), str(fold.number)) for fold in folds])[order]
    if folds[0].outputs is None:
        cells = zip(map(spreadsheet_text, names), numbers, strict=True)
        csv.writer(text, lineterminator="\n").writerows([("input", "fold"), *cells])
    else:
        outputs = map_leaves(lambda *parts: np.concatenate(parts)[order], *(fold.outputs for fold in folds))
        predictions = as_predictions(trained, names, outputs)
        kept = {"fold": numbers} | {name: column[rows[order]] for name, column in _truths(whole).items()}
        result_table.write_csv(predictions, text, kept, predictions._probability_columns())
    return text.getvalue().encode(errors="backslashreplace")


def _truths(source: Source) -> dict[str, NDArray]:
    """Return the targets as columns of text: `true` for a class or a number, and `true_NAME` for each of several."""
    if are_labels(targets := source.targets):
        return {"true": (np.array(source.classes)[targets] if source.classes else targets.astype(str)).reshape(-1)}
    if source.cells is not None:
        names = [fitted["name"] for fitted in target_columns(source.preprocessing or {})]
        if set(names) <= set(source.cells.names):
            return {f"true_{name}" if len(names) > 1 else "true": source.cells[name] for name in names}
    if not isinstance(targets, np.ndarray) or targets.ndim > 2:
        return {}
    columns = targets.reshape(len(targets), -1).T
    if len(columns) == 1:
        return {"true": columns[0].astype(str)}
    if source.classes and len(source.classes) == len(columns):
        return {
            f"true_{name}": column.astype(int).astype(str) for name, column in zip(source.classes, columns, strict=True)
        }
    return {f"true_{place}": column.astype(str) for place, column in enumerate(columns)}
