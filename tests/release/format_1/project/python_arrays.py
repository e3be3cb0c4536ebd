import numpy as np

import trainkit as tk
from trainkit import nn, optim


def arrays(path):
    with np.load(path) as file:
        return file["x"], file["y"]


def fit(**options):
    tk.manual_seed(3)
    model = nn.Sequential(nn.Conv2d(1, 2, 3, padding=1), nn.ReLU(), nn.Flatten(), nn.Dropout(0.2), nn.LazyLinear(3))
    optimizer = optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    trainer = tk.Trainer(
        model,
        nn.CrossEntropyLoss(),
        optimizer,
        metrics=["accuracy"],
        schedule=optim.CosineAnnealingLR(optimizer),
        transforms=[tk.data.Normalize(0.5, 0.25)],
        augment=[tk.data.RandomCrop(6, padding=1), tk.data.RandomHorizontalFlip()],
        out="run",
        checkpoint={"keep": None},
    )
    trainer.fit(arrays("pictures.npz"), arrays("pictures-val.npz"), epochs=3, batch_size=8, **options)
