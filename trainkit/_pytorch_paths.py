"""This module answers for the import paths of PyTorch's that have no file here, such as `trainkit.nn.modules.conv`.

It also gives every namespace that PyTorch has a `__getattr__`, which finds those paths and explains what is lacking.
"""

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from trainkit._aliases import ALIASES
from trainkit._lacking import explanation, missing_attribute, pytorch_names


def _parts(package: str, names: str, sources: str) -> dict[str, str]:
    return {f"{package}.{name}": sources for name in names.split()}


_LAYER_FILES = (
    "activation batchnorm container conv distance dropout flatten fold instancenorm linear loss module normalization "
    "padding pixelshuffle pooling rnn sparse transformer upsampling utils"
)
_DISTRIBUTION_FILES = (
    "bernoulli beta categorical dirichlet distribution exponential gamma independent kl laplace log_normal "
    "multivariate_normal normal one_hot_categorical uniform"
)

# Each path, and the modules in which its names are looked up. One with none can be imported, and lacks every name.
PATHS = {
    **{name: f"compat.{name}" for name in ("compiler", "jit", "version", "cuda.amp", "backends.cuda")},
    "random": "core.random",
    "serialization": "checkpoint.serialization checkpoint.saving",
    "nn.modules": "nn",
    **_parts("nn.modules", _LAYER_FILES, "nn compat.private_names"),
    "nn.parameter": "nn nn.lazy",
    "nn.utils.clip_grad": "nn.utils",
    **_parts("optim", "adadelta adagrad adam adamax adamw nadam radam rmsprop sgd", "optim"),
    **_parts("autograd", "function variable", "autograd"),
    **_parts("amp", "autocast_mode", "amp"),
    **_parts("distributions", _DISTRIBUTION_FILES, "distributions"),
    "distributions.utils": "distributions.base",
    **_parts("utils.data", "dataloader dataset distributed sampler", "utils.data"),
    "utils.tensorboard": "compat.tensorboard",
    "transforms.transforms": "transforms",
    **dict.fromkeys(("hub", "io", "multiprocessing", "onnx", "profiler", "utils.model_zoo"), ""),
}


def _explain_missing_names(module: ModuleType, path: str, sources: list[str]) -> None:
    """Give a module a `__getattr__` that looks in `sources`, then among its paths, and else says what is lacking."""
    listed_under = path if path in pytorch_names() or not sources else sources[0]

    def look_further(name: str) -> Any:
        if f"{path}.{name}" in PATHS:
            return importlib.import_module(f"trainkit.{path}.{name}")
        if name == "__all__" or not name.startswith("__"):  # Python probes for such names, which must import nothing
            for source in sources:
                if name in (names := vars(importlib.import_module(f"trainkit.{source}"))):
                    return names[name]
        raise missing_attribute(path, name, listed_under)

    vars(module)["__getattr__"] = look_further


class _LoaderOfNamespace(SourceFileLoader):
    """This loads a module from its file, and has it explain the names that it lacks."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _explain_missing_names(module, _public_path(self.name), [])


def _public_path(name: str) -> str:
    return name.removeprefix("trainkit.").removeprefix("compat.")


class PathImporter:
    """This entry in `sys.meta_path` answers for `PATHS`, and for each module that is a namespace of PyTorch's."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, inner = name.partition(".")
        if package != "trainkit" or not inner or inner in ALIASES:
            return None
        if inner in PATHS:
            return importlib.util.spec_from_loader(name, self, is_package=True)  # type: ignore[arg-type]
        spec = PathFinder.find_spec(name, path)
        if spec is not None and spec.origin and _public_path(name) in pytorch_names():
            spec.loader = _LoaderOfNamespace(name, spec.origin)
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """Leave it to Python to make an empty module."""

    def exec_module(self, module: ModuleType) -> None:
        path = module.__name__.removeprefix("trainkit.")
        if PATHS[path] == f"compat.{path}":  # the module itself, so that a switch that is set on it stays set
            sys.modules[module.__name__] = importlib.import_module(f"trainkit.compat.{path}")
        else:
            _explain_missing_names(module, path, PATHS[path].split())


class LackingImporter:
    """This last entry in `sys.meta_path` explains the modules of PyTorch's that no other entry has found."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        package, _, inner = name.partition(".")
        parent, _, last = inner.rpartition(".")
        if package == "trainkit" and (message := explanation(parent, last)):
            raise ModuleNotFoundError(message)
