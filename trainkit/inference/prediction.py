"""`tk.predict`: from files or arrays to labels, with nothing but a checkpoint."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from trainkit.checkpoint.folder import BEST, PathLike, open_checkpoint
from trainkit.core.dtypes import NDArray
from trainkit.data.inputs import open_inputs
from trainkit.errors import InputError
from trainkit.inference.trained_model import TrainedModel
from trainkit.support.nested import Nested, from_paths, leaves_by_path, map_leaves


class Prediction(NamedTuple):
    """The result for one sample. With several outputs, `label` and `confidence` are dicts or tuples."""

    input: str
    label: Any  # a class's name, a list of names, a number, or an array
    confidence: Any  # a class's probability, or None


class Predictions(list[Prediction]):
    """A list with a `Prediction` for each sample. `outputs` has the model's own, with a table's target in its units."""

    def __init__(self, rows: Iterable[Prediction], outputs: Nested, quantities: Sequence[str] = ()) -> None:
        super().__init__(rows)
        self.outputs = outputs
        self._quantities = list(quantities)  # the names of a table's targets, if they are several quantities

    @property
    def labels(self) -> list[Any]:
        """Each sample's label."""
        return [row.label for row in self]


def predict(run: PathLike, inputs: Any, trust_code: bool = False, *, encoding: str | None = None) -> Predictions:
    """Apply the model of a run folder or a checkpoint to new inputs.

    `inputs` is an array, a DataFrame, a path, or a list of paths: images, folders of them, tables, .npz or .npy files.
    A model with several inputs takes a dict or a tuple of arrays. A path may have the wildcards * and ?. `encoding`
    is that of tables, if it is not the training table's.

    tk.predict("runs/first", ["cat.jpg"])  # [Prediction(input='cat.jpg', label='cat', confidence=0.97)]
    """
    trained = TrainedModel(open_checkpoint(run, BEST), trust_code, encoding=encoding)
    inputs, form = trained.objective.inputs_alone(inputs), trained.objective.batch_form
    sources = open_inputs(inputs, trained.preprocessing, trained.input_shape, form)
    for source in sources:
        trained.check_inputs(source)
    outputs = leaves_by_path(map_leaves(_joined, *(trained.outputs(source) for source in sources)))
    answers = {}
    for path, raw in outputs.items():
        task = trained.task(path, raw.shape[1:])
        outputs[path] = task.in_own_units(raw)
        answers[path] = task.decode(outputs[path])
    rows = []
    names = (name for source in sources for name in source.sample_names())
    for name, *found in zip(names, *answers.values(), strict=True):
        label, confidence = (from_paths(dict(zip(answers, values, strict=True))) for values in zip(*found, strict=True))
        rows.append(Prediction(name, label, confidence))
    target = (trained.preprocessing or {}).get("target", {})
    quantities = [fitted["name"] for fitted in target.get("columns", ()) if "std" in fitted]
    return Predictions(rows, from_paths(outputs), quantities)


def _joined(*parts: NDArray) -> NDArray:
    if len({part.shape[1:] for part in parts}) > 1:
        raise InputError("these inputs give outputs of different shapes; predict them one at a time")
    return np.concatenate(parts)
