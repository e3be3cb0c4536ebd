"""The loop, driven by a record of a run that has two updates."""

import types

import numpy as np
import pytest

import trainkit as tk
import trainkit.nn.functional as F
from tests.training.support import kept, weights
from trainkit import nn, optim
from trainkit.amp import GradientScaler, GradientScaling, Precision
from trainkit.data.opening import as_source
from trainkit.errors import InputError, RunError
from trainkit.evaluation.objective import Objective
from trainkit.run.callbacks import CallbackList
from trainkit.run.record import Run, Update
from trainkit.run.settings import FitPlan
from trainkit.training.loop import TrainingLoop

X = np.random.default_rng(0).normal(size=(24, 4)).astype(np.float32)
Y = X[:, :2] * 2 + 1


def critic_step(model, batch):
    """Like the maker's step, it leaves gradients in both halves of the model."""
    x, y = batch
    return F.mse_loss(model["critic"](model["maker"](x)), y[:, :1])


def maker_step(model, batch):
    x, y = batch
    made = model["maker"](x)
    return F.mse_loss(made, y) + model["critic"](made).mean()


def make_parts(noisy):
    tk.manual_seed(0)
    middle = [nn.BatchNorm1d(8), nn.Dropout(0.3)] if noisy else []
    maker = nn.Sequential(nn.Linear(4, 8), *middle, nn.Tanh(), nn.Linear(8, 2))
    model = nn.ModuleDict({"critic": nn.Linear(2, 1), "maker": maker})
    critic_optimizer = optim.SGD(model["critic"].parameters(), lr=0.05, momentum=0.9)
    maker_optimizer = optim.SGD(maker.parameters(), lr=0.02, momentum=0.5)
    return model, {"critic": critic_optimizer, "maker": maker_optimizer}


def make_run(folder=None, noisy=True, steps=None, callbacks=(), **fields):
    model, optimizers = make_parts(noisy)
    schedulers = {"critic": optim.StepLR(optimizers["critic"], 1, 0.5), "maker": None}
    if noisy:
        schedulers["maker"] = optim.CosineAnnealingLR(optimizers["maker"])
    updates = [
        Update(name, optimizers[name], tk.Schedule(schedulers[name]), Objective(model, None, step, [], Precision()))
        for name, step in (steps or {"critic": critic_step, "maker": maker_step}).items()
    ]
    trainer = types.SimpleNamespace(seed=3, model=model)
    run = Run(model, updates, 3, trainer, CallbackList(callbacks), folder=folder, **fields)
    trainer.state = run.state
    return run


def train(run, epochs=3, micro_batch_size=4, shuffle=True, stop_after=None, resume=False, allow_changed=False):
    plan = FitPlan(epochs, 8, micro_batch_size, None, shuffle, stop_after, None)
    TrainingLoop(run, plan, as_source((X, Y)), as_source((X[:6], Y[:6]))).train(resume, allow_changed)
    return run


@pytest.mark.parametrize("micro_batch_size", [8, 3])
def test_two_updates_give_the_weights_and_scores_of_a_hand_written_loop(micro_batch_size):
    model, optimizers = make_parts(noisy=False)
    steps, losses = {"critic": critic_step, "maker": maker_step}, {"critic": [], "maker": []}
    for first in range(0, 24, 8):
        for name, step in steps.items():
            model.zero_grad()
            loss = step(model, (tk.tensor(X[first : first + 8]), tk.tensor(Y[first : first + 8])))
            loss.backward()
            optimizers[name].step()
            losses[name].append(loss.item())

    run = train(make_run(noisy=False), epochs=1, micro_batch_size=micro_batch_size, shuffle=False)

    for ours, theirs in zip(run.model.parameters(), model.parameters(), strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-6)
    expected = {f"{name}_loss": np.mean(values) for name, values in losses.items()}
    expected["loss"] = expected["critic_loss"] + expected["maker_loss"]
    for name, step in steps.items():
        expected[f"val_{name}_loss"] = step(model, (tk.tensor(X[:6]), tk.tensor(Y[:6]))).item()
    expected["val_loss"] = expected["val_critic_loss"] + expected["val_maker_loss"]
    assert run.state.rows == [pytest.approx(expected | {"epoch": 1, "step": 3, "lr": 0.05}, rel=1e-5)]


@pytest.mark.parametrize("scaled", [False, True])
def test_two_updates_resume_in_the_middle_of_an_epoch_to_the_same_bytes(tmp_path, scaled):
    def fresh(name):
        scaler = GradientScaler(GradientScaling(initial_scale=8, growth_interval=2)) if scaled else None
        return make_run(tmp_path / name, scaler=scaler)

    unbroken = train(fresh("unbroken"))
    assert train(fresh("broken"), stop_after=4).state.position == 8
    resumed = train(fresh("broken"), resume=True)
    assert weights(resumed.model) == weights(unbroken.model)
    assert kept(tmp_path / "broken") == kept(tmp_path / "unbroken")
    assert not scaled or resumed.scaler.get_scale() == 8 * 2**4  # nine steps, and not eighteen updates


def test_updates_share_the_batch_but_neither_gradients_nor_random_numbers():
    seen = []

    def watching(step):
        def watched(model, batch):
            if model.training:
                gradients = [parameter for parameter in model.parameters() if parameter.grad is not None]
                seen.append((batch[0], tk.rand(1).item(), gradients))
            return step(model, batch)

        return watched

    steps = {"critic": watching(critic_step), "maker": watching(maker_step)}
    train(make_run(steps=steps), micro_batch_size=8, stop_after=1)
    (first_inputs, first_draw, _), (second_inputs, second_draw, gradients_left) = seen
    assert first_inputs is second_inputs
    assert first_draw != second_draw
    assert gradients_left == []


def test_an_overflow_skips_the_rest_of_the_step():
    steps = {"critic": lambda model, batch: critic_step(model, batch) * 1e38, "maker": maker_step}
    run = make_run(steps=steps, scaler=GradientScaler())
    before = weights(run.model)
    train(run, stop_after=2)
    assert weights(run.model) == before
    assert (run.precision_stats().skipped_steps, run.scaler.get_scale()) == (2, 65536 / 4)


def test_weights_that_an_earlier_update_has_ruined_are_not_saved(tmp_path):
    class Ruin:
        def on_step_end(self, trainer):
            trainer.model["critic"].bias.data.fill_(float("nan"))

    steps = {"critic": critic_step, "maker": lambda model, batch: F.mse_loss(model["maker"](batch[0]), batch[1])}
    with pytest.raises(RunError, match=r"weights became NaN.*critic\.bias"):
        train(make_run(tmp_path, steps=steps, callbacks=[Ruin()]), stop_after=1)


def test_a_resume_names_the_update_that_has_changed(tmp_path):
    train(make_run(tmp_path), stop_after=2)
    run = make_run(tmp_path)
    run.updates[1].schedule.warmup_steps = 5
    with pytest.raises(InputError, match=r"maker_schedule\.warmup_steps: 0 -> 5"):
        train(run, resume=True)
    with pytest.raises(InputError, match=r"updates\.0: critic -> maker"):
        train(make_run(tmp_path, steps={"maker": maker_step, "critic": critic_step}), resume=True)


def test_an_update_that_is_added_on_resume_starts_afresh(tmp_path):
    train(make_run(tmp_path, steps={"critic": critic_step}), stop_after=2)
    run = train(make_run(tmp_path), resume=True, allow_changed=True)
    assert [update.schedule.state_dict()["updates"] for update in run.updates] == [9, 7]
