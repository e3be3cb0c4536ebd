"""Each loss under a Trainer: with its task, with sample weights and in micro-batches."""

import numpy as np
import pytest

import trainkit as tk
import trainkit.nn.functional as F
from trainkit import nn, optim
from trainkit.checkpoint.folder import open_checkpoint

X = np.random.default_rng(0).standard_normal((12, 4)).astype(np.float32)
YES = (X[:, :3] > 0).astype(np.float32)
SIGNS, LABELS, SHARES = 2 * YES - 1, X[:, :3].argmax(1), tk.tensor(X[:, :3]).softmax(1).numpy()


class Ending(nn.Module):
    def __init__(self, end):
        super().__init__()
        tk.manual_seed(1)
        self.layer, self.end = nn.Linear(4, 3), end

    def forward(self, x):
        return self.end(self.layer(x))


def three(y):
    return y, y.sin(), y.flip(1)


# The end of the model, the targets, and the task.
LOSSES = {
    "BCELoss()": (tk.sigmoid, YES, "multilabel"),
    "MultiLabelSoftMarginLoss()": (tk.clone, YES, "multilabel"),
    "SmoothL1Loss(beta=0.5)": (tk.clone, YES, "regression"),
    "KLDivLoss(reduction='batchmean')": (lambda y: y.log_softmax(1), SHARES, "classification"),
    "PoissonNLLLoss()": (tk.clone, YES * 3, "regression"),
    "GaussianNLLLoss()": (lambda y: (y, y.exp()), X[:, :3], "regression"),
    "MultiMarginLoss(weight=[1, 2, 3])": (tk.clone, LABELS, "classification"),
    "SoftMarginLoss()": (tk.clone, SIGNS, "regression"),
    "HingeEmbeddingLoss()": (tk.abs, SIGNS, "regression"),
    "MarginRankingLoss(0.5)": (lambda y: (y[:, 0], y[:, 1]), SIGNS[:, 0], "regression"),
    "CosineEmbeddingLoss()": (lambda y: (y, y.flip(1)), SIGNS[:, 0], "regression"),
    "TripletMarginLoss()": (three, LABELS, "regression"),
    "TripletMarginWithDistanceLoss(distance_function=PairwiseDistance(1))": (three, LABELS, "regression"),
}


def after_one_step(text, *columns, out=None):
    model = Ending(LOSSES[text][0])
    trainer = tk.Trainer(model, eval(text, vars(nn)), optim.SGD(model.parameters(), 0.5), out=out, verbose=False)
    trainer.fit(columns, epochs=1, batch_size=len(columns[0]), **({"micro_batch_size": 5} if len(columns) > 2 else {}))
    return model.layer.weight.numpy(), trainer


@pytest.mark.parametrize("text", LOSSES)
def test_weighted_micro_batches_step_as_one_batch_of_repeated_samples(text, tmp_path):
    end, targets, task = LOSSES[text]
    counts = np.arange(12) % 3
    repeated, _ = after_one_step(text, X.repeat(counts, 0), targets.repeat(counts, 0))
    weighted, _ = after_one_step(text, X, targets, counts.astype(np.float32), out=tmp_path)
    assert open_checkpoint(tmp_path).metadata["about"]["task"] == task
    np.testing.assert_allclose(weighted, repeated, atol=1e-6)
    assert not np.allclose(weighted, Ending(end).layer.weight.numpy(), atol=1e-3)


@pytest.mark.parametrize("loss", [nn.BCELoss(), F.binary_cross_entropy], ids=["class", "function"])
def test_bce_means_a_threshold_of_one_half_whatever_the_model_ends_in(loss):
    model = Ending(lambda y: F.hardsigmoid(y[:, :1]))
    right = (model(tk.tensor(X)).numpy() > 0.5) == YES[:, :1]
    scores = tk.Trainer(model, loss, metrics=["accuracy"], verbose=False).evaluate(X, YES[:, :1])
    assert scores["accuracy"] == pytest.approx(right.mean()) != YES[:, 0].mean()


def test_triplets_need_no_targets():
    model = Ending(three)
    expected = F.triplet_margin_loss(*model(tk.tensor(X))).item()
    assert tk.Trainer(model, nn.TripletMarginLoss(), verbose=False).evaluate(X)["loss"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("loss", "targets", "message"),
    [
        ("BCELoss", YES, "end the model in Sigmoid"),
        ("CTCLoss", LABELS, "as `step`"),
        ("SoftMarginLoss", YES, "takes targets of 1 and -1"),
        ("CosineEmbeddingLoss", SIGNS[:, 0], r"returns \(first vectors, second vectors\)"),
    ],
)
def test_a_model_or_targets_that_do_not_suit_the_loss_are_refused(loss, targets, message):
    with pytest.raises(tk.InputError, match=message):
        tk.Trainer(Ending(tk.clone), loss, "sgd", verbose=False).fit(X, targets, epochs=1)


def test_raw_scores_for_a_divergence_are_warned_of(caplog):
    tk.Trainer(Ending(tk.clone), "KLDivLoss", "sgd", verbose=False).fit(X, SHARES, epochs=1)
    assert "KLDivLoss takes log-probabilities" in caplog.text
