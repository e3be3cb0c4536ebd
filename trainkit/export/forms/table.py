"""Where forms register."""

from collections.abc import Callable
from typing import Any

from trainkit.core.dtypes import DType, float32, int64
from trainkit.core.tape import Op
from trainkit.export.batch import Varying
from trainkit.export.graph import dtype_of
from trainkit.export.tracing import NotExportable

Form = Callable[..., str]
FORMS: dict[type[Op], Form] = {}


def form_of(op: type[Op]) -> Callable[[Form], Form]:
    return lambda form: FORMS.setdefault(op, form)


def working_dtype(*operands: Any) -> DType:
    """Runtimes have few kernels for booleans and narrow integers."""
    return float32 if float32 in map(dtype_of, operands) else int64


def check_fixed(owner: str, *settings: Any) -> None:
    """For what ONNX takes as attributes."""
    for setting in settings:
        if isinstance(setting, tuple):
            check_fixed(owner, *setting)
        elif isinstance(setting, Varying):
            raise NotExportable(f"a setting of {owner} changes with the batch size")
