"""Two threads against one, and a step beside a busy process against one on a quiet machine."""

import functools
import statistics
import subprocess
import sys

from harness import Race, contenders, describe_machine
from workloads import MODELS, training_step

if __name__ == "__main__":
    print(describe_machine())
    for name in "alexnet28", "vgg", "alexnet":
        with contenders("1", "2") as field:
            for threads, contender in field.items():
                contender.prepare(functools.partial(training_step, "trainkit", MODELS[name], threads=int(threads)))
            speedup, slowdowns = Race(field, 15).ratio("1", "2"), []
            for _ in range(3):
                quiet = field["2"].seconds(0.5)
                with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
                    try:
                        slowdowns.append(field["2"].seconds(0.5) / quiet)
                    finally:
                        busy.kill()
        print(
            f"{name:10} two threads {speedup:.2f}x one; with a busy process {statistics.median(slowdowns):.2f}x as long"
        )
