"""Steps that return a dict, and steps that take gradients."""

import numpy as np
import pytest

import trainkit as tk
import trainkit.nn.functional as F
from tests.training.support import kept
from trainkit import nn

X = np.random.default_rng(0).normal(size=(50, 4)).astype(np.float32)
Y, OTHER = (X[:, 0] > 0).astype(int), np.arange(50) % 2


def trainer_with(step, **options):
    tk.manual_seed(0)
    return tk.Trainer(nn.Linear(4, 2), optimizer={"lr": 0.1}, step=step, verbose=False, **options)


def logging_step(model, batch):
    x, _, y = batch
    scores = model(x * 1)
    return {"loss": F.cross_entropy(scores, y), "output": scores, "target": y, "first": x[:, 0], "ones": 1}


def test_a_dict_gives_the_metrics_their_pair_and_logs_the_rest(capsys):
    trainer = trainer_with(logging_step, metrics=["accuracy"])
    history = trainer.fit((X, OTHER, Y), val=(X[:9], OTHER[:9], Y[:9]), epochs=8, batch_size=16, micro_batch_size=7)
    scores = ["loss", "accuracy", "first", "ones"]
    assert list(history) == ["epoch", "step", *scores, *(f"val_{name}" for name in scores), "lr"]
    assert history["accuracy"][-1] > 0.9 and history["ones"] == [1] * 8
    assert (history["first"][0], history["val_first"][0]) == pytest.approx((X[:, 0].mean(), X[:9, 0].mean()), abs=1e-6)
    assert trainer.evaluate((X, OTHER, Y))["accuracy"] == (trainer.predict(X).argmax(1) == Y).mean()
    assert not capsys.readouterr().err


def test_a_logged_value_can_be_watched_and_survives_a_resume(tmp_path):
    def run(out, **options):
        watching = {"checkpoint": {"monitor": "val_first"}, "callbacks": {"type": "EarlyStopping", "monitor": "ones"}}
        trainer = trainer_with(logging_step, out=tmp_path / out, **watching)
        return trainer.fit((X, OTHER, Y), val=0.2, epochs=9, batch_size=8, resume=True, **options)

    assert len(run("whole")["loss"]) == 4
    run("paused", stop_after=7), run("paused")
    assert kept(tmp_path / "paused") == kept(tmp_path / "whole")


def test_a_dicts_weight_is_the_losss_denominator():
    def step(model, batch):
        x, y = batch
        return {"loss": F.cross_entropy(model(x), y, ignore_index=0), "weight": y.sum()}

    whole, in_parts = (trainer_with(step).fit(X, Y, epochs=3, batch_size=50, micro_batch_size=n) for n in (50, 3))
    assert in_parts["loss"] == pytest.approx(whole["loss"], rel=1e-5)


@pytest.mark.parametrize(("second", "warns"), [(lambda y: y.float().mean(), True), (lambda y: 3 * len(y), False)])
def test_a_score_in_the_weights_place_gets_one_warning(second, warns, capsys):
    trainer_with(lambda model, batch: (F.cross_entropy(model(batch[0]), batch[1]), second(batch[1]))).fit(
        X, Y, epochs=2
    )
    assert capsys.readouterr().err.count("read as the loss's weight") == warns


def test_metrics_that_may_have_the_wrong_column_get_a_warning(capsys):
    trainer = trainer_with(lambda model, batch: F.cross_entropy(model(batch[0]), batch[2]), metrics=["accuracy"])
    trainer.fit((X, OTHER, Y))
    assert capsys.readouterr().err.count("second column") == 1


@pytest.mark.parametrize("by_backward", [False, True])
def test_a_step_may_take_gradients_in_validation(by_backward):
    def adversarial(model, batch):
        x, y = batch
        loss = F.cross_entropy(model(x.requires_grad_()), y)
        if by_backward:
            loss.backward()
            slope = x.grad
        else:
            (slope,) = tk.autograd.grad(loss, x)
        return {"loss": F.cross_entropy(model(x.detach() + 0.3 * slope.sign()), y), "clean": loss}

    trainer = trainer_with(adversarial)
    history = trainer.fit(X, Y, val=(X, Y), epochs=2)
    assert history["val_loss"][-1] > history["val_clean"][-1] == trainer.evaluate(X, Y)["clean"]
    assert trainer.model.weight.grad is None


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (lambda loss: {"cost": loss}, "no 'loss'; it has 'cost'"),
        (lambda loss: {"loss": loss, "lr": 1}, "logs 'lr'"),
        (lambda loss: {"loss": loss, "note": "hello"}, "only numbers and tensors"),
        (lambda loss: (loss, tk.ones(3, 2)), "use a dict"),
    ],
)
def test_mistakes(result, message):
    with pytest.raises(tk.InputError, match=message):
        trainer_with(lambda model, batch: result(model(batch[0]).mean())).fit(X, Y)


@pytest.mark.parametrize(("key", "warns"), [("targets", True), ("labels", True), ("target", False)])
def test_a_target_under_another_key_gets_a_warning(key, warns, capsys):
    def step(model, batch):
        output = model(batch[0])
        return {"loss": F.cross_entropy(output, 1 - batch[1]), "output": output, key: 1 - batch[1]}

    tk.Trainer(nn.Linear(4, 2), optimizer="adam", step=step, metrics=["accuracy"], verbose=False).fit(X, Y)
    assert ("compare with the batch's second column" in capsys.readouterr().err) == warns


@pytest.mark.parametrize("shows_output", [False, True])
def test_a_metric_that_no_step_feeds_gets_a_warning(shows_output, capsys):
    def first(model, batch):
        output = model["a"](batch[0])
        return {"loss": F.cross_entropy(output, batch[1]), "output": output if shows_output else None}

    steps = {"a": first, "b": lambda model, batch: F.cross_entropy(model["b"](batch[0]), batch[1])}
    model = nn.ModuleDict({name: nn.Linear(4, 2) for name in steps})
    trainer = tk.Trainer(model, optimizer=dict.fromkeys(steps, "adam"), step=steps, metrics=["accuracy"])
    assert ("a_accuracy" in trainer.fit(X, Y, epochs=2)) == ("a_accuracy" in trainer.evaluate(X, Y)) == shows_output
    assert capsys.readouterr().err.count("accuracy could not be measured") == (0 if shows_output else 2)


def test_a_step_that_calls_backward_is_told_to_leave_that_to_the_trainer():
    def step(model, batch):
        (loss := F.cross_entropy(model(batch[0]), batch[1])).backward()
        return loss

    with pytest.raises(RuntimeError, match="the Trainer calls backward"):
        tk.Trainer(nn.Linear(4, 2), optimizer="adam", step=step, verbose=False).fit(X, Y)
