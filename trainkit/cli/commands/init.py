"""Write a commented recipe for your data, ready for `trainkit fit`."""

import argparse
import shlex
from pathlib import Path

from trainkit.cli.output import print_text
from trainkit.errors import InputError
from trainkit.support.notices import notify


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="an image folder, a table, a .npz file or a built-in name")
    parser.add_argument(
        "-o", "--out", metavar="RECIPE", type=Path, default=Path("recipe.yaml"), help="default: recipe.yaml"
    )
    parser.add_argument(
        "--target", metavar="COLUMN", help="a table's column to predict; default: target, label, class or the last"
    )
    parser.add_argument("--encoding", metavar="NAME", help="of a table that is not Unicode, such as windows-1251")
    parser.add_argument("--pretrained", action="store_true", help="for images: fine-tune ImageNet's ResNet18")


def run(options: argparse.Namespace) -> None:
    from trainkit.recipe.starter import starter_recipe

    out: Path = options.out
    taken = InputError(f"{out} exists already, and init replaces nothing; name a new file with -o")
    if out.exists() or out.is_symlink():
        raise taken
    text = starter_recipe(
        options.data, out, {"target": options.target, "encoding": options.encoding}, options.pretrained
    )
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with out.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise (taken if out.exists() else InputError(f"cannot write {out}: {error.strerror}")) from None
    print_text(str(out))
    notify(f"Next: trainkit fit {shlex.quote(str(out))}")
