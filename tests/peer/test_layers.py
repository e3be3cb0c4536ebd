import inspect

import numpy as np
import pytest
import torch

import trainkit as tk
from tests.peer.twins import (
    LIBRARIES,
    assert_agree,
    assert_same_expression,
    backpropagate,
    copy_state,
    evaluate,
    gradients_of,
    labels,
    leaf,
    normal,
)

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'", "ignore:Implicit dimension choice")

IMAGES = [(3, 4, 9, 8), (4, 9, 8)]
SEQUENCES = [(3, 4, 11), (4, 11)]
ANY_RANK = [(), (7,), (3, 5), (2, 4, 5, 3)]
LAYERS = {
    "Linear(5, 3)": [(5,), (4, 5), (2, 3, 5), (2, 3, 4, 5), (0, 5)],
    "Linear(70, 37, bias=False)": [(19, 70)],
    "LazyLinear(3)": [(5,), (2, 3, 5)],
    "Conv2d(4, 6, 3)": [*IMAGES, (0, 4, 5, 5)],
    "Conv2d(4, 6, 1, bias=False)": IMAGES,
    "Conv2d(4, 6, (3, 2), (2, 1), (2, 0))": IMAGES,
    "Conv2d(4, 6, 2, stride=3, padding=3)": IMAGES,
    "Conv2d(4, 6, 3, stride=2, padding=1, dilation=(2, 3), groups=2)": IMAGES,
    "Conv2d(4, 8, 3, padding=1, groups=4)": IMAGES,
    "Conv2d(4, 4, 3, padding='valid', groups=4)": IMAGES,
    "Conv2d(4, 6, (4, 3), padding='same')": IMAGES,
    "Conv2d(4, 6, 2, padding='same', dilation=3)": IMAGES,
    "Conv2d(4, 6, 3, padding=(1, 2), padding_mode='reflect')": IMAGES,
    "Conv2d(4, 6, 3, padding=2, stride=2, padding_mode='replicate')": IMAGES,
    "Conv2d(4, 6, 4, padding='same', padding_mode='circular')": IMAGES,
    "Conv2d(3, 20, 11, 4, 2)": [(2, 3, 35, 35)],
    "Conv2d(32, 48, 3, padding=1)": [(2, 32, 13, 13)],
    "LazyConv2d(6, 3, groups=2)": IMAGES,
    "Conv1d(4, 6, 3)": SEQUENCES,
    "Conv1d(4, 6, 3, 2, 2, 3, 2, bias=False)": SEQUENCES,
    "Conv1d(4, 4, 4, padding='same', groups=4)": SEQUENCES,
    "Conv1d(4, 6, (4,), padding='same', padding_mode='circular')": SEQUENCES,
    "Conv1d(32, 48, 3, padding=1)": [(2, 32, 50)],
    "LazyConv1d(6, 3, groups=2)": SEQUENCES,
    "MaxPool1d(2)": SEQUENCES,
    "MaxPool1d(3, 2, 1, 2, ceil_mode=True)": SEQUENCES,
    "AvgPool1d(3, 2, 1, True, False)": SEQUENCES,
    "AdaptiveAvgPool1d(4)": SEQUENCES,
    "ConvTranspose2d(4, 6, 3)": [*IMAGES, (0, 4, 5, 5), (2, 4, 1, 1)],
    "ConvTranspose2d(4, 1, 4, 2, 1)": IMAGES,
    "ConvTranspose2d(4, 6, (3, 2), (2, 3), (2, 0), (1, 2), 2, False, (2, 1))": IMAGES,
    "ConvTranspose2d(4, 4, 3, 1, 3, 2, groups=4, dilation=3)": IMAGES,
    "ConvTranspose2d(20, 3, 11, 4, 2, 3)": [(2, 20, 7, 7)],
    "ConvTranspose2d(48, 32, 3, padding=1)": [(2, 48, 13, 13)],
    "ConvTranspose2d(48, 32, 3, padding=3)": [(2, 48, 13, 13)],
    "LazyConvTranspose2d(6, 2, 2, groups=2)": IMAGES,
    **dict.fromkeys(
        ("Upsample(scale_factor=2)", "Upsample(scale_factor=1.7)", "Upsample(13)", "Upsample(6, mode='nearest-exact')"),
        (IMAGES[0], SEQUENCES[0]),
    ),
    "Upsample(scale_factor=(2.3, 0.6), mode='bilinear')": IMAGES[:1],
    "Upsample(scale_factor=1.7, mode='bilinear', recompute_scale_factor=True)": IMAGES[:1],
    "Upsample((20, 1), mode='bilinear', align_corners=True)": IMAGES[:1],
    "Upsample(25, mode='linear')": SEQUENCES[:1],
    "MaxPool2d(2)": IMAGES,
    "MaxPool2d(3, 2)": IMAGES,
    "MaxPool2d((3, 2), (1, 2), 1)": IMAGES,
    "MaxPool2d(3, 2, ceil_mode=True)": [*IMAGES, (1, 1, 2, 2)],
    "MaxPool2d(2, 2, 1, ceil_mode=True)": IMAGES,
    "MaxPool2d(2, 3, 1, dilation=2, ceil_mode=True)": IMAGES,
    "AvgPool2d(2)": IMAGES,
    "AvgPool2d(3, 2, 1)": IMAGES,
    "AvgPool2d(3, 2, 1, ceil_mode=True)": IMAGES,
    "AvgPool2d((3, 2), 2, 1, ceil_mode=True, count_include_pad=False)": IMAGES,
    "AvgPool2d(2, ceil_mode=True, divisor_override=3)": IMAGES,
    "AdaptiveAvgPool2d(1)": IMAGES,
    "AdaptiveAvgPool2d((4, 3))": IMAGES,
    "AdaptiveAvgPool2d((None, 11))": IMAGES,
    "AdaptiveAvgPool2d((9, 8))": IMAGES,
    "BatchNorm1d(4)": [(6, 4), (3, 4, 5), (1, 4, 5)],
    "BatchNorm1d(4, momentum=None, affine=False)": [(6, 4)],
    "BatchNorm2d(4, eps=0.01, momentum=0.3)": [(3, 4, 9, 8), (5, 4, 1, 1)],
    "BatchNorm2d(4, track_running_stats=False)": IMAGES[:1],
    "LazyBatchNorm1d()": [(6, 4)],
    "LazyBatchNorm1d(affine=False)": [(6, 4)],
    "LazyBatchNorm2d(0.01)": IMAGES[:1],
    "LayerNorm(8)": [(8,), (3, 8), *IMAGES],
    "LayerNorm((9, 8), bias=False)": IMAGES,
    "LayerNorm([4, 9, 8], eps=0.1, elementwise_affine=False)": IMAGES,
    "GroupNorm(2, 8)": [(3, 8), (3, 8, 5), (2, 8, 5, 3), (2, 8, 2, 3, 2)],
    "GroupNorm(4, 4, affine=False)": IMAGES[:1],
    "GroupNorm(1, 4, eps=0.1)": IMAGES[:1],
    "LocalResponseNorm(5, alpha=0.5, k=2)": [(2, 7, 5), (2, 21, 3, 4), (2, 3, 2, 2, 2)],
    "LocalResponseNorm(2, 0.3, 0.4)": IMAGES,
    "Flatten()": IMAGES,
    "Flatten(0, -2)": IMAGES,
    "Unflatten(-1, (2, -1))": IMAGES,
    "Identity(3, unused=1)": IMAGES,
    "Dropout(0.0)": IMAGES,
    "Dropout(1.0)": IMAGES,
    "Dropout2d(1.0)": IMAGES[:1],
    **dict.fromkeys(("ReLU()", "ReLU(inplace=True)", "ReLU6()", "LeakyReLU()", "LeakyReLU(0.2, True)"), ANY_RANK),
    **dict.fromkeys(("GELU()", "GELU('tanh')", "SiLU()", "SiLU(True)", "Tanh()", "Sigmoid()"), ANY_RANK),
    **dict.fromkeys(("Softmax()", "Softmax(0)", "Softmax(dim=-1)", "LogSoftmax(-1)"), ANY_RANK),
    **dict.fromkeys(("Softmax(1)", "Softmax(dim=None)", "LogSoftmax(1)", "LogSoftmax()"), IMAGES),
}


