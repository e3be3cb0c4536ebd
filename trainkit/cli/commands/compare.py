"""Show a row for each run: the settings that differ, the best scores, their epoch and the time."""

import argparse
import csv
import io
import sys
from pathlib import Path
from typing import Any

from trainkit.cli import options as shared
from trainkit.cli.output import print_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `trainkit compare`."""
    parser.add_argument("runs", metavar="RUN", type=Path, nargs="+", help="run folders or checkpoint files")
    parser.add_argument("--csv", action="store_true", help="for a spreadsheet, with all digits")


def run(options: argparse.Namespace) -> None:
    """Print the table of the runs."""
    from trainkit.recipe.comparison import compare, read_run
    from trainkit.support.text import table

    header, rows = compare([read_run(path) for path in shared.with_wildcards_expanded(options.runs)])
    if options.csv:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # as in a file, whatever the locale
        csv.writer(sys.stdout, lineterminator="\n").writerows([map(_for_csv, row) for row in (header, *rows)])
    else:
        print_text(table(header, [list(map(_for_terminal, row)) for row in rows], left=header.index("monitor") + 1))


def _for_terminal(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:.7g}"
    return "-" if value is None else value


def _for_csv(value: Any) -> Any:
    from trainkit.support.text import spreadsheet_text

    return spreadsheet_text(value) if isinstance(value, str) else value
