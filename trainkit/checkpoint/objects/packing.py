"""This module has `pack` and `unpack`, and sends each kind of object to the code that stores or rebuilds it."""

import functools
import inspect
import itertools
import types
import typing
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np

from trainkit.checkpoint.objects import attachments, components
from trainkit.checkpoint.objects.code import classes, functions, instances, typing_objects
from trainkit.checkpoint.objects.code.namespaces import CodeReader, CodeWriter, build_namespace
from trainkit.checkpoint.objects.code.sources import WHOLE, CodeCache
from trainkit.checkpoint.objects.description import Graph, Malformed, Packed, errors_as_malformed, unstorable
from trainkit.checkpoint.objects.origins import is_ours, is_users, library_name, registered_kind
from trainkit.checkpoint.objects.reader import Build, Parse, Reader
from trainkit.checkpoint.objects.trust import UntrustedCode, built_in, is_tangled, reason_for_trust
from trainkit.checkpoint.objects.writer import Writer, memory_key
from trainkit.core.dtypes import NDArray
from trainkit.core.hooks import Handle
from trainkit.core.random import Generator, drawing_from
from trainkit.core.tensor import Parameter, Tensor
from trainkit.errors import InputError, brief
from trainkit.kernels.memory import owner_of
from trainkit.nn.lazy import UninitializedParameter
from trainkit.nn.module import Module

_HEAP_TYPE = 1 << 9


class ObjectWriter(CodeWriter):
    """This writer describes any object that can be stored: plain data, components and code."""

    def item_path(self, path: str, key: Any) -> str:
        return f"{path}[{brief(key) if isinstance(key, str | int) else '...'}]"

    def array_name(self, path: str) -> str:
        return f"array:{len(self.arrays)}"

    def other(self, value: Any, path: str) -> Any:
        cls = type(value)
        if issubclass(cls, Tensor):
            return self.refer(value, path, attachments.describe_whole_tensor)
        if components.is_component(value):
            return self.refer(value, path, components.describe_component)
        if issubclass(cls, dict) and is_ours(cls.__module__):  # a history, which is stored as the plain dict
            return super().other(value, path)
        if cls is Handle:
            return self.refer(value, path, attachments.describe_handle)
        if issubclass(cls, types.ModuleType):
            return self.used(value, WHOLE, path)
        if issubclass(cls, type):
            return self._class(value, path)
        if is_users(value):
            return self.refer(value, path, functions.describe_function)
        if seen := self.seen(value):
            return seen
        return self._of_library(value, path) if callable(value) and library_name(cls) else self._instance(value, path)

    def _class(self, cls: type, path: str) -> Any:
        if kind := registered_kind(cls):
            return {"builtin": [kind, cls.__name__]}
        if not self.seen(cls) and (name := library_name(cls)):
            return self.library(name)
        if typing.is_typeddict(cls):  # calling one gives a plain dict
            return self._class(dict, path)
        if not cls.__flags__ & _HEAP_TYPE:
            raise unstorable(path, f"no library offers its class, {cls.__name__}, by name", instances.REMEDY)
        return self.refer(cls, path, classes.describe_class)

    def _of_library(self, value: Any, path: str) -> Any:
        """Describe something that can be called, and whose class is not the user's."""
        if found := library_name(value):
            return self.library(found)
        if isinstance(value, types.MethodType):
            owner, function = value.__self__, value.__func__
            name = getattr(function, "__name__", "")
            if not is_users(inspect.unwrap(function)) and getattr(owner, name, None) == value:
                return {"method": [self.value(owner, path), name]}
            return {"method": [self.value(owner, path), self.value(function, path)]}
        if functions.wrapped_by_library(value) is not None and not isinstance(value, staticmethod | functools.partial):
            return self.refer(value, path, functions.describe_decorated)
        if isinstance(value, types.FunctionType):
            problem = f"{value.__module__} made the function {value.__qualname__} at run time, so it has no name"
            raise unstorable(path, problem, "Call it from a function of your own.")
        return self._instance(value, path)

    def _instance(self, value: Any, path: str) -> Any:
        reduced = instances.reduce(value, path)
        if not isinstance(reduced, str):
            return self.refer(value, path, functools.partial(instances.describe_instance, reduced))
        if name := library_name(value, reduced):
            return self.library(name)
        if typing_objects.is_alias(value):
            return self.refer(value, path, typing_objects.describe_alias)
        if again := typing_objects.reduce_named_type(value):
            return self.refer(value, path, functools.partial(instances.describe_instance, again))
        raise unstorable(path, f"it is a {type(value).__name__} that no library offers by name", instances.REMEDY)


