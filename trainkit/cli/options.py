"""This module has the arguments that several commands share."""

import argparse
import glob
import os
import re
import time
from pathlib import Path
from typing import Any

from trainkit.errors import InputError


def count(text: str) -> int:
    """Parse a whole number of 1 or more, as a `type` for argparse."""
    if not text.isdecimal() or not 1 <= int(text[:20]) < 2**31:
        raise argparse.ArgumentTypeError(f"must be a whole number of 1 or more, got {text!r}")
    return int(text)


def shape(text: str) -> tuple[int, ...]:
    """Parse a shape such as 3,224,224 or 3x224x224, as a `type` for argparse."""
    return tuple(count(size) for size in re.split(r"\s*[,x]\s*|\s+", text.strip("()[], ")))


def shapes(text: str) -> tuple[object, ...] | dict[str, tuple[int, ...]]:
    """Parse one input's shape, or those of several, as in 3,32,32/16 or image=3,32,32/tokens=16."""
    parts = [part.rpartition("=") for part in text.split("/")]
    by_name = {name.strip(): shape(sizes) for name, _, sizes in parts}
    if list(by_name) == [""]:
        return tuple(shape(sizes) for _, _, sizes in parts) if len(parts) > 1 else by_name[""]
    if "" in by_name or len(by_name) < len(parts):
        raise argparse.ArgumentTypeError(f"give each input a name of its own, or name none; got {text!r}")
    return by_name


def add_recipe(parser: argparse.ArgumentParser) -> None:
    """Add the path of a recipe, and overrides for it."""
    parser.add_argument("recipe", metavar="RECIPE", type=Path, help="a YAML file")
    add_overrides(parser)


def add_overrides(parser: argparse.ArgumentParser) -> None:
    """Add any number of `key.path=value` arguments."""
    parser.add_argument("overrides", metavar="key.path=value", nargs="*", default=[], help="such as optimizer.lr=0.01")


def add_run(parser: argparse.ArgumentParser, means: str) -> None:
    """Add the path of a run. `means` tells the help which checkpoint of a folder is taken, such as "best"."""
    parser.add_argument("run", metavar="RUN", type=Path, help=f"a checkpoint file, or a run folder for its {means} one")


def add_recipe_or_run(parser: argparse.ArgumentParser) -> None:
    """Add a path that is a recipe or a run (see `is_run`), with overrides and --trust-code."""
    parser.add_argument("source", metavar="RECIPE_OR_RUN", type=Path, help="a YAML file, a run folder or a checkpoint")
    add_overrides(parser)
    add_trust(parser)


def is_run(path: Path) -> bool:
    """Return whether `path` is a run folder or a checkpoint, as opposed to a recipe."""
    return path.is_dir() or path.suffix == ".safetensors"


def add_encoding(parser: argparse.ArgumentParser) -> None:
    """Add --encoding, for the tables that a trained model is given."""
    parser.add_argument("--encoding", metavar="NAME", help="of a table, such as windows-1251; default: as in training")


def add_views(parser: argparse.ArgumentParser) -> None:
    """Add --views, over which a trained model's outputs are averaged."""
    parser.add_argument(
        "--views",
        choices=["none", "mirror", "five_crop", "ten_crop"],
        help="average over these views of each image; default: as in the run",
    )


def with_wildcards_expanded(paths: list[Path]) -> list[Path]:
    """Replace each pattern such as runs/* by what it matches, as the shells of Windows leave that to the program."""
    patterns = (None if os.path.exists(path) else str(path).replace("[", "[[]") for path in paths)
    matches = (sorted(map(Path, glob.glob(pattern))) if pattern else [] for pattern in patterns)
    return [match for path, found in zip(paths, matches, strict=True) for match in found or [path]]


def add_trust(parser: argparse.ArgumentParser) -> None:
    """Add --trust-code."""
    parser.add_argument("--trust-code", action="store_true", help="run the code that the checkpoint holds")


def add_threads(parser: argparse.ArgumentParser) -> None:
    """Add --threads, which `use_threads` applies."""
    parser.add_argument("--threads", metavar="N", type=count, help="default: all cores; the result is the same")


def use_threads(options: argparse.Namespace) -> None:
    """Set the number of threads, if --threads was given."""
    from trainkit.kernels.workers import set_num_threads

    if options.threads is not None:
        try:
            set_num_threads(options.threads)
        except ValueError as error:
            raise InputError(f"--threads: {error}") from None


def add_training(parser: argparse.ArgumentParser) -> None:
    """Add the options that `fit` and `resume` share."""
    add_threads(parser)
    parser.add_argument("--stop-after", metavar="STEP", type=count, help="save and exit once this step is done")
    parser.add_argument("--max-time", metavar="TIME", help="save and exit after this long, such as 3h50m")
    parser.add_argument("--allow-changed", action="store_true", help="resume though the data, code or recipe changed")
    parser.set_defaults(started=time.perf_counter())


def pauses(options: argparse.Namespace) -> dict[str, Any]:
    """Return the arguments of `Trainer.fit` that end a run early. The time limit counts from the command's start."""
    from trainkit.run.settings import seconds_in

    if options.max_time is None:
        return {"stop_after": options.stop_after}
    try:
        left = seconds_in(options.max_time) - (time.perf_counter() - options.started)
    except InputError as error:
        raise InputError(f"--max-time: {error}") from None
    return {"stop_after": options.stop_after, "max_time": max(left, 1e-9)}
