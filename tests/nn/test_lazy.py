import copy

import pytest

import trainkit as tk
from tests.nn.same import bits, state_bits
from trainkit import nn, optim


def eager():
    tk.manual_seed(3)
    return nn.Sequential(
        *(nn.Conv2d(4, 6, 3, groups=2), nn.BatchNorm2d(6), nn.ReLU(), nn.Flatten(), nn.Linear(54, 7, bias=False)),
        *(nn.BatchNorm1d(7, affine=False), nn.Linear(7, 5), nn.Linear(5, 2)),
    )


def lazy():
    tk.manual_seed(3)
    return nn.Sequential(
        *(nn.LazyConv2d(6, 3, groups=2), nn.LazyBatchNorm2d(), nn.ReLU(), nn.Flatten(), nn.LazyLinear(7, bias=False)),
        *(nn.LazyBatchNorm1d(affine=False), nn.Linear(7, 5), nn.LazyLinear(2)),
    )


def batch():
    return tk.randn(8, 4, 5, 5, generator=tk.Generator(1))


def trained(model):
    optimizer = optim.Adam(model.parameters(), 0.1)
    for _ in range(2):
        optimizer.zero_grad()
        model(batch()).square().sum().backward()
        optimizer.step()
    return model


@pytest.mark.parametrize("build", [lazy, lambda: copy.deepcopy(lazy())], ids=["as built", "a copy"])
def test_an_optimizer_built_first_trains_it_as_the_eager_model(build):
    model, expected = trained(build()), trained(eager())
    assert state_bits(model) == state_bits(expected) != state_bits(eager())
    assert repr(model) == repr(expected)


def test_the_weights_are_fixed_at_construction_and_draw_nothing_later():
    model = lazy()
    tk.manual_seed(9)
    model.eval()(batch())
    after = bits(tk.rand(3))
    assert after == bits(tk.rand(3, generator=tk.Generator(9)))
    assert state_bits(model) == state_bits(eager())


def test_loading_gives_it_its_shapes():
    model, source = lazy(), trained(eager())
    model.load_state_dict(source.state_dict())
    assert state_bits(model) == state_bits(source)
    assert repr(model) == repr(source)


def test_what_was_set_before_the_first_batch_is_kept():
    layer, calls = nn.LazyConv2d(2, 1).eval(), []
    layer.stride, layer.weight.requires_grad = (2, 2), False
    layer.register_forward_hook(lambda *seen: calls.append(seen))
    assert layer(tk.ones(1, 3, 4, 4)).shape == (1, 2, 2, 2)
    assert (layer.training, layer.weight.requires_grad, layer.bias.requires_grad, len(calls)) == (False, False, True, 1)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda layer: layer.state_dict(), "run one batch"),
        (lambda layer: nn.init.zeros_(layer.weight), "run one batch"),
        (lambda layer: layer(tk.ones(2, 4)), r"\(N, C, H, W\)"),
        (lambda layer: layer(tk.ones(1, 3, 4, 4)), "groups must divide"),
        (lambda layer: layer.load_state_dict({"weight": tk.ones(2)}), "weight has 4 dims"),
    ],
)
def test_a_mistake_leaves_it_usable(mistake, message):
    layer = nn.LazyConv2d(2, 1, groups=2)
    with pytest.raises(tk.InputError, match=message):
        mistake(layer)
    assert layer(tk.ones(1, 4, 3, 3)).shape == (1, 2, 3, 3)
