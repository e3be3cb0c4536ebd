"""`Trainer`, which checks the user's arguments and hands the loop a plain record of the run."""

import copy
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from trainkit.amp import GradientScaler, MixedPrecisionStats, Precision
from trainkit.checkpoint.learned_from import TrainingData, remember, training_data_of
from trainkit.core import determinism
from trainkit.core.random import initial_seed
from trainkit.data.batch_form import BatchForm
from trainkit.data.kinds import TableKind, kind_of_model
from trainkit.data.kinds.tables.formats import is_frame
from trainkit.data.kinds.tables.reading import rescaled
from trainkit.data.kinds.tables.table import Table
from trainkit.data.loader import Loader
from trainkit.data.opening import as_source_like
from trainkit.data.sources import Source
from trainkit.data.splitting import split
from trainkit.data.transforms.base import checked_transforms
from trainkit.data.transforms.views import ViewsChoice, views_named
from trainkit.diagnostics import float16_report
from trainkit.distributed import world
from trainkit.errors import InputError, brief, listing
from trainkit.evaluation import checks, passes
from trainkit.evaluation.masks import match_masks_to_model
from trainkit.evaluation.training_inputs import compare_with_training
from trainkit.history.outside import state as outside
from trainkit.history.saver import refuse_used_folder
from trainkit.history.scores import History
from trainkit.history.stored_reading import as_source_of_run, validation_as_run_did
from trainkit.nn.module import Module
from trainkit.run.callbacks import CallbackList
from trainkit.run.record import RecipeOrigin, Run, merge_scores, warn_of_missing_metrics
from trainkit.run.settings import Checkpointing, Deterministic, FitPlan, seconds_in
from trainkit.run.state import RunState
from trainkit.run.whitening import whitening_fitted
from trainkit.support.arguments import (
    SEED,
    Count,
    Flag,
    OptionalCount,
    OptionalPositive,
    Positive,
    checked,
    configured,
    is_real,
)
from trainkit.support.nested import Nested, is_container, leaves, map_leaves
from trainkit.support.notices import notify, warn
from trainkit.tasks import Evidence, Regression
from trainkit.training import by_name, ranks, rate_finder
from trainkit.training.data_loaders import following_the_loader, refuse_other_batch_size
from trainkit.training.keras_style import explaining_keras_arguments, joining_x_and_y, with_tuples_for_lists
from trainkit.training.loop import TrainingLoop
from trainkit.training.updates import check_optimizers, make_objectives, make_updates
from trainkit.training.weighting import Weighted, class_weights


def _batch_form_of(trainer: "Trainer") -> BatchForm:
    return trainer._objective.batch_form


def _begin_training(model: Module, verbose: bool) -> None:
    """Put the model in training mode. If it is in that mode already, layers in eval mode were put there on purpose."""
    kept = {name: layer for name, layer in model.named_modules() if model.training and not layer.training}
    model.train()  # in any case, as the user's own may do more
    for layer in kept.values():
        layer.training = False
    if kept and verbose:
        outermost = [name for name in kept if name.rpartition(".")[0] not in kept]
        notify(f"These layers stay in eval mode: {listing(outermost)}. To train them too, call model.train() first.")


