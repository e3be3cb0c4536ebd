"""A sigmoid in `forward` makes outputs probabilities, as one at the end of a Sequential does."""

import numpy as np
import pytest

import trainkit as tk
from trainkit import nn

X = np.linspace(-1, 1, 16, dtype=np.float32)[:, None]
LABELS = (X[:, 0] > 0).astype(np.int64)


class Rising(nn.Module):
    def __init__(self, shift):
        super().__init__()
        self.slope, self.shift = nn.Parameter(tk.ones(1)), shift

    def forward(self, x):
        chance = tk.sigmoid(x * self.slope).view(-1, 1)
        return chance - self.shift if self.shift else chance


@pytest.mark.parametrize("shift", [0, 0.5], ids=["probabilities", "scores again"])
def test_the_threshold_suits_the_output(shift, tmp_path):
    loss = nn.BCEWithLogitsLoss() if shift else lambda output, target: (output[:, 0] - target).square().mean()
    trainer = tk.Trainer(Rising(shift), loss, "sgd", metrics=["accuracy"], out=tmp_path)
    assert trainer.fit(X, LABELS)["accuracy"] == [1]
    assert [int(row.label) for row in tk.predict(tmp_path, X, trust_code=True)] == LABELS.tolist()
