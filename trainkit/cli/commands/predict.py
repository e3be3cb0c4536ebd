"""Apply a trained model to images, folders, tables or arrays."""

import argparse
import io
import os
import sys
from pathlib import Path

from trainkit.cli import options as shared
from trainkit.errors import InputError
from trainkit.support.notices import notify


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_run(parser, "best")
    parser.add_argument("inputs", metavar="INPUT", nargs="+", help="images, folders, CSV, .npz or .npy files")
    parser.add_argument(
        "-o",
        "--out",
        metavar="FILE",
        type=Path,
        help=".csv, .npy for raw outputs, or a folder for masks; default: print",
    )
    parser.add_argument(
        "--keep", metavar="COLUMN", action="append", default=[], help="copy a table's column; repeat it for more"
    )
    parser.add_argument("--probabilities", action="store_true", help="add a column p_CLASS for each class")
    shared.add_encoding(parser)
    shared.add_views(parser)
    shared.add_trust(parser)
    shared.add_threads(parser)


def run(options: argparse.Namespace) -> None:
    import numpy as np

    from trainkit.data.inputs import expand_wildcards
    from trainkit.data.opening import as_location
    from trainkit.inference.prediction import Predictor
    from trainkit.inference.result_table import kept_columns, oversized_label, probability_columns, write_csv
    from trainkit.support.files import replacing

    shared.use_threads(options)
    out, inputs = options.out, list(map(str, expand_wildcards(options.inputs)))
    if (options.keep or options.probabilities) and out is not None and out.suffix.lower() != ".csv":
        raise InputError(f"--keep and --probabilities add columns to a CSV file, and {out} is not one")
    if out is not None and out.suffix.lower() not in (".csv", ".npy") and (out.is_dir() or not out.suffix):
        _write_masks(options, inputs)
        return
    if out is not None:
        _check_destination(out, inputs)
    predictor = Predictor(options.run, options.trust_code, encoding=options.encoding, views=options.views)
    locations = list(map(as_location, inputs))  # a model of text would take strings for texts
    sources = predictor._open(locations)
    kept, predictions = kept_columns(sources, options.keep), predictor._predict(sources, locations)
    probabilities = probability_columns(predictions) if options.probabilities else {}
    is_raw = out is not None and out.suffix.lower() == ".npy"
    if is_raw and not isinstance(predictions.outputs, np.ndarray):
        raise InputError("the model has several outputs, and a .npy file holds one; write a .csv, or use tk.predict")
    if not is_raw and (label := oversized_label(predictions)) is not None:
        masks = ", or -o FOLDER for masks as PNG files" if label.dtype.kind in "bi" else ""
        raise InputError(f"each prediction has the shape {label.shape}, too much for a CSV; add -o FILE.npy{masks}")
    if out is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # as in a file, whatever the locale
        write_csv(predictions, sys.stdout, kept, probabilities)
        return
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with replacing(out) as file:
            if is_raw:
                np.save(file, predictions.outputs)
            else:
                text = io.TextIOWrapper(file, "utf-8", newline="")
                write_csv(predictions, text, kept, probabilities)
                text.detach()
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}") from None
    notify(f"Wrote {len(predictions):,} predictions to {out}")


def _write_masks(options: argparse.Namespace, inputs: list[str]) -> None:
    from trainkit.inference.fold_models import best_checkpoints
    from trainkit.inference.mask_files import write_masks
    from trainkit.inference.trained_model import TrainedModel

    trained, *other_folds = (
        TrainedModel(checkpoint, options.trust_code, encoding=options.encoding, views=options.views)
        for checkpoint in best_checkpoints(options.run)
    )
    notify(f"Wrote {write_masks(trained, inputs, options.out, other_folds):,} masks to {options.out}")


def _check_destination(out: Path, inputs: list[str]) -> None:
    if out.suffix.lower() not in (".csv", ".npy") or (out.exists() and not out.is_file()):
        raise InputError(f"-o takes a .csv or .npy file, got {out}")
    if out.exists() and any(os.path.exists(path) and out.samefile(path) for path in inputs):
        raise InputError(f"{out} is an input, and would be overwritten; give -o another name")
