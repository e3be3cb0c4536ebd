import trainkit as tk
import trainkit.nn.functional as F


def step(model, batch):
    x, y = batch
    if not model.training:
        return F.cross_entropy(model(x), y)
    share, partners = float(tk.rng().random()), tk.randperm(len(x))
    output = model(share * x + (1 - share) * x[partners])
    return share * F.cross_entropy(output, y) + (1 - share) * F.cross_entropy(output, y[partners])
