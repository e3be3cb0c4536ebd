"""The release has not registered Grayscale, Pad and RandomRotation, so it stores them as code."""

import trainkit as tk
from trainkit import nn, optim, transforms


def fit(**options):
    tk.manual_seed(6)
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 3))
    optimizer = optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    trainer = tk.Trainer(
        model,
        nn.CrossEntropyLoss(),
        optimizer,
        metrics=["accuracy"],
        transforms=[
            transforms.Resize((6, 6)),
            transforms.Grayscale(),
            transforms.Pad(1, fill=9),
            transforms.RandomRotation((30, 30)),
        ],
        augment=[transforms.RandomRotation(20)],
        out="run",
        checkpoint={"keep": None},
    )
    trainer.fit(tk.data.ImageFolder("photos"), 0.2, epochs=3, batch_size=8, **options)
