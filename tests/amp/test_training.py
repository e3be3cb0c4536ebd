import csv
import json
import math

import numpy as np
import pytest

import trainkit as tk
import trainkit.nn.functional as F
from tests.support import AVX2, pictures, start_trainkit, write_tiny_project
from trainkit import nn, optim

POLICIES = "mixed_float16", "mixed_bfloat16", "bfloat16"


def float16(**scaling):
    return {"policy": "mixed_float16", "loss_scale": scaling}


def small_trainer(precision, **options):
    tk.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 3))
    optimizer = optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    schedule = tk.Schedule(optim.ExponentialLR(optimizer, 0.99), interval="step", warmup_steps=2)
    options = {"metrics": ["accuracy"], "schedule": schedule, "verbose": False, "precision": precision, **options}
    return tk.Trainer(model, nn.CrossEntropyLoss(), optimizer, **options)


def floats(count):
    x, y = pictures(count)
    return x / np.float32(255), y


@pytest.mark.parametrize("policy", POLICIES)
def test_each_policy_learns_and_keeps_the_weights_in_its_dtype(policy):
    trainer = small_trainer(policy)
    history = trainer.fit(floats(96), val=floats(30), epochs=8, batch_size=16)
    assert history["val_accuracy"][-1] == 1
    dtype = tk.bfloat16 if policy == "bfloat16" else tk.float32
    assert {parameter.dtype for parameter in trainer.model.parameters()} == {dtype}
    assert trainer.precision_stats.param_dtype.dtype == dtype
    assert trainer.model[2].running_var.dtype == trainer.predict(floats(3)).dtype == np.float32


@pytest.mark.parametrize("micro_batch_size", [None, 12])
def test_gradients_are_unscaled_before_they_are_clipped(micro_batch_size):
    def step_length(precision, limit):
        trainer = small_trainer(precision, schedule=None)
        before = [parameter.clone() for parameter in trainer.model.parameters()]
        trainer.fit(floats(32), batch_size=32, micro_batch_size=micro_batch_size, clip_grad_norm=limit)
        moves = [(new - old).flatten() for new, old in zip(trainer.model.parameters(), before, strict=True)]
        return tk.cat(moves).norm().item() / 0.05

    assert step_length(float16(initial_scale=1024), 0.1) == pytest.approx(0.1, rel=1e-3)
    assert step_length(float16(initial_scale=1024), 100) == pytest.approx(step_length("float32", 100), rel=0.01)


@pytest.mark.parametrize("micro_batch_size", [16, 4])
def test_a_skipped_step_changes_nothing_but_the_scale_and_the_counts(micro_batch_size):
    x, y = floats(48)
    x[27] = 1e6  # in the second batch's third micro-batch
    skipping = small_trainer(float16(initial_scale=256))

    class BackOff:
        def on_step_end(self, trainer):
            trainer.scaler.load_state_dict(trainer.scaler.state_dict() | {"scale": 128})

    clean = small_trainer(float16(initial_scale=256), callbacks=[BackOff()])
    options = {"batch_size": 16, "micro_batch_size": micro_batch_size, "shuffle": False}
    history = skipping.fit((x, y), **options)
    expected = clean.fit((np.delete(x, np.s_[16:32], 0), np.delete(y, np.s_[16:32])), **options)
    for key, tensor in clean.model.state_dict().items():
        assert tk.equal(skipping.model.state_dict()[key], tensor), key
    ours, theirs = (trainer.optimizer.state_dict() for trainer in (skipping, clean))
    assert ours["param_groups"] == theirs["param_groups"]
    assert all(
        tk.equal(ours["state"][i]["momentum_buffer"], own["momentum_buffer"]) for i, own in theirs["state"].items()
    )
    assert (history["loss"], history["accuracy"], history["step"]) == (expected["loss"], expected["accuracy"], [3])
    assert skipping.precision_stats == tk.amp.MixedPrecisionStats("float16", "float32", 128, 3, 2, 1, 1)


def test_a_sample_that_overflows_does_not_spoil_validation():
    x, y = floats(20)
    usual = small_trainer("mixed_float16").predict(x)
    x[7] = 1e6
    trainer, exact = small_trainer("mixed_float16"), small_trainer("float32")
    assert trainer.evaluate((x, y)) == pytest.approx(exact.evaluate((x, y)), rel=1e-3)
    assert np.array_equal(np.delete(trainer.predict(x), 7, 0), np.delete(usual, 7, 0))
    with_step = small_trainer("mixed_float16", step=lambda model, batch: F.cross_entropy(model(batch[0]), batch[1]))
    assert with_step.evaluate((x, y)) == pytest.approx(exact.evaluate((x, y)), rel=1e-3)