def assert_same_layer(code, inputs):
    """Two training passes with uneven parameters, then one in evaluation."""
    ours, theirs = layers = [evaluate(lib, f"nn.{code}") for lib in LIBRARIES]
    with torch.no_grad():
        theirs(torch.tensor(inputs[0]))  # gives a lazy layer its shape
        for parameter in theirs.parameters():
            parameter += torch.tensor(normal(*parameter.shape)) * 0.3
    copy_state(theirs, ours)
    for x, training in zip(inputs, (True, True, False), strict=True):
        outcomes = []
        for lib, layer in zip(LIBRARIES, layers, strict=True):
            layer.train(training).zero_grad()
            given = leaf(lib, x)
            passed = given.clone()
            output = layer(passed)
            backpropagate(lib, output)
            outcomes.append([output, passed, given.grad, gradients_of(layer), layer.state_dict()])
        assert_agree(*outcomes)
    assert type(ours).__name__ == type(theirs).__name__


@pytest.mark.parametrize(("code", "shape"), [(code, shape) for code in LAYERS for shape in LAYERS[code]], ids=str)
def test_layer(code, shape):
    assert_same_layer(code, [np.asarray(normal(*shape, seed=seed) * 3 + 1) for seed in range(3)])


@pytest.mark.parametrize("code", ["Embedding(5, 3)", "Embedding(5, 19, padding_idx=2)", "Embedding(5, 3, -1)"])
@pytest.mark.parametrize("shape", [(), (9,), (4, 6)], ids=str)
def test_embedding(code, shape):
    assert_same_layer(code, [labels(5, *shape)] * 3)


