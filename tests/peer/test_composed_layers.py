"""What PyTorch's own samples leave out of the composed layers."""

import pytest

from tests.peer.twins import (
    LIBRARIES,
    assert_agree,
    assert_same_expression,
    backpropagate,
    copy_state,
    evaluate,
    gradients_of,
    leaf,
    normal,
)

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
ARRAYS = {"x": normal(2, 4, 5, 6), "v": normal(2, 4, 5, 4, 6), "w": normal(4, 2, 3, 2, 3), "m": normal(7, 3)}
EXPRESSIONS = """
F.conv3d(v, w, m[:4, 0], (2, 1, 2), (1, 2, 0), (2, 1, 1), 2), F.conv3d(v[0, :2], w, padding="same")
F.conv_transpose3d(v, w, m[:4, 0], (2, 1, 3), (1, 0, 2), (1, 0, 2), 2, (2, 1, 1))
F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2, output_size=x.shape)
F.max_unpool3d(*F.max_pool3d(v, 2, return_indices=True), 2), F.max_pool2d(x.round().detach(), 3, 2, 1, 1, True, True)
F.elu(x * 1, inplace=True), F.hardswish(x * 4, True), F.mish(x * 9, True), F.threshold(x * 1, 0.1, 2.0, True)
F.embedding_bag(T.tensor([1, 2, 6, 0, 3, 3, 5, 1]), m, T.tensor([0, 5, 5, 6]), mode="max", padding_idx=6)
F.grid_sample(x, F.affine_grid(x[:, 0, :2, :3], (2, 4, 3, 7), False), "bilinear", "reflection", False)
F.ctc_loss(x[0].log_softmax(2), T.tensor([1, 1, 2, 3, 5, 4, 4, 4, 2]), [4, 3, 4, 4, 2], [3, 2, 3, 0, 1], 0, "sum", True)
F.fold(F.unfold(x, (2, 3), (2, 1), 1, 2), (5, 6), (2, 3), (2, 1), 1, 2), F.lp_pool3d(v, 2, 2, ceil_mode=True)
"""


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("code", EXPRESSIONS.strip().splitlines())
def test_expression(code):
    assert_same_expression(code, ARRAYS)


@pytest.mark.parametrize(
    "code",
    [
        "nn.utils.weight_norm(nn.Conv2d(4, 3, 2))",
        "nn.utils.weight_norm(nn.Linear(6, 3), dim=None)",
        "nn.Sequential(nn.utils.spectral_norm(nn.Conv2d(4, 3, 2)), nn.ReLU())",
        "nn.utils.spectral_norm(nn.ConvTranspose2d(4, 3, 2), n_power_iterations=2)",
        "nn.InstanceNorm2d(4, affine=True, track_running_stats=True)",
    ],
)
def test_layers_with_state_over_several_calls(code):
    layers = [evaluate(lib, code) for lib in LIBRARIES]
    copy_state(*reversed(layers))
    for training in True, True, False:
        outcomes = []
        for lib, layer in zip(LIBRARIES, layers, strict=True):
            backpropagate(lib, result := layer.train(training)(leaf(lib, ARRAYS["x"])))
            outcomes.append([result, gradients_of(layer), dict(layer.state_dict())])
        assert_agree(*outcomes, 1e-4)


def test_warm_restarts_at_fractions_of_an_epoch():
    rates = []
    for lib in LIBRARIES:
        optimizer = lib.optim.SGD([lib.nn.Parameter(lib.ones(1))], 0.1)
        schedule = lib.optim.lr_scheduler.CosineAnnealingWarmRestarts(optimizer, 2, 3)
        optimizer.step()
        rates.append([schedule.step(quarter / 4) or schedule.get_last_lr() for quarter in range(40)])
    assert_agree(*rates)


def test_chained_schedules():
    rates = []
    for lib in LIBRARIES:
        optimizer, schedules = lib.optim.SGD([lib.nn.Parameter(lib.ones(1))], 0.1), lib.optim.lr_scheduler
        chain = schedules.ChainedScheduler([schedules.ConstantLR(optimizer, 0.5, 3), schedules.StepLR(optimizer, 2)])
        optimizer.step()
        rates.append([chain.get_last_lr(), *(chain.step() or chain.get_last_lr() for _ in range(6))])
    assert_agree(*rates)
