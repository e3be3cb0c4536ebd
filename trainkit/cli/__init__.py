"""This package is the `trainkit` command, which turns arguments into an exit code.

Each command is a module with `add_arguments(parser)` and `run(options)`. It imports the rest of trainkit inside
`run`, so that help is quick.
"""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from trainkit._version import __version__
from trainkit.distributed import fail, work_alone, world
from trainkit.errors import (
    InputError,
    Lines,
    RunError,
    as_given,
    has_lines,
    lines,
    one_line,
    place_in_user_code,
    suggestion,
)
from trainkit.support.advice import advising_commands

COMMANDS = {  # each command's module in commands/, in the order of the help
    "init": "init",
    "fit": "fit",
    "resume": "resume",
    "sweep": "sweep",
    "evaluate": "evaluate",
    "predict": "predict",
    "export": "export",
    "summary": "examining.summary",
    "compare": "compare",
    "plot": "plot",
    "report": "report",
    "inspect": "examining.inspect",
    "verify": "examining.verify",
    "find-lr": "examining.find_lr",
    "schema": "examining.schema",
    "diagnose": "examining.diagnose",
}


_ON_MANY_RANKS = "fit", "resume", "evaluate"


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code.

    The code is 0 for success, 1 if the run failed, 2 if the input is wrong, and 128 plus the signal's number if it was
    interrupted.
    """
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        with advising_commands():
            code = _dispatch(list(arguments))
        sys.stdout.flush()
        return code
    except (InputError, RunError) as error:
        return fail(_describe(error, arguments), 2 if isinstance(error, InputError) else 1)
    except MemoryError:
        return fail("error: the machine ran out of memory; set a smaller fit.micro_batch_size, or a smaller model", 1)
    except KeyboardInterrupt:
        return 130
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    except BrokenPipeError:  # the reader, such as `head`, has what it wanted
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0


def _describe(error: Exception, arguments: Sequence[str]) -> Lines:
    """Return the error's message, in which no argument that it repeats can break a line."""
    message = as_given(f"error: {error}{one_line(place_in_user_code(error))}")
    for argument in arguments:
        if "\n" in argument.strip():
            message = message.replace(argument, one_line(argument))
    return Lines(message) if has_lines(error) else lines(message)


def _dispatch(arguments: list[str]) -> int:
    modules = {name: importlib.import_module(f"{__name__}.commands.{module}") for name, module in COMMANDS.items()}
    if arguments and arguments[0] in modules:
        module = modules[arguments[0]]
        parser = argparse.ArgumentParser(f"trainkit {arguments[0]}", description=module.__doc__, allow_abbrev=False)
        module.add_arguments(parser)
        options, unknown = parser.parse_known_intermixed_args(arguments[1:])
        if unknown:
            hint = ". A recipe's settings take no dashes: fit.epochs=10" if hasattr(options, "overrides") else ""
            parser.error(f"unrecognized arguments: {one_line(' '.join(unknown))}{hint}")
        if arguments[0] in _ON_MANY_RANKS:
            world()  # from here on, only rank 0 speaks
        else:
            work_alone(arguments[0])
        return int(module.run(options) or 0)
    if arguments and not arguments[0].startswith("-"):
        raise InputError(f"there is no command {arguments[0]!r}. {suggestion(arguments[0], COMMANDS)}")
    parser = argparse.ArgumentParser(
        "trainkit",
        usage="trainkit COMMAND [--help] ...",
        description="Train neural networks on CPUs, fast and to the same bits everywhere.\n\ncommands:\n"
        + "\n".join(f"  {name:<10}{(module.__doc__ or '').splitlines()[0]}" for name, module in modules.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"trainkit {__version__}")
    parser.parse_args(arguments)
    parser.print_help(sys.stderr)
    return 2
