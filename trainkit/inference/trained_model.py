"""`TrainedModel`: a model as its checkpoint left it, with all that turns files into its input."""

from typing import Any

import numpy as np

from trainkit.amp import Precision
from trainkit.checkpoint.file import Checkpoint
from trainkit.checkpoint.saving import stored_objects
from trainkit.core.observers import observing
from trainkit.core.tensor import Tensor
from trainkit.data.kinds import ArrayKind, ImageKind, kind_of_model
from trainkit.data.kinds.images.kind import preprocessing_for_shape
from trainkit.data.kinds.images.splits import SplitsAsClasses
from trainkit.data.loader import Loader
from trainkit.data.opening import as_source, as_source_like
from trainkit.data.sources import Source, Subset
from trainkit.data.sources.class_numbers import take_names_as_labels
from trainkit.data.transforms.views import views_named
from trainkit.errors import InputError, ShapeError
from trainkit.evaluation import passes
from trainkit.evaluation.activations import ActivationWatch, last_layer, lie_within_0_and_1
from trainkit.evaluation.objective import Objective
from trainkit.evaluation.training_inputs import (
    BYTES,
    InputFacts,
    Inputs,
    compare_with_training,
    explaining_channels_last,
)
from trainkit.nn.modes import dry_run
from trainkit.run.record import named
from trainkit.support.nested import Nested, Path, from_paths, leaves, leaves_by_path
from trainkit.tasks import Evidence, Regression, Segmentation, Task, infer_task
from trainkit.tasks.metrics import METRICS
from trainkit.tasks.metrics.class_scores import class_axes


