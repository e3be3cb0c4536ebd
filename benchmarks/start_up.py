"""From the start of a process to its first finished step, beside PyTorch: with no kernel cached, and with all."""

import argparse
import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import describe_machine

import trainkit


def seconds(side: str, model: str, cache: str) -> float:
    """Return how long a new process takes to the end of its first step."""
    code = f"from workloads import *; training_step({side!r}, MODELS[{model!r}])(); import time; print(time.time())"
    environment = os.environ | {"TRAINKIT_CACHE": cache}
    start = time.time()
    end = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parent, env=environment)
    return float(end) - start


def one_round(model: str) -> tuple[float, float, float]:
    """Return the seconds of trainkit with an empty cache, of PyTorch, and of trainkit again."""
    with tempfile.TemporaryDirectory() as cache:
        return seconds("trainkit", model, cache), seconds("torch", model, cache), seconds("trainkit", model, cache)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["mlp", "lenet", "vgg"])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print(describe_machine())
    compileall.compile_dir(Path(trainkit.__file__).parent, quiet=1)  # to bytecode, as pip has done for PyTorch
    seconds("torch", "mlp", "")  # so that no round waits for the disk to read PyTorch
    for model in options.models:
        rounds = [one_round(model) for _ in range(options.rounds)]
        cold, theirs, warm = map(statistics.median, zip(*rounds, strict=True))
        for label, ours in ("warm", warm), ("cold", cold):
            print(
                f"{model:10} {label} {ours:5.2f} s against {theirs:5.2f} s: {ours / theirs:.2f} of the time", flush=True
            )
