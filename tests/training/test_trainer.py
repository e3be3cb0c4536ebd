import csv

import numpy as np
import pytest

import trainkit as tk
import trainkit.nn.functional as F
from tests.training.support import TRAIN, VAL, At, checkpoint_names, fit, make_trainer, small_model, weights
from trainkit import nn, optim
from trainkit.errors import RunError


def dense():
    tk.manual_seed(0)
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 8), nn.Tanh(), nn.Linear(8, 3))


def test_fit_evaluate_predict_and_the_folder(tmp_path):
    trainer = fit(make_trainer(tmp_path, checkpoint={"every_steps": 4, "keep": 3}), epochs=6)
    history = trainer.history
    assert list(history) == ["epoch", "step", "loss", "accuracy", "val_loss", "val_accuracy", "lr"]
    assert history["step"] == [5, 10, 15, 20, 25, 30] and history["val_accuracy"][-1] > 0.9
    assert trainer.evaluate(VAL) == {"loss": history["val_loss"][-1], "accuracy": history["val_accuracy"][-1]}
    outputs = trainer.predict(VAL[0])
    assert outputs.shape == (21, 3) and np.mean(outputs.argmax(1) == VAL[1]) == history["val_accuracy"][-1]
    assert np.array_equal(outputs, trainer.predict(VAL, batch_size=1)) and trainer.model.training
    rows = list(csv.DictReader((tmp_path / "metrics.csv").read_text().splitlines()))
    assert {name: [float(row[name]) for row in rows] for name in history} == history
    assert checkpoint_names(tmp_path) == ["best", "last", "step-000025", "step-000028", "step-000030"]
    assert (tmp_path / "checkpoints/last.safetensors").samefile(tmp_path / "checkpoints/step-000030.safetensors")
    best = tk.load(tmp_path)
    assert not best.training and make_trainer(model=best).evaluate(VAL, 16)["loss"] == min(history["val_loss"])
    with pytest.raises(tk.InputError, match="already holds a run.*resume=True"):
        fit(trainer)


def test_fit_is_the_hand_written_loop():
    model = dense()
    optimizer = optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    for first in range(0, 70, 16):
        optimizer.zero_grad()
        x, y = (tk.tensor(column[first : first + 16]) for column in TRAIN)
        F.cross_entropy(model(x.float() / 255), y).backward()
        optimizer.step()
    assert weights(fit(make_trainer(model=dense(), augment=[]), epochs=1, shuffle=False).model) == weights(model)


def test_every_form_of_data_gives_the_same_run(tmp_path):
    class Pairs:
        def __len__(self):
            return 70

        def __getitem__(self, index):
            return TRAIN[0][index], int(TRAIN[1][index])

    np.savez(tmp_path / "train.npz", x=TRAIN[0], y=TRAIN[1])
    floats = (TRAIN[0] / np.float32(255)).astype(np.float64), TRAIN[1].astype(np.uint8)
    forms = TRAIN, Pairs(), floats, tuple(map(tk.tensor, TRAIN)), tmp_path / "train.npz"
    assert len({weights(fit(make_trainer(), train=form, epochs=1).model) for form in forms}) == 1


def test_inputs_alone_train_an_autoencoder():
    trainer = make_trainer(model=nn.Conv2d(1, 1, 1), loss=nn.MSELoss(), metrics=["mae"])
    losses = fit(trainer, train=TRAIN[0], val=0.2, epochs=20).history["val_loss"]
    assert losses[-1] < losses[0] / 2


def weighted_step(model, batch):
    x, y = batch
    counted = max(int((y != 1).sum()), 1)
    return F.cross_entropy(model(x), y, ignore_index=1, reduction="sum") / counted, (y != 1).sum()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": nn.CrossEntropyLoss(weight=tk.tensor([0.1, 1.0, 5.0]))},
        {"loss": nn.CrossEntropyLoss(ignore_index=1, label_smoothing=0.1)},
        {"loss": nn.CrossEntropyLoss(reduction="sum"), "optimizer": lambda parameters: optim.SGD(parameters, lr=1e-3)},
        {"step": weighted_step},
    ],
    ids=["mean", "class weights", "ignore_index", "sum", "step"],
)
@pytest.mark.parametrize("size", [1, 5])
def test_micro_batches_equal_the_whole_batch(options, size):
    whole, parts = (fit(make_trainer(model=dense(), **options), micro_batch_size=micro) for micro in (None, size))
    for ours, theirs, first in zip(*(model.parameters() for model in (parts.model, whole.model, dense())), strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-6)
        assert np.abs(ours.numpy() - first.numpy()).max() > 1e-3
    for name, values in whole.history.items():
        np.testing.assert_allclose(parts.history[name], values, rtol=1e-5)


