"""This module finds the text of a live function, and what that text refers to."""

import ast
import io
import linecache
import sys
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from trainkit.checkpoint.objects.code.definitions import (
    LAZY_ANNOTATIONS,
    LOADED,
    Definition,
    FunctionTree,
    behaviour,
    instructions,
    parse_quietly,
)
from trainkit.checkpoint.objects.code.magics import texts_run_by_magics
from trainkit.checkpoint.objects.description import unstorable

Chains = frozenset[tuple[str, ...]]  # how a name is used: `a.b.c` gives ("b", "c"), and `a` alone gives ()
WHOLE: Chains = frozenset({()})
_READS_GLOBAL = "LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"


class Import(NamedTuple):
    """This is an import inside a function, as `__import__` gets it, with what is used of the module."""

    name: str
    level: int
    members: tuple[str, ...]
    chains: Chains


class Analysis(NamedTuple):
    """This is a function's text, with the globals, attribute chains, imports and decorators that it uses."""

    definition: Definition
    globals: list[str]
    chains: dict[str, Chains]
    imports: list[Import]
    decorators: list[ast.expr]


class _Text:
    """This is the text of a file or a notebook cell, with its functions by the line on which each one starts."""

    def __init__(self, lines: list[str], tree: ast.AST | None = None, inside: str = "") -> None:
        self.lines = lines
        self.functions: dict[int, list[tuple[FunctionTree, str]]] = defaultdict(list)
        try:
            waiting = [(tree or parse_quietly("".join(lines)), inside)]
        except (SyntaxError, ValueError):
            waiting = []
        for node, around in waiting:
            if isinstance(node, FunctionTree):
                for line in {node.lineno, *(tree.lineno for tree in getattr(node, "decorator_list", ())[:1])}:
                    self.functions[line].append((node, around))
            for child in ast.iter_child_nodes(node):
                is_member = isinstance(node, ast.ClassDef) and isinstance(child, ast.stmt)
                waiting.append((child, node.name if is_member else around))  # type: ignore[attr-defined]

    def _start(self, node: FunctionTree) -> int:
        decorators = getattr(node, "decorator_list", None)
        line = decorators[0].lineno if decorators else node.lineno
        while decorators and not self.lines[line - 1].lstrip().startswith("@"):
            line -= 1
        return line

    def candidates(self, code: CodeType, has_moved: bool) -> Iterator[Definition]:
        """Yield the definitions with the name of `code` that start on its line, or if it `has_moved` on any other."""
        starts = self.functions.keys() - {code.co_firstlineno} if has_moved else {code.co_firstlineno}
        nearest_first = sorted(starts, key=lambda line: (abs(line - code.co_firstlineno), line))
        for node, inside in (function for line in nearest_first for function in self.functions.get(line, ())):
            if getattr(node, "name", "<lambda>") == code.co_name:
                lines = [line.encode() for line in self.lines[self._start(node) - 1 : node.end_lineno]]
                lines[-1] = lines[-1][: node.end_col_offset]
                lines[0] = lines[0][node.col_offset if isinstance(node, ast.Lambda) else 0 :]
                lazy = bool(code.co_flags & LAZY_ANNOTATIONS)
                yield Definition(code.co_qualname, b"".join(lines).decode(), code.co_freevars, inside, lazy)

    def compiles_to(self, code: CodeType) -> bool:
        """Return whether the whole text gives this `def`. Python optimises a few things by the rest of the file."""
        if code.co_name == "<lambda>" or code.co_filename in LOADED:
            return False
        try:
            whole = compile(parse_quietly("".join(self.lines)), code.co_filename, "exec", dont_inherit=True)
        except SyntaxError:
            return False
        return any(step.argval == code for step in instructions(whole) if isinstance(step.argval, CodeType))


