"""This module has the table of each op's form, and the helpers that forms share."""

from collections.abc import Callable
from typing import Any

from trainkit.core.dtypes import DType, float32, int64
from trainkit.core.tape import Op
from trainkit.export.free_sizes import Varying
from trainkit.export.graph import dtype_of
from trainkit.export.tracing import NotExportable

Form = Callable[..., str]
FORMS: dict[type[Op], Form] = {}


def form_of(op: type[Op]) -> Callable[[Form], Form]:
    """Return a decorator that makes a function the ONNX form of `op`."""
    return lambda form: FORMS.setdefault(op, form)


def working_dtype(*operands: Any) -> DType:
    """Return float32 or int64 to compute in, since runtimes have few kernels for booleans and narrow integers."""
    return float32 if float32 in map(dtype_of, operands) else int64


def check_fixed(owner: str, *settings: Any) -> None:
    """Refuse settings that follow the batch size or a length, where ONNX takes them as a node's fixed attributes."""
    for setting in settings:
        if isinstance(setting, tuple):
            check_fixed(owner, *setting)
        elif isinstance(setting, Varying):
            raise NotExportable(f"a setting of {owner} changes with the batch size or the length")
