"""One-hot targets mean the same in every dtype."""

import numpy as np
import pytest

import trainkit as tk
from trainkit import nn
from trainkit.nn import functional as F

X = np.random.default_rng(0).normal(size=(24, 4)).astype(np.float32)
LABELS = X[:, :3].argmax(1)


def step(model, batch):
    return F.cross_entropy(model(batch[0]), batch[1].argmax(1))


SCORINGS = {
    "CrossEntropyLoss": {"loss": "CrossEntropyLoss"},
    "NLLLoss": {"loss": "NLLLoss"},
    "MSELoss": {"loss": "MSELoss"},
    "function": {"loss": F.cross_entropy},
    "step": {"step": step},
}


@pytest.mark.parametrize("scoring", SCORINGS)
def test_the_dtype_changes_no_score(scoring):
    found = []
    for dtype in np.float32, np.float64, np.int64, np.uint8, bool:
        tk.manual_seed(0)
        model = nn.Sequential(nn.Linear(4, 3), *[nn.LogSoftmax(1)] * (scoring == "NLLLoss"))
        trainer = tk.Trainer(model, optimizer="sgd", metrics=["accuracy", "auc"], verbose=False, **SCORINGS[scoring])
        trainer.fit(X, np.eye(3, dtype=dtype)[LABELS])
        found.append(trainer.evaluate(X, np.eye(3, dtype=dtype)[LABELS]))
    assert found == [found[0]] * 5
    assert found[0]["accuracy"] == (trainer.predict(X).argmax(1) == LABELS).mean()
