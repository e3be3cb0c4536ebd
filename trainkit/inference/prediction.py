"""`tk.predict`: from files or arrays to labels, with nothing but a checkpoint."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from trainkit.checkpoint.folder import BEST, PathLike, open_checkpoint
from trainkit.core.dtypes import NDArray
from trainkit.data.inputs import open_inputs, sample_names
from trainkit.errors import InputError
from trainkit.inference.trained_model import Trained
from trainkit.nn import Sequential, Sigmoid, Softmax
from trainkit.tasks.metrics import in_own_units


class Prediction(NamedTuple):
    input: str
    label: Any  # a class's name, a list of names, a number, or an array
    confidence: float | None


class Predictions(list[Prediction]):
    """One for each sample. `outputs` has the model's own, with a table's numeric target in its units."""

    def __init__(self, rows: Iterable[Prediction], outputs: NDArray) -> None:
        super().__init__(rows)
        self.outputs = outputs

    @property
    def labels(self) -> list[Any]:
        return [row.label for row in self]


def predict(run: PathLike, inputs: Any, trust_code: bool = False) -> Predictions:
    """`inputs` is an array, a path, or a list of paths: images, folders of them, tables, .npz or .npy files.

    tk.predict("runs/first", ["cat.jpg"])  # [Prediction(input='cat.jpg', label='cat', confidence=0.97)]
    """
    trained = Trained(open_checkpoint(run, BEST), trust_code)
    sources = open_inputs(inputs, trained.preprocessing, trained.input_shape)
    parts = [trained.outputs(source) for source in sources]
    if len({part.shape[1:] for part in parts}) > 1:
        raise InputError("these inputs give outputs of different shapes; predict them one at a time")
    outputs = in_own_units(np.concatenate(parts), trained.preprocessing)
    names = (name for source in sources for name in sample_names(source))
    rows = (Prediction(name, *answer) for name, answer in zip(names, _answers(trained, outputs), strict=True))
    return Predictions(rows, outputs)


def _answers(trained: Trained, outputs: NDArray) -> Iterator[tuple[Any, float | None]]:
    task, flat = trained.task(outputs), outputs.reshape(len(outputs), -1)
    if task == "regression":
        return ((value, None) for value in (flat[:, 0].tolist() if flat.shape[1] == 1 else outputs))
    if outputs.ndim > 2 and flat.shape[1] > outputs.shape[1]:  # a class for each pixel
        return ((row.argmax(0) if task == "classification" and len(row) > 1 else row > 0, None) for row in outputs)
    names = trained.class_names(max(2, flat.shape[1]))
    if task == "multilabel":
        return (([names[place] for place in np.flatnonzero(row > 0)], None) for row in flat)
    last = trained.objective.model
    while isinstance(last, Sequential) and len(last):
        last = last[-1]
    if flat.shape[1] == 1:
        flat = np.hstack([1 - flat if isinstance(last, Sigmoid) else np.zeros_like(flat), flat])
    if isinstance(last, Softmax | Sigmoid):
        confidence = flat.max(1)
    else:
        confidence = 1 / np.exp(flat.astype(np.float64) - flat.max(1, keepdims=True)).sum(1)
    return zip((names[place] for place in flat.argmax(1).tolist()), confidence.tolist(), strict=True)
