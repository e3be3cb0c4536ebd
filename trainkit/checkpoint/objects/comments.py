"""This module takes out of stored code whatever cannot change what it does, so that two versions can be compared."""

import ast
import re
from typing import Any

from trainkit.checkpoint.objects.code.definitions import Definition
from trainkit.checkpoint.objects.description import Graph, Node, errors_as_malformed

_READS_DOCSTRINGS = re.compile(r"__doc__|getdoc")


def without_comments(description: Any) -> Any:
    """Return a copy of a description whose functions are written in one standard layout, with no comments.

    Docstrings go too, unless some of the code reads one. None of the code runs.
    """
    with errors_as_malformed():
        nodes = Graph(description).nodes
        texts = [node["text"] for node in nodes if node["type"] == "source"]
        keeps_docstrings = any(_READS_DOCSTRINGS.search(text) for text in texts)
        plain = [
            node | {"text": _standard_text(node, keeps_docstrings)} if node["type"] == "source" else node
            for node in nodes
        ]
        return description | {"objects": plain}


def _standard_text(source: Node, keeps_docstrings: bool) -> str:
    definition = Definition(source["name"], source["text"], (), "", False)
    try:
        tree = definition.parse()
        if not keeps_docstrings:
            _remove_docstrings(tree)
        return ast.unparse(tree)
    except (SyntaxError, RecursionError):  # it is for a later Python, or has an expression with hundreds of terms
        return definition.text


def _remove_docstrings(tree: ast.AST) -> None:
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node) is not None:
            node.body = node.body[1:] or [ast.Pass()]
