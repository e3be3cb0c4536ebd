"""Random small programs of views and changes in place, which must give PyTorch's values and gradients.

They start from weights and activations, which lie in other orders here than in PyTorch. A failure prints its program.
"""

import math
import random

import pytest
import torch

import trainkit as tk
from tests.peer.twins import assert_agree, backpropagate, normal

START = """
conv, linear = nn.Conv2d(2, 3, 2), nn.Linear(6, 4)
for layer in conv, linear:
    layer.load_state_dict({key: T.tensor(normal(*value.shape)) for key, value in layer.state_dict().items()})
x = T.tensor(normal(2, 2, 3, 4), requires_grad=True)
(conv(x).sum() + linear(T.tensor(normal(3, 6))).sum()).backward()
"""
SOURCES = [
    *(f"{layer}.{part}" for layer in ("conv", "linear") for part in ("weight", "weight.data", "weight.grad")),
    "linear.state_dict()['weight']",
    "conv(x)",
    "conv(x)",
    "conv(x).detach()",
    "F.avg_pool2d(x, 2, 1)",
    "F.avg_pool2d(x.permute(0, 3, 1, 2), 2, 1)",
    "T.cat([x, x], 1)",
    "x * 2",
    "T.from_numpy(normal(3, 4).T)",
]
DERIVED = """
{a}.view(-1)
{a}.view({sizes})
{a}.reshape({sizes})
{a}.flatten()
{a}.flatten({dim})
{a}.contiguous()[...]
{a}.detach()
{a}.data
{a}.transpose({dim}, -1)
{a}.permute({order})
{a}.movedim({dim}, 0)
{a}.unsqueeze({dim})
{a}.squeeze()
{a}.expand(1, *{a}.shape)
{a}[-1]
{a}[T.tensor(0)]
{a}[..., T.tensor(-1)]
{a}[None, ..., ::2]
{a}[:, 1:]
{a}.narrow({dim}, 0, 1)
{a}.chunk(2, {dim})[-1]
{a}.unbind({dim})[0]
{a}[[0]]
{a}.clone()
{a}.flip({dim})
{a} * 2
1 + {a}.sigmoid()
T.ones_like({a})
""".strip().splitlines()
CHANGES = """
{a}.mul_(1.5)
{a}.add_({b}.mean())
{a}.mul_({b}.mean())
{a}.relu_()
{a}.clamp_(max=0.25)
{a}.copy_(T.tensor(normal(*{a}.shape, seed=3)))
{a}.masked_fill_({a} > 0.5, -1)
{a}[0] = {b}.mean()
{a}[..., -1] += 2
{a}[{a} < -0.5] = 3
{a}[T.tensor(0)][...] = 4
nn.init.constant_({a}[:1], 0.75)
with T.no_grad(): {a}.sub_(1)
{a}.data.numpy()[..., 0] += 1
""".strip().splitlines()
# These go to tensors that are no views: after a change, PyTorch's views of a view pass their gradients around it.
WATCHES = ["{a}.retain_grad()", "{a}.register_hook(lambda grad: grad * 2)"]


def started(lib):
    names = {"T": lib, "nn": lib.nn, "F": lib.nn.functional, "normal": normal}
    exec(START, names)
    return names


def next_line(chance, tensors):
    """Return a random statement about the named tensors. It may be one that PyTorch refuses."""
    target = f"t{len(tensors)}"
    if len(tensors) < 2:
        return f"{target} = {chance.choice(SOURCES)}"
    a = chance.choice([*tensors, *list(tensors)[-1:] * 3])  # the latest is likelier, which makes chains
    rank, count = tensors[a].ndim, tensors[a].numel()
    rows = math.gcd(count, chance.choice([2, 3, 4, 6]))
    changes = CHANGES if tensors[a]._is_view() else CHANGES + WATCHES * 3
    line = chance.choice(changes) if chance.random() < 0.4 else f"{target} = {chance.choice(DERIVED)}"
    order, dim = chance.sample(range(rank), rank), chance.randrange(rank or 1)
    return line.format(a=a, b=chance.choice(list(tensors)), dim=dim, order=order, sizes=(rows, count // rows))


def tensors_in(names):
    return {name: value for name, value in names.items() if name[0] == "t"}


def program_for(seed):
    """Return statements that PyTorch accepts, and the names that they leave behind there."""
    chance, lines, names = random.Random(seed), [], started(torch)
    while len(lines) < 14:
        lines.append(next_line(chance, tensors_in(names)))
        try:
            run(lines[-1:], names)
        except (RuntimeError, IndexError):
            lines.pop()
            names = run(lines, started(torch))
    return lines, names


def run(lines, names):
    for line in lines:
        exec(line, names)
        for tensor in filter(torch.is_tensor, names.values()):
            tensor.sum()  # PyTorch refuses some changes only when a view is next used
    return names


def gradients(lib, names):
    tensors = tensors_in(names)
    backpropagate(lib, list(tensors.values()))
    leaves = {"x": names["x"], "conv": names["conv"].weight, "linear": names["linear"].weight}
    return {name: tensor.grad for name, tensor in (leaves | tensors).items()}


@pytest.mark.filterwarnings("ignore:The .grad attribute of a Tensor that is not a leaf")
@pytest.mark.parametrize("seed", range(400))
def test_a_random_program(seed):
    lines, theirs = program_for(seed)
    print(*lines, sep="\n")
    ours = run(lines, started(tk))
    assert_agree(*({name: x.detach() for name, x in tensors_in(names).items()} for names in (ours, theirs)))
    try:
        expected = gradients(torch, theirs)
    except RuntimeError as error:
        assert "modified by an inplace operation" in str(error)
        return
    try:
        assert_agree(gradients(tk, ours), expected)
    except RuntimeError as error:  # PyTorch does not notice a write through `.data`, and gives a wrong gradient
        assert "changed in place" in str(error) and any(".data" in line for line in lines)
