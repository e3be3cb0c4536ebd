import copy
import operator

import pytest

import trainkit as tk
from tests.nn.same import bits, gradient_bits, state_bits
from trainkit import nn
from trainkit.utils.checkpoint import checkpoint

MODELS = {
    "convolutions": lambda: nn.Sequential(
        *(nn.Conv2d(3, 20, 3, padding=1), nn.ReLU(), nn.Conv2d(20, 20, 3, padding=1, groups=20), nn.ReLU(True)),
        *(nn.Conv2d(20, 6, 3, 2, 1, groups=2, padding_mode="reflect"), nn.ReLU()),
    ),
    "pooling": lambda: nn.Sequential(
        *(nn.Conv2d(3, 5, 3), nn.ReLU(), nn.MaxPool2d(3, 2, 1, ceil_mode=True)),
        *(nn.Conv2d(5, 7, 1), nn.BatchNorm2d(7), nn.ReLU(), nn.MaxPool2d(2), nn.ReLU()),
    ),
    "batch norm": lambda: nn.Sequential(
        *(nn.Conv2d(3, 18, 3), nn.BatchNorm2d(18), nn.ReLU(), nn.Flatten()),
        *(nn.Linear(18 * 7 * 8, 33), nn.BatchNorm1d(33), nn.ReLU(), nn.Linear(33, 4), nn.ReLU()),
    ),
    "other rectifiers": lambda: nn.Sequential(
        *(nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU6(), nn.Conv2d(4, 18, 1), nn.LeakyReLU(0.1)),
        *(nn.Conv2d(18, 18, 3, 2, groups=18), nn.BatchNorm2d(18, affine=False), nn.LeakyReLU(0.3)),
        *(nn.Conv2d(18, 8, 1, groups=2), nn.GroupNorm(2, 8), nn.ReLU6(), nn.Linear(4, 5), nn.ReLU6()),
    ),
    "residuals": lambda: nn.Sequential(
        *(nn.Conv2d(3, 40, 1), nn.Residual([nn.Conv2d(40, 40, 3, padding=1), nn.BatchNorm2d(40)]), nn.ReLU()),
        *(nn.Residual([nn.Conv2d(40, 40, 3, padding=1, groups=40)]), nn.Conv2d(40, 2, 1), nn.Flatten()),
        nn.Residual([nn.Linear(180, 180), nn.BatchNorm1d(180)]),
    ),
    "other layers": lambda: nn.Sequential(
        *(nn.Conv2d(3, 8, 3), nn.LocalResponseNorm(3), nn.GroupNorm(2, 8), nn.GELU(), nn.AvgPool2d(2, 1)),
        *(nn.Residual([nn.Linear(7, 7), nn.ReLU()]), nn.AdaptiveAvgPool2d(4), nn.LayerNorm(4), nn.Softmax(1)),
    ),
}
every_model = pytest.mark.parametrize("build", MODELS.values(), ids=MODELS)


@every_model
@pytest.mark.parametrize("training", [True, False])
def test_fused_and_layer_by_layer(build, training):
    fused = build().train(training)
    unfused, images, outcomes = copy.deepcopy(fused), tk.randn(5, 3, 9, 10), []
    for model, steps in (fused, [fused]), (unfused, unfused):
        x = output = images.clone().requires_grad_()
        for step in steps:
            output = step(output)
        output.backward(tk.randn(output.shape, generator=tk.Generator(1)))
        outcomes.append([bits(output), bits(x.grad), gradient_bits(model), state_bits(model)])
    assert outcomes[0] == outcomes[1]


def with_moved_statistics(model, images):
    for parameter in model.parameters():
        parameter.data += 0.1 * tk.randn(parameter.shape)
    model(images)
    return model.eval()


def without_fusion(model):
    model = copy.deepcopy(model)
    for layer in model.modules():
        layer.register_forward_hook(lambda *given: None)
    return model


@every_model
@pytest.mark.parametrize("dtype", [None, tk.bfloat16])
def test_fused_and_layer_by_layer_without_gradients(build, dtype):
    images = 5 * tk.randn(5, 3, 9, 10)
    fused = with_moved_statistics(build(), images)
    with tk.no_grad(), tk.autocast("cpu", dtype=tk.bfloat16, enabled=dtype is not None):
        assert bits(fused(images)) == bits(without_fusion(fused)(images))


@pytest.mark.parametrize("build", [tk.models.ResNet18, tk.models.MobileNetV2])
def test_built_in_models_give_the_same_bits_fused(build):
    images = tk.randn(2, 3, 33, 33)
    fused = with_moved_statistics(build(5), images)
    with tk.no_grad():
        assert bits(fused(images)) == bits(without_fusion(fused)(images))


@pytest.mark.parametrize("watched", range(3))
def test_a_hook_sees_its_own_layers_output(watched):
    model, seen = MODELS["pooling"]()[:3], []
    expected = x = tk.randn(2, 3, 9, 10)
    for layer in model[: watched + 1]:
        expected = layer(expected)
    model[watched].register_forward_hook(lambda module, inputs, output: seen.append(bits(output)))
    model(x)
    assert seen == [bits(expected)]


def test_the_input_of_a_frozen_batch_norm_may_change_before_backward():
    norm, x, found = nn.BatchNorm2d(4).eval().requires_grad_(False), tk.randn(2, 4, 5, 5), []
    for block in nn.Sequential(norm, nn.ReLU()), lambda hidden: norm(hidden).relu():
        leaf = x.clone().requires_grad_()
        hidden = leaf * 2
        hidden += block(hidden)
        hidden.sum().backward()
        found.append(bits(leaf.grad))
    assert found[0] == found[1]


def added_in_place(block, hidden):
    hidden += block(hidden)
    return hidden


def overwritten_afterwards(block, hidden):
    result = block(hidden) + block(hidden[:1])
    hidden[:, 0] = 7
    return result + hidden.relu_()


@pytest.mark.parametrize("use", [added_in_place, overwritten_afterwards])
@pytest.mark.parametrize("call", [operator.call, checkpoint])
def test_the_input_of_a_depthwise_layer_may_change_before_backward(use, call):
    model = nn.Sequential(nn.Conv2d(3, 16, 1), nn.Conv2d(16, 16, 3, padding=1, groups=16))
    x, found = tk.randn(2, 3, 5, 5), []
    for block in model[1], lambda hidden: model[1](hidden.clone()):
        model.zero_grad()
        call(lambda block=block: use(block, model[0](x))).square().sum().backward()
        found.append([bits(parameter.grad) for parameter in model[1].parameters()])
    assert found[0] == found[1]


def test_a_residual_that_joins_in_its_own_way_is_not_fused():
    class Gated(nn.Residual):
        def join(self, main, skipped):
            return main * skipped

    block, x = Gated([nn.Linear(3, 3)]), tk.randn(4, 3)
    with tk.no_grad():
        assert bits(block(x)) == bits(block.layers(x) * x)


def test_a_subclass_is_not_fused_away():
    class Shifted(nn.ReLU):
        def forward(self, x):
            return super().forward(x) - 5

    linear, x = nn.Linear(3, 3), tk.randn(4, 3)
    assert bits(nn.Sequential(linear, Shifted())(x)) == bits(linear(x).relu() - 5)


@every_model
def test_a_prediction_is_the_same_in_any_batch(build):
    model, x = build(), tk.randn(70, 3, 9, 10)
    model(x)  # moves the running statistics off their start
    whole = model.eval()(x)
    for part in slice(0, 1), slice(69, 70), slice(3, 10), slice(20, 53):
        assert bits(model(x[part])) == bits(whole[part])
