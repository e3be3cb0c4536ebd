"""The transforms belong to the data set here, as in a script that was written for torchvision."""

import trainkit as tk
from trainkit import datasets, nn, optim, transforms


def fit(**options):
    tk.manual_seed(5)
    steps = [
        transforms.Pad(1),
        transforms.RandomRotation(20),
        transforms.RandomCrop(6),
        transforms.ToTensor(),
        transforms.Normalize(0.4, 0.25),
    ]
    photos = datasets.ImageFolder("photos", transform=transforms.Compose(steps))
    model = nn.Sequential(nn.Flatten(), nn.Linear(108, 3))
    optimizer = optim.SGD(model.parameters(), lr=0.05)
    trainer = tk.Trainer(
        model,
        nn.CrossEntropyLoss(),
        optimizer,
        transforms=[transforms.CenterCrop(6)],
        out="run",
        checkpoint={"keep": None},
    )
    trainer.fit(photos, 0.2, epochs=3, batch_size=8, **options)
