import numpy as np
import pytest
import torch

from tests.peer.twins import LIBRARIES, assert_agree, evaluate


def assert_same_distribution(ours, theirs):
    """The two-sample Kolmogorov-Smirnov test, at a level of 1e-4."""
    ours, theirs = (np.sort(tensor.detach().numpy(), None) for tensor in (ours, theirs))
    assert ours.shape == theirs.shape
    points = np.concatenate([ours, theirs])
    gap = np.abs(ours.searchsorted(points, "right") - theirs.searchsorted(points, "right")).max() / ours.size
    assert gap < 2.23 * np.sqrt(2 / ours.size)


@pytest.mark.parametrize("shape", [(200, 300), (100, 40, 5, 3)], ids=str)
@pytest.mark.parametrize(
    "code",
    [
        "uniform_(w)",
        "uniform_(w, a=-2, b=3)",
        "normal_(w)",
        "normal_(w, 1, std=0.1)",
        "trunc_normal_(w)",
        "trunc_normal_(w, 0.5, 2, -1, 4)",
        "xavier_uniform_(w, gain=2)",
        "xavier_normal_(w)",
        "kaiming_uniform_(w)",
        "kaiming_uniform_(w, a=5**0.5)",
        "kaiming_normal_(w, mode='fan_out', nonlinearity='relu')",
        "kaiming_normal_(w, nonlinearity='tanh')",
        "orthogonal_(w, 2)",
        "constant_(w, 0.3)",
        "ones_(w)",
        "zeros_(w)",
    ],
)
def test_fills(code, shape):
    torch.manual_seed(0)
    weights = [lib.nn.Parameter(lib.full(shape, 9.0)) for lib in LIBRARIES]
    for lib, weight in zip(LIBRARIES, weights, strict=True):
        assert evaluate(lib, f"nn.init.{code}", w=weight) is weight
    assert_same_distribution(*weights)


@pytest.mark.parametrize(
    "code", ["Linear(20, 3000)", "Conv2d(8, 3000, (3, 2), groups=2)", "Embedding(300, 200)", "BatchNorm2d(100)"]
)
def test_a_new_layers_state(code):
    torch.manual_seed(0)
    ours, theirs = (evaluate(lib, f"nn.{code}").state_dict() for lib in LIBRARIES)
    for key in theirs:
        assert_same_distribution(ours[key], theirs[key])
        assert ours[key].float().max().item() == pytest.approx(theirs[key].max().item(), rel=0.25)


@pytest.mark.parametrize(
    "code",
    [
        *(
            f"calculate_gain({name!r})"
            for name in ("linear", "conv2d", "sigmoid", "tanh", "relu", "leaky_relu", "selu")
        ),
        "calculate_gain('leaky_relu', 0.2)",
        "eye_(T.ones(3, 5))",
    ],
)
def test_exact_values(code):
    assert_agree(*(evaluate(lib, f"nn.init.{code}") for lib in LIBRARIES))
