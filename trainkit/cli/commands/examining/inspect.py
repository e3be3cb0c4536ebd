"""Show what a checkpoint holds, running none of its code."""

import argparse
import textwrap
from typing import Any

from trainkit.cli import options as shared
from trainkit.cli.output import print_json, print_text
from trainkit.errors import one_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `trainkit inspect`."""
    shared.add_run(parser, "last")
    parser.add_argument("--json", action="store_true", help="for programs")
    parser.add_argument("--code", action="store_true", help="show the stored source")


def run(options: argparse.Namespace) -> None:
    """Print the checkpoint's facts or its code."""
    from trainkit.checkpoint.folder import open_checkpoint
    from trainkit.history.inspection import describe, stored_code

    checkpoint = open_checkpoint(options.run)
    code = stored_code(checkpoint)
    if options.code and not options.json:
        sections = [f"# ---- {one_line(name)}\n{source.rstrip()}\n" for name, source in code.items()]
        print_text("\n".join(sections) or "# No code is stored: everything in this file is built in.")
        return
    facts = describe(checkpoint)
    if options.json:
        print_json(facts | ({"code": code} if options.code else {}))
        return
    with checkpoint.interpreting():
        print_text("\n".join(_lines(facts)))


def _lines(facts: dict[str, Any]) -> list[str]:
    from trainkit.history.inspection import precision_stats
    from trainkit.training.progress import describe_scores

    shown: dict[str, Any] = {
        "file": facts["file"],
        "format": f"version {facts['format_version']}, numerics version {facts['numerics_version']}",
        "written by": ", ".join(f"{name} {version}" for name, version in facts["versions"].items()),
        "tensors": f"{facts['values']:,} values in the model, with fingerprint {facts['fingerprint']}",
        "code": f"{', '.join(facts['code_modules'])}; see it with --code" if facts["code_modules"] else "none",
        "classes": ", ".join(facts["classes"] or ()),
    }
    if facts["epochs"] is not None:
        ending = "finished" if facts["finished"] else "not finished"
        shown["progress"] = f"step {facts['step']}, {facts['epoch']} of {facts['epochs']} epochs, {ending}"
        shown["latest epoch"] = describe_scores(facts["history"][-1]) if facts["history"] else None
        shown["best"] = facts["best"] and "{monitor} {score:.6g} in epoch {epoch}".format(**facts["best"])
        shown["precision"] = precision_stats(facts["precision"])
        for part, data in facts["data"].items():
            shown[f"{part} data"] = f"{data['samples']:,} samples ({data['location'] or 'from Python'})"
    lines = [f"{one_line(label):<14}{one_line(text)}" for label, text in shown.items() if text]
    return lines + (["model", textwrap.indent(facts["model"], "  ")] if facts["model"] else [])
