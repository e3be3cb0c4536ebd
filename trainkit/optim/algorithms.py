"""These are the built-in optimizers. Their formulas, defaults and state names are PyTorch's."""

import math
from typing import Annotated, Any

from trainkit.core.portable_math import power
from trainkit.errors import ArgumentError
from trainkit.kernels import optimizers as kernels
from trainkit.optim.optimizer import Group, Hint, Optimizer, Params, Update
from trainkit.support.arguments import DECAY, Flag, NonNegative, Probability, checked, several
from trainkit.support.registry import register

Betas = Annotated[Any, several(DECAY, 2, single=False)]


@register("optimizer")
class SGD(Optimizer):
    """Steps by the gradient, with momentum: velocity = momentum * velocity + gradient, then weight -= lr * velocity."""

    _settings_with_array = ("momentum",)

    @checked
    def __init__(
        self,
        params: Params,
        lr: NonNegative = 1e-3,
        momentum: Probability = 0.0,
        dampening: Probability = 0.0,
        weight_decay: NonNegative = 0.0,
        nesterov: Flag = False,
        *,
        maximize: Flag = False,
        foreach: Hint = None,
        fused: Hint = None,
    ) -> None:
        motion = {"momentum": momentum, "dampening": dampening, "nesterov": nesterov}
        super().__init__(params, {"lr": lr, **motion, "weight_decay": weight_decay, "maximize": maximize})

    def add_param_group(self, param_group: Group) -> None:
        """Add a group, after checking that it has the momentum that `nesterov` needs."""
        # A group may still turn off the momentum that it inherits, as in PyTorch.
        settings = {**self.defaults, **param_group} if "nesterov" in param_group else self.defaults
        if settings["nesterov"] and (not settings["momentum"] or settings["dampening"]):
            raise ArgumentError("SGD", {"nesterov": "needs a momentum above 0, and no dampening"})
        super().add_param_group(param_group)

    def _update(self, update: Update, group: Group) -> None:
        undamped = 1 - group["dampening"] if "momentum_buffer" in update.state else 1.0
        motion = update.buffer("momentum_buffer", group["momentum"] > 0), group["momentum"], undamped, group["nesterov"]
        update.run(kernels.sgd, group["weight_decay"], group["lr"], *motion)


@register("optimizer")
class Adam(Optimizer):
    """Steps by the gradient's running mean over its running root mean square (Kingma and Ba, 2015)."""

    _arrays_kept, _settings_with_array = 2, ("amsgrad",)
    _decoupled = False

    @checked
    def __init__(
        self,
        params: Params,
        lr: NonNegative = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: NonNegative = 1e-8,
        weight_decay: NonNegative = 0.0,
        amsgrad: Flag = False,
        *,
        maximize: Flag = False,
        foreach: Hint = None,
        fused: Hint = None,
    ) -> None:
        moments = {"betas": betas, "eps": eps, "amsgrad": amsgrad}
        super().__init__(params, {"lr": lr, **moments, "weight_decay": weight_decay, "maximize": maximize})

    def _update(self, update: Update, group: Group) -> None:
        adam_update(update, group, self._decoupled)


def adam_update(update: Update, group: Group, decoupled: bool) -> None:
    """Take Adam's step for one parameter, or AdamW's if the weight decay is `decoupled`."""
    step, (beta1, beta2), lr, decay = update.count_step(), group["betas"], group["lr"], group["weight_decay"]
    update.run(
        kernels.adam,
        0.0 if decoupled else decay,
        lr / (1 - power(beta1, step)),
        update.buffer("exp_avg"),
        update.buffer("exp_avg_sq"),
        update.buffer("max_exp_avg_sq", group["amsgrad"]),
        *(beta1, 1 - beta1, beta2, 1 - beta2),
        1 / math.sqrt(1 - power(beta2, step)),
        group["eps"],
        1 - lr * decay if decoupled else 1.0,
    )


@register("optimizer")
class AdamW(Adam):
    """Steps as Adam does, but its weight decay shrinks the weights directly (Loshchilov and Hutter, 2019)."""

    _decoupled = True

    @checked
    def __init__(
        self,
        params: Params,
        lr: NonNegative = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: NonNegative = 1e-8,
        weight_decay: NonNegative = 1e-2,
        amsgrad: Flag = False,
        *,
        maximize: Flag = False,
        foreach: Hint = None,
        fused: Hint = None,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize)


@register("optimizer")
class RMSprop(Optimizer):
    """Steps by the gradient over its running root mean square."""

    _arrays_kept, _settings_with_array = 1, ("momentum", "centered")

    @checked
    def __init__(
        self,
        params: Params,
        lr: NonNegative = 1e-2,
        alpha: Probability = 0.99,
        eps: NonNegative = 1e-8,
        weight_decay: NonNegative = 0.0,
        momentum: Probability = 0.0,
        centered: Flag = False,
        *,
        maximize: Flag = False,
        foreach: Hint = None,
    ) -> None:
        averages = {"alpha": alpha, "eps": eps, "momentum": momentum, "centered": centered}
        super().__init__(params, {"lr": lr, **averages, "weight_decay": weight_decay, "maximize": maximize})

    def _update(self, update: Update, group: Group) -> None:
        update.count_step()
        update.run(
            kernels.rmsprop,
            group["weight_decay"],
            group["lr"],
            update.buffer("square_avg"),
            update.buffer("grad_avg", group["centered"]),
            update.buffer("momentum_buffer", group["momentum"] > 0),
            *(group["alpha"], 1 - group["alpha"], group["eps"], group["momentum"]),
        )


@register("optimizer")
class Adadelta(Optimizer):
    """Scales the gradient by the size of past steps over the size of past gradients (Zeiler, 2012)."""

    _arrays_kept = 2

    @checked
    def __init__(
        self,
        params: Params,
        lr: NonNegative = 1.0,
        rho: Probability = 0.9,
        eps: NonNegative = 1e-6,
        weight_decay: NonNegative = 0.0,
        *,
        maximize: Flag = False,
        foreach: Hint = None,
    ) -> None:
        super().__init__(params, {"lr": lr, "rho": rho, "eps": eps, "weight_decay": weight_decay, "maximize": maximize})

    def _update(self, update: Update, group: Group) -> None:
        update.count_step()
        averages = update.buffer("square_avg"), update.buffer("acc_delta"), group["rho"], 1 - group["rho"]
        update.run(kernels.adadelta, group["weight_decay"], group["lr"], *averages, group["eps"])
