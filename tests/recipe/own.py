"""A user's own components, which the tests' recipes name."""

import trainkit as tk
import trainkit.nn.functional as F
from trainkit import nn


class Net(nn.Module):
    def __init__(self, in_features, num_classes, hidden=4):
        super().__init__()
        self.body, self.fc = nn.Linear(in_features, hidden), nn.Linear(hidden, num_classes)

    def forward(self, x):
        return self.fc(self.body(x.flatten(1)).relu())


class Unflattened(Net):
    def forward(self, x):
        return self.body(x)


class TwoHeads(Net):
    def forward(self, x):
        return super().forward(x), x


class Scale(nn.Module):
    def __init__(self, num_features, by=2.0):
        super().__init__()
        self.weight = nn.Parameter(tk.ones(num_features) * by)

    def forward(self, x):
        return x * self.weight


def make_net():
    return nn.Sequential(nn.Flatten(), nn.LazyLinear(3))


built = nn.ReLU()


def scaled_loss(output, target, by=1.0):
    return F.cross_entropy(output, target) * by


def noise(x, size=0.1):
    return x + size * tk.randn(*x.shape)


def constant(output, target, value=0.25):
    return value


def step(model, batch):
    return F.mse_loss(model(batch[0]), F.one_hot(batch[1], 3).float())


def broken(first, second=None):
    return first.nothing


class Note:
    def __init__(self, share=1):
        self.value = 1 / share

    def on_epoch_end(self, trainer, logs):
        logs["note"] = self.value


class SignDescent(tk.optim.Optimizer):
    def __init__(self, params, lr=0.01):
        super().__init__(params, {"lr": lr})

    @tk.no_grad()
    def step(self):
        for group in self.param_groups:
            for parameter in group["params"]:
                parameter -= group["lr"] * (2 * (parameter.grad > 0).float() - 1)


class Harmonic(tk.optim.lr_scheduler.LRScheduler):
    def get_lr(self):
        return [rate / (1 + self.last_epoch) for rate in self.base_lrs]
