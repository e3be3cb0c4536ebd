"""Resuming a run that is not quite the one that was saved."""

import json
import shutil

import numpy as np
import pytest

import trainkit as tk
from tests.checkpoint.support import rewrite
from tests.support import pictures, write_tiny_project
from tests.training.support import fit, kept, make_trainer, small_model, weights
from trainkit import nn, optim
from trainkit.checkpoint import objects
from trainkit.core.determinism import NUMERICS_VERSION

LAST = "run/checkpoints/last.safetensors"


@pytest.fixture
def paused(trainkit, tmp_path):
    write_tiny_project(tmp_path)
    trainkit("fit", "recipe.yaml", "--out", "run", "--stop-after", 7)
    return lambda *arguments, code=0: trainkit("fit", "recipe.yaml", "--out", "run", "--resume", *arguments, code=code)


def facts(trainkit, run):
    return json.loads(trainkit("inspect", run, "--json").out)


@pytest.mark.parametrize(
    ("override", "shown"),
    [
        ("optimizer.lr=0.5", "optimizer.lr: 0.02 -> 0.5"),
        ("optimizer.momentum=0", "optimizer.momentum: 0.9 -> 0.0"),
        ("optimizer=Adam", "optimizer.type: SGD -> Adam"),
        ("model.layers.5.p=0.5", "-  (5): Dropout(p=0.2)\n    +  (5): Dropout()"),
        ("model.layers.2=Tanh", "+  (2): Tanh()"),
        ("schedule=CosineAnnealingLR", "schedule.type: none -> CosineAnnealingLR"),
        ("data.augment.1.padding=null", "data.augment.1.padding: [1, 1] -> none"),
        ("data.train=val.npz", "data.train: 70 samples with fingerprint"),
        ("loss.label_smoothing=0.1", "loss.label_smoothing: 0.0 -> 0.1"),
        ("fit.batch_size=8", "fit.batch_size: 16 -> 8"),
        ("seed=1", "seed: 0 -> 1"),
    ],
)
def test_a_changed_recipe_is_refused_unless_allowed(paused, override, shown):
    before = kept("run")
    refusal = paused(override, code=2).err
    assert shown in refusal and "--allow-changed" in refusal and kept("run") == before
    assert shown in paused(override, "--allow-changed", "--stop-after", 8).err
    assert "changed" not in paused(override).err


def test_other_weights_cannot_be_allowed(paused):
    assert "0.weight is (4, 1, 3, 3)" in paused("model.layers.0.out_channels=5", "--allow-changed", code=2).err


def test_how_a_run_saves_and_what_it_measures_may_change(paused, trainkit):
    said = paused("checkpoint={every_steps: 1, monitor: val_f1}", "metrics=[f1]", "fit.deterministic=warn").err
    trainkit("fit", "recipe.yaml", "--out", "whole")
    assert "changed" not in said and facts(trainkit, "run")["fingerprint"] == facts(trainkit, "whole")["fingerprint"]


def test_overrides_of_resume(paused, trainkit):
    assert "model cannot change" in trainkit("resume", "run", "model.layers.5.p=0.1", code=2).err
    assert "optimizer.lr: 0.02 -> 0.001" in trainkit("resume", "run", "optimizer.lr=0.001", "--stop-after", 9).err
    assert "learning rate goes on from 0.001" in trainkit("resume", "run", "fit.epochs=4").err
    assert [row["lr"] for row in facts(trainkit, "run")["history"]] == [0.02, 0.001, 0.001, 0.001]


def test_more_epochs_stretch_a_schedule(tmp_path, capsys):
    fit(make_trainer(tmp_path, schedule=optim.CosineAnnealingLR), epochs=1)
    fit(make_trainer(tmp_path, schedule=optim.CosineAnnealingLR), epochs=2, resume=True)
    assert "the learning rate moves from 0 to 0.01" in capsys.readouterr().err


def test_data_that_moved_or_changed(paused, trainkit, tmp_path):
    shutil.move("train.npz", "moved.npz")
    assert "data.train=" in trainkit("resume", "run", code=2).err
    assert "changed" not in trainkit("resume", "run", "data.train=moved.npz", "--stop-after", 8).err
    x, y = pictures(70)
    x[41, 0, 3, 3] ^= 1
    np.savez("moved.npz", x=x, y=y)
    assert "data.train: 70 samples" in trainkit("resume", "run", code=2).err
    trainkit("resume", "run", "--allow-changed")


class Scaled(nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.body, self.factor = small_model(), factor

    def forward(self, x):
        return self.body(x) * self.factor


def test_an_argument_of_the_users_model(tmp_path):
    fit(make_trainer(tmp_path, Scaled(2)), stop_after=2)
    with pytest.raises(tk.InputError, match="model.factor: 2 -> 3"):
        fit(make_trainer(tmp_path, Scaled(3)), resume=True)
    assert fit(make_trainer(tmp_path, Scaled(3)), resume=True, allow_changed=True, stop_after=4).model.factor == 3
    assert fit(make_trainer(tmp_path, Scaled(3)), resume=True).step == 15


def test_another_numerics_version_resumes_with_a_notice(paused):
    rewrite(LAST, lambda metadata: metadata.update(numerics_version=NUMERICS_VERSION + 1))
    assert f"numerics version {NUMERICS_VERSION + 1} and this is {NUMERICS_VERSION}" in paused().err


def test_a_later_release_may_add_arguments_and_reword_its_listings(tmp_path, monkeypatch):
    def as_an_earlier_release_wrote_it(metadata):
        run = metadata["run"]
        for key in "optimizer.dampening", "loss.label_smoothing", "data.augment.0.p", "schedule.eta_min":
            del run["setup"][key]
        for node in metadata["objects"]["objects"] + run["state"]["objects"]:
            for field in node.keys() & {"arguments", "entries"}:
                node[field] = [pair for pair in node[field] if pair[0] not in ("dilation", "dampening")]

    def make(out, **options):
        return make_trainer(out, Scaled(2), schedule=optim.CosineAnnealingLR, **options)

    fit(make(tmp_path), stop_after=7)
    rewrite(tmp_path / "checkpoints/last.safetensors", as_an_earlier_release_wrote_it)
    outline, code = objects.outline, objects.stored_code
    monkeypatch.setattr(objects, "outline", lambda *arguments: outline(*arguments).upper())
    monkeypatch.setattr(objects, "stored_code", lambda stored: {"all": str(code(stored))})
    with pytest.raises(tk.InputError, match="loss.label_smoothing: none -> 0.1"):
        fit(make(tmp_path, loss=nn.CrossEntropyLoss(label_smoothing=0.1)), resume=True)
    assert weights(fit(make(tmp_path), resume=True).model) == weights(fit(make(None)).model)