ARRAYS = {
    "x": normal(3, 4, 7, 6),
    "rows": normal(5, 4),
    "kernel": normal(6, 2, 3, 3),
    "matrix": normal(6, 4),
    "six": normal(6),
    "scale": normal(4),
    "shift": normal(4, seed=1),
    "index": labels(6, 2, 5),
}
FUNCTIONS = """
F.linear(rows, matrix)
F.linear(rows, weight=matrix, bias=six)
F.conv2d(x, kernel, groups=2)
F.conv1d(x[:, :, 0], kernel[:, :, 0], six, 2, 1, 2, 2)
F.conv_transpose2d(x, kernel[:4], scale, 2, 1, 1, 2, 2)
F.interpolate(x, (9, 4), mode="bilinear", align_corners=False)
F.conv2d(x, kernel, six, 2, 1, 2, 2)
F.conv2d(x, kernel, stride=[1, 2], padding=(1, 0), groups=2)
F.conv2d(x[0], kernel, bias=six, padding="same", groups=2)
F.conv2d(x.transpose(2, 3)[:, ::2], kernel.flip(-1))
F.max_pool2d(x, 2)
F.max_pool2d(x, 3, 2, 1, 1, True)
F.max_pool2d(x, kernel_size=x.shape[2:])
F.max_pool2d(x.round().detach() + 0 * x, 3, 1)
F.avg_pool2d(x, x.size(3))
F.avg_pool2d(x, 3, 2, 1, True, False)
F.adaptive_avg_pool2d(x, (1, 1))
F.adaptive_avg_pool2d(x[0], output_size=5)
F.batch_norm(x, None, None, scale, shift, training=True)
F.batch_norm(x, None, None, bias=shift, training=True)
F.batch_norm(rows, T.ones(4), T.full((4,), 2.0), scale, shift)
F.batch_norm(x, mean := T.zeros(4), var := T.ones(4), scale, None, True, 0.4, 0.1), mean, var
F.layer_norm(x, x.shape[1:])
F.layer_norm(rows, [4], scale, shift, 0.1)
F.layer_norm(rows, (4,), bias=shift)
F.group_norm(x, 2)
F.group_norm(x, 2, scale, shift, 0.1)
F.local_response_norm(x, 3, 0.5, 0.75, 2.0)
F.normalize(x), F.normalize(rows, p=1, dim=0)
F.embedding(index, matrix), F.embedding(index, matrix, padding_idx=-2)
F.one_hot(index), F.one_hot(index, num_classes=9)
F.dropout(x, 0.5, training=False), F.dropout2d(x, training=False)
F.relu(x), F.relu(x * 1, inplace=True), F.relu6(x * 5), F.hardtanh(x)
F.leaky_relu(x), F.leaky_relu(x, negative_slope=-0.5)
F.gelu(x), F.gelu(x, approximate="tanh"), F.silu(x), F.tanh(x), F.sigmoid(x)
F.gelu(x * 50), F.silu(x * 50), F.tanh(x * 50), F.sigmoid(x * 50)
F.softmax(x, 2), F.log_softmax(x * 100, dim=1)
F.softmax(rows.masked_fill(rows < -0.5, float("-inf")), dim=0)
F.pad(x, (1, 2)), F.pad(x, (1, 0, -1, 2), value=3.0)
F.pad(x, (1, 2, 3, 0), "reflect"), F.pad(x, (2, 2, 1, 1), mode="replicate"), F.pad(x, (1, 2, 0, 1), "circular")
"""


