"""Which task the evidence shows, and that every command then agrees on it."""

import json
from pathlib import Path

import numpy as np
import pytest

import trainkit as tk
from trainkit import nn, optim
from trainkit.tasks import Evidence, infer_task

RANDOM = np.random.default_rng(0)
LABELS, TAGS = np.arange(30) % 3, RANDOM.integers(0, 2, (30, 3))
PIXELS = RANDOM.integers(0, 256, (48, 1, 6, 6)).astype(np.uint8)
MASKS = (PIXELS > 127).astype(int)


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.uint8, bool])
@pytest.mark.parametrize(
    ("targets", "output_shape", "task", "loss"),
    [
        (np.eye(3)[LABELS], (3,), "classification", "CrossEntropyLoss"),
        (TAGS[:, :1], (1,), "classification", "BCEWithLogitsLoss"),
        (TAGS, (3,), "multilabel", "BCEWithLogitsLoss"),
        (MASKS, (1, 6, 6), "segmentation", "BCEWithLogitsLoss"),
        (MASKS[:, 0], (1, 6, 6), "segmentation", "BCEWithLogitsLoss"),
        (MASKS, (2, 6, 6), "segmentation", "CrossEntropyLoss"),
        (np.hstack([MASKS, 1 - MASKS]), (2, 6, 6), "segmentation", "CrossEntropyLoss"),
        (np.hstack([MASKS, MASKS]), (2, 6, 6), "multilabel", "BCEWithLogitsLoss"),
    ],
)
def test_zeros_and_ones_mean_the_same_in_any_dtype(targets, output_shape, task, loss, dtype):
    found = infer_task(Evidence(targets.astype(dtype), output_shape=output_shape))
    assert (found.name, found.default_loss()) == (task, loss)


@pytest.mark.parametrize(
    ("evidence", "task"),
    [
        (Evidence(LABELS), "classification"),
        (Evidence(LABELS * 100), "regression"),
        (Evidence(LABELS, output_shape=(1,), loss=nn.MSELoss()), "regression"),
        (Evidence(MASKS * 0.7, output_shape=(1, 6, 6)), "regression"),
        (Evidence(MASKS * 1.0, output_shape=(1, 6, 6), loss=nn.L1Loss()), "regression"),
        (Evidence(LABELS, output_shape=(3,), loss=max), "classification"),
        (Evidence(TAGS, output_shape=(3,), loss=max), "regression"),
        (Evidence(output_shape=(3, 6, 6), stated="classification"), "segmentation"),
        (Evidence(output_shape=(3,)), "classification"),
    ],
)
def test_the_runs_own_choices_come_before_the_values(evidence, task):
    assert infer_task(evidence).name == task


def test_a_task_from_a_later_release_is_named():
    with pytest.raises(tk.InputError, match="'detection' is unknown"):
        infer_task(Evidence(stated="detection"))


@pytest.mark.parametrize("channels", [1, 2])
def test_masks_train_alike_however_they_are_saved(trainkit, channels):
    Path("recipe.yaml").write_text(
        f"model: {{type: Conv2d, out_channels: {channels}, kernel_size: 1}}\n"
        "data: {train: masks.npz, val: 0.25, transforms: {type: Normalize, mean: 0.5, std: 0.1}}\n"
        "optimizer: {lr: 0.1}\nfit: {epochs: 4, batch_size: 4}"
    )
    results = []
    for number, masks in enumerate([MASKS, MASKS.astype(np.float32), MASKS[:, 0].astype(float), MASKS[:, 0] > 0]):
        np.savez("masks.npz", x=PIXELS, y=masks)
        trainkit("fit", "recipe.yaml", "--out", number)
        predicted = np.stack(tk.predict(str(number), PIXELS).labels).reshape(MASKS.shape)
        results.append((json.loads(trainkit("evaluate", number, "--json").out), predicted.tolist()))
    assert results[1:] == results[:-1]
    assert results[0][0]["accuracy"] > 0.95 and (predicted == MASKS).mean() > 0.95


@pytest.mark.parametrize("labels", [1, 3])
def test_a_last_sigmoid_has_one_threshold_everywhere(trainkit, labels):
    x = RANDOM.normal(size=(64, labels)).astype(np.float32)
    y = (x > 0.3).astype(np.float32)
    model = nn.Sequential(nn.Linear(labels, labels), nn.Sigmoid())
    trainer = tk.Trainer(model, nn.MSELoss(), optim.Adam(model.parameters(), 0.1), metrics=["accuracy"], out="run")
    history = trainer.fit((x, y), val=(x, y), epochs=10)
    said_yes = trainer.predict(x) > 0.5
    np.savez("data.npz", x=x, y=y)
    last = "run/checkpoints/last.safetensors"
    evaluated = json.loads(trainkit("evaluate", last, "data.npz", "--json").out)
    assert history["val_accuracy"][-1] == evaluated["accuracy"] == (said_yes == y).mean() > 0.6
    wanted = [str(int(row[0])) if labels == 1 else list(map(str, np.flatnonzero(row))) for row in said_yes]
    assert tk.predict(last, x).labels == wanted


def test_a_multilabel_score_does_not_depend_on_the_batches():
    outputs, tags = np.float32([[1, 2], [-1, 3], [1, 1], [-1, -1]]), np.float32([[0, 1], [0, 1], [1, 1], [0, 0]])
    trainer = tk.Trainer(nn.Identity(), nn.BCEWithLogitsLoss(), metrics=["accuracy"])
    assert {trainer.evaluate((outputs, tags), size)["accuracy"] for size in (1, 2, 4)} == {7 / 8}
