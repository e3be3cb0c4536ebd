"""Write a commented recipe for your data, ready for `trainkit fit`."""

import argparse
import os
import re
from pathlib import Path
from typing import Any

from trainkit.cli.output import print_text
from trainkit.errors import InputError, brief, one_line
from trainkit.support import files
from trainkit.support.advice import advising_init
from trainkit.support.notices import notify
from trainkit.support.shell import command_line

_LISTS = {
    "drop": "a table's column to leave out",
    "categorical": "a column that holds categories, whatever it looks like",
    "numeric": "a column that holds numbers, whatever it looks like",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="a folder, an archive, a table, a .npz file or a built-in name")
    parser.add_argument(
        "-o", "--out", metavar="RECIPE", type=Path, default=Path("recipe.yaml"), help="default: recipe.yaml"
    )
    parser.add_argument(
        "--target",
        metavar="COLUMN",
        action="append",
        help="a table's column to predict; repeat it for more. Default: target, label, class or the last",
    )
    for key, meaning in _LISTS.items():
        parser.add_argument(f"--{key}", metavar="COLUMN", action="append", help=f"{meaning}; repeat it for more")
    parser.add_argument(
        "--task", choices=("classification", "regression", "multilabel", "segmentation"), help="default: inferred"
    )
    parser.add_argument("--image", metavar="COLUMN", help="a table's column of image files, to be its only input")
    parser.add_argument("--image-root", metavar="FOLDER", help="where those files are; default: looked for nearby")
    parser.add_argument("--ignore-value", metavar="VALUE", help="the masks' value or colour that is no class, or none")
    parser.add_argument("--mask-threshold", metavar="VALUE", type=int, help="parts blurred masks into two classes")
    parser.add_argument("--text", metavar="COLUMN", help="a table's column of free text, to be its only input")
    parser.add_argument(
        "--header", type=str.lower, choices=("true", "false"), help="false names a table's columns 1, 2, 3 and so on"
    )
    parser.add_argument(
        "--split",
        metavar="KEY=VALUE",
        action="append",
        help="which rows validate: group=COLUMN or time=COLUMN, and seed=NUMBER",
    )
    parser.add_argument("--test", metavar="DATA", help="data to score once, when the run ends")
    parser.add_argument("--decimal", metavar="MARK", choices=(".", ","), help="a table's decimal mark, '.' or ','")
    parser.add_argument("--encoding", metavar="NAME", help="of a table that is not Unicode, such as windows-1251")
    parser.add_argument("--sheet", metavar="NAME", help="of a workbook that has several")
    parser.add_argument(
        "--dayfirst", type=str.lower, choices=("true", "false"), help="whether a table's 01/02/2024 is in February"
    )
    parser.add_argument(
        "--features", choices=("rich", "plain"), help="plain gives a table a dense network and no dates; default: rich"
    )
    parser.add_argument("--pretrained", action="store_true", help="fine-tune ResNet18 on images, or MiniLM on text")


def _split_setting(items: list[str] | None) -> dict[str, Any] | None:
    """Read the values of --split, which may also be written as in a recipe: {group: patient}."""
    setting: dict[str, Any] = {}
    for item in items or ():
        if not (found := re.fullmatch(r"\{?\s*(\w+)\s*[=:]\s*(.+?)\s*\}?", item)) or found[1] in setting:
            raise InputError(f"--split takes group=COLUMN, time=COLUMN or seed=NUMBER, each once; got {brief(item)}")
        key, value = found.groups()
        setting[key] = int(value) if key == "seed" and re.fullmatch("[0-9]{1,20}", value) else value
    return setting or None


def _refuse_taken(out: Path) -> None:
    if os.path.lexists(out):
        raise InputError(f"{out} exists already, and init replaces nothing; name a new file with -o")


def run(options: argparse.Namespace) -> None:
    from trainkit.recipe.starter import starter_recipe

    out: Path = options.out
    _refuse_taken(out)
    settings = {key: getattr(options, key) for key in ("target", *_LISTS, "text", "task", "decimal", "encoding")}
    settings |= {"sheet": options.sheet, "features": options.features}
    settings |= {key: getattr(options, key) for key in ("image", "image_root", "ignore_value", "mask_threshold")}
    for key in "header", "dayfirst":
        settings[key] = getattr(options, key) and getattr(options, key) == "true"
    settings["split"] = _split_setting(options.split)
    with advising_init():
        text = starter_recipe(options.data, out, settings, options.pretrained, options.test)
    _refuse_taken(out)  # reading the data may have taken minutes
    try:
        files.write_bytes(out, text.encode())
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}") from None
    print_text(one_line(out))
    notify(f"Next: {command_line('trainkit', 'fit', out)}")
