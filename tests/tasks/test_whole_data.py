"""Metrics that keep the data: the user's own objects, and runs that pause or have several ranks."""

import json
import math
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import trainkit as tk
from tests.distributed.test_ranks import finish, start
from tests.tasks import whole_data
from tests.tasks.whole_data import Drift, X, Y
from tests.training.support import At, kept
from trainkit import nn, optim
from trainkit.tasks.metrics.totals import KeptBatches, Totals


class Recorder:
    name = "count"

    def __init__(self):
        self.passes = []

    def reset(self):
        self.targets = []

    def update(self, output, target):
        assert isinstance(output, tk.Tensor) and not output.requires_grad
        self.targets += target.reshape(-1).tolist()

    def compute(self):
        self.passes.append(self.targets)
        return tk.tensor(len(self.targets))


def trainer_for(model, loss, metrics, **options):
    return tk.Trainer(model, loss, optim.SGD(model.parameters(), lr=0.01), metrics=metrics, verbose=False, **options)


def test_an_object_sees_each_pass_once_and_in_order():
    recorder, y = Recorder(), np.arange(90, dtype=np.float32) / 128
    trainer = trainer_for(nn.Linear(5, 1), nn.MSELoss(), recorder)
    history = trainer.fit((X[:70], y[:70]), (X[70:], y[70:]), epochs=2, batch_size=16, shuffle=False)
    assert recorder.passes == [y[:70].tolist(), y[70:].tolist()] * 2
    assert history["count"] == [70, 70] and history["val_count"] == [20, 20]


def test_an_object_gets_the_same_pieces_at_any_batch_size():
    class Sizes(Recorder):
        def update(self, output, target):
            self.targets.append(len(output))

    sizes, data = Sizes(), (np.zeros((600, 2), np.float32), np.zeros(600, int))
    for batch_size in 7, 500:
        tk.Trainer(nn.Identity(), metrics=[sizes]).evaluate(data, batch_size)
    assert sizes.passes == [[256, 256, 88]] * 2


def test_an_object_sees_ignored_labels_as_they_are():
    recorder = Recorder()
    trainer = tk.Trainer(nn.Identity(), nn.CrossEntropyLoss(ignore_index=9), metrics=[recorder])
    trainer.evaluate((X[:3], np.array([0, 9, 1])))
    assert recorder.passes == [[0, 9, 1]]


def test_evaluating_in_mid_epoch_disturbs_nothing(tmp_path):
    probing = At(7, lambda trainer: trainer.evaluate((X, Y)))
    assert whole_data.run(tmp_path / "a", [probing]).history == whole_data.run(tmp_path / "b").history


def test_a_resume_in_mid_epoch_gives_the_same_bytes(tmp_path):
    history = whole_data.run(tmp_path / "whole").history
    assert len(set(history["lr"])) > 1
    for threads, step in (1, 2), (3, 3), (2, 8), (1, 10), (2, None):
        tk.set_num_threads(threads)
        whole_data.run(tmp_path / "parts", resume=True, stop_after=step)
    assert kept(tmp_path / "parts") == kept(tmp_path / "whole")


def test_a_checkpoint_keeps_scores_as_a_few_arrays(tmp_path):
    def arrays(step):
        whole_data.run(tmp_path, resume=True, stop_after=step)
        found = load_file(tmp_path / "checkpoints/last.safetensors")
        return {name: array for name, array in found.items() if name.startswith("progress.")}

    early, late, between_epochs = arrays(1), arrays(4), arrays(5)
    assert early.keys() == late.keys() and not between_epochs
    values = [array for name, array in late.items() if ".auc." in name and name.endswith("values")]
    assert sum(array.nbytes for array in values) == 64 * (3 * 4 + 1) + 16 * 8


def test_batches_of_any_shape_survive_storing():
    batches = [(np.arange(6.0).reshape(2, 3), np.array(True)), (np.zeros((0, 4)), np.array([False, True]))]
    state = Totals({"own": KeptBatches(batches)}).state_dict()
    assert repr(Totals.from_state_dict(state).tallies["own"].batches) == repr(batches)


@pytest.mark.slow
def test_ranks_give_the_same_bytes_across_a_resume(tmp_path):
    whole_data.run(tmp_path / "whole")
    for ranks, step in (2, 7), (3, 100):
        finish(start("-n", ranks, sys.executable, whole_data.__file__, "parts", step, cwd=tmp_path))
    assert kept(tmp_path / "parts") == kept(tmp_path / "whole")


def test_a_step_logs_only_what_is_cheap(tmp_path):
    class Logged:
        def on_step_end(self, trainer, logs):
            self.names = set(logs)

    whole_data.run(tmp_path, [logged := Logged()])
    assert logged.names >= {"loss", "dice", "perplexity"} and not logged.names & {"auc", "average_precision", "drift"}


