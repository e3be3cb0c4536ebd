import math

import numpy as np
import pytest

import trainkit as tk
from trainkit import nn


def scores(outputs, targets, metrics, loss=None):
    """In batches of two, so that the last one is short."""
    trainer = tk.Trainer(nn.Identity(), loss, metrics=metrics)
    return trainer.evaluate((np.array(outputs, np.float32), np.array(targets)), batch_size=2)


def test_classes():
    outputs, labels = np.eye(4)[[0, 0, 1, 1, 1, 0, 2]], [0, 0, 0, 0, 1, 1, 2]
    recalls, f1s = (2 / 4, 1 / 2, 1), (4 / 7, 2 / 5, 1)  # the fourth class never occurs
    wanted = {"accuracy": 4 / 7, "balanced_accuracy": sum(recalls) / 3, "f1": sum(f1s) / 3}
    assert scores(outputs, labels, list(wanted)) == pytest.approx(wanted)
    assert scores(outputs, np.eye(4)[labels], list(wanted)) == pytest.approx(wanted)
    assert scores(outputs, labels, ["accuracy"], nn.CrossEntropyLoss(ignore_index=0))["accuracy"] == 2 / 3


def test_top5_breaks_ties_by_place():
    outputs = [range(7), range(7), [0] * 7, [0] * 7, range(7)]
    assert scores(outputs, [2, 1, 4, 5, 6], ["top5_accuracy"]) == {"top5_accuracy": 3 / 5}


def test_one_output_is_yes_or_no():
    assert scores([[2], [-1], [0.2]], [1, 1, 1], ["accuracy"]) == {"accuracy": 2 / 3}


def test_numbers():
    found = scores([[1], [2], [6]], [2.0, 2.0, 8.0], ["mae", "rmse", "r2"], nn.MSELoss())
    assert found == pytest.approx({"loss": 5 / 3, "mae": 1, "rmse": math.sqrt(5 / 3), "r2": 1 - 5 / 24})


def test_a_function_is_averaged_over_samples():
    def bias(output, target):
        return (output - target).mean()

    assert scores([1, 2, 9], [0.0, 0.0, 0.0], [bias]) == {"bias": 4}


def test_metrics_never_broadcast():
    with pytest.raises(tk.InputError, match=r"\(2, 2\).*\(2,\)"):
        scores([[1, 2], [3, 4]], [1.0, 2.0], ["mae"])
