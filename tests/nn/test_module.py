import copy
import pickle

import numpy as np
import pytest

import trainkit as tk
from tests.nn.same import bits, state_bits
from trainkit import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3))
        self.scale = nn.Parameter(tk.ones(3))
        self.head = nn.Linear(3, 3, bias=False)
        self.head.weight = self.body[0].weight
        self.register_buffer("offset", tk.zeros(3))
        self.register_buffer("scratch", tk.zeros(1), persistent=False)
        self.register_buffer("absent", None)
        self.plain = tk.zeros(2)

    def forward(self, x):
        return self.head(self.body(x)) * self.scale + self.offset


PARAMETERS = ["scale", "body.0.weight", "body.0.bias", "body.1.weight", "body.1.bias"]
STATISTICS = ["body.1.running_mean", "body.1.running_var", "body.1.num_batches_tracked"]


def names(pairs):
    return [name for name, _ in pairs]


def test_what_a_module_holds():
    net = Net()
    assert names(net.named_parameters()) == PARAMETERS
    assert names(net.named_parameters(remove_duplicate=False)) == [*PARAMETERS, "head.weight"]
    assert names(net.named_parameters("net", recurse=False)) == ["net.scale"]
    assert names(net.named_buffers()) == ["offset", "scratch", *STATISTICS]
    assert names(net.named_modules()) == ["", "body", "body.0", "body.1", "head"]
    assert list(net.children()) == [net.body, net.head]
    assert list(net.state_dict()) == ["scale", "offset", *PARAMETERS[1:], *STATISTICS, "head.weight"]
    assert net.get_submodule("body.1") is net.body[1]
    assert net.get_parameter("head.weight") is net.body[0].weight


def test_replacing_and_removing_parts():
    net = Net()
    net.body, net.scale, net.offset = nn.Identity(), None, tk.ones(3)
    del net.head
    assert state_bits(net) == {"offset": bits(tk.ones(3))}


def test_a_module_that_holds_its_parent_is_walked_once():
    net = Net()
    net.head.parent = net
    assert names(net.named_parameters()) == PARAMETERS


def test_state_dict_shares_memory_and_is_off_the_tape():
    net = Net()
    state = net.state_dict()
    state["scale"][0] = 5
    assert net.scale.tolist() == [5, 1, 1]
    assert not any(value.requires_grad for value in state.values())
    assert net.state_dict(prefix="net.", keep_vars=True)["net.scale"] is net.scale


@pytest.mark.parametrize("convert", [lambda tensor: tensor, lambda tensor: tensor.numpy().astype(np.float64)])
def test_loading_copies_into_the_same_tensors(convert):
    source, target = Net(), Net()
    source(tk.randn(4, 3))
    held, expected = list(target.parameters()), state_bits(source)
    assert state_bits(target) != expected
    assert target.load_state_dict({key: convert(value) for key, value in source.state_dict().items()}) == ([], [])
    nn.init.zeros_(source.scale)
    assert state_bits(target) == expected
    assert all(before is after for before, after in zip(held, target.parameters(), strict=True))


def test_weights_that_do_not_fit_are_all_named_and_change_nothing():
    net, state = Net(), Net().state_dict() | {"extra": tk.ones(1), "scale": tk.ones(4)}
    del state["offset"]
    before = state_bits(net)
    with pytest.raises(tk.ShapeError, match=r"(?s)scale is \(4,\) where .* \(3,\).*missing keys: offset.*keys: extra"):
        net.load_state_dict(state)
    with pytest.raises(tk.ShapeError, match="other shapes"):
        net.load_state_dict(state, strict=False)
    assert state_bits(net) == before
    del state["scale"]
    assert net.load_state_dict(state, strict=False) == (["scale", "offset"], ["extra"])
    assert bits(net.head.weight) == bits(state["head.weight"])


def test_modes_reach_every_module_through_its_own_train():
    class AlwaysEvaluating(nn.Sequential):
        def train(self, mode=True):
            return super().train(False)

    model = nn.Sequential(Net(), AlwaysEvaluating(nn.Dropout()))
    assert not any(module.training for module in model.eval().modules())
    assert [module.training for module in model.train().modules()] == [True] * 6 + [False] * 2


def test_apply_visits_children_first():
    net, visited = Net(), []
    assert net.apply(visited.append) is net
    assert visited == [*net.body, net.body, net.head, net]


