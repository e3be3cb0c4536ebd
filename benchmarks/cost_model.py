"""An estimate of AlexNet's efficiency on many machines, from times measured on this one. See docs/ranks.md."""

import functools
import statistics
import subprocess
import sys
import time

from harness import MPIEXEC, Race, contenders, describe_machine
from workloads import MODELS, build, training_step

from trainkit.support.text import table

GRADIENT_BYTES = 4 * 61_100_840


def exchange(name: str) -> None:
    """On each of two ranks: packing, moving through shared memory, adding and collecting one gradient."""
    from trainkit.distributed import world

    tk, model, _ = build("trainkit", MODELS[name])
    ranks, parameters, times = world(), list(model.parameters()), []
    for _ in range(9):
        for parameter in parameters:
            parameter.grad = tk.ones_like(parameter)
        ranks.gather(None)
        start, total = time.perf_counter(), ranks.gradient_sum(parameters, ranks.size)
        total.add(1.0)
        total.finish()
        times.append(time.perf_counter() - start)
    if ranks.rank == 0:
        print(statistics.median(times))


def exchange_seconds(name: str) -> float:
    return float(subprocess.check_output([MPIEXEC, "-n", "2", sys.executable, __file__, name]))


if __name__ == "__main__":
    if sys.argv[1:]:
        exchange(sys.argv[1])
        sys.exit()
    print(describe_machine())
    with contenders("alone") as field:
        field["alone"].prepare(functools.partial(training_step, "trainkit", MODELS["alexnet"]))
        step = Race(field, 7).milliseconds("alone") / 1000
    handling = exchange_seconds("alexnet")
    print(f"AlexNet: a step of 64 takes {step:.3f} s, and the exchange {handling:.3f} s")
    print(f"alexnet28: the exchange takes {1000 * exchange_seconds('alexnet28'):.2f} ms")
    networks = [(machines, gigabits) for gigabits in (10, 100) for machines in (8, 64)]
    rows = []
    for speed in 1, 16:
        wires = [2 * GRADIENT_BYTES * (n - 1) / n / (gigabits * 1e9 / 8) for n, gigabits in networks]
        rows.append([f"{speed}x this one", *(f"{step / (step + handling + wire * speed):.0%}" for wire in wires)])
    print(table(["machine", *(f"{n} at {gigabits} Gbit/s" for n, gigabits in networks)], rows))
