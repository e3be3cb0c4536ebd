"""Score a trained model: its loss, its metrics, and each class's results."""

import argparse
import math
from typing import TYPE_CHECKING

from trainkit.cli import options as shared
from trainkit.cli.output import print_json, print_text
from trainkit.distributed import world
from trainkit.errors import one_line
from trainkit.support.text import table

if TYPE_CHECKING:
    from trainkit.inference.assessment import Assessment

_LARGEST_MATRIX_SHOWN = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_run(parser, "best")
    parser.add_argument("data", metavar="DATA", nargs="?", help="default: the run's validation data")
    parser.add_argument("--json", action="store_true", help="for programs")
    shared.add_encoding(parser)
    shared.add_views(parser)
    shared.add_trust(parser)
    shared.add_threads(parser)


def run(options: argparse.Namespace) -> None:
    from trainkit.inference.fold_assessment import assess_all
    from trainkit.inference.fold_models import best_checkpoints

    shared.use_threads(options)
    checkpoints = world().from_first(lambda: best_checkpoints(options.run))
    found = assess_all(checkpoints, options.data, options.trust_code, options.encoding, options.views)
    if world().rank:
        return
    if not options.json:
        print_text("\n\n".join([_scores(found), *_by_class(found)]))
        return
    print_json(found.as_json())


def _number(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.4g}" if 0 < abs(value) < 0.001 else f"{value:.4f}"


def _scores(found: "Assessment") -> str:
    rows = [(name, _number(score)) for name, score in found.scores.items()]
    heading = one_line(f"{found.data} ({found.role.description})")
    if found.views is not None:
        heading += f", averaged over {found.views.description}"
    return f"{heading}\n{table(('samples', f'{found.samples:,}'), rows)}"


def _by_class(found: "Assessment") -> list[str]:
    if found.classes is None:
        return []
    shares = "precision", "recall", *(("iou", "dice") if found.is_per_pixel else ("f1",))
    rows = [(name, *(_number(own[key]) for key in shares), own["samples"]) for name, own in found.per_class().items()]
    if found.confusion is None:
        return [table(("label", *shares, "samples"), rows)]
    results = table(("class", *shares, "samples"), rows)
    if len(found.classes) > _LARGEST_MATRIX_SHOWN or (counted := found.confusion.matrix()) is None:
        return [results, "The confusion matrix is too large to show; --json has it."]
    matrix = [(name, *counts) for name, counts in zip(found.classes, counted.tolist(), strict=True)]
    return [results, table(("true \\ predicted", *found.classes), matrix)]