class TrainedModel:
    """Reads a checkpoint. Without `with_loss`, the loss and the step stay unread, so their code needs no trust.

    `encoding` replaces the one that the training table had, and `views` those of the run.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        trust_code: bool,
        with_loss: bool = False,
        encoding: str | None = None,
        views: str | None = None,
    ) -> None:
        names = ["model"]
        if "about" in checkpoint.metadata:
            names += ["transforms", "loss", "step"] if with_loss else ["transforms"]
        updates = _update_names(checkpoint) if with_loss else []
        found = stored_objects(checkpoint, [*names, *(named(name, "step") for name in updates)], trust_code)
        model, self.transforms = found["model"].eval(), list(found.get("transforms", ()))
        with checkpoint.interpreting():
            about = checkpoint.metadata.get("about", {})
            self.classes = list(map(str, about["classes"])) if about.get("classes") else None
            self.seed, self.batch_size = int(about.get("seed", 0)), max(1, int(about.get("batch_size", 128)))
            self.input_shape = tuple(about.get("input_shape", ()))
            self.views = views_named(views or about.get("views"))
            preprocessing = about.get("preprocessing")
            kind_of_model(preprocessing).check_stored(preprocessing or {})
            self._training_inputs = _training_inputs(about)
            first_filter = next((weight.shape[1:] for weight in model.parameters() if weight.ndim == 4), ())
            self.preprocessing = preprocessing
            if isinstance(kind_of_model(preprocessing), ArrayKind):  # such a model may be given image files too
                as_images = preprocessing_for_shape(self.input_shape or first_filter)
                self.preprocessing = (preprocessing or {}) | (as_images or {}) or None
            self._tasks: dict[Path, Any] = {tuple(item["path"]): item["task"] for item in about.get("outputs", ())}
            loss = from_paths(dict.fromkeys(self._tasks)) if self._tasks else found.get("loss")
            self._tasks.setdefault((), about.get("task"))
            heads = {(): about} | {tuple(item["path"]): item for item in about.get("outputs", ())}
            self._activations = {path: item.get("ends_in") for path, item in heads.items()}
            self._has_classes_last = {path for path, item in heads.items() if item.get("class_axis") == -1}
            self._target_shapes = {
                path: tuple(map(int, item["target_shape"])) for path, item in heads.items() if "target_shape" in item
            }
            metrics = [name for name in about.get("metrics", ()) if name in METRICS]
            self.objective = Objective(
                model, loss, found.get("step"), metrics, Precision(about.get("policy", "float32"))
            )
            self.objective.takes_several_inputs |= any(
                isinstance(item["path"][0], int) for item in about.get("inputs", ())
            )
        if encoding is not None:
            if "encoding" not in kind_of_model(self.preprocessing).keys:
                raise InputError("an encoding is for tables, and the model was not trained on one; leave it out")
            self.preprocessing = (self.preprocessing or {}) | {"encoding": encoding}
        steps = {name: step for name in updates if (step := found.get(named(name, "step"))) is not None}
        self.several_steps = {  # only the first one's metrics are stored
            name: Objective(
                model,
                None,
                step,
                metrics if name == updates[0] else [],
                self.objective.precision,
                is_one_of_several=True,
            )
            for name, step in steps.items()
        }
        for objective in self.objective, *self.several_steps.values():
            objective.preprocessing, objective.classes = self.preprocessing, self.classes

    @property
    def gives_masks(self) -> bool:
        """Whether the model's one output has a class for each pixel."""
        return self._tasks == {(): Segmentation.name}

    def task(self, path: Path, output_shape: tuple[int, ...]) -> Task:
        """Return the task of the output at this path. One that no loss or metric scored is taken for plain numbers."""
        evidence = Evidence(
            classes=None if path else self.classes,
            preprocessing=self.preprocessing,
            output_shape=output_shape,
            last_layer=last_layer(self.objective.model, self._activations.get(path)),
            metrics=self.objective.heads[0].metrics,
            stated=self._tasks.get(path, Regression.name),
            class_axis=-1 if path in self._has_classes_last else 1,
        )
        return infer_task(evidence)

    def _find_hidden_class_axes(self, inputs: Nested, outputs: Nested) -> None:
        """Find the axis of the classes where a step hid the output from the run, and only the targets' shape is stored.

        That shape goes with inputs as long as those of training, so the model is tried on one of that length.
        """
        hidden = [
            path for path, rows in leaves_by_path(outputs).items() if path in self._target_shapes and rows.ndim > 2
        ]
        if hidden and isinstance(inputs, Tensor) and inputs.shape[1:] != self.input_shape:
            blank = as_source(np.zeros((1, *self.input_shape), inputs.array.dtype))
            outputs = passes.predict(self.objective, Loader(blank, [], self.seed), 1)
        for path in hidden:
            shape = leaves_by_path(outputs)[path].shape
            if class_axes(shape, (shape[0], *self._target_shapes.pop(path))) == [-1]:
                self._has_classes_last.add(path)

    def _find_activations(self, inputs: Nested, outputs: Nested) -> None:
        """Watch the model once if an output may hold probabilities. A step or `tk.save` leaves no word of that."""
        unknown = [
            path
            for path, rows in leaves_by_path(outputs).items()
            if self._activations.get(path) is None and lie_within_0_and_1(rows)
        ]
        if unknown:
            with dry_run(self.objective.model), observing(ActivationWatch(self.objective.model)) as watch:
                found = leaves_by_path(self.objective.predicted(self.objective.forward(inputs)))
            self._activations |= {path: watch.activation_of(found[path]) for path in unknown}

    def check_inputs(self, source: Source) -> None:
        """Name the ways in which a source's inputs differ from those of training."""
        loader = self.loader(source)
        source._check_against_training(self.input_shape, self.transforms)
        compare_with_training(loader, self._training_inputs)

    def open(self, data: Any) -> Source:
        """Open data with targets as the training set was opened."""
        try:
            source = as_source_like(data, self.preprocessing, form=self.objective.batch_form)
        except SplitsAsClasses as error:
            source = error.open_for(self.classes)
        if self.classes:
            source.number_classes(self.classes)
        elif source.labels_are_names and self.objective.step is None and not self.several_steps:
            scores = passes.predict(self.objective, self.loader(Subset(source, np.arange(1))), 1)
            take_names_as_labels(source, max(leaves(scores)[0].size, 2))
        return source

    def loader(self, source: Source) -> Loader:
        """Check a source, and return its loader with the run's transforms."""
        source.check()
        return Loader(source, self.transforms, self.seed)

    def outputs(self, source: Source) -> Nested:
        """Return the model's raw outputs for all of a source's samples."""
        loader = self.loader(source)
        inputs = loader.probe().inputs
        shape = tuple(leaves(inputs)[0].shape[1:])
        try:
            with explaining_channels_last(loader):
                outputs = passes.predict(self.objective, loader, self.batch_size, self.views)
        except ShapeError as error:
            if shape == self.input_shape or not self.input_shape:
                raise
            raise ShapeError(
                f"{source.name} has inputs of shape {shape}; the model was trained on {self.input_shape} ({error})"
            ) from None
        self._find_hidden_class_axes(inputs, outputs)
        self._find_activations(inputs, outputs)
        return outputs


def _training_inputs(about: dict[str, Any]) -> Inputs:
    """Return what a checkpoint says of its inputs. The first release stored no scale, but image files give bytes."""
    if "inputs" in about:
        return {tuple(item["path"]): InputFacts(tuple(item["shape"]), item.get("scale")) for item in about["inputs"]}
    were_files = isinstance(kind_of_model(about.get("preprocessing")), ImageKind)
    scale = about.get("input_scale", BYTES if were_files else None)
    return {(): InputFacts(tuple(about["input_shape"]), scale)} if about.get("input_shape") else {}


def _update_names(checkpoint: Checkpoint) -> list[str]:
    """Return the names of the run's several optimizers, in their order. A run with one optimizer has none."""
    with checkpoint.interpreting():
        setup = checkpoint.metadata.get("run", {}).get("setup", {})
        keys = (f"updates.{place}" for place in range(len(setup)))
        return [str(setup[key]) for key in keys if key in setup]