def test_hooks_watch_replace_and_come_off():
    layer, seen = nn.ReLU(), []
    x = tk.tensor([-1.0, 2.0])
    with (
        layer.register_forward_pre_hook(lambda module, inputs: -inputs[0]),
        layer.register_forward_hook(lambda module, inputs, output: seen.append((module, inputs[0].tolist()))),
    ):
        handle = layer.register_forward_hook(lambda module, inputs, output: output * 10)
        assert layer(x).tolist() == [10, 0]
        assert nn.ReLU()(x).tolist() == [0, 2]
        handle.remove()
    assert layer(x).tolist() == [0, 2]
    assert seen == [(layer, [1, -2])]


def test_tied_weights_get_the_sum_of_both_gradients():
    tied = Net()
    apart, x = copy.deepcopy(tied), tk.randn(5, 3)
    apart.head.weight = nn.Parameter(apart.head.weight.detach().clone())
    for net in tied, apart:
        net(x).pow(3).sum().backward()
    assert bits(tied.head.weight.grad) == bits(apart.head.weight.grad + apart.body[0].weight.grad)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_a_copy_is_independent_and_keeps_ties(duplicate):
    net, x = Net(), tk.randn(4, 3)
    twin, before = duplicate(net), state_bits(net)
    assert twin.head.weight is twin.body[0].weight
    output = twin(x)
    output.sum().backward()
    nn.init.zeros_(twin.head.weight)
    assert state_bits(net) == before
    assert net.scale.grad is None
    assert bits(net(x)) == bits(output)


def test_freezing_and_clearing_gradients():
    net = Net()
    net.body.requires_grad_(False)
    net(tk.randn(4, 3)).square().sum().backward()
    assert [name for name, parameter in net.named_parameters() if parameter.grad is not None] == ["scale"]
    net.zero_grad(set_to_none=False)
    assert net.scale.grad.tolist() == [0, 0, 0]
    net.zero_grad()
    assert net.scale.grad is None


def test_conversion_keeps_the_tensors_and_leaves_counts_alone():
    net = Net()
    scale = net.scale
    assert net.to("cpu").half() is net
    assert net.scale is scale
    assert {key for key, value in net.state_dict().items() if value.dtype != tk.float16} == {STATISTICS[2]}
    assert net.float().scale.dtype == tk.float32


def test_repr():
    model = nn.Sequential(nn.Conv2d(1, 2, 3, padding="same", bias=False), nn.Residual([nn.ReLU()]), nn.LazyLinear(4))
    assert repr(model).splitlines() == [
        "Sequential(",
        "  (0): Conv2d(in_channels=1, out_channels=2, kernel_size=(3, 3), padding='same', bias=False)",
        "  (1): Residual(",
        "    (layers): Sequential(",
        "      (0): ReLU()",
        "    )",
        "  )",
        "  (2): LazyLinear(out_features=4)",
        ")",
    ]


def test_a_shape_error_names_the_layer_by_its_state_dict_path():
    shared = nn.Linear(3, 4)
    model = nn.Sequential(nn.Identity(), nn.Residual([Net()]))
    model[1].layers[0].body = nn.Sequential(shared, shared, nn.ReLU())
    with pytest.raises(tk.ShapeError, match=r"^layer 1\.layers\.0\.body\.1: Linear .*\(4, 3\).* got \(2, 4\)"):
        model(tk.ones(2, 3))


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda net: setattr(net, "scale", tk.ones(3)), TypeError, "assign nn.Parameter"),
        (lambda net: net.register_parameter("new", tk.ones(3)), TypeError, "write nn.Parameter"),
        (lambda net: net.add_module("new", nn.ReLU), TypeError, r"write ReLU\(...\)"),
        (lambda net: net.add_module("a.b", nn.ReLU()), tk.InputError, "no dot"),
        (lambda net: net.register_buffer("train", tk.ones(1)), tk.InputError, "no method has"),
        (lambda net: net.get_submodule("haed"), AttributeError, "Did you mean 'head'"),
        (lambda net: net.get_parameter("scal"), AttributeError, "Did you mean 'scale'"),
        (lambda net: net.train(tk.ones(2, 3)), TypeError, "use tk.Trainer"),
        (lambda net: net.to("cuda"), tk.InputError, "CPU only"),
        (lambda net: nn.Module()(1), NotImplementedError, "define forward"),
    ],
)
def test_mistakes(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(Net())


def test_load_state_dict_can_assign_the_given_memory_and_dtype():
    layer, weight, bias = nn.Linear(2, 3), tk.ones(3, 2), tk.zeros(3).half()
    layer.load_state_dict({"weight": weight, "bias": bias}, assign=True)
    weight += 1
    assert layer.weight.tolist() == [[2, 2]] * 3 and layer.weight.requires_grad and layer.bias.dtype == tk.float16
    with pytest.raises(tk.InputError, match="other kinds of number: weight"):
        layer.load_state_dict({"weight": weight.long(), "bias": bias}, assign=True)
