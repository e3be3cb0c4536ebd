"""An epoch costs the same, however many came before it."""

import math
import sys

import numpy as np
import pytest

import trainkit as tk
from tests.training.support import kept
from trainkit import nn
from trainkit.checkpoint.folder import open_checkpoint
from trainkit.history.snapshot import stored_progress

X = np.random.default_rng(0).normal(size=(8, 4)).astype("float32")


def fit(out, *callbacks, epochs, **options):
    tk.manual_seed(0)
    trainer = tk.Trainer(
        nn.Linear(4, 4), "MSELoss", "sgd", out=out, callbacks=callbacks, checkpoint={"keep": None}, verbose=False
    )
    trainer.fit(X, epochs=epochs, resume=True, **options)
    return trainer


@pytest.mark.slow
def test_a_late_epoch_makes_no_more_calls_than_an_early_one(tmp_path):
    calls = {8: 0, 72: 0}

    class Counting:
        def on_epoch_end(self, trainer):
            def count(frame, event, argument):
                calls[trainer.epoch] = calls.get(trainer.epoch, 0) + 1

            sys.setprofile(count if trainer.epoch in (8, 72) else None)

    fit(tmp_path, Counting(), tk.callbacks.TensorBoard(), epochs=74)
    assert 0 < calls[72] <= 1.02 * calls[8]


class OddCells:
    def on_epoch_end(self, trainer, logs):
        if trainer.epoch % 3 == 0:
            logs.update(note="=a,\nb", gap=None, worst=math.inf)


@pytest.mark.slow
def test_a_long_history_comes_back_whole(tmp_path):
    whole = fit(tmp_path / "whole", OddCells(), epochs=36)
    for stop in 33, None:
        fit(tmp_path / "parts", OddCells(), epochs=36, stop_after=stop)
    assert kept(tmp_path / "parts") == kept(tmp_path / "whole")
    assert stored_progress(open_checkpoint(tmp_path / "parts")).rows == whole.state.rows
    lines = (tmp_path / "whole/metrics.csv").read_text().splitlines()
    assert len(lines) == 37 and lines[-1].endswith(""","'=a,\\nb",,inf""")
