"""Models and jobs that trainkit and PyTorch both build from the same description."""

import contextlib
import functools
import importlib
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sequence_models import classifier, gpt

SIDES = "trainkit", "torch", "torch channels_last"
Layers = list[tuple[Any, ...]]
"""Each is a class's name, then its arguments."""


class Workload(NamedTuple):
    shape: tuple[int, ...]
    layers: Layers | Callable[[Any], Any]
    takes_tokens: bool = False


def _convolutions(*specifications: tuple[int, ...] | None, pool: tuple[int, int], normalized: bool = False) -> Layers:
    """Each is (inputs, outputs, kernel, stride, padding), or None for pooling."""
    layers: Layers = []
    for item in specifications:
        if item is None:
            layers.append(("MaxPool2d", *pool))
        else:
            layers += [
                ("Conv2d", *item, 1, 1, not normalized),
                *[("BatchNorm2d", item[1])] * normalized,
                ("ReLU", True),
            ]
    return layers


def _dense(*widths: int, dropout: bool = False) -> Layers:
    layers: Layers = [("Flatten",)]
    for inputs, outputs in itertools.pairwise(widths[:-1]):
        layers += [*[("Dropout",)] * dropout, ("Linear", inputs, outputs), ("ReLU", True)]
    return [*layers, ("Linear", *widths[-2:])]


def _resnet18(lib: Any) -> Any:
    """torchvision's layers, in the same order."""
    nn = lib.nn

    def normalized(inputs: int, outputs: int, size: int, stride: int) -> list[Any]:
        return [nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)]

    class Block(nn.Module):
        def __init__(self, inputs: int, outputs: int) -> None:
            super().__init__()
            stride = outputs // inputs
            first, second = normalized(inputs, outputs, 3, stride), normalized(outputs, outputs, 3, 1)
            self.branch, self.relu = nn.Sequential(*first, nn.ReLU(True), *second), nn.ReLU(True)
            self.shortcut = nn.Sequential(*normalized(inputs, outputs, 1, stride)) if stride > 1 else nn.Identity()

        def forward(self, x: Any) -> Any:
            y = self.branch(x)
            if lib.__name__ == "torch":  # in place, as torchvision does it
                return self.relu(y.add_(self.shortcut(x)))
            return self.relu(y + self.shortcut(x))

    stem = *normalized(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)
    blocks = itertools.starmap(Block, itertools.pairwise((64, 64, 64, 128, 128, 256, 256, 512, 512)))
    return nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000))


