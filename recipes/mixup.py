"""Mixup (Zhang et al., 2018): train on blends of two samples, and score each blend against both labels."""

import trainkit as tk
import trainkit.nn.functional as F

ALPHA = 0.2  # larger values give more even blends


def step(model, batch):
    x, y = batch
    if not model.training:  # so that the validation loss is the usual one
        return F.cross_entropy(model(x), y)
    share, partners = tk.rng().beta(ALPHA, ALPHA), tk.randperm(len(x))
    output = model(share * x + (1 - share) * x[partners])
    return share * F.cross_entropy(output, y) + (1 - share) * F.cross_entropy(output, y[partners])
