"""Write trainkit/_pytorch_names.txt from the installed PyTorch and torchvision. Run it for a new version of those."""

import importlib
import inspect
import pkgutil
from pathlib import Path
from typing import Any

LIST = Path(__file__).resolve().parent.parent / "trainkit" / "_pytorch_names.txt"
OF_TORCH = (
    "Tensor accelerator amp autograd backends backends.cuda backends.cudnn backends.mps compiler cuda cuda.amp "
    "distributed distributions fft hub jit linalg mps multiprocessing nn nn.Module nn.functional nn.init nn.parallel "
    "nn.parameter nn.utils nn.utils.rnn onnx optim optim.lr_scheduler profiler random serialization special utils "
    "utils.checkpoint utils.data utils.model_zoo utils.tensorboard xpu"
)
OF_TORCHVISION = "datasets io models ops transforms transforms.functional transforms.v2 utils"


def _resolve(dotted: str) -> Any:
    owner, _, name = dotted.rpartition(".")
    return getattr(importlib.import_module(owner), name) if name[0].isupper() else importlib.import_module(dotted)


def _is_for_users(namespace: Any, name: str) -> bool:
    """Leave out what a module only imports, and the undocumented internals that `torch` is full of."""
    value = getattr(namespace, name)
    if inspect.isclass(namespace):
        return True
    if inspect.ismodule(value):
        return False
    library = namespace.__name__.partition(".")[0]
    is_own = (getattr(value, "__module__", None) or library).startswith(library)
    if namespace.__name__ == "torch" and inspect.isclass(value):
        return name.endswith("Tensor") or name in ("Generator", "Size", "device", "dtype", "finfo", "iinfo")
    if namespace.__name__ == "torch":
        return is_own and not name.isupper() and (not callable(value) or bool(value.__doc__))
    return is_own and callable(value)


def _subpackages(namespace: Any) -> set[str]:
    """Return the modules that users import by name, as opposed to the files that a package gathers its names from."""
    gathered = {getattr(value, "__module__", "") for value in vars(namespace).values() if not inspect.ismodule(value)}
    modules = pkgutil.iter_modules(getattr(namespace, "__path__", ()))
    return {item.name for item in modules if f"{namespace.__name__}.{item.name}" not in gathered}


def names_in(dotted: str) -> set[str]:
    """Return the public names in a module or a class."""
    namespace = importlib.import_module(dotted) if "." not in dotted else _resolve(dotted)
    names = getattr(namespace, "__all__", ()) if inspect.ismodule(namespace) else ()
    if dotted in ("torch", "torch.autograd", "torch.nn.functional") or not names:
        names = dir(namespace)
    found = {name for name in names if hasattr(namespace, name) and _is_for_users(namespace, name)}
    return {name for name in found | _subpackages(namespace) if not name.startswith("_")}


def main() -> None:
    """Write a line for each namespace, with its path under `trainkit` and its names."""
    lists = {"": names_in("torch")}
    for library, paths in ("torch", OF_TORCH), ("torchvision", OF_TORCHVISION):
        for path in paths.split():
            lists[path] = lists.get(path, set()) | names_in(f"{library}.{path}")
    versions = (
        f"{name} {importlib.import_module(name).__version__.split('+')[0]}" for name in ("torch", "torchvision")
    )
    rows = [f"{path}: {' '.join(sorted(names))}\n" for path, names in sorted(lists.items())]
    LIST.write_text(f"# {' and '.join(versions)}\n{''.join(rows)}", encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main()
