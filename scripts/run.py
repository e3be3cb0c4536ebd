"""Run one of the project's tasks in .venv, which is built first if need be. This needs nothing but Python."""

import argparse
import os
import signal
import subprocess
import sys
import venv
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
_PYTEST = "pytest", "-q", "-n", "auto", "--maxprocesses", "8", "--dist", "worksteal"


class Command(NamedTuple):
    """This is a program in .venv with its arguments, and the file that gets its output, if any."""

    words: tuple[str, ...]
    output: str | None = None


class Task(NamedTuple):
    """A task runs its commands in order, once the package is installed with these extras."""

    purpose: str
    extras: tuple[str, ...]
    commands: list[Command]


TASKS = {
    "demo": Task("train a small AlexNet", (), [Command(("trainkit", "fit", "recipes/demo.yaml", "--resume"))]),
    "test": Task("run the quick tests", ("test",), [Command((*_PYTEST, "-m", "not slow"))]),
    "test-slow": Task(
        "run the long tests, and those that start processes", ("test",), [Command((*_PYTEST, "-m", "slow"))]
    ),
    "test-peer": Task("compare with PyTorch", ("test", "peer"), [Command((*_PYTEST, "tests/peer"))]),
    "lint": Task(
        "check style, types and imports",
        ("test", "lint"),  # mypy reads the types of the optional libraries too
        [
            Command(("ruff", "check", ".")),
            Command(("ruff", "format", "--check", ".")),
            Command(("mypy",)),
            Command(("lint-imports",)),
        ],
    ),
    "reference": Task(
        "write the recipe reference, its schema, the ops' stubs, and the lists of missing names and usual kernels",
        (),
        [
            Command(("trainkit", "schema"), "docs/recipe.schema.json"),
            Command(("trainkit", "schema", "--markdown"), "docs/recipe-reference.md"),
            Command(("python", "scripts/write_stubs.py")),
            Command(("python", "scripts/write_missing_names.py")),
            Command(("python", "scripts/write_usual_kernels.py")),
        ],
    ),
}


def run(command: Command) -> None:
    """Run a command in the project's folder. If it fails, end with its exit code."""
    program, *arguments = command.words
    output = subprocess.PIPE if command.output else None
    process = subprocess.Popen([PROGRAMS / program, *arguments], cwd=ROOT, stdout=output)
    # Ctrl-C reaches the command too, and a training run must get the time to save itself.
    usual = signal.signal(signal.SIGINT, signal.SIG_IGN)
    written = process.communicate()[0]
    signal.signal(signal.SIGINT, usual)
    if process.returncode:
        sys.exit(process.returncode)
    if command.output:
        (ROOT / command.output).write_bytes(written)


def install(extras: tuple[str, ...]) -> None:
    """Install the package and its extras in .venv, but for what was installed since pyproject.toml last changed."""
    if not (ENVIRONMENT / "has-core").exists():
        venv.create(ENVIRONMENT, symlinks=os.name != "nt", with_pip=True)
    for part in "core", *extras:
        marker = ENVIRONMENT / f"has-{part}"
        if not marker.exists() or marker.stat().st_mtime < (ROOT / "pyproject.toml").stat().st_mtime:
            requirement = "." if part == "core" else f".[{part}]"
            print(f"Installing {requirement} in .venv", flush=True)
            run(Command(("python", "-m", "pip", "install", "-q", "-e", requirement)))
            marker.touch()


def main() -> None:
    """Run the task that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    names = parser.add_subparsers(dest="task", required=True)
    for name, task in TASKS.items():
        names.add_parser(name, help=task.purpose)
    task = TASKS[parser.parse_args().task]
    install(task.extras)
    for command in task.commands:
        run(command)


if __name__ == "__main__":
    main()