class CodeCache:
    """This keeps what `pack` has learnt about the user's source. With one for a whole run, a file is read once."""

    def __init__(self) -> None:
        self._texts: dict[str, _Text] = {}
        self._analyses: dict[int, tuple[CodeType, Analysis]] = {}

    def analysis(self, function: FunctionType, path: str) -> Analysis:
        """Return the function's text and what it uses. `path` says where it was found, for errors."""
        code = function.__code__
        if id(code) not in self._analyses:
            self._analyses[id(code)] = code, _analyse(*self._find(function, path))
        return self._analyses[id(code)][1]

    def _find(self, function: FunctionType, path: str) -> tuple[Definition, CodeType]:
        """Find text that compiles to the running code. That test also tells two lambdas on one line apart."""
        code, has_text = function.__code__, False
        rewritten = any(step.argval == "@pytest_ar" for step in instructions(code) if step.opname == "LOAD_GLOBAL")
        for has_moved in False, True:  # a comment that was added to the file moves all that is below it
            for text in self._versions(code.co_filename, function.__globals__):
                has_text = has_text or bool(text.lines)
                for definition in text.candidates(code, has_moved):
                    try:
                        compiled = definition.compile(code.co_filename)
                    except SyntaxError:
                        continue
                    is_same = behaviour(compiled) == behaviour(code)
                    if is_same or (not has_moved and (rewritten or text.compiles_to(code))):
                        self._texts[code.co_filename] = text
                        return definition, compiled
        if has_text and not _is_nameless(code.co_filename):
            problem = f"{code.co_filename} no longer holds the {code.co_qualname} that is running"
            raise unstorable(path, problem, "Undo the edit, or start again so that the new text runs.")
        problem = f"Python kept no source for {code.co_qualname}, which came from {code.co_filename}"
        raise unstorable(path, problem, "Define it in a file or a notebook cell, not through stdin, exec or eval.")

    def _versions(self, filename: str, namespace: dict[str, Any]) -> Iterator[_Text]:
        if _is_nameless(filename):
            yield from (_Text(io.StringIO(text).readlines()) for text in texts_run_by_magics())
        if filename in self._texts:
            yield self._texts[filename]
        if filename in LOADED:
            loaded = LOADED[filename]
            yield _Text(io.StringIO(loaded.text).readlines(), loaded.parse(), loaded.inside)
        elif filename == "<string>" and sys.argv[:1] == ["-c"]:
            yield _Text(io.StringIO(sys.orig_argv[-len(sys.argv)]).readlines())
        else:
            yield _Text(linecache.getlines(filename, namespace))
            linecache.checkcache(filename)  # the module may have been edited and reloaded
            yield _Text(linecache.getlines(filename, namespace))


def _is_nameless(filename: str) -> bool:
    """Return whether code came from text that has no name of its own, as with "<string>" and "<timed exec>"."""
    return filename == "<string>" or (filename.startswith("<") and not linecache.getlines(filename))


def chains_in(tree: ast.AST) -> dict[str, Chains]:
    """Return how each name in a syntax tree is used: `a.b.c` adds the chain ("b", "c") for "a"."""
    found: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    waiting: list[tuple[ast.AST, tuple[str, ...]]] = [(tree, ())]
    while waiting:
        node, chain = waiting.pop()
        if isinstance(node, ast.Attribute):
            waiting.append((node.value, (node.attr, *chain)))
        elif isinstance(node, ast.Name):
            found[node.id].add(chain)
        else:
            waiting += [(child, ()) for child in ast.iter_child_nodes(node)]
    return {name: frozenset(chains) for name, chains in found.items()}


def _imports_in(tree: ast.AST, chains: dict[str, Chains]) -> Iterator[Import]:
    def through(name: str, *start: str) -> set[tuple[str, ...]]:
        return {(*start, *chain) for chain in chains.get(name, ())} or {(*start, "__name__")}

    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                top, *below = alias.name.split(".")
                used = through(alias.asname, *below) if alias.asname else through(top)
                yield Import(alias.name, 0, (), frozenset(used))
        elif isinstance(node, ast.ImportFrom):
            used = {chain for alias in node.names for chain in through(alias.asname or alias.name, alias.name)}
            yield Import(node.module or "", node.level, tuple(alias.name for alias in node.names), frozenset(used))


def _analyse(definition: Definition, code: CodeType) -> Analysis:
    body = definition.body()
    names = sorted({step.argval for step in instructions(code) if step.opname in _READS_GLOBAL})
    chains, decorators = chains_in(body), getattr(definition.parse(), "decorator_list", [])
    return Analysis(definition, names, chains, list(_imports_in(body, chains)), decorators)