class WithExtras(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = small_trainer("float32").model

    def forward(self, x):
        logits = self.body(x)
        return logits, {"mean": logits.mean(), "labels": logits.argmax(1)}


@pytest.mark.parametrize("value", [1e4, 1e6], ids=["in the loss", "in the model"])
def test_several_outputs_reach_the_loss_in_float32_and_survive_an_overflow(value):
    def loss(output, y):
        return F.cross_entropy(output[0], y) + output[0].square().mean() + output[1]["mean"]

    x, y = floats(20)
    trainer, exact = (tk.Trainer(WithExtras(), loss, precision=policy) for policy in ("mixed_float16", "float32"))
    usual = trainer.predict(x)
    x[7] = value
    assert trainer.evaluate((x, y)) == pytest.approx(exact.evaluate((x, y)), rel=1e-2)
    assert np.array_equal(np.delete(trainer.predict(x), 7, 0), np.delete(usual, 7, 0))


@pytest.mark.parametrize("dynamic", [True, False])
def test_overflow_that_persists_stops_the_run_and_names_the_first_layer(dynamic):
    trainer = small_trainer(float16(initial_scale=16, dynamic=dynamic))
    trainer.model[1].weight.data.fill_(30_000)
    with pytest.raises(tk.RunError, match=r"in a row overflowed.*output of layer 1 \(Linear\)"):
        trainer.fit(floats(32), epochs=50, batch_size=8)
    assert trainer.precision_stats.current_scale == (1 if dynamic else 16)
    assert trainer.precision_stats.successful_steps == 0


def faint_trainer(precision):
    def faint_loss(output, target):
        return F.cross_entropy(output, target) * 1e-7

    tk.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 16), nn.Tanh(), nn.Linear(16, 3))
    optimizer = optim.Adam(model.parameters(), lr=0.02, eps=1e-20)
    return tk.Trainer(model, faint_loss, optimizer, metrics=["accuracy"], precision=precision, verbose=False)


def test_gradients_that_underflow_learn_only_with_a_scale():
    unscaled, scaled = faint_trainer({"policy": "mixed_float16", "loss_scale": None}), faint_trainer("mixed_float16")
    x, y = floats(96)
    assert unscaled.fit((x - 0.5, y), epochs=20)["accuracy"][-1] < 0.6
    assert scaled.fit((x - 0.5, y), epochs=20)["accuracy"][-1] > 0.95


def test_the_report_shows_why_and_changes_nothing():
    trainer = faint_trainer("mixed_float16")
    report = trainer.diagnose_float16(floats(32))
    assert [row.layer for row in report.rows][1:5] == ["1 (Linear)", "1.weight", "1.bias", "2 (Tanh)"]
    last = next(row for row in report.rows if row.layer == "3 (Linear)")
    assert (last.underflow_unscaled, last.underflow, last.overflow) == (1, 0, 0)
    assert "100.0%" in str(report) and "at scale 65536" in str(report)
    assert trainer.diagnose_float16(floats(32), loss_scale=1e20).rows[-1].overflow == 1
    assert all(parameter.grad is None for parameter in trainer.model.parameters())
    trainer.model[1].weight.data.fill_(30_000)
    assert "1 (Linear) is too large for float16" in str(trainer.diagnose_float16(floats(32)))


def test_stats_show_everywhere_and_survive_a_resume(trainkit, tmp_path):
    recipe = write_tiny_project(tmp_path)
    precision = "precision={policy: mixed_float16, loss_scale: {initial_scale: 1e7, growth_interval: 3}}"
    whole = trainkit("fit", recipe, precision, "--out", "whole")
    trainkit("fit", recipe, precision, "--out", "parts", "--stop-after", 7)
    trainkit("resume", "parts")
    stats, resumed = (json.loads(trainkit("inspect", run, "--json").out)["precision"] for run in ("whole", "parts"))
    assert stats == resumed and stats["total_steps"] == 15 and 0 < stats["skipped_steps"] < 15
    assert stats["overflow_rate"] == stats["overflow_count"] / 15 and stats["compute_dtype"] == "float16"
    last_row = list(csv.DictReader((tmp_path / "parts/metrics.csv").open()))[-1]
    assert (float(last_row["loss_scale"]), int(last_row["skipped_steps"])) == (
        stats["current_scale"],
        stats["skipped_steps"],
    )
    assert math.isfinite(float(last_row["loss"]))
    summary = f"{stats['successful_steps']} of 15 steps successful"
    assert "loss_scale" in whole.err and summary in whole.err and summary in trainkit("inspect", "parts").out
    assert "underflow unscaled" in trainkit("diagnose", "parts").out
    assert "6.weight" in trainkit("diagnose", recipe, "--loss-scale", 8).out


@pytest.mark.slow
@pytest.mark.parametrize("policy", POLICIES)
def test_the_same_bytes_across_threads_instruction_sets_and_resumes(policy, trainkit, tmp_path):
    recipe = write_tiny_project(tmp_path)
    settings = f"precision={policy}", "fit.micro_batch_size=8"
    trainkit("fit", recipe, *settings, "--out", "whole", "--threads", 1)
    trainkit("fit", recipe, *settings, "--out", "parts", "--threads", 5, "--stop-after", 4)
    other_cpu = start_trainkit("resume", "parts", "--stop-after", 11, cwd=tmp_path, **AVX2)
    errors = other_cpu.communicate()[1]
    assert other_cpu.returncode == 0, errors
    trainkit("resume", "parts", "--threads", 2)
    for name in "checkpoints/last.safetensors", "metrics.csv":
        assert (tmp_path / "parts" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()
