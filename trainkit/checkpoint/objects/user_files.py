"""This module runs the Python files that a recipe names.

Each folder becomes a package of its own, in which `import helpers` means that folder's helpers.py. So
sys.path stays as it is, and files of one name in two folders never meet.
"""

import builtins
import hashlib
import importlib.util
import io
import linecache
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from trainkit.errors import InputError

FOLDER_PREFIX = "_trainkit_folder_"


def plain_name(module_name: str) -> str:
    """Return a module's name as the user would write it, without the package of its folder."""
    return (module_name.partition(".")[2] or "folder") if module_name.startswith(FOLDER_PREFIX) else module_name


def keep_lines(filename: str, text: str) -> None:
    """Make tracebacks and `pack` see this text for the file from now on, whatever happens on disk."""
    linecache.cache[filename] = len(text), None, io.StringIO(text).readlines(), filename


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Compile the source every time, since a .pyc misses an edit within the same second."""
        text = importlib.util.decode_source(self.get_data(self.path))
        keep_lines(self.path, text)
        return compile(text, self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": _import_beside}
        super().exec_module(module)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(FOLDER_PREFIX) and path else None
        if spec and spec.origin and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.origin)
        return spec


def neighbour_name(name: str, namespace: dict[str, Any]) -> str | None:
    """Return the full name of the module that `import name` finds beside a file run by `import_file`, or None."""
    package, top = str(namespace.get("__name__")).partition(".")[0], name.partition(".")[0]
    if not package.startswith(FOLDER_PREFIX) or top in sys.stdlib_module_names or top == "trainkit":
        return None
    if f"{package}.{top}" not in sys.modules:
        spec = PathFinder.find_spec(top, sys.modules[package].__path__)
        # As in Python, a folder with no __init__.py comes last.
        if spec is None or (spec.origin is None and (top in sys.modules or importlib.util.find_spec(top))):
            return None
    return f"{package}.{name}"


def _import_beside(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
    # C code that imports for itself comes here too, with a list where a statement has a tuple or None.
    full_name = None if level or isinstance(fromlist, list) else neighbour_name(name, globals or {})
    if full_name is None:
        return builtins.__import__(name, globals, locals, fromlist, level)
    module = builtins.__import__(full_name, globals, locals, fromlist)
    return module if fromlist else sys.modules[".".join(full_name.split(".")[:2])]


def _package_of(folder: Path) -> str:
    name = FOLDER_PREFIX + hashlib.sha256(bytes(folder)).hexdigest()[:12]
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    if name not in sys.modules:
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(folder)]
        sys.modules[name] = importlib.util.module_from_spec(spec)
    return name


def import_file(path: Path) -> ModuleType:
    """Run a Python file once, not as `__main__`. It can import the modules and packages beside it."""
    if not Path(path).is_file():
        raise InputError(f"there is no Python file at {path}")
    path = Path(path).resolve()
    package, stem = _package_of(path.parent), path.name.removesuffix(".py").replace(".", "_")
    name = f"{package}.{stem}"
    while name in sys.modules and getattr(sys.modules[name], "__file__", None) != str(path):
        name += "_"
    if name not in sys.modules:
        importlib.invalidate_caches()
        loader = _Loader(name, str(path))
        spec = importlib.util.spec_from_file_location(name, path, loader=loader)
        assert spec is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            loader.exec_module(sys.modules[name])
        except BaseException as error:
            del sys.modules[name]
            if isinstance(error, SyntaxError):
                raise InputError(f"{error.filename}, line {error.lineno}, is not valid Python: {error.msg}") from None
            raise
        setattr(sys.modules[package], name.partition(".")[2], sys.modules[name])
    return sys.modules[name]
