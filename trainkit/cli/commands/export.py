"""Write a trained model as ONNX, as weights for PyTorch, or as a checkpoint without its run."""

import argparse
from pathlib import Path

from trainkit.cli import options as shared
from trainkit.errors import InputError
from trainkit.support.notices import notify


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add_run(parser, "best")
    parser.add_argument("-o", "--out", metavar="FILE", type=Path, required=True, help=".onnx or .safetensors")
    parser.add_argument("--model-only", action="store_true", help="a checkpoint for tk.load and predict, with no run")
    parser.add_argument(
        "--input-shape",
        metavar="SHAPE",
        type=shared.shapes,
        help="for ONNX, such as 3,224,224 or image=3,32,32/tokens=16",
    )
    parser.add_argument(
        "--input-dtype", choices=["float32", "int32", "int64"], help="for ONNX; default: float32, or int64 for indices"
    )
    parser.add_argument("--raw-columns", action="store_true", help="for ONNX: take a table's columns as they are")
    shared.add_trust(parser)


def run(options: argparse.Namespace) -> None:
    from trainkit import export

    out, suffix = options.out, options.out.suffix.lower()
    if suffix not in (".onnx", ".safetensors"):
        raise InputError(f"-o takes a .onnx or .safetensors file, got {out}")
    if suffix == ".onnx":
        if options.model_only:
            raise InputError("--model-only writes a checkpoint; give -o a .safetensors file")
        export.to_onnx(
            options.run,
            out,
            options.input_shape,
            input_dtype=options.input_dtype,
            trust_code=options.trust_code,
            raw_columns=options.raw_columns,
        )
    elif options.input_shape or options.input_dtype:
        raise InputError("--input-shape and --input-dtype are for a .onnx file; leave them out")
    elif options.raw_columns:
        raise InputError("--raw-columns is for a .onnx file; leave it out")
    elif options.model_only:
        export.to_model_only(options.run, out, options.trust_code)
    else:
        export.to_safetensors(options.run, out)
    notify(f"Wrote {out} ({out.stat().st_size:,} bytes)")
