"""A page stays under 5 MB."""

from pathlib import Path

import numpy as np
import pytest

from .support import fit, linear, write_rows

pytestmark = pytest.mark.slow


def test_a_thousand_classes_with_long_names(trainkit):
    labels = np.arange(4000) % 1000
    names = [f"{label} {'<&>' * 1000}" for label in labels]
    write_rows("many.csv", {"x": np.random.default_rng(0).normal(size=4000), "kind": names})
    fit(linear(1000), "{train: many.csv, val: 0.5, target: kind, task: classification}", "fit.epochs=1")
    trainkit("report", "run")
    page = Path("run/report.html").read_bytes()
    assert len(page) < 5_000_000 and all(f">{label} &lt;".encode() in page for label in range(1000))


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_a_million_rows(trainkit, task):
    x = np.random.default_rng(0).normal(size=(1_000_000, 3)).astype(np.float32)
    y, outputs = (x.sum(1), 1) if task == "regression" else (x.argmax(1), 3)
    np.savez("few.npz", x=x[:100, :2], y=y[:100])
    np.savez("all.npz", x=x[:, :2], y=y)
    fit(linear(outputs), "{train: few.npz}", "fit.batch_size=50000")
    trainkit("report", "run", "--data", "all.npz")
    page = Path("run/report.html").read_bytes()
    assert len(page) < 5_000_000 and b"of 1,000,000 samples" in page
