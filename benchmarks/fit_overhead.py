"""What `Trainer.fit` adds to lenet's bare step, and how its time and memory grow with steps and samples.

Given CIFAR-10's folder of training images, it measures what `fit` adds to the steps of two recipes that read it.
"""

import contextlib
import copy
import functools
import io
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from harness import Job, Race, contenders, describe_machine
from workloads import MODELS, build, optimizer_for, training_step

from trainkit.cli import main
from trainkit.recipe.experiment import Experiment, assemble
from trainkit.recipe.text.document import Document

BATCH, STEPS = MODELS["lenet"].shape[0], 200
CIFAR_RECIPE = Path(__file__).parents[1] / "recipes/cifar10.yaml"
PAIRS, WARM_UP = 40, 3  # in steps of a recipe


class Terminal(io.StringIO):
    """So that the progress bar is drawn."""

    def isatty(self) -> bool:
        return True


def fitting(steps: int, callbacks: tuple[Any, ...] = ()) -> Job:
    tk, model, _ = build("trainkit", MODELS["lenet"])
    x = np.random.default_rng(0).integers(0, 256, (steps * BATCH, 1, 28, 28), np.uint8)
    optimizer, labels = optimizer_for(tk, model), np.arange(len(x)) % 10
    trainer = tk.Trainer(model, tk.nn.CrossEntropyLoss(), optimizer, metrics=["accuracy"], callbacks=callbacks)

    def fit() -> None:
        with contextlib.redirect_stderr(Terminal()):
            trainer.fit((x, labels), batch_size=BATCH)

    return fit


class MemoryLog:
    def __init__(self) -> None:
        self.megabytes: list[float] = []

    def on_step_end(self, trainer: Any) -> None:
        if trainer.step % 100 == 0:
            self.megabytes.append(psutil.Process().memory_info().rss / 1e6)


def clocks() -> Any:
    return np.array([time.perf_counter(), time.process_time()])


class BareSteps:
    """After each step of `fit`, this callback trains a copy of the model on a batch that is ready, and times both.

    That is fair only if no thread reads ahead meanwhile, which holds for a folder that is in the cache.
    """

    def __init__(self, experiment: Experiment) -> None:
        trainer = experiment.trainer
        self._model, self._loss, self._optimizer = copy.deepcopy((trainer.model, trainer.loss, trainer.optimizer))
        loader = experiment.data.loader("train", trainer.seed)
        self._batch = loader.load(loader.order(0, shuffle=True)[: experiment.settings.fit.batch_size])
        self._last, self.ratios = clocks(), list[Any]()

    def on_fit_start(self, trainer: Any, logs: Any) -> None:
        self._model.load_state_dict(trainer.model.state_dict())  # for the whitening, which is fitted by now

    def on_step_end(self, trainer: Any, logs: Any) -> None:
        start = clocks()
        self._optimizer.zero_grad()
        self._loss(self._model(self._batch.inputs), self._batch.targets).backward()
        self._optimizer.step()
        end = clocks()
        self.ratios.append((start - self._last) / (end - start))
        self._last = clocks()


def time_recipe(name: str, recipe: Path, *overrides: str) -> None:
    experiment = assemble(Document.read(recipe, overrides), None)
    bare = BareSteps(experiment)
    with contextlib.redirect_stderr(Terminal()):
        experiment.fit(stop_after=WARM_UP + PAIRS, callbacks=[bare])
    wall, cpu = map(statistics.median, zip(*bare.ratios[WARM_UP:], strict=True))
    print(f"{name}: a step of the first epoch takes {wall:.3f}x the bare step, and {cpu:.3f}x its CPU time")


def time_folder(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        starter = Path(scratch, "starter.yaml")
        with contextlib.redirect_stdout(io.StringIO()):
            if main(["init", str(folder), "-o", str(starter)]):
                sys.exit(1)
        time_recipe("init's recipe", starter)
        time_recipe("init's recipe in batches of 32", starter, "fit.batch_size=32")
    time_recipe(CIFAR_RECIPE.name, CIFAR_RECIPE, f"data.train={folder}", "data.val=0.1")


def time_lenet() -> None:
    with contenders("fit", "bare") as field:
        field["fit"].prepare(functools.partial(fitting, STEPS))
        field["bare"].prepare(functools.partial(training_step, "trainkit", MODELS["lenet"]))
        print(f"a step of fit takes {Race(field, 15).ratio('fit', 'bare') / STEPS:.3f}x the bare step")
    fitting(2)()
    for steps in STEPS, 10 * STEPS:
        log = MemoryLog()
        fit, start = fitting(steps, (log,)), time.perf_counter()
        fit()
        beyond = [value - steps * BATCH * 28 * 28 / 1e6 for value in log.megabytes]
        print(
            f"{steps * BATCH:7,} samples: {time.perf_counter() - start:.2f} s; beyond the pixels, "
            f"{beyond[0]:.0f} MB at step 100 and {beyond[-1]:.0f} MB at step {steps:,}"
        )
        del fit


if __name__ == "__main__":
    print(describe_machine())
    if sys.argv[1:]:
        time_folder(Path(sys.argv[1]).absolute())
    else:
        time_lenet()