def pack(roots: Mapping[str, Any], code: CodeCache | None = None) -> Packed:
    """Describe the objects, and collect their live arrays. A module's are named `<root>.<state_dict key>`."""
    writer = ObjectWriter(code or CodeCache())
    roots = {name: roots[name] for name in sorted(roots, key=lambda name: (name != "model", name))}
    for root, module in roots.items():
        if isinstance(module, Module):
            tensors = Module.state_dict(module, prefix=f"{root}.", keep_vars=True)
            tensors = {key: item for key, item in tensors.items() if not isinstance(item, UninitializedParameter)}
            _refuse_partial_ties(tensors)
            for key, tensor in tensors.items():
                writer.add_array(key, tensor.numpy())
    description, arrays = writer.write(roots)
    return Packed(description | ({"libraries": writer.libraries} if writer.libraries else {}), arrays)


def _refuse_partial_ties(tensors: dict[str, Tensor]) -> None:
    """Refuse parameters that are different views of one memory. Stored apart, they would silently train apart."""
    by_memory: dict[int, dict[Any, str]] = defaultdict(dict)
    for key, tensor in tensors.items():
        if isinstance(tensor, Parameter):
            by_memory[id(owner_of(tensor.array))].setdefault(memory_key(tensor.array), key)
    for views in by_memory.values():
        for first, second in itertools.combinations(views.values(), 2):
            if np.shares_memory(tensors[first].array, tensors[second].array):
                problem = f"it is another view of the memory of {first}"
                raise unstorable(second, problem, "Keep one parameter, and transpose or slice it in forward.")


class BuiltInReader(Reader):
    """This reader rebuilds plain data and built-in components, which takes no trust."""

    tags: ClassVar[dict[str, Parse]] = Reader.tags | {"builtin": lambda reader, content: built_in(content)}
    types: ClassVar[dict[str, Build]] = Reader.types | {
        "module": components.build_component,
        "component": components.build_component,
        "tensor": attachments.build_whole_tensor,
        "parameter": attachments.build_whole_tensor,
    }


def _method(reader: Reader, content: Any) -> Any:
    owner, function = reader.items(content)
    return getattr(owner, function) if isinstance(function, str) else types.MethodType(function, owner)


class TrustingReader(CodeReader):
    """This reader also rebuilds the user's code and objects of libraries."""

    tags: ClassVar[dict[str, Parse]] = BuiltInReader.tags | {
        "library": lambda reader, content: reader.library(*content),
        "import": lambda reader, content: reader.import_library(*content),
        "method": _method,
    }
    types: ClassVar[dict[str, Build]] = BuiltInReader.types | {
        "hooks": attachments.build_hooks,
        "handle": attachments.build_handle,
        "object": instances.build_instance,
        "class": classes.build_class,
        "function": functions.build_function,
        "source": functions.build_source,
        "cell": functions.build_cell,
        "decorated": functions.build_decorated,
        "namespace": build_namespace,
        "alias": typing_objects.build_alias,
    }


def unpack(
    description: Any, arrays: Mapping[str, NDArray], names: Iterable[str] | None = None, trust_code: bool = False
) -> dict[str, Any]:
    """Rebuild the named roots, or all of them, on copies of the arrays."""
    with errors_as_malformed():
        graph = Graph(description)
        roots = graph.chosen(names)
        reason = reason_for_trust(graph, roots)
        if reason and not trust_code:
            raise UntrustedCode(reason)
        if reason is None:
            reader: Reader = BuiltInReader(graph, arrays)
            reader.trusted = trust_code
            return {name: reader.value(value) for name, value in roots.items()}
    return rebuild_trusted(TrustingReader(graph, arrays, description.get("libraries", {})), roots)


def rebuild_trusted(reader: TrustingReader, roots: Mapping[str, Any]) -> dict[str, Any]:
    """Rebuild roots that may come with code, which runs without drawing from the program's random numbers."""
    try:
        with drawing_from(Generator()):
            built = {name: reader.value(value) for name, value in roots.items()}
            reader.finish_deferred()
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"the stored code could not be loaded: {type(error).__name__}: {error}") from error
    return built


def pack_state(name: str, value: Any) -> Packed:
    """Describe plain data, such as a state_dict. Its arrays are named `<name>.<path>`."""
    return Writer().write({name: value})


def unpack_state(description: Any, arrays: Mapping[str, NDArray]) -> Any:
    """Rebuild what `pack_state` described. No description can make this run code."""
    with errors_as_malformed():
        graph = Graph(description)
        roots = list(graph.roots.values())
        if len(roots) != 1 or is_tangled(roots[0], graph.reachable(roots)):
            raise Malformed("a state is one value, neither deeply nested nor endlessly repeated")
        return Reader(graph, arrays).value(roots[0])