class Trainer:
    """Trains, evaluates and runs a model. With `out`, it keeps the run in that folder, from which it can resume.

        trainer = tk.Trainer(model, "CrossEntropyLoss", "adam", metrics=["accuracy"])
        history = trainer.fit(x, y, val=0.1, epochs=5, batch_size=128)

    A loss, optimizer, schedule or callback is an object, a name, or a dict such as {"type": "Adam", "lr": 0.01}.
    Several optimizers come as a dict, and `step` and `schedule` then have the same keys.
    `loss(output, target)` returns one number; `step(model, batch)` may compute the loss in its place. `transforms`
    apply to all inputs, and `augment` to those of training only. `seed` decides shuffling, augmentation and dropout.
    Outside training, outputs are averaged over the `views` of each image: "mirror", "five_crop" or "ten_crop".
    For a model with several outputs, `loss`, `loss_weights` and `metrics` are dicts or tuples in the outputs' form.
    `state` names what else a checkpoint must hold, such as {"teacher": teacher, "noise": generator}.
    docs/training.md describes every argument.
    """

    _active_run: Run | None = None  # the record that the loop works on, during `fit`

    @checked
    def __init__(
        self,
        model: Module,
        loss: Any = None,
        optimizer: Any = None,
        *,
        metrics: Any = (),
        loss_weights: Any = None,
        precision: Any = "float32",
        out: str | os.PathLike[str] | None = None,
        seed: Annotated[int | None, SEED.or_none()] = None,
        schedule: Any = None,
        callbacks: Any = (),
        checkpoint: Checkpointing | dict[str, Any] | None = None,
        step: Any = None,
        state: dict[str, Any] | None = None,
        transforms: Iterable[Any] = (),
        augment: Iterable[Any] = (),
        verbose: Flag = True,
        views: ViewsChoice = None,
    ) -> None:
        if not isinstance(model, Module):
            raise InputError(
                f"a Trainer takes an nn.Module first, got {brief(model)}; wrap a function in nn.Functional"
            )
        if checkpoint is not None and out is None:
            raise InputError("checkpoints need a folder: pass out='runs/NAME' too")
        self.model, self.loss, self.verbose = model, by_name.build_losses(loss), verbose
        self.optimizer = by_name.build_optimizers(optimizer, model)
        self.out = None if out is None else Path(out)
        self.seed = initial_seed() if seed is None else seed
        self.precision = Precision.of(precision)
        self.scaler = None if self.precision.loss_scale is None else GradientScaler(self.precision.loss_scale)
        self.schedule = by_name.build_schedules(schedule, self.optimizer)
        self.checkpointing: Checkpointing = configured(Checkpointing, checkpoint)
        self.transforms = checked_transforms(transforms, "transforms")
        self.augment, self.views = checked_transforms(augment, "augment"), views
        self.rank, self.ranks = world().rank, world().size
        self.state = RunState()
        self._outside = outside.checked(state)
        self.recipe_origin: RecipeOrigin | None = None  # a recipe sets it on the trainer that it builds
        self._callbacks = CallbackList(by_name.build_callbacks(callbacks))
        self._objectives = make_objectives(model, self.loss, step, metrics, self.precision, loss_weights)
        self._objective = next(iter(self._objectives.values()))  # any of them can call the model
        check_optimizers(self.optimizer, self._objectives, model)
        self._has_fitted = False
        self._batch_size = 128

    @explaining_keras_arguments
    @joining_x_and_y("val", _batch_form_of)
    @following_the_loader
    @checked
    def fit(
        self,
        train: Any,
        val: Any = None,
        *,
        epochs: Count = 1,
        batch_size: Count = 32,
        micro_batch_size: OptionalCount = None,
        clip_grad_norm: OptionalPositive = None,
        shuffle: Flag = True,
        deterministic: Deterministic = True,
        resume: Any = False,
        allow_changed: bool | str = False,
        stop_after: OptionalCount = None,
        max_time: float | str | None = None,
        sample_weight: Any = None,
        class_weight: Any = None,
        callbacks: Any = (),
        overwrite: Flag = False,
    ) -> History:
        """Train until `epochs` are done in all, and return each score's values by epoch.

        `train` is (x, y), (x, y, weights), x alone, a path, a data set or a DataLoader, and `fit(x, y)` works too.
        x and y may be dicts or tuples of arrays. `val` is data like `train`, or the share of `train` to set aside.

        `resume` is True, to go on from this trainer's run if there is one, or the path of a checkpoint. `overwrite`
        replaces that run instead. `stop_after` (a step) and `max_time` pause the run. `class_weight` is "balanced" or
        a dict by class, and counts in training only. `callbacks` are added to the trainer's own, for this call.
        """
        self._require_loss_and_optimizer("fit")
        if overwrite and resume:
            raise InputError("a run is either resumed or overwritten; leave one of the two out")
        if class_weight is not None and self._objective.step is not None:
            raise InputError(
                "a step computes its own loss, so give that loss the classes' weights, and no class_weight"
            )
        if (out := self.out) is not None and not resume and not overwrite:
            world().from_first(lambda: refuse_used_folder(out))
        self._batch_size = min(micro_batch_size or batch_size, batch_size)
        max_seconds = None if max_time is None else seconds_in(max_time)
        train, val = self._open_training_data(train, val, sample_weight, resume)
        weights = None if class_weight is None else class_weights(class_weight, train)
        plan = FitPlan(
            epochs, batch_size, self._batch_size, clip_grad_norm, shuffle, stop_after, max_seconds, weights, overwrite
        )
        own_callbacks, more_callbacks = self._callbacks, by_name.build_callbacks(callbacks)
        all_callbacks = CallbackList([*self.callbacks, *more_callbacks]) if more_callbacks else own_callbacks
        if not resume:
            self._start_afresh()
        _begin_training(self.model, self.verbose)
        self._callbacks, self._has_fitted = all_callbacks, True
        remember(self.model, TrainingData(train.preprocessing, train.classes))
        run = self._active_run = self._as_record()
        try:
            with determinism.deterministic(deterministic):
                TrainingLoop(run, plan, train, val).train(resume, allow_changed)
        finally:
            self._active_run = None
            self._callbacks = own_callbacks
        return self.history

    @explaining_keras_arguments
    @joining_x_and_y("batch_size", _batch_form_of)
    @checked
    def evaluate(
        self, data: Any, batch_size: OptionalCount = None, *, sample_weight: Any = None, views: ViewsChoice = None
    ) -> dict[str, float]:
        """Return the loss and the metrics on `data`, or on `x, y`, by name.

        Sample weights count in the loss alone. `views` replace the trainer's own, which "none" turns off.
        """
        refuse_other_batch_size(data, batch_size)
        data = self._as_in_earlier_training(data)
        loader = self._loader_with_targets(
            data if sample_weight is None else Weighted(self._source(data), sample_weight)
        )
        checks.notify_of_unused_columns(self._objective, loader)
        ranks.check_same_samples(loader.source)
        size, chosen = batch_size or self._batch_size, views_named(views or self.views)
        scores = merge_scores(
            {name: passes.evaluate(item, loader, size, chosen) for name, item in self._objectives.items()}
        )
        warn_of_missing_metrics(self._objectives, scores)
        return scores

    @explaining_keras_arguments
    @checked
    def predict(self, data: Any, batch_size: OptionalCount = None, *, views: ViewsChoice = None) -> Nested:
        """Return the raw outputs for `data`: an array with a row for each sample, or a dict or tuple of such.

        `views` replace the trainer's own, which "none" turns off.
        """
        refuse_other_batch_size(data, batch_size)
        data = with_tuples_for_lists(self._as_in_earlier_training(data), self._objective.batch_form)
        loader = self._loader(self._objective.inputs_alone(data), with_targets=False)
        outputs = passes.predict(
            self._objective, loader, batch_size or self._batch_size, views_named(views or self.views)
        )
        task = self._objective.heads[0].task
        if not self._has_fitted and type(task) is Regression:  # no data with targets may have been seen yet
            task = Regression(Evidence(preprocessing=self._objective.preprocessing))
        return map_leaves(task.in_own_units, outputs)

    @checked
    def diagnose_float16(
        self, data: Any, batch_size: OptionalCount = None, loss_scale: OptionalPositive = None
    ) -> float16_report.Float16Report:
        """Report the share of each layer's gradient that float16 would lose on one batch. Print the result."""
        if self.loss is None and self._objective.step is None:
            raise InputError("gradients need a loss (or a step): tk.Trainer(model, loss)")
        loader = self._loader_with_targets(data)
        refuse_other_batch_size(data, batch_size)
        batch = loader.load(loader.ordering.batches(0, batch_size or self._batch_size, shuffle=True)[0])
        scale = loss_scale or (self.scaler or GradientScaler()).get_scale()
        with whitening_fitted(self._objective, loader):
            return float16_report.report(self._objective, batch, scale)

    @checked
    def find_lr(
        self, data: Any, *, start: Positive = 1e-6, end: Positive = 10.0, steps: Count = 100, **fit_options: Any
    ) -> rate_finder.RateReport:
        """Train a copy of the model at a learning rate that rises from `start` to `end` over `steps` batches.

        Print the result, or take its `suggestion`. `fit_options` are those of `fit`, such as `batch_size`.
        """
        self._require_loss_and_optimizer("find_lr")
        if is_container(self.optimizer):
            raise InputError(
                "find_lr tries the rates of one optimizer; give each to a Trainer of its own, with its step"
            )
        try:
            model, loss, optimizer, step = copy.deepcopy((self.model, self.loss, self.optimizer, self._objective.step))
        except TypeError as error:
            raise InputError(f"find_lr trains a copy of the model, and cannot make one: {error}") from error
        sweep = rate_finder.RateSweep(start, end, steps, optimizer.param_groups)
        shared = {name: getattr(self, name) for name in ("precision", "seed", "transforms", "augment")}
        if self._objective.has_several_losses:
            shared["loss_weights"] = self._objective.loss_weights
        scratch = type(self)(model, loss, optimizer, step=step, callbacks=[sweep], verbose=False, **shared)
        scratch._outside = self._outside
        with outside.preserved(self._outside):
            return sweep.report_on(lambda: scratch.fit(data, epochs=steps, **fit_options))

    def stop(self) -> None:
        """End the run after this step, from a callback. A resume does not continue it."""
        self.state.stopped = True

    @property
    def callbacks(self) -> list[Any]:
        """The callbacks that this trainer was given, in the order in which they are called."""
        return self._callbacks.items

    @property
    def history(self) -> History:
        """Each score's values so far, one for each epoch, as `fit` returns them."""
        return History._of(self.state)

    @property
    def step(self) -> int:
        """The number of batches trained on so far, counting those that were skipped for an overflow."""
        return self.state.step

    @property
    def epoch(self) -> int:
        """The number of finished epochs."""
        return self.state.epoch

    @property
    def precision_stats(self) -> MixedPrecisionStats:
        """The dtypes in use, the loss scale, and how many steps were skipped for an overflow."""
        return self._as_record().precision_stats()

    def __setattr__(self, name: str, value: Any) -> None:
        """Pass on to the loop whatever is assigned during `fit`, such as a new optimizer from a callback."""
        super().__setattr__(name, value)
        if self._active_run is not None:
            vars(self._active_run).update(vars(self._as_record()))

    def _as_record(self) -> Run:
        return Run(
            model=self.model,
            updates=make_updates(self.optimizer, self.schedule, self._objectives),
            seed=self.seed,
            precision=self.precision,
            scaler=self.scaler,
            state=self.state,
            callbacks=self._callbacks,
            trainer=self,
            transforms=self.transforms,
            augment=self.augment,
            views=views_named(self.views),
            folder=self.out,
            checkpointing=self.checkpointing,
            origin=self.recipe_origin,
            verbose=self.verbose,
            outside=self._outside,
        )

    def _require_loss_and_optimizer(self, method: str) -> None:
        if self.optimizer is None or (self.loss is None and self._objective.step is None):
            raise InputError(f"{method} needs a loss (or a step) and an optimizer: tk.Trainer(model, loss, optimizer)")

    def _start_afresh(self) -> None:
        if self.state.step and any(schedule.scheduler is not None for schedule in leaves(self.schedule)):
            warn(
                "this fit counts epochs from 1 again, but its schedule goes on from where the last one ended. "
                "To train on, pass resume=True and the total number of epochs."
            )
        self.state = RunState()
        self.scaler = self.scaler and GradientScaler(self.scaler.config)

    def _open_training_data(
        self, train: Any, val: Any, sample_weight: Any, resume: Any
    ) -> tuple[Source, Source | None]:
        form, resumed = self._objective.batch_form, self.out if resume is True else resume
        train = as_source_of_run(with_tuples_for_lists(train, form), form, resumed)
        if sample_weight is not None:
            train = Weighted(train, sample_weight)
            if not train.weights.any():
                raise InputError("sample_weight gives every sample the weight 0, so there is nothing to learn from")
            if self._objective.step is not None:
                notify("A step computes its own loss, so it must apply sample_weight itself. It gets (x, y, weights).")
        if is_real(val):
            train, val = split(train, val, self.seed)
        elif train.split is not None:
            raise InputError("the table's split chooses the share that validates, so give fit a share, as in val=0.2")
        for objective in self._objectives.values():
            objective.learn_from(train)
        return train, None if val is None else validation_as_run_did(self._source(val), resumed)

    def _as_in_earlier_training(self, data: Any) -> Any:
        """Until this trainer has fitted, read tables as the run did that trained the model, such as a loaded one."""
        if self._has_fitted:
            return data
        earlier = training_data_of(self.model)
        is_table = is_frame(data) or (isinstance(data, Source) and "target" in (data.preprocessing or {}))
        is_table |= isinstance(data, str | os.PathLike) and TableKind().recognises(Path(data))
        if is_table and "target" in (earlier.preprocessing or {}):
            kind_of_model(earlier.preprocessing).check_stored(earlier.preprocessing or {})
            data = rescaled(data, earlier.preprocessing or {}) if isinstance(data, Table) else data
        else:  # arrays are taken as they are
            earlier = TrainingData()
        for objective in self._objectives.values():
            objective.preprocessing, objective.classes = earlier
        return data

    def _source(self, data: Any, with_targets: bool = True) -> Source:
        """Open data for validation or prediction, with the training data's preprocessing and class numbers."""
        data = with_tuples_for_lists(data, self._objective.batch_form)
        source = as_source_like(data, self._objective.preprocessing, with_targets, self._objective.batch_form)
        if with_targets:
            self._objective.number_labels(source)
        return source

    def _loader(self, data: Any, with_targets: bool = True) -> Loader:
        source = self._source(data, with_targets)
        source.check()
        loader = Loader(source, self.transforms, self.seed)
        compare_with_training(loader, self._objective.training_inputs)
        return loader

    def _loader_with_targets(self, data: Any) -> Loader:
        """Return the loader of data to score. Until `fit` has seen training data, this data decides the tasks."""
        loader = self._loader(data)
        if self._has_fitted:
            match_masks_to_model(self._objective, loader)
        else:
            for objective in self._objectives.values():
                checks.try_model(objective, loader, decides_tasks=True)
        return loader


def record_of(trainer: Trainer) -> Run:
    """Return the plain record that the trainer would now give its loop."""
    return trainer._as_record()