@pytest.mark.parametrize("code", FUNCTIONS.strip().splitlines())
def test_functional_form(code):
    assert_same_expression(code, ARRAYS)


@pytest.mark.parametrize("code", ["Dropout(0.3)", "Dropout(0.3, inplace=True)", "Dropout2d(0.3)"])
def test_dropout_keeps_the_same_share_and_scale(code):
    ours, theirs = (evaluate(lib, f"nn.{code}")(lib.ones(200, 100, 2, 2)) for lib in LIBRARIES)
    assert_agree(ours.max(), theirs.max())
    assert (ours == 0).float().mean().item() == pytest.approx(0.3, abs=0.015)
    assert tk.equal(ours.amin((2, 3)), ours.amax((2, 3))) == torch.equal(theirs.amin((2, 3)), theirs.amax((2, 3)))


def shared_callables():
    for path in "nn", "nn.functional", "nn.init", "nn.utils", "optim", "optim.lr_scheduler":
        ours, theirs = (evaluate(lib, f"T.{path}") for lib in LIBRARIES)
        for name in ours.__all__:
            pair = getattr(ours, name), getattr(theirs, name, None)
            in_python = inspect.isfunction(pair[1]) or (inspect.isclass(pair[1]) and name != "Parameter")
            if in_python and "args" not in inspect.signature(pair[1]).parameters:
                yield pytest.param(*pair, id=f"{path}.{name}")


# Muon also takes filters, and steps all else as AdamW does, which PyTorch's leaves to a second optimizer.
OWN_KEYWORDS = {"Muon": ["orthogonalize", "normalize_filters", "adamw_lr_ratio", "adamw_betas", "adamw_eps"]}


@pytest.mark.parametrize(("ours", "theirs"), list(shared_callables()))
def test_arguments_have_pytorchs_names_places_and_defaults(ours, theirs):
    own_keywords = OWN_KEYWORDS.get(ours.__name__, [])
    ours, theirs = (dict(inspect.signature(item).parameters) for item in (ours, theirs))
    for name in own_keywords:
        assert name not in theirs and ours.pop(name).kind is inspect.Parameter.KEYWORD_ONLY
    positional = [name for name, item in ours.items() if item.kind is item.POSITIONAL_OR_KEYWORD]
    assert positional == [name for name in theirs if not name.startswith("_")][: len(positional)]
    for name, item in ours.items():
        default = theirs[name].default
        # A recipe can only name a function, so its name is our default.
        assert (default.__name__ if inspect.isfunction(default) else default) in (item.default, item.empty), name
