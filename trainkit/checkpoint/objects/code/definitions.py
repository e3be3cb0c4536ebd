"""This module holds the text of one function, and compiles it apart from the file that it stood in."""

import __future__

import ast
import bisect
import dis
import hashlib
import warnings
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

from trainkit.checkpoint.objects.description import Malformed
from trainkit.checkpoint.objects.user_files import keep_lines

FunctionTree = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
LAZY_ANNOTATIONS = __future__.annotations.compiler_flag
_PLACEHOLDER = "<function>"
_DEPEND_ON_CONTEXT = {"CACHE", "EXTENDED_ARG", "NOP", "NOT_TAKEN", "PRECALL", "PUSH_NULL", "RESUME"}
_JUMPS = {*dis.hasjrel, *dis.hasjabs}


class Definition(NamedTuple):
    """This is the text of a lambda, or of a `def` with its decorators, indented as it was."""

    name: str  # qualified
    text: str
    free: tuple[str, ...]  # the variables it takes from the functions around it
    inside: str  # the class around it, which decides what `__private` names mean
    lazy_annotations: bool

    def parse(self) -> FunctionTree:
        """Return the function's syntax tree."""
        is_lambda = self.name.endswith("<lambda>")
        before, after = ("(\n", "\n)") if is_lambda else ("if 1:\n" if self.text[:1].isspace() else "\n", "")
        tree: Any = parse_quietly(before + self.text + after).body[0]
        tree = tree.value if isinstance(tree, ast.Expr) else tree.body[0] if isinstance(tree, ast.If) else tree
        if not isinstance(tree, FunctionTree):
            raise Malformed(f"the source of {self.name} is not a function")
        return ast.increment_lineno(tree, -1)

    def body(self) -> FunctionTree:
        """Return the syntax tree without decorators, defaults and annotations, which must not run again."""
        tree = self.parse()
        given = tree.args
        given.defaults, given.kw_defaults = [], [None] * len(given.kwonlyargs)
        for argument in *given.posonlyargs, *given.args, *given.kwonlyargs, given.vararg, given.kwarg:
            if argument:
                argument.annotation = None
        if not isinstance(tree, ast.Lambda):
            tree.name, tree.decorator_list, tree.returns = _PLACEHOLDER, [], None
            vars(tree)["type_params"] = []
        return tree

    def compile(self, filename: str) -> CodeType:
        """Return the function's code, compiled inside a scaffold that supplies its scope. Nothing is run."""
        tree = self.body()
        scaffold: Any = ast.parse("class _:\n def scope(): pass" if self.inside else "def scope(): pass")
        # Names that hide none of the function's globals; only the class's matters.
        scaffold.body[0].name = self.inside or "<scope>"
        scope = scaffold.body[0].body[0] if self.inside else scaffold.body[0]
        scope.args.args = [ast.arg(name) for name in self.free]
        scope.body = [ast.Expr(tree) if isinstance(tree, ast.Lambda) else tree]
        flags = LAZY_ANNOTATIONS if self.lazy_annotations else 0
        with warnings.catch_warnings(action="ignore"):
            code = compile(ast.fix_missing_locations(scaffold), filename, "exec", flags, dont_inherit=True)
        for _ in range(3 if self.inside else 2):
            code = next(item for item in code.co_consts if isinstance(item, CodeType))
        return _renamed(code, code.co_qualname, self.name).replace(co_name=self.name.rpartition(".")[2])


LOADED: dict[str, Definition] = {}  # by the file name that its code was given


def load(definition: Definition, module: str) -> CodeType:
    """Compile a stored function so that tracebacks show its lines, and so that it can be stored again."""
    digest = hashlib.sha256(ascii(definition).encode()).hexdigest()[:8]
    filename = f"stored:{module}:{definition.name}:{digest}"
    LOADED[filename] = definition
    keep_lines(filename, definition.text + "\n")
    return definition.compile(filename)


def parse_quietly(text: str) -> ast.Module:
    """Parse Python text without repeating the warnings that the user saw when it first ran."""
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(text)


def _renamed(code: CodeType, old: str, new: str) -> CodeType:
    def rename(item: Any) -> Any:
        if isinstance(item, CodeType):
            return _renamed(item, old, new)
        return new + item.removeprefix(old) if isinstance(item, str) and item.startswith(old) else item

    return code.replace(co_qualname=rename(code.co_qualname), co_consts=tuple(map(rename, code.co_consts)))


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Yield the bytecode instructions of `code`, and of the functions and classes inside it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions(constant)


def behaviour(code: CodeType) -> list[Any]:
    """Return a comparable form of what the code does, without whatever depends on where it was compiled."""
    bytecode: Any = dis.Bytecode(code)
    kept = [step for step in bytecode if step.opname not in _DEPEND_ON_CONTEXT]
    offsets = [step.offset for step in kept]

    def place(offset: int) -> int:
        """Count the kept steps before an offset. Code that is only indented otherwise differs in such places alone."""
        return bisect.bisect_left(offsets, offset)

    handlers = [(place(entry.start), place(entry.end), place(entry.target)) for entry in bytecode.exception_entries]
    steps: list[Any] = [code.co_varnames, code.co_freevars, handlers]
    for step in kept:
        argument = step.argval
        if isinstance(argument, CodeType):
            steps.append(behaviour(argument))
        elif step.opname == "STORE_NAME" and argument in ("__qualname__", "__firstlineno__"):
            steps.pop()
        else:
            action = step.opname.replace("LOAD_METHOD", "LOAD_ATTR")
            shown = sorted(map(repr, argument)) if isinstance(argument, frozenset) else repr(argument)
            steps.append((action, place(argument) if step.opcode in _JUMPS else shown))
    return steps