def test_an_undefined_score_is_explained_once_in_a_run(capsys):
    trainer = trainer_for(nn.Linear(5, 1), nn.BCEWithLogitsLoss(), ["auc"])
    history = trainer.fit((X, (Y == 0).astype(np.float32)), (X, np.zeros(90, np.float32)), epochs=3, batch_size=2)
    errors = capsys.readouterr().err
    assert errors.count("undefined") == 1 and "val_auc is undefined (NaN), because no sample has class 1" in errors
    assert not math.isnan(history["auc"][-1]) and math.isnan(history["val_auc"][-1])


def test_each_output_has_its_own_scores_from_one_object():
    class Two(nn.Module):
        def __init__(self):
            super().__init__()
            self.kind, self.size = nn.Linear(5, 3), nn.Linear(5, 2)

        def forward(self, x):
            return {"kind": self.kind(x), "size": self.size(x)}

    recorder, loss = Recorder(), {"kind": nn.CrossEntropyLoss(), "size": nn.MSELoss()}
    trainer = trainer_for(Two(), loss, {"kind": ["auc", recorder], "size": [recorder]})
    history = trainer.fit((X, {"kind": Y, "size": X[:, :2]}), val=0.2)
    assert (history["kind_count"], history["size_count"], history["val_size_count"]) == ([72], [144], [36])
    assert 0 < history["val_kind_auc"][0] < 1


def test_mistakes_in_an_object_are_named():
    class Keras:
        def update_state(self, y_true, y_pred): ...

    class Several(Drift):
        def compute(self):
            return {"a": 1}

    for given, message in (Drift, r"as in Drift\(\)"), (Keras(), "lacks update, compute"), (Several(), "one number"):
        with pytest.raises(tk.InputError, match=message):
            tk.Trainer(nn.Identity(), metrics=[given]).evaluate((X, Y))


def test_a_mistake_in_update_shows_before_the_first_step():
    class Broken(Drift):
        def update(self, output, target):
            raise ZeroDivisionError

    trainer = trainer_for(nn.Linear(5, 3), nn.CrossEntropyLoss(), [Broken()])
    with pytest.raises(ZeroDivisionError):
        trainer.fit((X, Y))
    assert trainer.step == 0


OWN = """
class Seen:
    name, higher_is_better = "seen", True

    def __init__(self, times=1):
        self.times = times

    def reset(self):
        self.count = 0

    def update(self, output, target):
        self.count += len(target)

    def compute(self):
        return self.count * self.times
"""
RECIPE = """
data: {train: data.npz, val: 0.2}
model: {type: Linear, out_features: 3}
metrics: [auc, dice, perplexity, {type: "own.py:Seen", times: 2}]
checkpoint: {monitor: val_seen}
fit: {epochs: 2, batch_size: 16}
"""


def test_in_a_recipe(trainkit):
    np.savez("data.npz", x=X, y=Y)
    Path("own.py").write_text(OWN)
    Path("recipe.yaml").write_text(RECIPE)
    errors = trainkit("fit", "recipe.yaml", "--out", "whole").err
    assert "seen 144" in errors and "val_seen 36" in errors and "nothing says" not in errors
    trainkit("fit", "recipe.yaml", "--out", "parts", "--stop-after", 2)
    Path("own.py").unlink()
    trainkit("resume", "parts", "--trust-code")
    assert kept("parts") == kept("whole")
    scores = json.loads(trainkit("evaluate", "whole", "--json", "--trust-code").out)
    assert f"val_auc {scores['auc']:.4f}" in errors


def test_padded_batches_of_unequal_length_resume_to_the_same_bytes(tmp_path, capsys):
    def pad(rows):
        tokens = np.array([np.pad(row, (0, max(map(len, rows)) - len(row))) for row in rows])
        return tk.tensor(tokens), tk.tensor(np.where(tokens > 0, tokens % 4 + 1, 0))

    def run(out, **options):
        tk.manual_seed(0)
        model, loss = nn.Embedding(5, 5), nn.CrossEntropyLoss(ignore_index=0)
        metrics = ["perplexity", "auc", Recorder()]
        loader = tk.utils.data.DataLoader(rows, 2, shuffle=True, collate_fn=pad)
        return trainer_for(model, loss, metrics, out=out).fit(loader, val=loader, epochs=2, **options)

    rng = np.random.default_rng(0)
    rows = [rng.integers(1, 5, length) for length in [7, 6, 5, 5, 4, 3, 2, 1] * 3]  # some batches are 5 long
    history = run(tmp_path / "whole")
    assert history["val_perplexity"] == pytest.approx(np.exp(history["val_loss"]), rel=1e-5)
    assert "fit both" not in capsys.readouterr().err and not math.isnan(history["auc"][0])
    run(tmp_path / "parts", stop_after=17)
    run(tmp_path / "parts", resume=True)
    assert kept(tmp_path / "parts") == kept(tmp_path / "whole")
