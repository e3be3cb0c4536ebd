"""This module lets `pickle` write a model whose code came from a checkpoint.

`pickle` writes only the name of a class or a function, and loaded code has no name that an import would find. So such
a model goes into the pickle as a description, with its code. Its tensors go in as themselves, so that an optimizer in
the same pickle still holds the model's parameters.
"""

import copy
import gc
import inspect
from types import FunctionType, ModuleType
from typing import Any, ClassVar

from trainkit.checkpoint.objects.code.classes import LOADED_CLASSES
from trainkit.checkpoint.objects.code.definitions import LOADED
from trainkit.checkpoint.objects.code.sources import CodeCache
from trainkit.checkpoint.objects.description import Graph
from trainkit.checkpoint.objects.origins import is_ours
from trainkit.checkpoint.objects.packing import ObjectWriter, TrustingReader, rebuild_trusted
from trainkit.checkpoint.objects.reader import Parse
from trainkit.core.dtypes import NDArray
from trainkit.core.tensor import Parameter, Tensor
from trainkit.nn.module import Module


def reduce_loaded(module: Module) -> tuple[Any, ...] | None:
    """Return what `__reduce__` should for a module that holds loaded code, or None for any other module."""
    if (LOADED or LOADED_CLASSES) and _holds_loaded_code(module):
        return _open, (_Parcel(module),)
    return None


def _holds_loaded_code(module: Module) -> bool:
    """Search all that the module holds. A module of a class that can be imported leaves its children to themselves."""
    searches_children = is_ours(type(module).__module__)
    waiting: list[Any] = [module]
    seen = {id(module)}
    for item in waiting:
        if type(item) in LOADED_CLASSES or _is_loaded(item):
            return True
        if not isinstance(item, type | FunctionType | ModuleType | Tensor):
            inside = [part for part in gc.get_referents(item) if id(part) not in seen]
            seen.update(map(id, inside))
            waiting += [part for part in inside if searches_children or not isinstance(part, Module)]
    return False


def _is_loaded(code: Any) -> bool:
    if isinstance(code, FunctionType):
        functions = code, inspect.unwrap(code)
        return any(isinstance(item, FunctionType) and item.__code__.co_filename in LOADED for item in functions)
    return isinstance(code, type) and code in LOADED_CLASSES


class _Writer(ObjectWriter):
    """This writer leaves plain tensors to `pickle`, and describes each by its place in `tensors`."""

    def __init__(self) -> None:
        super().__init__(CodeCache())
        self.tensors: list[Tensor] = []

    def other(self, value: Any, path: str) -> Any:
        if type(value) not in (Tensor, Parameter):
            return super().other(value, path)
        self.tensors.append(value)
        return {"pickled": len(self.tensors) - 1}


class _Reader(TrustingReader):
    tags: ClassVar[dict[str, Parse]] = TrustingReader.tags | {"pickled": lambda reader, place: reader.tensors[place]}
    tensors: list[Tensor]


class _Parcel:
    """This stands for a module in the result of its `__reduce__`, which both `pickle` and `copy` use.

    A pickled parcel comes back as the module. A copy stays in this process, so it keeps the very same classes.
    """

    def __init__(self, module: Module) -> None:
        self.module = module

    def __reduce__(self) -> tuple[Any, ...]:
        writer = _Writer()
        description, arrays = writer.write({"model": self.module})
        return _unpickle, (description, arrays, writer.tensors, writer.libraries)

    def __deepcopy__(self, memo: dict[int, Any]) -> Module:
        twin = memo[id(self.module)] = object.__new__(type(self.module))
        return _with_state(twin, copy.deepcopy(self.module.__getstate__(), memo))


def _with_state(module: Any, state: Any) -> Module:
    if hasattr(module, "__setstate__"):
        module.__setstate__(state)
    else:
        vars(module).update(state or {})
    return module


# Users' pickles name the next two functions, so their names and arguments must stay.


def _open(content: _Parcel | Module) -> Module:
    """Return the module that a parcel has become. Only `copy.copy` hands over the parcel itself."""
    if isinstance(content, _Parcel):
        return _with_state(object.__new__(type(content.module)), content.module.__getstate__())
    return content


def _unpickle(description: Any, arrays: dict[str, NDArray], tensors: list[Tensor], libraries: Any) -> Module:
    """Rebuild a pickled module. This asks for no trust, since any pickle can already run code."""
    reader = _Reader(Graph(description), arrays, libraries)
    reader.tensors = tensors
    return rebuild_trusted(reader, reader.graph.roots)["model"]
