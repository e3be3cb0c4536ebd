"""Print the JSON Schema of recipes, for completion and checks in an editor."""

import argparse

from trainkit.cli.output import print_json, print_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--markdown", action="store_true", help="print the recipe reference instead")


def run(options: argparse.Namespace) -> None:
    from trainkit.recipe.reference.markdown import recipe_reference
    from trainkit.recipe.reference.schema import recipe_schema

    if options.markdown:
        print_text(recipe_reference())
    else:
        print_json(recipe_schema())
