"""From the start of a process to its first finished step: with kernels cached, and with none beside torch.compile."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import describe_machine


def seconds(side: str, model: str, cache: str, compiled: bool = False) -> float:
    step = f"training_step({side!r}, MODELS[{model!r}], compiled={compiled})()"
    code = f"from workloads import *; {step}; import time; print(time.time())"
    environment = os.environ | {"TRAINKIT_CACHE": cache, "TORCHINDUCTOR_CACHE_DIR": cache, "TMPDIR": cache}
    start = time.time()
    return (
        float(subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parent, env=environment)) - start
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["mlp", "lenet", "vgg"])
    print(describe_machine())
    for model in parser.parse_args().models:
        with tempfile.TemporaryDirectory() as cache:
            cold = seconds("trainkit", model, cache), seconds("torch", model, cache, compiled=True)
            rounds = [(seconds("trainkit", model, cache), seconds("torch", model, cache)) for _ in range(3)]
        warm = [statistics.median(times) for times in zip(*rounds, strict=True)]
        for label, (ours, theirs) in ("warm", warm), ("cold", cold):
            print(
                f"{model:10} {label} {ours:5.2f} s against {theirs:5.2f} s: {ours / theirs:.2f} of the time", flush=True
            )
