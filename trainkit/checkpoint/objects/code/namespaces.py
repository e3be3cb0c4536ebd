"""This module stores Python modules.

A library's module is only named. Of the user's, the parts in use are stored, and loaded outside sys.modules.
"""

import builtins
import functools
import importlib
import importlib.util
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from trainkit.checkpoint.objects.code.sources import WHOLE, Chains, CodeCache, Import
from trainkit.checkpoint.objects.description import Graph, Node, unstorable
from trainkit.checkpoint.objects.origins import Name, distribution_of, is_library, is_library_name, look_up
from trainkit.checkpoint.objects.reader import Reader
from trainkit.checkpoint.objects.user_files import neighbour_name, plain_name
from trainkit.checkpoint.objects.writer import Writer
from trainkit.core.dtypes import NDArray
from trainkit.errors import InputError
from trainkit.support.shell import command_line

# Each module has its own, and a few hold paths of this machine.
OWN_NAMES = frozenset({*vars(ModuleType("")), "__builtins__", "__cached__", "__file__", "__path__", "__annotations__"})


class CodeWriter(Writer):
    """This writer also describes the modules that code uses, and notes the libraries that it needs."""

    def __init__(self, code: CodeCache) -> None:
        super().__init__()
        self.code = code
        self.libraries: dict[str, list[str]] = {}
        self._labels: dict[int, str] = {}

    def label(self, namespace: dict[str, Any]) -> str:
        """Return the name to store a module under, with "~2" for a second module of that name."""
        if id(namespace) not in self._labels:
            name = plain_name(namespace.get("__name__") or "__main__")
            namesakes = sum(label.partition("~")[0] == name for label in self._labels.values())
            self._labels[id(namespace)] = f"{name}~{namesakes + 1}" if namesakes else name
        return self._labels[id(namespace)]

    def note_library(self, module: str) -> None:
        """Record the name and version of the distribution that provides `module`."""
        top = module.partition(".")[0]
        if distribution := distribution_of(top):
            self.libraries[top] = list(distribution)

    def library(self, name: Name) -> Any:
        """Describe an object by the name under which a library offers it."""
        self.note_library(name[0])
        return {"library": list(name)}

    def used(self, value: Any, chains: Chains, path: str) -> Any:
        """Describe a value that code refers to. If it is a module, `chains` says how much of it is needed."""
        if not issubclass(type(value), ModuleType):
            return self.value(value, path)
        if is_library(vars(value)):
            self.note_library(value.__name__)
            return {"import": [value.__name__, *sorted({_submodule(value, chain) for chain in chains} - {""})]}
        return self.refer(value, path, functools.partial(_describe_part, chains), chains)

    def imports(self, statements: list[Import], namespace: dict[str, Any], path: str) -> list[list[Any]]:
        """Describe the user's modules that a function imports when it runs."""
        found = []
        importer = namespace.get("__builtins__", builtins)
        importer = (importer if isinstance(importer, dict) else vars(importer))["__import__"]
        for name, level, members, chains in statements:
            key = _import_key(name, level, members)
            is_stored = isinstance(importer, _Importer) and key in importer.modules
            if not (level or is_stored or neighbour_name(name, namespace)) and is_library_name(name):
                self.note_library(name)
                continue
            if not (level or is_stored) and _would_rerun_script(name):
                continue
            try:
                module = importer(name, namespace, None, members or None, level)
            except ImportError:
                continue  # an optional import, which fails again where the code is loaded
            except Exception as error:
                raise unstorable(path, f"it imports {name}, which fails with {error!r}", "Mend that module.") from error
            found.append([key, self.used(module, chains, f"{path} > {name}")])
        return found


def _would_rerun_script(name: str) -> bool:
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    return script is not None and name not in sys.modules and name == Path(script).stem


def _submodule(module: ModuleType, chain: tuple[str, ...]) -> str:
    """Return the deepest module that the chain goes through, which may need an import of its own."""
    deepest = ""
    for name in chain:
        inner = getattr(module, name, None) if hasattr(module, "__path__") else None
        if not isinstance(inner, ModuleType) or inner.__name__ != f"{module.__name__}.{name}":
            break
        module, deepest = inner, inner.__name__
    return deepest


