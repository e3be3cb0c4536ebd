"""A conditional GAN: two optimizers, each with its own step, take turns on every batch."""

import numpy as np

import trainkit as tk
import trainkit.nn.functional as F
from trainkit import nn, optim

NOISE = 16


def draw(model, labels):
    """Returns a new picture of each of these classes."""
    noise = tk.randn(len(labels), NOISE)  # under a Trainer, this follows from the seed and the step
    return model["g"](tk.cat([noise, 3 * F.one_hot(labels, 10).float()], 1))


def judge(model, pictures, labels):
    """Returns a score that is high if a picture looks like a real one of its class."""
    return model["d"](pictures.flatten(1)).gather(1, labels[:, None])


def d_step(model, batch):
    real, labels = batch
    with tk.no_grad():
        fake = draw(model, labels)
    on_real, on_fake = judge(model, real, labels), judge(model, fake, labels)
    loss = (1 - on_real).relu().mean() + (1 + on_fake).relu().mean()
    return {"loss": loss, "fooled": on_fake > 0}  # the history gets the mean, as d_fooled


def g_step(model, batch):
    _, labels = batch
    return -judge(model, draw(model, labels), labels).mean()


def train(data, out=None, epochs=15, **options):
    tk.manual_seed(0)
    g = nn.Sequential(nn.Linear(NOISE + 10, 128), nn.ReLU(), nn.Linear(128, 784), nn.Sigmoid())
    d = nn.Sequential(nn.Linear(784, 128), nn.LeakyReLU(0.2), nn.Linear(128, 10))
    trainer = tk.Trainer(
        nn.ModuleDict({"g": g, "d": d}),
        optimizer={
            "d": optim.Adam(d.parameters(), lr=1e-3, betas=(0.5, 0.999)),
            "g": optim.Adam(g.parameters(), lr=2e-3, betas=(0.5, 0.999)),
        },
        step={"d": d_step, "g": g_step},
        schedule={"g": "CosineAnnealingLR"},
        out=out,
    )
    trainer.fit(data, epochs=epochs, batch_size=64, **options)
    return trainer


if __name__ == "__main__":
    x, y = tk.data.load("fashion-mnist-mini:train").arrays
    model = train((x, y)).model
    # How often is a drawn picture nearest to the average real picture of the class that was asked for?
    averages = np.stack([x[y == label].mean(0).reshape(-1) / 255 for label in range(10)])
    asked = np.arange(500) % 10
    drawn = draw(model, tk.tensor(asked)).detach().numpy()
    nearest = np.square(drawn[:, None] - averages).sum(2).argmin(1)
    print(f"accuracy {(nearest == asked).mean():.3f}")
