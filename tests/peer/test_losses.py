import numpy as np
import pytest

from tests.peer.twins import assert_same_expression, labels, normal

FUNCTIONS = {
    "CrossEntropyLoss": "cross_entropy",
    "NLLLoss": "nll_loss",
    "MSELoss": "mse_loss",
    "L1Loss": "l1_loss",
    "HuberLoss": "huber_loss",
    "BCEWithLogitsLoss": "binary_cross_entropy_with_logits",
}
WEIGHT = "weight=T.tensor([0.5, 2.0, 0.0, 1.0, 3.0])"

every_reduction = pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
every_class_shape = pytest.mark.parametrize("shape", [(5,), (9, 5), (4, 5, 3), (2, 5, 3, 4)], ids=str)


def assert_same_loss(name, options, reduction, x, y):
    options = f"reduction={reduction!r}, {options}"
    assert_same_expression(f"nn.{name}({options})(x, y)", {"x": x, "y": y})
    assert_same_expression(f"F.{FUNCTIONS[name]}(x, y, {options})", {"x": x, "y": y})


@every_reduction
@every_class_shape
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, options) for name in ("CrossEntropyLoss", "NLLLoss") for options in ("", f"{WEIGHT}, ignore_index=1")),
        ("CrossEntropyLoss", "label_smoothing=0.2"),
        ("CrossEntropyLoss", f"{WEIGHT}, ignore_index=1, label_smoothing=0.2"),
    ],
)
def test_labels(name, options, shape, reduction):
    y = labels(5, shape[0], *shape[2:]) if len(shape) > 1 else np.array(3)
    assert_same_loss(name, options, reduction, normal(*shape) * 4, y)


@every_reduction
@every_class_shape
@pytest.mark.parametrize("options", ["", WEIGHT, f"{WEIGHT}, label_smoothing=0.2"])
def test_soft_targets(options, shape, reduction):
    assert_same_loss("CrossEntropyLoss", options, reduction, normal(*shape) * 4, np.abs(normal(*shape, seed=1)))


@every_reduction
@pytest.mark.parametrize("y", [[-100, 2, -100], [-100] * 3], ids=str)
def test_the_default_ignored_label(y, reduction):
    assert_same_loss("CrossEntropyLoss", "", reduction, normal(3, 5), np.array(y))


@every_reduction
@pytest.mark.parametrize("shape", [(5,), (9, 5), (2, 3, 4, 5)], ids=str)
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("MSELoss", ""),
        ("L1Loss", ""),
        ("HuberLoss", "delta=2.5"),
        ("BCEWithLogitsLoss", ""),
        ("BCEWithLogitsLoss", f"{WEIGHT}, pos_weight=T.tensor([3.0, 1.0, 0.5, 2.0, 0.0])"),
    ],
)
def test_elementwise_losses(name, options, shape, reduction):
    assert_same_loss(name, options, reduction, normal(*shape) * 8, np.abs(normal(*shape, seed=1)).clip(0, 1))


@pytest.mark.parametrize(
    "code",
    [
        "F.cross_entropy(x * 1e4, y)",
        "F.cross_entropy(x.masked_fill(F.one_hot((y + 1) % 5, 5) == 1, float('-inf')), y)",
        "F.binary_cross_entropy_with_logits(x * 1e4, (x > 0.5).float())",
        "F.l1_loss(x, x.detach())",
        "F.mse_loss(x.sum(), T.tensor(2.0))",
    ],
)
def test_extremes(code):
    assert_same_expression(code, {"x": normal(9, 5), "y": labels(5, 9)})
