"""Dicts of unequal length, drawn by weight and padded. As a script, it trains in the folder given."""

import sys

import numpy as np

import trainkit as tk
from trainkit import nn, optim
from trainkit.utils.data import DataLoader, WeightedRandomSampler

SENTENCES = [
    {"tokens": 1 + (np.arange(2 + n % 5) * 2 + n % 2) % 8, "label": n % 2, "text": f"sentence {n}"} for n in range(30)
]


class Noisy:
    def __len__(self):
        return len(SENTENCES)

    def __getitem__(self, index):
        return SENTENCES[index] | {"tokens": tk.rng().permutation(SENTENCES[index]["tokens"])[1:]}


def pad(samples, value=0):
    longest = max(len(sample["tokens"]) for sample in samples)
    tokens = tk.tensor([[*item["tokens"].tolist(), *[value] * (longest - len(item["tokens"]))] for item in samples])
    return {"tokens": tokens, "mask": tokens > 0, **{key: [item[key] for item in samples] for key in ("label", "text")}}


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.dropout, self.out = nn.Embedding(9, 4), nn.Dropout(0.1), nn.Linear(4, 2)

    def forward(self, tokens, mask):
        return self.out(self.dropout(self.embedding(tokens)).masked_fill(~mask[..., None], 0).sum(1))


def make_trainer(out=None, **options):
    tk.manual_seed(0)
    model = Net()
    optimizer = optim.Adam(model.parameters(), 0.05)
    usual = {"metrics": ["accuracy"], "schedule": optim.CosineAnnealingLR(optimizer), "verbose": False}
    return tk.Trainer(model, nn.CrossEntropyLoss(), optimizer, out=out, **usual | options)


def run(out, workers=0, **options):
    """An epoch has 44 samples, more than the data set, in six steps."""
    sampler = WeightedRandomSampler(1 + np.arange(30) % 3, 44)
    train = DataLoader(Noisy(), 8, sampler=sampler, collate_fn=pad, num_workers=workers)
    val = DataLoader(SENTENCES, 7, collate_fn=pad, num_workers=workers)
    trainer = make_trainer(out)
    trainer.fit(train, val=val, epochs=3, micro_batch_size=3, **options)
    return trainer


if __name__ == "__main__":
    from tests.loaders import sentences  # the checkpoint records the name of the model's module

    sentences.run(sys.argv[1], workers=2, resume=True, stop_after=int(sys.argv[2]))
