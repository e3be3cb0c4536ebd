"""Kills runs at random moments while they save, and checks that none is lost.

    python benchmarks/kills.py [--kills N] [--seed N] [--folder DIR]

After each kill, every checkpoint must open, and `last` must not have gone back. Each run is resumed and killed until it
ends, and must then have the files of an unbroken run, byte for byte. It exits with 1 if any of that fails. A kill is
SIGKILL, so this tests the order of the writes, and not whether a disk keeps its promises when the power fails.
"""

import argparse
import multiprocessing
import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import trainkit as tk
from trainkit import nn
from trainkit.checkpoint.file import Checkpoint
from trainkit.history.run_folder import RunFolder
from trainkit.history.snapshot import stored_progress

# A fork starts in milliseconds, with the kernels already loaded.
PROCESSES: Any = multiprocessing.get_context("fork" if hasattr(os, "fork") else "spawn")
COMPARED = "checkpoints/last.safetensors", "checkpoints/best.safetensors", "metrics.csv"


def train(out: Path, stop_after: int | None = None) -> None:
    """Go on with a run of 40 epochs, which saves after each of its 80 steps."""
    tk.manual_seed(0)
    x = np.random.default_rng(0).normal(size=(80, 32)).astype("float32")
    model = nn.Sequential(nn.Linear(32, 256), nn.ReLU(), nn.Dropout(0.2), nn.Linear(256, 2))
    trainer = tk.Trainer(model, "CrossEntropyLoss", "adam", out=out, checkpoint={"every_steps": 1}, verbose=False)
    trainer.fit((x, (x[:, 0] > 0).astype(int)), val=0.2, epochs=40, resume=True, stop_after=stop_after)


def train_watched(out: Path, before_save: Callable[[], None], after_save: Callable[[], None]) -> None:
    save = RunFolder.save

    def watched(*arguments: Any) -> None:
        before_save()
        save(*arguments)
        after_save()

    RunFolder.save = watched
    try:
        train(out)
    finally:
        RunFolder.save = save


def victim(out: Path, fatal_save: int, alarm: Any, is_saving: Any) -> None:
    saves = iter(range(10**9))

    def before_save() -> None:
        is_saving.value = True
        if next(saves) == fatal_save:
            alarm.send(None)

    train_watched(out, before_save, lambda: setattr(is_saving, "value", False))


def kill_once(out: Path, fatal_save: int, delay: float) -> bool | None:
    """Resume the run, and kill it `delay` seconds into a save. Return whether it died saving, or None if it ended."""
    (listener, alarm), is_saving = PROCESSES.Pipe(duplex=False), PROCESSES.RawValue("b", False)
    process = PROCESSES.Process(target=victim, args=(out, fatal_save, alarm, is_saving))
    process.start()
    alarm.close()
    try:
        listener.recv()
    except EOFError:
        process.join()
        if process.exitcode:
            raise SystemExit(f"{out.name} could not be resumed") from None
        return None
    time.sleep(delay)
    process.kill()
    process.join()
    return bool(is_saving.value)


def files_of(run: Path) -> list[Any]:
    return [sorted(os.listdir(run / "checkpoints")), *((run / name).read_bytes() for name in COMPARED)]


def measure(folder: Path, wanted: int, draws: random.Random) -> bool:
    times: list[float] = []
    train_watched(folder / "unbroken", *[lambda: times.append(time.perf_counter())] * 2)
    seconds = statistics.median(end - start for start, end in zip(times[::2], times[1::2], strict=True))
    kills = while_saving = torn = runs = different = 0
    while while_saving < wanted:
        run, runs, step = folder / f"run-{runs}", runs + 1, 1
        train(run, stop_after=1)
        while while_saving < wanted:
            if (was_saving := kill_once(run, draws.randrange(3), draws.uniform(0, seconds))) is None:
                break
            kills, while_saving = kills + 1, while_saving + was_saving
            torn += any(run.glob("checkpoints/.*.partial"))
            steps = {
                path.name: stored_progress(Checkpoint(path)).step for path in run.glob("checkpoints/*.safetensors")
            }
            if steps["last.safetensors"] < step:
                raise SystemExit(f"{run.name} went back from step {step}")
            step = steps["last.safetensors"]
        train(run)
        different += files_of(run) != files_of(folder / "unbroken")
    print(f"{kills} kills, of which {while_saving} hit a save and {torn} left a partial file. Every checkpoint opened.")
    print(f"{runs - different} of {runs} runs ended with the unbroken run's bytes.")
    return not different


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=200, help="how many must hit a save")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folder", help="where to write; by default the system's temporary folder")
    options = parser.parse_args()
    tk.set_num_threads(1)
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        return 0 if measure(Path(folder), options.kills, random.Random(options.seed)) else 1


if __name__ == "__main__":
    raise SystemExit(main())
