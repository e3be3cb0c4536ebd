"""This module knows PyTorch's public names, so that the error for one that trainkit lacks can say so.

`_pytorch_names.txt` lists them all, whether trainkit has them or not, so a new op needs no change here.
"""

import dis
import functools
import re
import sys
from pathlib import Path

_NO_FLOAT64 = "It has no float64 or complex numbers; use float32, or NumPy for what needs more digits"
_REASONS = {
    r"(?i)^c?double(tensor)?$|float64|complex|^cfloat$": _NO_FLOAT64,
    r"(?i)sparse(?!adam)|coalesce": "It has no sparse tensors; use dense ones",
    r"(?i)gradgrad|hessian|^v?hv?p$": "It has no gradients of gradients",
    r"(?i)cuda|^(cuda|mps|xpu)\.": "It runs on the CPU only; use .to(device), with the device 'cpu'",
    r"^onnx\.export$": "Write tk.export.to_onnx(model, path, input_shape)",
    r"^jit\.(save|load)$": "Write tk.save and tk.load, which keep a model's code",
}


@functools.cache
def pytorch_names() -> dict[str, frozenset[str]]:
    """Return the public names in each of PyTorch's and torchvision's namespaces, by its path under `trainkit`.

    The path of the package itself is "", and "Tensor" and "nn.Module" list the members of those classes.
    """
    lines = Path(__file__).with_name("_pytorch_names.txt").read_text(encoding="utf-8").splitlines()
    rows = (line.partition(":") for line in lines if not line.startswith("#"))
    return {path: frozenset(names.split()) for path, _, names in rows}


def explanation(path: str, name: str) -> str | None:
    """Return the message for a name of PyTorch's that was not found, or None if PyTorch has no such name either."""
    if name not in pytorch_names().get(path, ()):
        return None
    dotted = f"{path}.{name}" if path else name
    reasons = (f" {text}." for key, text in _REASONS.items() if re.search(key, name) or re.search(key, dotted))
    return f"trainkit lacks PyTorch's {dotted}.{next(reasons, '')} docs/missing.md lists all that it lacks"


def missing_attribute(path: str, name: str, listed_under: str | None = None) -> Exception:
    """Return the error that a module's `__getattr__` should raise. It must be called from that function itself."""
    message = explanation(path if listed_under is None else listed_under, name)
    if message is None:
        return AttributeError(f"module {f'trainkit.{path}'.rstrip('.')!r} has no attribute {name!r}")
    # In `from a import b`, Python would put a message of its own in place of an AttributeError's.
    caller = sys._getframe(2)
    is_import = dis.opname[caller.f_code.co_code[caller.f_lasti]] == "IMPORT_FROM"
    return ImportError(message) if is_import else AttributeError(message)
