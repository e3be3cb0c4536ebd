"""Apply a trained model to images, folders, tables or arrays."""

import argparse
import csv
import functools
import io
import operator
import os
import sys
from pathlib import Path
from typing import Any, TextIO

from trainkit.cli import options as shared
from trainkit.errors import InputError
from trainkit.support.nested import leaves_by_path, name_of_path
from trainkit.support.notices import notify

_MOST_VALUES_IN_A_CELL = 64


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
    shared.add_encoding(parser)
    shared.add_trust(parser)
    shared.add_threads(parser)


def run(options: argparse.Namespace) -> None:
    import numpy as np

    from trainkit.data.inputs import expand_wildcards
    from trainkit.data.opening import as_location
    from trainkit.inference.prediction import predict
    from trainkit.support.files import replacing

    shared.use_threads(options)
    out, inputs = options.out, list(map(str, expand_wildcards(options.inputs)))
    if out is not None and out.suffix.lower() not in (".csv", ".npy") and (out.is_dir() or not out.suffix):
        _write_masks(options, inputs)
        return
    if out is not None:
        _check_destination(out, inputs)
    locations = list(map(as_location, inputs))  # a model of text would take other strings for texts
    predictions = predict(options.run, locations, options.trust_code, encoding=options.encoding)
    is_raw = out is not None and out.suffix.lower() == ".npy"
    if is_raw and not isinstance(predictions.outputs, np.ndarray):
        raise InputError("the model has several outputs, and a .npy file holds one; write a .csv, or use tk.predict")
    for label in _by_output(predictions[0].label, predictions.outputs).values():
        is_too_much = isinstance(label, np.ndarray) and label.size > _MOST_VALUES_IN_A_CELL
        if is_too_much and not is_raw and not predictions._quantities:
            masks = ", or -o FOLDER for masks as PNG files" if label.dtype.kind in "bi" else ""
            raise InputError(f"each prediction has the shape {label.shape}, too much for a CSV; add -o FILE.npy{masks}")
    if out is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # as in a file, whatever the locale
        _write_csv(predictions, sys.stdout)
        return
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with replacing(out) as file:
            if is_raw:
                np.save(file, predictions.outputs)
            else:
                text = io.TextIOWrapper(file, "utf-8", newline="")
                _write_csv(predictions, text)
                text.detach()
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}") from None
    notify(f"Wrote {len(predictions):,} predictions to {out}")


def _write_masks(options: argparse.Namespace, inputs: list[str]) -> None:
    from trainkit.checkpoint.folder import BEST, open_checkpoint
    from trainkit.inference.mask_files import write_masks
    from trainkit.inference.trained_model import TrainedModel

    trained = TrainedModel(open_checkpoint(options.run, BEST), options.trust_code, encoding=options.encoding)
    notify(f"Wrote {write_masks(trained, inputs, options.out):,} masks to {options.out}")


def _check_destination(out: Path, inputs: list[str]) -> None:
    if out.suffix.lower() not in (".csv", ".npy") or (out.exists() and not out.is_file()):
        raise InputError(f"-o takes a .csv or .npy file, got {out}")
    if out.exists() and any(os.path.exists(path) and out.samefile(path) for path in inputs):
        raise InputError(f"{out} is an input, and would be overwritten; give -o another name")


def _write_csv(predictions: Any, file: TextIO) -> None:
    from trainkit.support.text import spreadsheet_text

    writer = csv.writer(file, lineterminator="\n")
    if predictions._quantities:
        writer.writerow(["input", *map(spreadsheet_text, predictions._quantities)])
        writer.writerows([spreadsheet_text(name), *(f"{x:.9g}" for x in label)] for name, label, _ in predictions)
        return
    prefixes = list(_by_output(predictions[0].label, predictions.outputs))
    header = [spreadsheet_text(prefix + column) for prefix in prefixes for column in ("label", "confidence")]
    writer.writerow(["input", *header])
    for name, *found in predictions:
        row = [spreadsheet_text(name)]
        labels, confidences = (_by_output(values, predictions.outputs).values() for values in found)
        for label, confidence in zip(labels, confidences, strict=True):
            row.append(f"{label:.9g}" if isinstance(label, float) else spreadsheet_text(_as_text(label)))
            row.append("" if confidence is None else f"{confidence:.6f}")
        writer.writerow(row)


def _by_output(values: Any, outputs: Any) -> dict[str, Any]:
    """Return a sample's value for each of the model's outputs, under the prefix of that output's columns."""
    found = {}
    for path in leaves_by_path(outputs):
        found[f"{name_of_path(path, 'output')}_" if path else ""] = functools.reduce(operator.getitem, path, values)
    return found


def _as_text(label: Any) -> str:
    if isinstance(label, str | int):
        return str(label)
    return " ".join(map(str, getattr(label, "flat", label)))
