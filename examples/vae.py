"""A variational autoencoder (Kingma and Welling, 2014), whose step logs the two terms of its loss."""

import numpy as np

import trainkit as tk
import trainkit.nn.functional as F
from trainkit import nn

CODE = 16


class VAE(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Flatten(), nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 2 * CODE))
        self.decoder = nn.Sequential(nn.Linear(CODE, 256), nn.ReLU(), nn.Linear(256, 784))

    def forward(self, x):
        """Returns the mean and the log of the variance of each picture's code."""
        return self.encoder(x).chunk(2, 1)


def step(model, x):
    mean, log_variance = model(x)
    code = mean + (log_variance / 2).exp() * tk.randn_like(mean)
    reconstruction = F.binary_cross_entropy_with_logits(model.decoder(code), x.flatten(1)) * 784
    kl = (mean.square() + log_variance.exp() - log_variance - 1).sum(1).mean() / 2
    return {"loss": reconstruction + kl, "reconstruction": reconstruction, "kl": kl}


def train(data, out=None, epochs=15, **options):
    tk.manual_seed(0)
    trainer = tk.Trainer(VAE(), optimizer={"type": "Adam", "lr": 2e-3}, step=step, out=out)
    trainer.fit(data[0], val=0.1, epochs=epochs, batch_size=64, **options)  # it never sees the labels
    return trainer


if __name__ == "__main__":
    known, new = (tk.data.load(f"fashion-mnist-mini:{part}").arrays for part in ("train", "test"))
    trainer = train(known)
    print("kl by epoch", np.round(trainer.history["val_kl"], 1))
    # Pictures with close codes should be of one class, so give each new one the label of its nearest neighbour.
    known_codes, new_codes = trainer.predict(known[0]), trainer.predict(new[0])
    nearest = [np.square(known_codes - code).sum(1).argmin() for code in new_codes]
    print(f"accuracy {(known[1][nearest] == new[1]).mean():.3f}")
