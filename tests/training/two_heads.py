"""Two inputs and three outputs, on weighted samples with flipped masks. As a script, it trains in the folder given."""

import sys

import numpy as np

import trainkit as tk
from tests.support import pictures
from trainkit import nn, optim

PIXELS, KINDS = pictures(70)
META = ((np.arange(140) * 37 % 101).reshape(70, 2) / 50 - 1).astype(np.float32)
INPUTS = {"image": PIXELS, "meta": META}
TARGETS = {"kind": KINDS, "size": META[:, 0] * 2 - META[:, 1], "mask": PIXELS[:, 0] > 100}
WEIGHTS = 0.5 + np.arange(70) % 4


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.mask = nn.Conv2d(1, 4, 3, padding=1), nn.Conv2d(4, 2, 1)
        self.kind, self.size = nn.Linear(4, 3), nn.Linear(2, 1)

    def forward(self, image, meta):
        features = self.conv(image).relu()
        return {"kind": self.kind(features.mean((2, 3))), "size": self.size(meta), "mask": self.mask(features)}


def make_trainer(optimizer=lambda parameters: optim.Adam(parameters, 0.05), **options):
    tk.manual_seed(0)
    model = Net()
    losses = {"kind": nn.CrossEntropyLoss([1, 2, 0.5]), "size": nn.MSELoss(), "mask": nn.CrossEntropyLoss()}
    usual = {
        "loss_weights": {"size": 0.1},
        "metrics": {"kind": ["accuracy"], "size": ["mae"]},
        "transforms": [tk.data.Normalize(0.4, 0.25)],
        "augment": [tk.data.RandomHorizontalFlip()],
        "verbose": False,
    }
    return tk.Trainer(model, losses, optimizer(model.parameters()), **usual | options)


def run(out, **options):
    precision = {"policy": "mixed_float16", "loss_scale": {"initial_scale": 1e6, "growth_interval": 4}}
    trainer = make_trainer(out=out, precision=precision)
    trainer.fit((INPUTS, TARGETS, WEIGHTS), val=0.2, epochs=3, batch_size=16, micro_batch_size=5, **options)
    return trainer


if __name__ == "__main__":
    from tests.training import two_heads  # the checkpoint records the name of the model's module

    two_heads.run(sys.argv[1])
