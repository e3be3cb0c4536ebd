"""A last activation, as a layer or a function, sets the threshold for a yes and must suit the loss."""

import json

import numpy as np
import pytest

import trainkit as tk
from trainkit import nn
from trainkit.nn import functional as F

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


class Ending(nn.Module):
    """Its scores rise with the input, and then go through a function."""

    def __init__(self, ending, outputs=1):
        super().__init__()
        self.slope, self.ending = nn.Parameter(tk.tensor([-1.0, 1.0][-outputs:])), ending

    def forward(self, x):
        return ENDINGS[self.ending](x * self.slope)


ENDINGS = {
    "nothing": lambda x: x,
    "sigmoid": tk.sigmoid,
    "column": lambda x: x.sigmoid()[:, 0],
    "clamped": lambda x: x.sigmoid().clamp(0.001, 0.999).squeeze(1),
    "in place": lambda x: x.sigmoid_(),
    "second of two": lambda x: x.softmax(1)[:, 1:],
    "softmax": lambda x: x.softmax(1),
    "log_softmax": lambda x: x.log_softmax(1),
    "exp": lambda x: x.log_softmax(1).exp(),
    "log": lambda x: (x.softmax(1) + 1e-8).log(),
    "tanh": tk.tanh,
    "relu": tk.relu,
    "scaled tanh": lambda x: 5 * x.tanh(),
    "over samples": lambda x: x.abs().log_softmax(0),
}


def step(model, batch):
    return (model(batch[0]).flatten() - batch[1]).square().mean()


@pytest.mark.parametrize("ending", ["sigmoid", "column", "clamped", "in place", "second of two"])
@pytest.mark.parametrize("scoring", [{"loss": "MSELoss"}, {"step": step}], ids=["loss", "step"])
def test_fit_evaluate_and_predict_use_one_threshold(ending, scoring, trainkit):
    model = Ending(ending, 2 if ending == "second of two" else 1)
    trainer = tk.Trainer(model, optimizer="sgd", metrics=["accuracy", "recall"], out="run", verbose=False, **scoring)
    history = trainer.fit((X, LABELS), (X, LABELS))
    assert history["accuracy"] == history["val_accuracy"] == [1] and trainer.evaluate(X, LABELS)["accuracy"] == 1
    np.savez("data.npz", x=X, y=LABELS)
    scores = json.loads(trainkit("evaluate", "run", "data.npz", "--json", "--trust-code").out)
    assert scores["accuracy"] == 1 and scores["confusion"] == [[8, 0], [0, 8]]
    assert list(map(int, tk.predict("run", X, trust_code=True).labels)) == LABELS.tolist()


def said_by_fit(model, targets, capsys, **scoring):
    tk.Trainer(model, optimizer="sgd", verbose=False, **scoring).fit((X, targets), (X, targets), epochs=2)
    return capsys.readouterr().err


@pytest.mark.parametrize(
    ("ending", "outputs", "loss", "named"),
    [
        ("sigmoid", 1, "BCEWithLogitsLoss", "Sigmoid"),
        ("column", 1, "BCEWithLogitsLoss", "Sigmoid"),
        ("second of two", 2, "BCEWithLogitsLoss", "Softmax"),
        ("sigmoid", 2, "CrossEntropyLoss", "Sigmoid"),
        ("exp", 2, "CrossEntropyLoss", "Softmax"),
        ("softmax", 2, F.cross_entropy, "Softmax"),
        ("softmax", 2, "NLLLoss", "Softmax"),
        ("nothing", 2, "NLLLoss", "raw scores"),
        ("nothing", 2, F.nll_loss, "raw scores"),
        ("over samples", 2, "NLLLoss", "a LogSoftmax over another axis"),
        ("softmax", 1, "MSELoss", "a Softmax over one value"),
        ("log_softmax", 1, "MSELoss", "LogSoftmax"),
        ("relu", 1, "BCEWithLogitsLoss", "ReLU"),
        ("nothing", 1, "BCEWithLogitsLoss", None),
        ("relu", 1, "MSELoss", None),
        ("tanh", 1, "MSELoss", None),
        ("sigmoid", 1, "MSELoss", None),
        ("log_softmax", 2, "CrossEntropyLoss", None),
        ("log_softmax", 2, "NLLLoss", None),
        ("log", 2, "NLLLoss", None),
    ],
    ids=lambda value: getattr(value, "__name__", None),
)
def test_an_ending_that_does_not_suit_the_loss_is_named_once(ending, outputs, loss, named, capsys):
    said = said_by_fit(Ending(ending, outputs), LABELS, capsys, loss=loss)
    assert said.count(f"the model ends in {named}") == 1 if named else "ends in" not in said


def test_a_step_s_own_loss_is_checked_too(capsys):
    def twice_squashed(model, batch):
        return F.binary_cross_entropy_with_logits(model(batch[0]), batch[1].float())

    assert said_by_fit(Ending("sigmoid"), LABELS, capsys, step=twice_squashed).count("ends in Sigmoid") == 1


@pytest.mark.parametrize("ending", ["sigmoid", "tanh", "relu", "fused relu", "scaled tanh"])
def test_targets_that_the_ending_cannot_reach_are_named(ending, capsys):
    model = nn.Sequential(nn.Linear(1, 1), nn.ReLU()) if ending == "fused relu" else Ending(ending)
    said = said_by_fit(model, X * 5, capsys, loss="MSELoss")
    assert ("targets from -5 to 5" in said) == (ending != "scaled tanh")


def test_raw_scores_that_are_drawn_to_0_and_1_are_named(capsys):
    assert "End the model in Sigmoid" in said_by_fit(Ending("nothing"), LABELS, capsys, loss="MSELoss", metrics="f1")


def test_a_recipe_warns_once(trainkit, tmp_path):
    np.savez("data.npz", x=X, y=LABELS)
    (tmp_path / "r.yaml").write_text("model: [{type: Linear, out_features: 1}, Sigmoid]\ndata: {train: data.npz}")
    assert trainkit("fit", "r.yaml", "--stop-after", 1).err.count("ends in Sigmoid") == 1
