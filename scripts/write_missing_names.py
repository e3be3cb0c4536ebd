"""Write docs/missing.md, which lists the names of PyTorch's that trainkit lacks. `make reference` runs this."""

import importlib.util
import textwrap
from pathlib import Path
from typing import Any

import trainkit
from trainkit._lacking import pytorch_names

PAGE = Path(__file__).resolve().parent.parent / "docs" / "missing.md"
INTRODUCTION = """# What trainkit lacks of PyTorch

Using one of these names raises an `AttributeError` or an `ImportError` that says so, and `hasattr` is false for it.
float64, complex numbers, sparse tensors, GPUs and gradients of gradients are left out on purpose.
[Porting a script](coming-from.md#porting-a-script) says what is there.

`make reference` writes this page from the public names of {versions}.
"""


def namespace_at(path: str) -> Any:
    """Return our module or class at this path, or None."""
    if path == "nn.Module":
        return trainkit.nn.Module()
    found: Any = trainkit
    for name in path.split(".") if path else []:
        found = getattr(found, name, None)
    return found


def _has(path: str, name: str) -> bool:
    namespace = namespace_at(path)
    if hasattr(namespace, name):
        return True
    try:
        return hasattr(namespace, "__path__") and bool(importlib.util.find_spec(f"{namespace.__name__}.{name}"))
    except ImportError:
        return False


def page() -> str:
    """Return the text that the page should have."""
    versions = Path(trainkit.__file__).with_name("_pytorch_names.txt").read_text(encoding="utf-8").splitlines()[0]
    text = INTRODUCTION.format(versions=versions.removeprefix("# "))
    for path, names in pytorch_names().items():
        if lacking := sorted(name for name in names if not _has(path, name)):
            text += (
                f"\n## {path or 'The top level'}\n\n{textwrap.fill(', '.join(f'`{name}`' for name in lacking), 120)}\n"
            )
    return text


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
