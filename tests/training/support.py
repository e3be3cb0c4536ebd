"""A small run from Python, and what two runs must agree on."""

from pathlib import Path

import trainkit as tk
from tests.support import pictures
from trainkit import nn, optim
from trainkit.core.fingerprints import fingerprint

TRAIN, VAL = pictures(70), pictures(21, 1)


def small_model():
    tk.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(1, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Dropout(0.2), nn.LazyLinear(3)
    )


def sgd(parameters):
    return optim.SGD(parameters, lr=0.02, momentum=0.9)


def make_trainer(out=None, model=None, optimizer=sgd, schedule=None, loss=None, **options):
    """`optimizer` takes the parameters and `schedule` the optimizer."""
    model = small_model() if model is None else model
    optimizer = optimizer(model.parameters())
    options = {"metrics": ["accuracy"], "augment": [tk.data.RandomHorizontalFlip()], "verbose": False} | options
    loss = nn.CrossEntropyLoss() if loss is None else loss
    return tk.Trainer(model, loss, optimizer, out=out, schedule=schedule and schedule(optimizer), **options)


def fit(trainer, **options):
    """Five steps an epoch."""
    trainer.fit(**{"train": TRAIN, "val": VAL, "epochs": 3, "batch_size": 16} | options)
    return trainer


def weights(model):
    return fingerprint({name: tensor.numpy() for name, tensor in model.state_dict().items()})


def kept(run):
    names = "checkpoints/last.safetensors", "checkpoints/best.safetensors", "metrics.csv"
    return [(Path(run) / name).read_bytes() for name in names]


def checkpoint_names(run):
    return sorted(path.name.removesuffix(".safetensors") for path in (Path(run) / "checkpoints").iterdir())


class At:
    """Calls `action(trainer)` after one step."""

    def __init__(self, step, action):
        self.step, self.action = step, action

    def on_step_end(self, trainer):
        if trainer.step == self.step:
            self.action(trainer)
