"""A model that takes a picture's upper half and a few measurements, and gives its class and its lower half's ink."""

import numpy as np

import trainkit as tk
from trainkit import nn


class TwoWay(nn.Module):
    def __init__(self):
        super().__init__()
        self.look = nn.Sequential(nn.Conv2d(1, 16, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten())
        self.join = nn.Sequential(nn.Linear(16 * 6 * 13 + 4, 64), nn.ReLU())
        self.kind, self.ink = nn.Linear(64, 10), nn.Linear(64, 1)

    def forward(self, image, widths):
        features = self.join(tk.cat([self.look(image), widths], 1))
        return {"kind": self.kind(features), "ink": self.ink(features)}


def inputs_and_targets(pixels, labels):
    """The dicts' keys are the arguments of `forward`, and the keys of its result."""
    widths = np.count_nonzero(pixels[:, 0, 15::3][:, :4], axis=2) / 28  # of four rows in the lower half
    ink = pixels[:, 0, 14:].sum((1, 2)) / (14 * 28 * 255)
    return {"image": pixels[:, :, :14], "widths": widths}, {"kind": labels, "ink": ink}


def train(data, out=None, epochs=6, **options):
    tk.manual_seed(0)
    trainer = tk.Trainer(
        TwoWay(),
        {"kind": "CrossEntropyLoss", "ink": "MSELoss"},
        {"type": "Adam", "lr": 3e-3},
        loss_weights={"ink": 5},
        metrics={"kind": ["accuracy"], "ink": ["mae"]},
        out=out,
    )
    trainer.fit(*inputs_and_targets(*data), val=0.1, epochs=epochs, batch_size=64, **options)
    return trainer


if __name__ == "__main__":
    trainer = train(tk.data.load("fashion-mnist-mini:train").arrays)
    scores = trainer.evaluate(*inputs_and_targets(*tk.data.load("fashion-mnist-mini:test").arrays))
    print(f"error of the ink {scores['ink_mae']:.3f}")
    print(f"accuracy {scores['kind_accuracy']:.3f}")
