"""What `Trainer.fit` adds to lenet's bare step, and how its time and memory grow with steps and samples."""

import functools
import io
import sys
import time
from typing import Any

import numpy as np
import psutil
from harness import Job, Race, contenders, describe_machine
from workloads import MODELS, build, optimizer_for, training_step

BATCH, STEPS = MODELS["lenet"].shape[0], 200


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
        usual, sys.stderr = sys.stderr, Terminal()
        try:
            trainer.fit((x, labels), batch_size=BATCH)
        finally:
            sys.stderr = usual

    return fit


class MemoryLog:
    def __init__(self) -> None:
        self.megabytes: list[float] = []

    def on_step_end(self, trainer: Any) -> None:
        if trainer.step % 100 == 0:
            self.megabytes.append(psutil.Process().memory_info().rss / 1e6)


if __name__ == "__main__":
    print(describe_machine())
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
