"""Check that a recipe reproduces, or find the first place where it does not.

It runs the first steps twice, in fresh processes: on one thread, then on several with a stop and a resume.
"""

import argparse
import concurrent.futures
import itertools
import multiprocessing
import tempfile
from pathlib import Path
from typing import Any

from trainkit.cli import options as shared
from trainkit.cli.output import print_text
from trainkit.errors import InputError, Lines, RunError, has_lines, one_line, place_in_user_code
from trainkit.support.advice import advising_commands


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `trainkit verify`."""
    shared.add_recipe(parser)
    parser.add_argument("--steps", metavar="N", type=shared.count, default=10, help="how many to compare (default: 10)")
    parser.add_argument("--threads", metavar="N", type=shared.count, default=3, help="of the second run (default: 3)")


def run(options: argparse.Namespace) -> int:
    """Train twice and compare the hashes. Return 0 if the runs agree, and 1 if they do not."""
    with tempfile.TemporaryDirectory() as folder:
        first = _in_fresh_process(options, Path(folder, "first"), 1, options.steps)
        steps = first[-1][0]
        middle = max(steps // 2, 1)
        second = _in_fresh_process(options, Path(folder, "second"), options.threads, middle)
        second += _in_fresh_process(options, Path(folder, "second"), options.threads, steps)
    how = f"on 1 thread, and on {options.threads} with a resume after step {middle}"
    for ours, theirs in itertools.zip_longest(first, second):
        if ours != theirs:
            step, place, _ = ours or theirs
            print_text(f"Does not reproduce: the runs first differ at step {step}, in {place} ({how}).")
            advice = "Look there for the clock, an unseeded generator, or the order of a set or of files."
            if step > middle:
                advice += " As they agree up to the resume, look first for state that no checkpoint holds."
            print_text(advice)
            return 1
    print_text(f"Reproduces: {steps} steps gave the same batches, outputs, gradients and weights {how}.")
    return 0


def _in_fresh_process(*arguments: Any) -> list[Any]:
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_hash_steps, *arguments).result()


@advising_commands()
def _hash_steps(options: argparse.Namespace, out: Path, threads: int, stop_after: int) -> list[Any]:
    from trainkit.recipe.experiment import assemble
    from trainkit.recipe.text.document import Document
    from trainkit.training.callbacks.tensorboard import TensorBoard
    from trainkit.training.step_hashes import StepHashes

    shared.use_threads(argparse.Namespace(threads=threads))
    hashes = StepHashes()
    try:
        experiment = assemble(Document.read(options.recipe, options.overrides), out, first_callbacks=[hashes])
        experiment.trainer.verbose = False
        for callback in experiment.trainer.callbacks:
            if isinstance(callback, TensorBoard):  # a trial must not replace the log of a real run
                callback._stay_with_run(out, is_home=False)
        with hashes.recording():
            experiment.fit(resume=True, allow_changed=True, stop_after=stop_after)
    except (InputError, RunError) as error:  # the traceback does not reach the parent
        kind = InputError if isinstance(error, InputError) else RunError
        message = f"{error}{one_line(place_in_user_code(error))}"
        raise kind(Lines(message) if has_lines(error) else message) from None
    return hashes.entries