def _mobilenet(lib: Any) -> Any:
    """A short MobileNetV2, whose blocks widen, filter each channel by itself, and narrow again."""
    nn = lib.nn

    def normalized(inputs: int, outputs: int, size: int = 1, stride: int = 1, groups: int = 1) -> list[Any]:
        return [nn.Conv2d(inputs, outputs, size, stride, size // 2, 1, groups, False), nn.BatchNorm2d(outputs)]

    class Block(nn.Module):
        def __init__(self, inputs: int, outputs: int) -> None:
            super().__init__()
            wide, self.keeps_shape = 6 * inputs, inputs == outputs
            filtering = normalized(wide, wide, 3, 1 if self.keeps_shape or outputs == 96 else 2, wide)
            widening, narrowing = normalized(inputs, wide), normalized(wide, outputs)
            self.branch = nn.Sequential(*widening, nn.ReLU6(True), *filtering, nn.ReLU6(True), *narrowing)

        def forward(self, x: Any) -> Any:
            return x + self.branch(x) if self.keeps_shape else self.branch(x)

    blocks = itertools.starmap(Block, itertools.pairwise((16, 24, 24, 32, 32, 64, 64, 96, 160)))
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(160, 10)
    return nn.Sequential(*normalized(3, 16, 3, 2), nn.ReLU6(True), *blocks, *head)


_ALEXNET = (
    (3, 64, 11, 4, 2),
    None,
    (64, 192, 5, 1, 2),
    None,
    (192, 384, 3, 1, 1),
    (384, 256, 3, 1, 1),
    (256, 256, 3, 1, 1),
)
_SMALL = (1, 32, 5, 1, 2), None, (32, 96, 5, 1, 2), None, (96, 128, 3, 1, 1), (128, 128, 3, 1, 1), (128, 64, 3, 1, 1)
_VGG = [item for a, b in ((3, 64), (64, 128), (128, 256)) for item in ((a, b, 3, 1, 1), (b, b, 3, 1, 1), None)]

MODELS = {
    "mlp": Workload((64, 1, 28, 28), _dense(784, 256, 128, 10)),
    "lenet": Workload(
        (128, 1, 28, 28),
        _convolutions((1, 6, 5, 1, 0), None, (6, 16, 5, 1, 0), None, pool=(2, 2)) + _dense(256, 120, 84, 10),
    ),
    "alexnet28": Workload(
        (128, 1, 28, 28),
        [*_convolutions(*_SMALL, pool=(3, 2)), ("MaxPool2d", 2), *_dense(576, 256, 256, 10, dropout=True)],
    ),
    "vgg": Workload((64, 3, 32, 32), _convolutions(*_VGG, pool=(2, 2), normalized=True) + _dense(4096, 10)),
    "alexnet": Workload(
        (64, 3, 224, 224), _convolutions(*_ALEXNET, None, pool=(3, 2)) + _dense(9216, 4096, 4096, 1000, dropout=True)
    ),
    "resnet18": Workload((32, 3, 224, 224), _resnet18),
    "mobilenet": Workload((16, 3, 160, 160), _mobilenet),
}


def _blocks(*specifications: tuple[int, ...], norm: Callable[[int], tuple[Any, ...]], activation: str) -> Layers:
    """Each is (inputs, outputs, kernel, stride, groups). A head for ten classes follows."""
    layers: Layers = []
    for inputs, outputs, kernel, stride, groups in specifications:
        convolution = "Conv2d", inputs, outputs, kernel, stride, kernel // 2, 1, groups, False
        layers += convolution, norm(outputs), (activation,)
    return [*layers, ("AdaptiveAvgPool2d", 1), *_dense(specifications[-1][1], 10)]


def _batch_norm(channels: int) -> tuple[Any, ...]:
    return "BatchNorm2d", channels


def _normalized_dense(*widths: int, norm: str, activation: str) -> Layers:
    blocks = ([("Linear", a, b), (norm, b), (activation,), ("Dropout", 0.1)] for a, b in itertools.pairwise(widths))
    return [*itertools.chain(*blocks), ("Linear", widths[-1], 10)]


_SEPARABLE = [
    item
    for a, b, stride in ((24, 48, 1), (48, 96, 2), (96, 96, 1), (96, 200, 2))
    for item in ((a, a, 3, stride, a), (a, b, 1, 1, 1))
]
_GROUPED = (3, 32, 3, 1, 1), (32, 64, 1, 1, 1), (64, 64, 3, 2, 16), (64, 128, 1, 1, 1), (128, 128, 3, 1, 16)
_PLAIN = (3, 24, 3, 1, 1), (24, 40, 3, 2, 1), (40, 40, 3, 1, 1), (40, 72, 3, 2, 1)

UNTUNED = {
    "separable": Workload(
        (24, 3, 64, 48), _blocks((3, 24, 3, 2, 1), *_SEPARABLE, norm=_batch_norm, activation="ReLU6")
    ),
    "grouped": Workload((30, 3, 32, 32), _blocks(*_GROUPED, norm=_batch_norm, activation="ReLU")),
    "groupnorm": Workload((17, 3, 36, 28), _blocks(*_PLAIN, norm=lambda c: ("GroupNorm", 8, c), activation="SiLU")),
    "narrow": Workload(
        (37, 1, 45, 31),
        [
            *[("Conv2d", 1, 7, 7, 2, 3), ("GELU",), ("LocalResponseNorm", 3), ("Conv2d", 7, 13, 3, 1, 1), ("Tanh",)],
            *[("AvgPool2d", 2), ("Conv2d", 13, 21, 3), ("ReLU",), ("MaxPool2d", 3, 2), *_dense(168, 50, 10)],
        ],
    ),
    "layernorm": Workload((200, 300), _normalized_dense(300, 520, 520, 130, norm="LayerNorm", activation="GELU")),
    "tabular": Workload((96, 23), _normalized_dense(23, 100, 60, norm="BatchNorm1d", activation="ReLU")),
}


def _of_tokens(shape: tuple[int, int], model: Callable[..., Any], **settings: Any) -> Workload:
    return Workload(shape, functools.partial(model, **settings), takes_tokens=True)


SEQUENCES = {
    "gpt": _of_tokens((12, 64), gpt, width=128, heads=4, depth=4),
    "long_gpt": _of_tokens((4, 512), gpt, width=192, heads=6, depth=2),
    "encoder": _of_tokens(
        (16, 128), classifier, layer="TransformerEncoderLayer", sizes=(256, 8, 512), features=256, copies=2
    ),
    "lstm": _of_tokens((32, 80), classifier, layer="LSTM", sizes=(128, 128, 2), features=128),
    "gru": _of_tokens((32, 80), classifier, layer="GRU", sizes=(128, 128), features=256, bidirectional=True),
    "narrow_gpt": _of_tokens((20, 37), gpt, width=72, heads=3, depth=3),
    "wide_gpt": _of_tokens((3, 200), gpt, width=384, heads=4, depth=2),
    "wide_lstm": _of_tokens((20, 35), classifier, layer="LSTM", sizes=(200, 500), features=500),
    "small_lstm": _of_tokens((6, 150), classifier, layer="LSTM", sizes=(24, 50), features=100, bidirectional=True),
}
MODELS |= UNTUNED | SEQUENCES


def build(side: str, workload: Workload) -> tuple[Any, Any, Any]:
    """The library, the model and a batch. Every side gets the same numbers."""
    lib, numbers = importlib.import_module(side.split()[0]), np.random.default_rng(0)
    if callable(workload.layers):
        model = workload.layers(lib)
    else:
        model = lib.nn.Sequential(*(getattr(lib.nn, name)(*arguments) for name, *arguments in workload.layers))
    with lib.no_grad():
        for name, parameter in model.named_parameters():
            if parameter.ndim > 1:
                parameter.copy_(lib.from_numpy(numbers.standard_normal(parameter.shape, np.float32)))
                parameter.mul_(parameter[0].numel() ** -0.5)
            elif "bias" in name:
                parameter.zero_()
    if workload.takes_tokens:
        x = lib.from_numpy(numbers.integers(0, next(model.parameters()).shape[0], workload.shape))
    else:
        x = lib.from_numpy(numbers.standard_normal(workload.shape, np.float32))
    if side.endswith("channels_last") and x.ndim == 4:
        model, x = model.to(memory_format=lib.channels_last), x.contiguous(memory_format=lib.channels_last)
    return lib, model, x


def computing_in(lib: Any, dtype: str | None) -> Any:
    return lib.autocast("cpu", dtype=getattr(lib, dtype)) if dtype else contextlib.nullcontext()


def optimizer_for(lib: Any, model: Any) -> Any:
    fused = {"fused": True} if lib.__name__ == "torch" else {}
    return lib.optim.SGD(model.parameters(), lr=0.003, momentum=0.9, weight_decay=5e-4, **fused)


def training_step(
    side: str, workload: Workload, dtype: str | None = None, threads: int | None = None, compiled: bool = False
) -> Callable[[], float]:
    """It returns the loss. The first step leaves dropout out, so that the sides' losses can be compared."""
    lib, model, x = build(side, workload)
    if threads:
        lib.set_num_threads(threads)
    scores_each_token = workload.takes_tokens and isinstance(model, lib.nn.Sequential)
    labels, optimizer = lib.arange(x.numel() if scores_each_token else len(x)) % 4, optimizer_for(lib, model)
    dropping = lib.nn.Dropout | lib.nn.MultiheadAttention
    resting = [module.eval() for module in model.modules() if isinstance(module, dropping) and not compiled]
    forward = lib.compile(model) if compiled else model

    def step() -> float:
        optimizer.zero_grad()
        with computing_in(lib, dtype):
            loss = lib.nn.functional.cross_entropy(forward(x), labels)
        loss.backward()
        optimizer.step()
        while resting:
            resting.pop().train()
        return loss.item()

    return step


def inference(side: str, workload: Workload) -> Callable[[], float]:
    lib, model, x = build(side, workload)
    model.eval()

    def predict() -> float:
        with lib.inference_mode():
            return model(x)[0, 0].item()

    return predict
