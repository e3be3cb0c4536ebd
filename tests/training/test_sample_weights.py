import numpy as np
import pytest

import trainkit as tk
import trainkit.nn.functional as F
from trainkit import nn, optim

RANDOM = np.random.default_rng(0)
X, COUNTS = RANDOM.normal(size=(12, 4)).astype(np.float32), np.array([0, 0, 0, 3, 1, 2, 0, 1, 4, 1, 0, 2])
LABELS, NUMBERS = np.arange(12) % 3, RANDOM.random((12, 3)).astype(np.float32)


class ReducesItself(nn.MSELoss):
    def forward(self, output, target):
        return (output - target).abs().mean()


LOSSES = {
    "labels": (nn.CrossEntropyLoss(label_smoothing=0.1), LABELS),
    "class weights": (nn.CrossEntropyLoss(tk.tensor([1.0, 3.0, 0.5]), ignore_index=1), LABELS),
    "probabilities": (nn.CrossEntropyLoss(), NUMBERS / NUMBERS.sum(1, keepdims=True)),
    "sum": (nn.CrossEntropyLoss(reduction="sum"), LABELS),
    "numbers": (nn.HuberLoss(), NUMBERS),
    "yes or no": (nn.BCEWithLogitsLoss(), NUMBERS > 0.5),
    "function": (F.l1_loss, NUMBERS),
    "subclass": (ReducesItself(), NUMBERS),
}


def trained(loss, data, **options):
    tk.manual_seed(0)
    model = nn.Linear(4, 3)
    trainer = tk.Trainer(model, loss, optim.SGD(model.parameters(), 0.1), verbose=False)
    history = trainer.fit(data, val=data, epochs=2, batch_size=32, shuffle=False, **options)
    return [*model.weight.numpy().flat, *history["loss"], *history["val_loss"], trainer.evaluate(data, 5)["loss"]]


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("micro_batch_size", [None, 3])
def test_a_weight_counts_as_that_many_copies(name, micro_batch_size):
    loss, y = LOSSES[name]
    weighted = trained(loss, (X, y, COUNTS.astype(float)), micro_batch_size=micro_batch_size)
    assert weighted == pytest.approx(trained(loss, (X.repeat(COUNTS, 0), y.repeat(COUNTS, 0))), abs=1e-5)
    assert weighted != pytest.approx(trained(loss, (X, y)), abs=1e-3)


def test_a_data_set_gives_weights_too():
    columns = X, LABELS, COUNTS.astype(np.float32)
    assert trained(nn.CrossEntropyLoss(), list(zip(*columns, strict=True))) == trained(nn.CrossEntropyLoss(), columns)


def test_metrics_stay_unweighted():
    trainer = tk.Trainer(nn.Identity(), nn.L1Loss(), metrics=["mae"])
    assert trainer.evaluate(([1.0, 3.0], [0.0, 0.0], [3.0, 1.0])) == {"loss": 1.5, "mae": 2}


@pytest.mark.parametrize("weights", [COUNTS, COUNTS > 1, COUNTS.tolist()])
def test_whole_numbers_are_weights_too(weights):
    as_floats = np.asarray(weights, np.float32)
    assert trained(nn.MSELoss(), (X, NUMBERS, weights)) == trained(nn.MSELoss(), (X, NUMBERS, as_floats))


def test_a_list_of_columns_is_told_to_be_a_tuple():
    with pytest.raises(tk.InputError, match="give a tuple"):
        trained(nn.MSELoss(), [X, NUMBERS, COUNTS])


@pytest.mark.parametrize("data", [(X, NUMBERS, NUMBERS), list(zip(X, NUMBERS, range(12), strict=True))])
def test_any_other_column_is_left_out_with_a_notice(data, capsys):
    assert trained(nn.MSELoss(), data) == trained(nn.MSELoss(), (X, NUMBERS))
    assert "left out" in capsys.readouterr().err


def test_a_step_gets_every_column_and_weighs_as_it_likes(capsys):
    seen = []

    def step(model, batch):
        seen.append([column.shape for column in batch])
        return model(batch[0]).mean()

    model = nn.Linear(4, 3)
    tk.Trainer(model, optimizer=optim.SGD(model.parameters()), step=step).fit((X, LABELS, -X[:, 0], NUMBERS))
    assert seen == [[(12, 4), (12,), (12,), (12, 3)]] and "left out" not in capsys.readouterr().err


def test_a_step_is_told_to_apply_sample_weight(capsys):
    trainer = tk.Trainer(nn.Linear(4, 3), optimizer="sgd", step=lambda model, batch: model(batch[0]).mean())
    trainer.fit(X, LABELS, sample_weight=COUNTS)
    assert "must apply sample_weight itself" in capsys.readouterr().err


@pytest.mark.parametrize(("weight", "message"), [(-1.0, "holds -1; weights are 0 or more"), (np.nan, "NaN in array 2")])
def test_bad_weights_are_refused_before_the_first_step(weight, message):
    model = nn.Linear(4, 3)
    trainer = tk.Trainer(model, nn.MSELoss(), optim.SGD(model.parameters()))
    with pytest.raises(tk.InputError, match=message):
        trainer.fit((X, NUMBERS, np.where(np.arange(12) == 9, weight, 1)), batch_size=2, shuffle=False)
    assert trainer.step == 0


def test_a_run_that_began_before_weights_counted_says_so(tmp_path, monkeypatch, capsys):
    def fit(**options):
        model = nn.Linear(4, 3)
        trainer = tk.Trainer(model, nn.MSELoss(), optim.SGD(model.parameters()), out=tmp_path, verbose=False)
        trainer.fit((X, NUMBERS, COUNTS + 0.5), batch_size=2, resume=True, **options)
        return capsys.readouterr().err

    with monkeypatch.context() as first_release:
        first_release.setattr("trainkit.history.about._newer_uses", lambda run, loader: [])
        fit(stop_after=1)
    assert "began without sample weights" in fit(stop_after=2)
    assert not fit()
