"""Write the .pyi files in which editors and type checkers find the ops' public names. `make reference` runs this.

A stub only refers to each definition, so a changed signature needs no new stub. A new or moved op does.
"""

import inspect
import sys
import textwrap
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from trainkit.ops.declaration import DECLARED

PACKAGE = Path(__file__).resolve().parent.parent / "trainkit"
HEADER = "# `make reference` writes this file from the `@public` declarations in trainkit/ops. Do not edit it.\n"

Definition = Callable[..., Any]


def _module_of(function: Definition) -> str:
    return function.__module__.removeprefix("trainkit.ops.")


def _is_from_factory(function: Definition) -> bool:
    """Return whether there is no `def` for an editor to read the docstring from."""
    return "<locals>" in inspect.unwrap(function).__code__.co_qualname


def _import_line(module: str, names: list[str]) -> str:
    """Return the import, with as many names on each line as fit."""
    line = f"from {module} import {', '.join(names)}"
    if len(line) <= 120:
        return line + "\n"
    unbreakable = [name.replace(" ", "\0") for name in names]
    filled = textwrap.fill(f"from {module} import ({', '.join(unbreakable)})", 120, subsequent_indent="    ")
    return filled.replace("\0", " ") + "\n"


def _assignments(functions: Mapping[str, Definition]) -> tuple[str, str]:
    """Return the import that they need, and a line such as `clamp = clip = pointwise.clamp` for each definition."""
    names_of: dict[Definition, list[str]] = defaultdict(list)
    for name, function in functions.items():
        names_of[function].append(name)
    lines = ""
    for function in sorted(names_of, key=lambda function: (function.__module__, function.__name__)):
        assert getattr(sys.modules[function.__module__], function.__name__) is function
        lines += f"{' = '.join(names_of[function])} = _{_module_of(function)}.{function.__name__}\n"
        if _is_from_factory(function):
            lines += f'"""{function.__doc__}"""\n'
    modules = sorted({f"{_module_of(function)} as _{_module_of(function)}" for function in names_of})
    return _import_line("trainkit.ops", modules) if modules else "", lines


def _module_stub(functions: Mapping[str, Definition]) -> str:
    imported: dict[str, list[str]] = defaultdict(list)
    assigned = {}
    for name, function in sorted(functions.items()):
        if name == function.__name__ and not _is_from_factory(function):
            imported[function.__module__].append(f"{name} as {name}")  # in a stub, `as` makes an import public
        else:
            assigned[name] = function
    imports = "".join(_import_line(module, names) for module, names in sorted(imported.items()))
    return HEADER + imports + "".join(_assignments(assigned))


def _class_stub(functions: Mapping[str, Definition]) -> str:
    imports, lines = _assignments(functions)
    exemption = '# mypy: disable-error-code="assignment"\n'  # unlike an object's, a tensor's `==` gives no bool
    return f"{HEADER}{exemption}{imports}\nclass TensorMethods:\n{textwrap.indent(lines, '    ')}"


def stubs() -> dict[Path, str]:
    """Return the text that each stub should have."""
    return {
        PACKAGE / "_api_ops.pyi": _module_stub(DECLARED["tk"]),
        PACKAGE / "nn/functional.pyi": _module_stub(DECLARED["F"]),
        PACKAGE / "core/tensor_methods.pyi": _class_stub(DECLARED["Tensor"]),
    }


if __name__ == "__main__":
    for path, text in stubs().items():
        path.write_text(text, encoding="utf-8", newline="\n")
