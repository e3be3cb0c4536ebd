"""`tk.Predictor` and `tk.predict`: from files, images, rows or arrays to labels, with nothing but a checkpoint."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from trainkit.checkpoint.folder import PathLike
from trainkit.core.dtypes import NDArray
from trainkit.data.inputs import open_inputs
from trainkit.data.kinds.tables.formats.frames import index_of, with_row_as_dict
from trainkit.data.sources import Source
from trainkit.data.transforms.views import ViewsChoice
from trainkit.errors import InputError
from trainkit.inference.fold_assessment import assess_all
from trainkit.inference.fold_models import best_checkpoints, in_own_units, mean_of_folds
from trainkit.inference.mask_files import masks_at_own_sizes
from trainkit.inference.results import Prediction, Predictions
from trainkit.inference.trained_model import TrainedModel
from trainkit.support.arguments import checked
from trainkit.support.nested import Nested, from_paths, leaves_by_path, map_leaves
from trainkit.support.notices import without_repeats


class Predictor:
    """Loads the model of a run folder or a checkpoint once, and applies it to new inputs whenever it is called.

        predictor = tk.Predictor("runs/pets")
        found = predictor(["cat.jpg"])  # found.values, found.probabilities, found.classes, found.to_pandas()

    Given a folder of folds, it averages their models.
    `trust_code` lets stored code run. `encoding` is that of tables, if it is not the training table's.
    `views` replace those of the run: "none", "mirror", "five_crop" or "ten_crop".
    """

    @checked
    def __init__(
        self, run: PathLike, trust_code: bool = False, *, encoding: str | None = None, views: ViewsChoice = None
    ) -> None:
        self._checkpoints, self._trust_code, self._encoding = best_checkpoints(run), trust_code, encoding
        self._models = [TrainedModel(item, trust_code, encoding=encoding, views=views) for item in self._checkpoints]
        self._trained, self._views = self._models[0], views

    def __call__(self, inputs: Any) -> Predictions:
        """Predict for one input or a list of them: paths, Pillow images, images' bytes, texts, or dicts of a row.

        `inputs` may also be an array or a DataFrame, or a dict or a tuple of arrays for a model with several inputs.
        Paths lead to images, folders of them, tables, .npz or .npy files, and may have the wildcards * and ?.
        """
        inputs = with_row_as_dict(inputs, _input_columns(self._trained.preprocessing or {}))
        inputs = list(inputs) if isinstance(inputs, Iterator) else inputs  # each fold reads them
        sources = self._open(inputs)
        found = self._predict(sources, inputs)
        found._index = index_of(inputs)
        if (masks := masks_at_own_sizes(self._trained, sources, found.outputs)) is not None:
            found._take_masks(masks)
        return found

    def evaluate(self, data: Any = None) -> dict[str, Any]:
        """Return what `trainkit evaluate --json` prints for data with targets, by default the run's validation data."""
        return assess_all(self._checkpoints, data, self._trust_code, self._encoding, self._views).as_json()

    def _open(self, inputs: Any, fold: int = 0) -> list[Source]:
        trained = self._models[fold]
        inputs, form = trained.objective.inputs_alone(inputs), trained.objective.batch_form
        return open_inputs(inputs, trained.preprocessing, trained.input_shape, form)

    def _predict(self, sources: list[Source], inputs: Any = None) -> Predictions:
        """Predict for what `_open` returned. Further folds open the `inputs` again, each with its own preprocessing."""
        with without_repeats():
            outputs = [
                outputs_for(trained, self._open(inputs, fold) if fold else sources)
                for fold, trained in enumerate(self._models)
            ]
        names = (name for source in sources for name in source.sample_names())
        return as_predictions(self._trained, names, mean_of_folds(self._models, outputs))


def outputs_for(trained: TrainedModel, sources: list[Source]) -> Nested:
    """Check the sources, and return the model's outputs for all their samples, in the target's own units."""
    for source in sources:
        trained.check_inputs(source)
    return in_own_units(trained, map_leaves(_joined, *(trained.outputs(source) for source in sources)))


def as_predictions(trained: TrainedModel, names: Iterable[str], outputs: Nested) -> Predictions:
    """Decode outputs that are in the target's own units, with a name for each sample."""
    answers, tasks = {}, {}
    for path, values in leaves_by_path(outputs).items():
        task = tasks[path] = trained.task(path, values.shape[1:])
        task.evidence = replace(task.evidence, metrics=())  # the result keeps the task, and must pickle
        answers[path] = task.decode(values)
    rows = []
    for name, *found in zip(names, *answers.values(), strict=True):
        label, confidence = (from_paths(dict(zip(answers, each, strict=True))) for each in zip(*found, strict=True))
        rows.append(Prediction(name, label, confidence))
    target = (trained.preprocessing or {}).get("target", {})
    quantities = [fitted["name"] for fitted in target.get("columns", ()) if "std" in fitted]
    return Predictions(rows, outputs, tasks, quantities)


def predict(
    run: PathLike, inputs: Any, trust_code: bool = False, *, encoding: str | None = None, views: str | None = None
) -> Predictions:
    """Apply the model of a run folder or a checkpoint to new inputs, as `Predictor(run)(inputs)` does.

    tk.predict("runs/first", ["cat.jpg"])  # [Prediction(input='cat.jpg', label='cat', confidence=0.97)]
    """
    return Predictor(run, trust_code, encoding=encoding, views=views)(inputs)


def _input_columns(preprocessing: dict[str, Any]) -> set[str]:
    """Return the names of the table's columns that a model reads, if it was trained on a table."""
    text_or_image = (preprocessing[key] for key in ("text", "image") if key in preprocessing)
    return {fitted["name"] for fitted in (*preprocessing.get("columns", ()), *text_or_image)}


def _joined(*parts: NDArray) -> NDArray:
    if len({part.shape[1:] for part in parts}) > 1:
        raise InputError("these inputs give outputs of different shapes; predict them one at a time")
    return np.concatenate(parts)
