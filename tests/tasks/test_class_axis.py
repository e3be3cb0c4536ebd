import json
from pathlib import Path

import numpy as np
import pytest

import trainkit as tk
from trainkit import nn, optim
from trainkit.evaluation.heads import make_heads
from trainkit.nn import functional as F

TOKENS = np.random.default_rng(0).integers(0, 5, (60, 7))
NEXT = (TOKENS + 1) % 5


def flat_loss(output, target):
    return F.cross_entropy(output.reshape(-1, 5), target.reshape(-1))


def step(model, batch):
    return flat_loss(model(batch[0]), batch[1])


@pytest.mark.parametrize("how", [{"loss": nn.CrossEntropyLoss()}, {"loss": flat_loss}, {"step": step}])
def test_a_sequence_model_is_scored_and_decoded_on_its_last_axis(how, trainkit, capsys):
    model = nn.Embedding(5, 5)
    options = {"metrics": ["accuracy", "perplexity"], "out": "run", "verbose": False}
    trainer = tk.Trainer(model, optimizer=optim.Adam(model.parameters(), lr=0.3), **how, **options)
    history = trainer.fit((TOKENS, NEXT), val=0.2, epochs=5, batch_size=8)
    assert history["val_accuracy"][-1] == 1 and "fit both" not in capsys.readouterr().err
    assert history["perplexity"] == pytest.approx(np.exp(history["loss"]), rel=1e-5)
    for length in 7, 5, 1:  # at 5, the shapes alone would not tell
        assert np.array_equal(tk.predict("run", TOKENS[:, :length]).labels, NEXT[:, :length])
        np.savez("test.npz", x=TOKENS[:, :length], y=NEXT[:, :length])
        scores = json.loads(trainkit("evaluate", "run", "test.npz", "--json").out)
        assert scores["accuracy"] == 1 and np.trace(scores["confusion"]) == 60 * length


def test_if_both_axes_fit_the_first_is_taken_and_named_once(capsys):
    outputs = np.random.default_rng(0).normal(size=(20, 4, 4)).astype(np.float32)
    trainer = tk.Trainer(nn.Identity(), metrics=["accuracy", "dice"])
    assert trainer.evaluate((outputs, outputs.argmax(1)), 3) == {"accuracy": 1, "dice": 1}
    assert capsys.readouterr().err.count("take axis 1") == 1


def test_an_earlier_batch_settles_the_axis(capsys):
    (head,) = make_heads(None, ["accuracy"])
    for length in 7, 5:
        labels = TOKENS[:, :length]
        hits, count = head.tally_metrics(tk.tensor(np.eye(5)[labels]), tk.tensor(labels))["accuracy"]
        assert hits == count == labels.size
    assert not capsys.readouterr().err


def test_one_logit_for_each_place():
    outputs = np.random.default_rng(0).normal(size=(20, 6, 1)).astype(np.float32)
    trainer = tk.Trainer(nn.Identity(), nn.BCEWithLogitsLoss(), metrics=["accuracy", "auc"])
    scores = trainer.evaluate((outputs, (outputs[..., 0] > 0).astype(np.float32)))
    assert scores["accuracy"] == scores["auc"] == 1


@pytest.mark.parametrize(("length", "notices"), [(7, 0), (5, 1)])
def test_a_recipe_finds_the_task(length, notices, trainkit):
    np.savez("data.npz", x=TOKENS[:, :length], y=NEXT[:, :length])
    loss = "loss: CrossEntropyLoss" if notices else ""
    model = "model: {type: Embedding, num_embeddings: 5, embedding_dim: 5}"
    Path("recipe.yaml").write_text(f"data: {{train: data.npz, val: 0.2}}\n{model}\n{loss}")
    errors = trainkit("fit", "recipe.yaml", "--out", "run").err
    assert "val_accuracy" in errors and errors.count("take axis 1") == notices