def _describe_part(chains: Chains, writer: CodeWriter, module: ModuleType, path: str) -> Node:
    known, wanted = vars(module), defaultdict(set)
    for chain in chains - WHOLE:
        wanted[chain[0]].add(chain[1:])
    for name in known:
        if () in chains and not name.startswith(("__", "@")):
            wanted[name].add(())
    members = [
        [name, writer.used(known[name], frozenset(wanted[name]), f"{path}.{name}")]
        for name in sorted(wanted.keys() & known.keys() - OWN_NAMES)
    ]
    return {"type": "namespace", "module": writer.label(known), "globals": members}


def _import_key(name: str, level: int, members: Any) -> str:
    return f"{'from' if members else 'import'} {'.' * level}{name}"


class _Importer:
    """This is `__import__` for stored code. It finds stored modules and installed libraries, and nothing else."""

    def __init__(self, libraries: Mapping[str, Any]) -> None:
        self.modules: dict[str, ModuleType] = {}
        self._libraries = libraries

    def __call__(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        key = _import_key(name, level, fromlist)
        if key in self.modules:
            return self.modules[key]
        if level or not is_library_name(name):
            raise ModuleNotFoundError(_missing("." * level + name, self._libraries), name=name)
        return builtins.__import__(name, None, None, fromlist)


def _missing(name: str, libraries: Mapping[str, Any]) -> str:
    top = name.partition(".")[0]
    if top and (top in sys.modules or importlib.util.find_spec(top)):
        return f"the stored code imports {name}, and here that means a file that is no installed library; rename it"
    remedy = ""
    if top in libraries:
        remedy = f"; run: {command_line('pip', 'install', '{}=={}'.format(*libraries[top]))}"
    return f"the stored code needs {name}, which is not installed{remedy}"


class CodeReader(Reader):
    """This reader also rebuilds the modules in which stored code runs, and imports libraries."""

    trusted = True

    def __init__(self, graph: Graph, arrays: Mapping[str, NDArray], libraries: Mapping[str, Any]) -> None:
        super().__init__(graph, arrays)
        self.deferred: list[Callable[[], Any]] = []
        self.open_classes = 0
        self._libraries = libraries
        self._modules: dict[str, ModuleType] = {}

    def finish_deferred(self) -> None:
        """Fill in what functions refer to, once every class is whole: it may be a class's instance or subclass."""
        while self.deferred and not self.open_classes:
            self.deferred.pop()()

    def module(self, label: str) -> ModuleType:
        """Return the module that stands in for the user's module `label`. It starts empty."""
        if label not in self._modules:
            module = self._modules[label] = ModuleType(label.partition("~")[0])
            module.__file__ = f"{module.__name__}.py"
            vars(module)["__builtins__"] = {**vars(builtins), "__import__": _Importer(self._libraries)}
        return self._modules[label]

    def fill_module(self, node: Node) -> dict[str, Any]:
        """Put a node's globals and imports into its module, and return that module's namespace."""
        namespace = vars(self.module(node["module"]))
        namespace.update(self.attributes(node, "globals"))
        for key, module in node.get("imports", ()):
            namespace["__builtins__"]["__import__"].modules[key] = self.value(module)
        return namespace

    def import_library(self, name: str, *submodules: str) -> ModuleType:
        """Import a library's module and the named submodules, or say what to install."""
        if not is_library_name(name):
            raise InputError(_missing(name, self._libraries))
        try:
            for submodule in submodules:
                importlib.import_module(submodule)
            return importlib.import_module(name)
        except ImportError as error:
            raise InputError(
                f"the stored code needs {name}{self._version(name)}, and importing it failed: {error}"
            ) from error

    def library(self, module: str, dotted: str) -> Any:
        """Return the object that a library's module offers under the name `dotted`."""
        try:
            return look_up(self.import_library(module), dotted)
        except AttributeError:
            raise InputError(f"the stored code needs {module}.{dotted}{self._version(module)}, which is gone") from None

    def _version(self, module: str) -> str:
        found = self._libraries.get(module.partition(".")[0])
        return " (of {} {})".format(*found) if found else ""


def build_namespace(reader: CodeReader, node: Node, number: int) -> Any:
    """Rebuild one of the user's modules. Its globals are filled in later."""
    reader.deferred.append(lambda: reader.fill_module(node))
    return reader.remember(number, reader.module(node["module"]))
