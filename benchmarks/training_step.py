"""Whole training steps beside PyTorch's, with its fused optimizer and the faster of its two memory layouts."""

import argparse
import functools
import math

from harness import Race, contenders, describe_machine
from workloads import MODELS, SIDES, training_step

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--autocast", choices=["bfloat16", "float16"], help="both sides compute in this dtype")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    print(describe_machine())
    for name in options.models:
        with contenders(*SIDES) as field:
            jobs = {side: functools.partial(training_step, side, MODELS[name], options.autocast) for side in SIDES}
            losses = {side: field[side].prepare(job) for side, job in jobs.items()}
            if not math.isclose(losses["trainkit"], losses["torch"], rel_tol=0.02 if options.autocast else 1e-4):
                raise SystemExit(f"{name}: the first losses differ: {losses}")
            race = Race(field, options.rounds)
            ours, *theirs = (field[side].peak_megabytes() for side in SIDES)
        print(f"{name:10} {race.against_peer()}   peak {ours:.0f} MB against {min(theirs):.0f} MB", flush=True)
