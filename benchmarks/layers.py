"""A seeded sweep of layers that nobody tuned for: forward and backward beside PyTorch's, the worst last."""

import argparse
import functools
import random
import statistics
from collections.abc import Callable, Iterator
from typing import Any

from harness import Race, contenders, describe_machine
from workloads import SIDES, Workload, build


def draw(numbers: random.Random) -> Iterator[Workload]:
    """One of each kind."""

    def images(channels: int) -> tuple[int, ...]:
        height, width = (numbers.randint(10, 48 if channels < 70 else 22) for _ in range(2))
        return numbers.choice([7, 16, 25, 33]), channels, height, width

    def convolution(inputs: int, outputs: int, kernel: int, stride: int = 1, dilation: int = 1, groups: int = 1) -> Any:
        layer = "Conv2d", inputs, outputs, kernel, stride, kernel // 2 * dilation, dilation, groups
        return Workload(images(inputs), [layer])

    def width() -> int:
        return numbers.choice([numbers.randint(3, 24), numbers.randint(25, 160), 32 * numbers.randint(1, 6)])

    for kernel, stride in (3, 1), (5, 1), (7, 1), (1, 1), (3, 2), (1, 2):
        yield convolution(width(), width(), kernel, stride)
    yield convolution(width(), width(), 3, dilation=2)
    yield convolution(numbers.choice([1, 3]), width(), numbers.choice([3, 5, 7]), numbers.choice([1, 2]))
    groups = numbers.choice([2, 4, 8])
    yield convolution(groups * numbers.randint(2, 24), groups * numbers.randint(2, 24), 3, groups=groups)
    for channels in width(), width():
        yield convolution(channels, channels, numbers.choice([3, 5, 7]), numbers.choice([1, 2]), groups=channels)
    features = numbers.randint(20, 1500)
    yield Workload((numbers.randint(5, 300), features), [("Linear", features, numbers.randint(5, 1500))])
    yield Workload((numbers.randint(100, 2000), features), [("LayerNorm", features)])
    channels = width()
    for layer in ("BatchNorm2d", channels), ("GroupNorm", 1, channels), ("LocalResponseNorm", 5), ("GELU",), ("SiLU",):
        yield Workload(images(channels), [layer])
    for layer in ("MaxPool2d", numbers.choice([2, 3]), 2), ("AvgPool2d", 2), ("AdaptiveAvgPool2d", 1):
        yield Workload(images(width()), [layer])


def forward_and_backward(side: str, workload: Workload) -> Callable[[], None]:
    """Inputs lie in memory as the layer before would have left them. Only a first layer skips its input's gradient."""
    _, model, x = build(side, workload)
    if side == "trainkit" and x.ndim == 4:
        x = x.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)
    x.requires_grad_(x.shape[1] > 3 or not list(model.parameters()))
    grad = model(x).detach().clone()

    def run() -> None:
        model.zero_grad()
        x.grad = None
        model(x).backward(grad)

    return run


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sets", type=int, default=3, help="how many of each kind")
    parser.add_argument("--only", default="", help="a layer's name")
    options = parser.parse_args()
    print(describe_machine())
    numbers, results = random.Random(options.seed), []
    with contenders(*SIDES) as field:
        for workload in [item for _ in range(options.sets) for item in draw(numbers)]:
            (name, *arguments), *_ = workload.layers
            if name.startswith(options.only):
                for side in SIDES:
                    field[side].prepare(functools.partial(forward_and_backward, side, workload))
                race = Race(field, 3, 0.03)
                text = f"{race.against_peer()}  {name}{tuple(arguments)} on {workload.shape}"
                results.append((race.ratio(race.best_peer(), "trainkit"), text))
    print(*(text for _, text in sorted(results, reverse=True)), sep="\n")
    ratios = [ratio for ratio, _ in results]
    slower = sum(ratio < 1 for ratio in ratios)
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}x; slower on {slower} of {len(ratios)}")
