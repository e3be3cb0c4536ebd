import copy

import numpy as np
import pytest

import trainkit as tk
from tests.nn.same import bits, state_bits
from trainkit import nn, optim
from trainkit.errors import ArgumentError

OPTIMIZERS = {
    "SGD": {"lr": 0.1, "momentum": 0.9, "dampening": 0.1},
    "Adam": {"lr": 0.1, "amsgrad": True},
    "AdamW": {"lr": 0.1, "betas": (0.5, 0.6)},
    "RMSprop": {"momentum": 0.5, "centered": True},
    "Adadelta": {"rho": 0.5},
    "Adagrad": {"lr_decay": 0.1, "initial_accumulator_value": 0.5},
    "RAdam": {"lr": 0.1, "betas": (0.5, 0.9)},
    "NAdam": {"lr": 0.1, "foreach": True},
    "Adamax": {"lr": 0.1, "foreach": False},
    "Muon": {"lr": 0.1, "ns_steps": 2, "normalize_filters": True, "adamw_lr_ratio": 0.5},
}
every_optimizer = pytest.mark.parametrize("name", OPTIMIZERS)


def grouped(name, model, **settings):
    groups = [{"params": model[0].parameters()}, {"params": model[2].parameters(), "weight_decay": 0.1}]
    return getattr(optim, name)(groups, **settings)


def train(model, optimizer, steps):
    for step in steps:
        optimizer.zero_grad()
        model(tk.randn(4, 3, 3, 3, generator=tk.Generator(step))).square().mean().backward()
        optimizer.step()


@every_optimizer
@pytest.mark.parametrize("stored", [lambda tensor: tensor, lambda tensor: np.ascontiguousarray(tensor.numpy())])
def test_a_loaded_state_goes_on_to_the_same_bits(name, stored):
    model = nn.Sequential(nn.Conv2d(3, 5, 2), nn.Flatten(), nn.Linear(20, 2))
    optimizer = grouped(name, model, **OPTIMIZERS[name])
    train(model, optimizer, range(3))
    twin, saved = copy.deepcopy(model), optimizer.state_dict()
    for entries in saved["state"].values():
        entries.update({key: stored(value) for key, value in entries.items() if tk.is_tensor(value)})
    resumed = grouped(name, twin)
    resumed.load_state_dict(saved)
    train(model, optimizer, range(3, 6))
    train(twin, resumed, range(3, 6))
    assert state_bits(twin) == state_bits(model)


@every_optimizer
def test_layout_and_threads_do_not_move_the_bits(name):
    values, grad, results = tk.randn(300, 500), tk.randn(300, 500), []
    spaced = tk.zeros(300, 1000)[:, ::2].copy_(values)
    for threads, data in (1, values.clone()), (3, values.T.contiguous().T), (2, spaced):
        tk.set_num_threads(threads)
        parameter = nn.Parameter(data)
        parameter.grad, optimizer = grad, getattr(optim, name)([parameter], **OPTIMIZERS[name])
        optimizer.step()
        optimizer.step()
        results.append(bits(data))
    assert results[0] == results[1] == results[2] != bits(values)


def test_sgd_by_hand_with_a_closure_and_a_late_group():
    a, b, unused = (nn.Parameter(tk.ones(1)) for _ in range(3))
    optimizer = optim.SGD([a, unused], lr=0.25, momentum=0.5, weight_decay=1)
    optimizer.add_param_group({"params": b, "lr": 0.5, "weight_decay": 0})

    def closure():
        optimizer.zero_grad()
        loss = (a + b).sum()
        loss.backward()
        return loss

    with tk.no_grad():
        assert [optimizer.step(closure).item() for _ in range(2)] == [2, 1]
    assert (a.item(), b.item(), unused.item()) == (-0.125, -0.25, 1)
    assert list(optimizer.state_dict()["state"]) == [0, 2]


def test_a_dead_units_momentum_never_becomes_subnormal():
    parameter = nn.Parameter(tk.ones(1))
    optimizer = optim.SGD([parameter], momentum=0.5)
    for slope in 2e-38, 0.0:
        parameter.grad = tk.tensor([slope])
        optimizer.step()
    assert optimizer.state[parameter]["momentum_buffer"].item() == 0


def test_a_step_between_forward_and_backward_is_caught():
    parameter = nn.Parameter(tk.ones(2))
    loss = (parameter * parameter).sum()
    loss.backward(retain_graph=True)
    optim.SGD([parameter]).step()
    with pytest.raises(RuntimeError, match="in place"):
        loss.backward()


def test_a_users_own_optimizer():
    class SignDescent(optim.Optimizer):
        def __init__(self, params, lr):
            super().__init__(params, {"lr": lr})

        @tk.no_grad()
        def step(self):
            for group in self.param_groups:
                for parameter in group["params"]:
                    parameter.add_(parameter.grad.sign(), alpha=-group["lr"])

    parameter = nn.Parameter(tk.ones(2))
    parameter.grad = tk.tensor([3.0, -2.0])
    SignDescent([{"params": [parameter], "note": "its own key"}], 0.5).step()
    assert parameter.tolist() == [0.5, 1.5]


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda p: optim.SGD([]), tk.InputError, "no parameters"),
        (lambda p: optim.SGD(p), TypeError, "or a list"),
        (lambda p: optim.SGD(nn.Linear(1, 1).parameters), TypeError, "or a list"),
        (lambda p: optim.SGD([{"params": {p}}]), TypeError, "or a list, got set"),
        (lambda p: optim.SGD([{"lr": 1}]), TypeError, 'needs "params"'),
        (lambda p: optim.SGD([p * 2]), TypeError, "leaf tensors"),
        (lambda p: optim.SGD([{"params": p}, {"params": p}]), tk.InputError, "two groups"),
        (lambda p: optim.SGD([{"params": p, "momentun": 1}]), ArgumentError, "Did you mean 'momentum'"),
        (lambda p: optim.SGD([{"params": p, "lr": -1}]), ArgumentError, "lr must be"),
        (lambda p: optim.SGD([p], nesterov=True), ArgumentError, "needs a momentum"),
        (lambda p: optim.SGD([{"params": p, "nesterov": True}]), ArgumentError, "needs a momentum"),
        (lambda p: optim.Adam([p], "1e-3", (0.9, 1)), ArgumentError, "lr must be .*; betas must be"),
        (lambda p: optim.SGD([p]).load_state_dict({"param_groups": [{"params": [0, 1]}]}), tk.InputError, r"\[2\]"),
        (lambda p: optim.SGD([p]).load_state_dict(optim.Adam([p]).state_dict()), tk.InputError, "another kind"),
    ],
)
def test_mistakes(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(nn.Parameter(tk.ones(1)))