def test_a_short_last_batch_weighs_no_more_than_its_samples():
    trainer = fit(make_trainer(None, dense(), lambda parameters: optim.SGD(parameters, lr=0.0), augment=[]), val=TRAIN)
    outputs = trainer.predict(TRAIN)
    loss, accuracy = F.cross_entropy(tk.tensor(outputs), tk.tensor(TRAIN[1])), np.mean(outputs.argmax(1) == TRAIN[1])
    for prefix in "", "val_":
        assert trainer.history[f"{prefix}loss"] == pytest.approx([loss.item()] * 3, rel=1e-6)
        assert trainer.history[f"{prefix}accuracy"] == [accuracy] * 3


def test_a_last_batch_of_one_passes_batch_norm():
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 8), nn.BatchNorm1d(8), nn.Linear(8, 3))
    history = fit(make_trainer(model=model), batch_size=23).history
    assert history["step"] == [4, 8, 12] and np.isfinite(history["val_loss"]).all()
    assert np.isfinite(model[2].running_var.numpy()).all()


def test_gradients_are_clipped():
    trainer = make_trainer(model=dense(), optimizer=lambda parameters: optim.SGD(parameters, lr=1.0))
    fit(trainer, clip_grad_norm=0.01, stop_after=1)
    pairs = zip(trainer.model.parameters(), dense().parameters(), strict=True)
    moves = np.concatenate([(new.numpy() - old.numpy()).ravel() for new, old in pairs])
    assert np.linalg.norm(moves) == pytest.approx(0.01, rel=1e-3)


@pytest.mark.parametrize(
    ("step", "message"),
    [(7, r"loss became nan at step 8 .*layer 5 \(Linear\).*lower learning rate"), (10, "weights became NaN.*step 10")],
)
def test_nan_stops_the_run_and_is_not_saved(tmp_path, step, message):
    poison = At(step, lambda trainer: trainer.model[5].weight.numpy().fill(np.nan))
    with pytest.raises(RunError, match=message):
        fit(make_trainer(tmp_path, callbacks=[poison]))
    assert checkpoint_names(tmp_path) == ["best", "last", "step-000005"]


def test_a_step_replaces_the_loss():
    def usual(model, batch):
        return F.cross_entropy(model(batch[0]), batch[1])

    assert fit(make_trainer(step=usual)).history == fit(make_trainer()).history
    with pytest.raises(tk.InputError, match="must return a tensor.*item"):
        fit(make_trainer(step=lambda model, batch: usual(model, batch).item()))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: tk.Trainer(small_model(), nn.CrossEntropyLoss), "must be something to call"),
        (lambda: tk.Trainer(dense(), nn.MSELoss(), optim.SGD(dense().parameters())), "none of this model's"),
        (lambda: make_trainer(metrics=["acuracy"]), "Did you mean 'accuracy'"),
        (lambda: make_trainer(checkpoint={"keep": 1}), "need a folder"),
        (lambda: make_trainer("run", checkpoint={"every_step": 1}), "Did you mean 'every_steps'"),
        (lambda: fit(make_trainer("run", checkpoint={"monitor": "val_loss"}), val=None), "Give validation data"),
        (lambda: fit(make_trainer(), epochs=0), "epochs must be"),
        (lambda: fit(make_trainer(), max_time="soon"), "such as 3h50m"),
        (lambda: fit(make_trainer(), train=(TRAIN[0], TRAIN[1] + 1)), "has the label 3"),
        (lambda: fit(make_trainer(model=dense().requires_grad_(False))), "no trainable parameter"),
        (lambda: fit(tk.Trainer(dense())), "needs a loss"),
        (lambda: make_trainer().evaluate(VAL[0]), "has no targets"),
        (lambda: make_trainer().evaluate((VAL[0], VAL[1] + 1)), "got the label 3"),
    ],
)
def test_mistakes(mistake, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tk.InputError, match=message):
        mistake()
    assert not list(tmp_path.iterdir())
