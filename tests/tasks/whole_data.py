"""A run whose scores need all the data and steer its rate. As a script, it trains in the folder that it is given."""

import sys

import numpy as np

import trainkit as tk
from trainkit import nn, optim

_rng = np.random.default_rng(0)
X = _rng.normal(size=(90, 5)).astype(np.float32)
Y = (X[:, :3] + _rng.normal(size=(90, 3))).argmax(1)
BUILT_IN = ["auc", "average_precision", "precision", "recall", "iou", "dice", "perplexity"]


class Drift:
    """Depends on every sample and on their order, and cannot be copied or stored."""

    name, higher_is_better = "drift", True

    def __init__(self):
        self.uncopyable = (number for number in range(3))

    def reset(self):
        self.value = 0.0

    def update(self, output, target):
        for row, label in zip(output.tolist(), target.tolist(), strict=True):
            self.value = 0.99 * self.value + row[label]

    def compute(self):
        return self.value


def run(out, callbacks=(), **options):
    tk.manual_seed(0)
    model = nn.Sequential(nn.Linear(5, 8), nn.ReLU(), nn.Dropout(0.2), nn.Linear(8, 3))
    optimizer = optim.SGD(model.parameters(), lr=0.3)
    schedule = tk.Schedule(optim.ReduceLROnPlateau(optimizer, "max", patience=0, threshold=0.2), monitor="auc")
    settings = {"schedule": schedule, "callbacks": callbacks, "checkpoint": {"monitor": "val_drift"}, "verbose": False}
    trainer = tk.Trainer(model, nn.CrossEntropyLoss(), optimizer, metrics=[*BUILT_IN, Drift()], out=out, **settings)
    trainer.fit((X[:70], Y[:70]), (X[70:], Y[70:]), epochs=4, batch_size=16, micro_batch_size=5, **options)
    return trainer


if __name__ == "__main__":
    run(sys.argv[1], resume=True, stop_after=int(sys.argv[2]))
