"""What a checkpoint of AlexNet and its momentum costs, beside a plain write and fsync of as many bytes.

    python benchmarks/checkpoint.py [--rounds N] [--folder DIR]

It exits with 1 if saving takes more than 1.5 times as long, or needs more memory than the largest tensor.
"""

import argparse
import os
import statistics
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil

import trainkit as tk
from trainkit import nn, optim
from trainkit.data.sources import Arrays
from trainkit.evaluation.objective import Objective
from trainkit.history.saver import RunSaver
from trainkit.run.record import Run, Update
from trainkit.run.settings import FitPlan

SLOWEST_RATIO = 1.5


def seconds_for(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def extra_memory(action: Callable[[], object]) -> int:
    """How far the process's resident size rises during the action, sampled every millisecond."""
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.001):
            sizes.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    action()
    done.set()
    watcher.join()
    return max(sizes) - sizes[0]


def write_plainly(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def record_of(trainer: tk.Trainer, folder: Path) -> Run:
    objective = Objective(trainer.model, trainer.loss, None, [], trainer.precision)
    update = Update("", trainer.optimizer, trainer.schedule, objective)
    return Run(trainer.model, [update], trainer.seed, trainer, state=trainer.state, folder=folder)


def measure(folder: Path, rounds: int) -> bool:
    model, data = tk.models.AlexNet(), Arrays(tk.rand(2, 3, 224, 224).numpy(), np.arange(2))
    optimizer = optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    trainer = tk.Trainer(model, nn.CrossEntropyLoss(), optimizer, verbose=False)
    trainer.fit(data, batch_size=2)
    last = folder / "run/checkpoints/last.safetensors"
    # Gradients make the save check the weights for NaN, as it does in a run.
    nn.functional.cross_entropy(model(tk.tensor(data.arrays[0])), tk.arange(2)).backward()
    plan = FitPlan(1, 2, 2, None, True, None, None)
    saver = RunSaver(record_of(trainer, folder / "run"), plan, {"train": data}, ["loss"])

    def save() -> None:
        trainer.state.step += 1
        saver.save(is_best=True)

    def write() -> None:
        """Like a run, it keeps the two newest files."""
        write_plainly(folder / f"plain-{trainer.state.step}", content)
        (folder / f"plain-{trainer.state.step - 2}").unlink(missing_ok=True)

    with saver.open_run(resume=False, allow_changed=False):
        memory = extra_memory(save)  # the first save, as later ones would reuse its buffers
        content = last.read_bytes()
        pairs = [(seconds_for(save), seconds_for(write)) for _ in range(rounds + 2)][2:]
    ours, plain = (statistics.median(times) for times in zip(*pairs, strict=True))
    ratios = sorted(first / second for first, second in pairs)
    ratio, largest = statistics.median(ratios), max(item.numpy().nbytes for item in model.parameters())
    print(f"size          {len(content) / 1e6:.0f} MB, under {last.stat().st_nlink} names")
    print(f"time          {ours:.3f} s, and {plain:.3f} s for a plain write (medians of {rounds})")
    print(f"ratio         {ratio:.2f}, from {ratios[0]:.2f} to {ratios[-1]:.2f} (limit: {SLOWEST_RATIO})")
    print(f"extra memory  {memory / 1e6:.0f} MB (limit: the largest tensor, {largest / 1e6:.0f} MB)")
    return ratio <= SLOWEST_RATIO and memory <= largest


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--folder", type=Path, default=Path(), help="on the disk to measure (default: here)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        return 0 if measure(Path(folder), options.rounds) else 1


if __name__ == "__main__":
    raise SystemExit(main())
