import numpy as np

import trainkit as tk
from trainkit import nn, optim
from trainkit.utils.data import Dataset, random_split


class NoisyRows(Dataset):
    def __init__(self, path):
        with np.load(path) as file:
            self.x, self.y = file["x"], file["y"]

    def __len__(self):
        return len(self.x)

    def __getitem__(self, index):
        return tk.tensor(self.x[index]) + 0.1 * float(tk.rng().random()), int(self.y[index])


def fit(**options):
    tk.manual_seed(4)
    train, val = random_split(NoisyRows("classes.npz"), [22, 6])
    model = nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 3))
    optimizer = optim.Adam(model.parameters(), lr=0.05)
    trainer = tk.Trainer(
        model, nn.CrossEntropyLoss(), optimizer, metrics=["accuracy"], out="run", checkpoint={"keep": None}
    )
    trainer.fit(train, val, epochs=3, batch_size=8, **options)
