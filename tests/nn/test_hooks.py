"""Hooks see and replace what goes in and out of a module, in both directions, and its dicts of parts are live."""

import copy

import pytest

import trainkit as tk
from trainkit import nn


class Scale(nn.Module):
    def forward(self, x, count=0, by=2):
        return x * by, count


def test_hooks_get_kwargs_and_can_come_first():
    module, order = Scale(), []
    module.register_forward_pre_hook(lambda module, args, kwargs: (args, {"by": kwargs["by"] + 1}), with_kwargs=True)
    module.register_forward_hook(lambda module, args, output: order.append(output[0].item()))
    module.register_forward_hook(
        lambda module, args, kwargs, output: order.append(kwargs), with_kwargs=True, prepend=True
    )
    module(tk.ones(1), by=4)
    assert order == [{"by": 5}, 5]


@pytest.mark.parametrize("needs_gradient", [True, False])
def test_a_backward_hook_sees_both_gradients(needs_gradient):
    model, x, seen = nn.Sequential(nn.Linear(1, 1), nn.ReLU(inplace=True)), tk.ones(1, requires_grad=needs_gradient), []
    model.load_state_dict({"0.weight": [[3.0]], "0.bias": [0.0]})
    with model[0].register_full_backward_hook(lambda module, *gradients: seen.append(gradients)):
        (model(x) * 2).backward()
    model(x).backward()
    (((by_input,), (by_output,)),) = seen
    assert by_output.item() == 2 and (by_input.item() == 6 if needs_gradient else by_input is None)
    assert model[0].weight.grad.item() == 3


def halve_inputs(module, by_inputs, by_outputs):
    assert by_inputs[1] is by_outputs[1] is None
    return by_inputs[0] / 2, None


def test_backward_hooks_replace_gradients_and_are_stored(tmp_path):
    module = Scale()
    module.register_full_backward_pre_hook(lambda module, by_outputs: (by_outputs[0] * 10, None))
    module.register_full_backward_hook(halve_inputs)
    tk.save(module, tmp_path / "m")
    for each in module, copy.deepcopy(module), tk.load(tmp_path / "m", trust_code=True):
        each(x := tk.ones(1, requires_grad=True), 7)[0].backward()
        assert x.grad.item() == 10


def test_a_hooked_layer_still_changes_its_input_in_place():
    relu, x = nn.ReLU(inplace=True), tk.tensor([-1.0, 1], requires_grad=True)
    relu.register_backward_hook(lambda module, by_inputs, by_outputs: (by_inputs[0] * 3,))
    relu(y := x * 1)
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([0, 1], [0, 3])


def test_the_dicts_of_parts_are_live():
    model = nn.Sequential(nn.Linear(1, 1, bias=False), nn.BatchNorm1d(1), nn.ReLU())
    for name, layer in reversed(model._modules.items()):
        model._modules[name] = nn.Tanh() if isinstance(layer, nn.ReLU) else layer
    assert isinstance(model[2], nn.Tanh) and model._modules.get("9") is None and model[0]._parameters["bias"] is None
    del model[0]._parameters["weight"]
    model[1]._buffers["extra"] = tk.ones(1)
    assert "0.weight" not in model.state_dict() and model.get_buffer("1.extra").item() == 1
