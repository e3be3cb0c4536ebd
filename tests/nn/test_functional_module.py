import copy

import numpy as np
import pytest

import trainkit as tk
import trainkit.nn.functional as F
from tests.nn.same import bits, gradient_bits, state_bits
from trainkit import nn


def normalised_linear(params, x, training):
    linear, norm = params["layers"]
    x = F.linear(x, linear["weight"], linear["bias"])
    return F.batch_norm(x, norm["running_mean"], norm["running_var"], norm["weight"], norm["bias"], training)


def test_it_trains_and_evaluates_as_the_layers_do():
    layers = nn.ModuleDict({"layers": nn.Sequential(nn.Linear(3, 2, bias=False), nn.BatchNorm1d(2))})
    weight = layers.layers[0].weight.detach().clone()
    params = {"layers": [{"weight": weight, "bias": None}, {"weight": tk.ones(2), "bias": np.zeros(2)}]}
    buffers = {"layers": [{}, {"running_mean": tk.zeros(2), "running_var": tk.ones(2)}]}
    model, x = nn.Functional(normalised_linear, params, buffers), tk.randn(5, 3)
    for run in model, layers.layers:
        run(x).pow(3).sum().backward()
    assert gradient_bits(model) == gradient_bits(layers)
    assert state_bits(model) == {key: value for key, value in state_bits(layers).items() if "batches" not in key}
    assert bits(model.eval()(x)) == bits(layers.eval().layers(x)) != bits(model(x, training=True))


def test_names_ties_and_whole_numbers():
    shared = tk.tensor([2.0])
    params = {"attention": {"keys": shared, "values": shared}, "out.bias": tk.ones(1), "count": tk.tensor(3)}
    model = nn.Functional(lambda p, x: p["attention"]["keys"] * p["attention"]["values"] * x + p["out.bias"], params)
    assert list(model.state_dict()) == ["count", "attention.keys", "attention.values", "out.bias"]
    model(tk.ones(1)).backward()
    assert {name: item.grad.item() for name, item in model.named_parameters()} == {"attention.keys": 4, "out.bias": 1}


def test_a_copy_reads_its_own_tensors():
    model = nn.Functional(lambda params, x: params["w"] * x, {"w": tk.ones(1)})
    twin = copy.deepcopy(model)
    twin.load_state_dict({"w": [3.0]})
    assert (model(2).item(), twin(2).item()) == (2, 6)


@pytest.mark.parametrize(
    ("params", "buffers", "message"),
    [
        ([np.ones(1)], None, "then a dict"),
        ({"w": np.ones(1)}, {"w": np.ones(1)}, "'w' is taken"),
        ({"w": np.ones(1), "w.b": np.ones(1)}, None, "'w.b' is taken"),
        ({"train": np.ones(1)}, None, "no method has"),
    ],
)
def test_mistakes(params, buffers, message):
    with pytest.raises(tk.InputError, match=message):
        nn.Functional(normalised_linear, params, buffers)
