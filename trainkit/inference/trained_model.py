"""A model as its checkpoint left it, with all that turns files into its input."""

from typing import Any

from trainkit.amp import Precision
from trainkit.checkpoint.file import Checkpoint
from trainkit.checkpoint.saving import stored_objects
from trainkit.core.dtypes import NDArray
from trainkit.data.kinds.images.folders import ImageFiles
from trainkit.data.kinds.tables.table import check_preprocessing
from trainkit.data.loader import Loader
from trainkit.data.sources import Source
from trainkit.data.transforms.base import Normalize
from trainkit.errors import ShapeError
from trainkit.evaluation import passes
from trainkit.evaluation.checks import probe
from trainkit.evaluation.objective import Objective
from trainkit.support.notices import warn
from trainkit.tasks.metrics import METRICS


class Trained:
    """Without `with_loss`, the loss and the step stay unread, so their code needs no trust."""

    def __init__(self, checkpoint: Checkpoint, trust_code: bool, with_loss: bool = False) -> None:
        names = ["model", "transforms", *["loss", "step"] * with_loss] if "about" in checkpoint.metadata else ["model"]
        found = stored_objects(checkpoint, names, trust_code)
        with checkpoint.interpreting():
            about = checkpoint.metadata.get("about", {})
            self.classes = list(map(str, about["classes"])) if about.get("classes") else None
            self.preprocessing: dict[str, Any] | None = about.get("preprocessing")
            if self.preprocessing is not None and self.preprocessing["kind"] == "table":
                check_preprocessing(self.preprocessing)
            self.seed, self.batch_size = int(about.get("seed", 0)), max(1, int(about.get("batch_size", 128)))
            self.input_shape = tuple(about.get("input_shape", ()))
            self.transforms = list(found.get("transforms", ()))
            metrics = [METRICS[name] for name in about.get("metrics", ()) if name in METRICS]
            self._task: str | None = about.get("task")
            if self._task is None and (self.classes or metrics):
                on_classes = self.classes or any(metric.on_classes for metric in metrics)
                self._task = "classification" if on_classes else "regression"
            precision = Precision(about.get("policy", "float32"))
        self.objective = Objective(found["model"].eval(), found.get("loss"), found.get("step"), metrics, precision)
        self.objective.preprocessing = self.preprocessing = self.preprocessing or self._image_reading()

    def _image_reading(self) -> dict[str, Any] | None:
        """For a model that was trained on arrays: grey or colour, by the channels of its input or its first filter."""
        filters = (weight.shape[1:] for weight in self.objective.model.parameters() if weight.ndim == 4)
        shape = self.input_shape or next(filters, ())
        return {"kind": "images", "mode": "L" if shape[0] == 1 else "RGB"} if len(shape) == 3 else None

    def task(self, outputs: NDArray) -> str:
        """Where the checkpoint does not say, a row of several outputs is taken for the scores of classes."""
        return self._task or ("classification" if outputs.ndim == 2 and outputs.shape[1] > 1 else "regression")

    def class_names(self, count: int) -> list[str]:
        names = self.classes or []
        return [*names[:count], *map(str, range(len(names), count))]

    def loader(self, source: Source) -> Loader:
        source.check()
        return Loader(source, self.transforms, self.seed)

    def _check_image_sizes(self, source: Source) -> None:
        """Whoever predicts cannot add a transform, so the remedy is to resize the files."""
        may_resize = any(not isinstance(step, Normalize) for step in self.transforms)
        if not isinstance(source, ImageFiles) or may_resize or len(self.input_shape) != 3:
            return
        wanted = self.input_shape[1:]
        if others := [(size, path) for size, path in source.first_of_size.items() if size != wanted]:
            (height, width), path = others[0]
            problem = (
                f"{path} is {height} x {width}, and the model was trained on {wanted[0]} x {wanted[1]} with no "
                "Resize. Resize the files, or train with Resize in data.transforms"
            )
            if len(source.sizes) > 1:
                raise ShapeError(problem)
            warn(f"{problem}.")

    def outputs(self, source: Source) -> NDArray:
        loader = self.loader(source)
        self._check_image_sizes(source)
        shape = tuple(probe(loader)[0].shape[1:])
        try:
            return passes.predict(self.objective, loader, self.batch_size)
        except ShapeError as error:
            if shape == self.input_shape or not self.input_shape:
                raise
            raise ShapeError(
                f"{source.name} has inputs of shape {shape}; the model was trained on {self.input_shape} ({error})"
            ) from None
