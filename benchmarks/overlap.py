"""Steps that move gradients during backward, in turns with steps that do so after it. Run it under mpiexec."""

import argparse
import statistics
import time

from workloads import MODELS, build, optimizer_for

from trainkit.distributed import world

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="alexnet")
    parser.add_argument("--pairs", type=int, default=8)
    options = parser.parse_args()
    tk, model, x = build("trainkit", MODELS[options.model])
    ranks, times = world(), []

    class Switch:
        def on_step_end(self) -> None:
            times.append(time.perf_counter())
            ranks.overlaps = len(times) % 2 == 1

    class Repeated:
        def __len__(self) -> int:
            return len(x) * ranks.size * (2 * options.pairs + 3)

        def __getitem__(self, index: int) -> tuple[object, int]:
            return x.numpy()[index % len(x)], index % 4

    trainer = tk.Trainer(model, tk.nn.CrossEntropyLoss(), optimizer_for(tk, model), callbacks=[Switch()], verbose=False)
    trainer.fit(Repeated(), batch_size=len(x) * ranks.size, micro_batch_size=len(x))
    during, after = ([times[i + 1] - times[i] for i in range(first, len(times) - 1, 2)] for first in (2, 3))
    if ranks.rank == 0:
        ratio = statistics.median(late / early for early, late in zip(during, after, strict=True))
        milliseconds = (f"{1000 * statistics.median(steps):.0f} ms" for steps in (during, after))
        print(f"{options.model}: overlapped steps are {ratio:.2f}x as fast,", " against ".join(milliseconds))
