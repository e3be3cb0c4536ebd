"""These functions replace a module's weight by tensors from which it is computed. The keys are PyTorch's."""

from typing import Any, TypeVar

from trainkit.core.tensor import Parameter, Tensor
from trainkit.errors import InputError
from trainkit.nn import computed_weights
from trainkit.nn.conv import ConvTranspose
from trainkit.nn.module import Module
from trainkit.ops.creation import randn
from trainkit.ops.inputs import axis_of
from trainkit.ops.normalization import normalize
from trainkit.support.arguments import Count, NonNegative, checked

AnyModule = TypeVar("AnyModule", bound=Module)


def _parameter(module: Module, name: str) -> Parameter:
    if not isinstance(weight := vars(module).get(name), Parameter):
        raise InputError(f"{type(module).__name__} has no parameter {name!r} of its own, or it is normalised already")
    return weight


def _begin(module: Module, name: str, **settings: Any) -> None:
    delattr(module, name)
    module.reparametrized = {**module.reparametrized, name: settings}


def _end(module: Module, name: str, by: str, parts: tuple[str, ...]) -> None:
    if module.reparametrized.get(name, {}).get("by") != by:
        raise InputError(f"{type(module).__name__}'s {name} is not under {by}")
    weight: Tensor = computed_weights.computed(module, name, learn=False)
    for part in parts:
        delattr(module, f"{name}_{part}")
    module.reparametrized = {key: settings for key, settings in module.reparametrized.items() if key != name}
    module.register_parameter(name, Parameter(weight.detach()))


def weight_norm(module: AnyModule, name: str = "weight", dim: int | None = 0) -> AnyModule:
    """Split a weight into its lengths `weight_g` along `dim`, and its direction `weight_v` (Salimans and Kingma, 2016).

    With a `dim` of None or -1, the whole weight has one length.
    """
    weight = _parameter(module, name)
    axis = None if dim is None or dim == -1 else axis_of(dim, weight.ndim)
    module.register_parameter(f"{name}_g", Parameter(computed_weights.norms_along(weight.detach(), axis)))
    module.register_parameter(f"{name}_v", Parameter(weight.detach()))
    _begin(module, name, by="weight_norm", dim=axis)
    return module


def remove_weight_norm(module: AnyModule, name: str = "weight") -> AnyModule:
    """Make a weight under `weight_norm` an ordinary parameter again, with its present values."""
    _end(module, name, "weight_norm", ("g", "v"))
    return module


@checked
def spectral_norm(
    module: AnyModule,
    name: str = "weight",
    n_power_iterations: Count = 1,
    eps: NonNegative = 1e-12,
    dim: int | None = None,
) -> AnyModule:
    """Divide a weight by its largest singular value, and train `weight_orig` in its place (Miyato et al., 2018).

    Each call in training improves the estimate by `n_power_iterations`. `dim` is the weight's dim of outputs.
    """
    weight = _parameter(module, name)
    axis = axis_of(int(isinstance(module, ConvTranspose)) if dim is None else dim, weight.ndim)
    module.register_parameter(f"{name}_orig", weight)
    for part, size in ("u", weight.shape[axis]), ("v", weight.numel() // weight.shape[axis]):
        module.register_buffer(f"{name}_{part}", normalize(randn(size), dim=0, eps=eps))
    _begin(module, name, by="spectral_norm", dim=axis, n_power_iterations=n_power_iterations, eps=eps)
    return module


def remove_spectral_norm(module: AnyModule, name: str = "weight") -> AnyModule:
    """Make a weight under `spectral_norm` an ordinary parameter again, with its present values."""
    _end(module, name, "spectral_norm", ("orig", "u", "v"))
    return module
