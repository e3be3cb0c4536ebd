"""This module finds the text that an IPython magic such as `%%time` ran.

Such a magic compiles its text under a name like "<timed exec>" and keeps no copy. But IPython keeps the cell, which it
has turned into a call: `get_ipython().run_cell_magic("time", "", "the text")`.
"""

import ast
import linecache
from collections.abc import Iterator
from typing import Any

from trainkit.checkpoint.objects.code.definitions import parse_quietly
from trainkit.support.notebooks import ipython_shell

_RUN_A_MAGIC = "run_cell_magic", "run_line_magic"


def texts_run_by_magics() -> Iterator[str]:
    """Yield as Python each text that was given to a magic in this process, the latest first."""
    if (shell := ipython_shell()) is None:
        return
    # A cell that a program ran may be missing from the history. Its lines are then only among those with no file.
    entries: list[Any] = list(linecache.cache.values())
    without_files = ["".join(entry[2]) for entry in entries if entry[1:2] == (None,)]
    for cell in dict.fromkeys(reversed([*without_files, *shell.history_manager.input_hist_parsed])):
        yield from _texts_in(cell, shell)


def _texts_in(cell: str, shell: Any) -> Iterator[str]:
    if not any(name in cell for name in _RUN_A_MAGIC):
        return
    try:
        tree = parse_quietly(cell)
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Attribute(attr=method), [*_, ast.Constant(str(argument))]) if method in _RUN_A_MAGIC:
                try:
                    text = shell.transform_cell(argument)
                except SyntaxError:  # the magic is for another language
                    continue
                yield text
                yield from _texts_in(text, shell)  # magics can be stacked
