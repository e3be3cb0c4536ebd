"""`utils.checkpoint` frees activations, and gives the bits of a plain call."""

import weakref

import pytest

import trainkit as tk
from trainkit import nn
from trainkit.utils.checkpoint import checkpoint, checkpoint_sequential


def call(function, *args, **kwargs):
    return function(*args, **kwargs)


class Model(nn.Module):
    def __init__(self, wrapper):
        super().__init__()
        self.wrapper, self.norm = wrapper, nn.BatchNorm1d(8)
        self.layers = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Dropout(), nn.Linear(8, 8))

    def block(self, x, *, gain):
        y = self.wrapper(self.layers, x)
        y += x
        first, second = self.norm(y).chunk(2, 1)
        return {"out": tk.cat([first * second, second.tanh()], 1) * gain}

    def forward(self, x):
        return self.wrapper(self.block, self.layers(x), gain=x.mean())["out"] + nn.functional.dropout(x)


@pytest.mark.parametrize("mixed", [False, True])
def test_the_gradients_and_later_draws_keep_their_bits(mixed):
    def outcome(wrapper):
        tk.manual_seed(0)
        model, x = Model(wrapper), tk.randn(6, 8, requires_grad=True)
        with tk.autocast(enabled=mixed):
            loss = model(x).square().mean()
        loss.backward(retain_graph=True)
        loss.backward()
        values = [item.tolist() for item in (loss, x.grad, tk.rand(1), *(p.grad for p in model.parameters()))]
        return values, model.norm.num_batches_tracked.item()

    (plain, once), (checkpointed, twice) = outcome(call), outcome(checkpoint)
    assert checkpointed == plain and (once, twice) == (1, 2)


def test_a_trainer_gives_the_same_weights():
    def weights(wrapper):
        tk.manual_seed(0)
        model, x = Model(wrapper), tk.randn(16, 8).numpy()
        tk.Trainer(model, "MSELoss", "adam", verbose=False).fit((x, x), epochs=2, batch_size=8, micro_batch_size=4)
        return [parameter.tolist() for parameter in model.parameters()]

    assert weights(checkpoint) == weights(call)


@pytest.mark.parametrize(("segments", "kept"), [(1, [True] * 4), (2, [False, False, True, True]), (9, [False] * 4)])
def test_activations_are_freed_until_backward(segments, kept):
    arrays = []

    def layer(x):
        arrays.append(weakref.ref((inner := x.exp())._array))
        return inner - 1

    y = checkpoint_sequential([layer] * 4, segments, x := tk.zeros(2, requires_grad=True))
    assert [array() is not None for array in arrays] == kept
    y.sum().backward()
    assert x.grad.tolist() == [1, 1] and not any(array() is not None for array in arrays)


def test_a_function_that_cannot_be_repeated_is_refused():
    x, functions = tk.ones(2, requires_grad=True), [tk.exp, tk.log]
    with pytest.raises(RuntimeError, match="other ops the second time"):
        checkpoint(lambda x: functions.pop()(x), x).sum().backward()
    with pytest.raises(RuntimeError, match="changed in place"):
        checkpoint(lambda x: x.mul_(2).exp(), x * 1).sum().backward()
    y = checkpoint(layer := nn.Linear(2, 2), x)
    layer.weight.data.add_(1)
    with pytest.raises(RuntimeError, match="changed in place"):
        y.sum().backward()
