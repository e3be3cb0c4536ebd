"""Forward passes in eval mode, beside PyTorch's."""

import functools
import math

from harness import Race, contenders, describe_machine
from workloads import MODELS, SIDES, inference

if __name__ == "__main__":
    print(describe_machine())
    with contenders(*SIDES) as field:
        for name, batch in ("lenet", 1), ("lenet", 64), ("alexnet", 1), ("alexnet", 64):
            workload = MODELS[name]._replace(shape=(batch, *MODELS[name].shape[1:]))
            outputs = [field[side].prepare(functools.partial(inference, side, workload)) for side in SIDES]
            if not math.isclose(outputs[0], outputs[1], abs_tol=1e-3):
                raise SystemExit(f"{name}: the outputs differ: {outputs}")
            print(f"{name:8} batch {batch:<3} {Race(field, 7, 0.2).against_peer()}", flush=True)
