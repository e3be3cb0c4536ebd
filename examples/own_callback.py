"""A callback of one's own: it adds a score to each epoch's row, and its state survives a resume."""

import tempfile

import trainkit as tk
from trainkit import nn, optim


class WorstBatch:
    """Reports the highest loss of any batch in the epoch."""

    def __init__(self):
        self.worst = 0.0

    def on_step_end(self, trainer, logs):
        self.worst = max(self.worst, logs["loss"])

    def on_epoch_end(self, trainer, logs):
        logs["worst_batch"], self.worst = self.worst, 0.0

    def state_dict(self):
        return {"worst": self.worst}

    def load_state_dict(self, state):
        self.worst = state["worst"]


def train(out, **options):
    tk.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(784, 64), nn.ReLU(), nn.Linear(64, 10))
    optimizer = optim.AdamW(model.parameters(), lr=3e-3)
    callbacks = [WorstBatch(), tk.callbacks.EMA(0.99)]
    trainer = tk.Trainer(model, nn.CrossEntropyLoss(), optimizer, metrics=["accuracy"], callbacks=callbacks, out=out)
    return trainer.fit("fashion-mnist-mini:train", val="fashion-mnist-mini:test", epochs=3, batch_size=64, **options)


with tempfile.TemporaryDirectory() as folder:
    train(folder, stop_after=40)
    history = train(folder, resume=True)
print("worst batches", history["worst_batch"])
print(f"accuracy {history['val_accuracy'][-1]:.3f}")
