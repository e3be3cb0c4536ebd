"""`tk.Predictor` and `tk.predict`: from files, images, rows or arrays to labels, with nothing but a checkpoint."""

from dataclasses import replace
from typing import Any

import numpy as np

from trainkit.checkpoint.folder import BEST, PathLike, open_checkpoint
from trainkit.core.dtypes import NDArray
from trainkit.data.inputs import open_inputs
from trainkit.data.kinds.tables.formats.frames import index_of, with_row_as_dict
from trainkit.data.sources import Source
from trainkit.data.transforms.views import ViewsChoice
from trainkit.errors import InputError
from trainkit.inference.assessment import assess
from trainkit.inference.mask_files import masks_at_own_sizes
from trainkit.inference.results import Prediction, Predictions
from trainkit.inference.trained_model import TrainedModel
from trainkit.support.arguments import checked
from trainkit.support.nested import from_paths, leaves_by_path, map_leaves


class Predictor:
    """Loads the model of a run folder or a checkpoint once, and applies it to new inputs whenever it is called.

        predictor = tk.Predictor("runs/pets")
        found = predictor(["cat.jpg"])  # found.values, found.probabilities, found.classes, found.to_pandas()

    `trust_code` lets stored code run. `encoding` is that of tables, if it is not the training table's.
    `views` replace those of the run: "none", "mirror", "five_crop" or "ten_crop".
    """

    @checked
    def __init__(
        self, run: PathLike, trust_code: bool = False, *, encoding: str | None = None, views: ViewsChoice = None
    ) -> None:
        self._checkpoint, self._trust_code, self._encoding = open_checkpoint(run, BEST), trust_code, encoding
        self._trained, self._views = TrainedModel(self._checkpoint, trust_code, encoding=encoding, views=views), views

    def __call__(self, inputs: Any) -> Predictions:
        """Predict for one input or a list of them: paths, Pillow images, images' bytes, texts, or dicts of a row.

        `inputs` may also be an array or a DataFrame, or a dict or a tuple of arrays for a model with several inputs.
        Paths lead to images, folders of them, tables, .npz or .npy files, and may have the wildcards * and ?.
        """
        inputs = with_row_as_dict(inputs, _input_columns(self._trained.preprocessing or {}))
        sources = self._open(inputs)
        found = self._predict(sources)
        found._index = index_of(inputs)
        if (masks := masks_at_own_sizes(self._trained, sources, found.outputs)) is not None:
            found._take_masks(masks)
        return found

    def evaluate(self, data: Any = None) -> dict[str, Any]:
        """Return what `trainkit evaluate --json` prints for data with targets, by default the run's validation data."""
        return assess(self._checkpoint, data, self._trust_code, self._encoding, self._views).as_json()

    def _open(self, inputs: Any) -> list[Source]:
        trained = self._trained
        inputs, form = trained.objective.inputs_alone(inputs), trained.objective.batch_form
        return open_inputs(inputs, trained.preprocessing, trained.input_shape, form)

    def _predict(self, sources: list[Source]) -> Predictions:
        trained = self._trained
        for source in sources:
            trained.check_inputs(source)
        outputs = leaves_by_path(map_leaves(_joined, *(trained.outputs(source) for source in sources)))
        answers, tasks = {}, {}
        for path, raw in outputs.items():
            task = tasks[path] = trained.task(path, raw.shape[1:])
            task.evidence = replace(task.evidence, metrics=())  # the result keeps the task, and must pickle
            outputs[path] = task.in_own_units(raw)
            answers[path] = task.decode(outputs[path])
        rows = []
        names = (name for source in sources for name in source.sample_names())
        for name, *found in zip(names, *answers.values(), strict=True):
            label, confidence = (from_paths(dict(zip(answers, each, strict=True))) for each in zip(*found, strict=True))
            rows.append(Prediction(name, label, confidence))
        target = (trained.preprocessing or {}).get("target", {})
        quantities = [fitted["name"] for fitted in target.get("columns", ()) if "std" in fitted]
        return Predictions(rows, from_paths(outputs), tasks, quantities)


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
