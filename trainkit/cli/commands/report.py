"""Write one HTML page on a run, several runs, a sweep or folds, which needs no network or server."""

import argparse
from pathlib import Path

from trainkit.cli import options as shared
from trainkit.cli.output import print_text
from trainkit.errors import one_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `trainkit report`."""
    parser.add_argument(
        "runs", metavar="RUN", type=Path, nargs="+", help="run folders, checkpoint files, or folders of sweeps or folds"
    )
    parser.add_argument("-o", "--out", metavar="FILE", type=Path, help="default: report.html, in a single RUN's folder")
    parser.add_argument("--data", metavar="DATA", help="if the run's data has moved, or came from Python")
    shared.add_trust(parser)
    shared.add_threads(parser)


def run(options: argparse.Namespace) -> None:
    """Write the page and print its path."""
    from trainkit.reporting.page import check_destination, write_page
    from trainkit.reporting.report import make_report

    runs = shared.with_wildcards_expanded(options.runs)
    out = options.out or (runs[0] if len(runs) == 1 and runs[0].is_dir() else Path()) / "report.html"
    check_destination(out)
    shared.use_threads(options)
    write_page(out, make_report(runs, options.data, options.trust_code))
    print_text(one_line(out))
