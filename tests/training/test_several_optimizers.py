"""Several optimizers under the Trainer and in recipes, and optimizers that call a closure."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import trainkit as tk
import trainkit.nn.functional as F
from tests.training.support import TRAIN, kept, small_model, weights
from tests.training.test_updates import X, Y, critic_step, make_parts, maker_step
from trainkit import nn, optim

STEPS = {"critic": critic_step, "maker": maker_step}


def values(model):
    return np.concatenate([parameter.detach().numpy().ravel() for parameter in model.parameters()])


def test_each_pair_runs_in_the_optimizers_order():
    model, optimizers = make_parts(noisy=False)
    halving = optim.StepLR(optimizers["maker"], 1, 0.5)
    for _ in range(2):
        for name, step in STEPS.items():
            model.zero_grad()
            step(model, (tk.tensor(X), tk.tensor(Y))).backward()
            optimizers[name].step()
        halving.step()
    trained, optimizers = make_parts(noisy=False)
    schedule = {"maker": {"type": "StepLR", "step_size": 1, "gamma": 0.5}}
    trainer = tk.Trainer(trained, optimizer=optimizers, step=dict(reversed(STEPS.items())), schedule=schedule)
    history = trainer.fit((X, Y), val=(X, Y), epochs=2, shuffle=False)
    assert weights(trained) == weights(model)
    assert {"critic_loss", "maker_loss", "val_critic_loss"} < history.keys()
    assert trainer.evaluate((X, Y))["maker_loss"] == history["val_maker_loss"][-1]


@pytest.mark.parametrize("form", [list, lambda both: dict(zip("ab", both, strict=True))])
def test_optimizers_that_share_a_loss_act_as_one_with_groups(form, tmp_path):
    def run(split, out=None, **options):
        model = small_model()
        first, last = list(model[:5].parameters()), list(model[5].parameters())
        optimizer = optim.Adam([{"params": first}, {"params": last, "lr": 0.01}])
        if split:
            optimizer = form([optim.Adam(first), optim.Adam(last, lr=0.01)])
        trainer = tk.Trainer(
            model, "CrossEntropyLoss", optimizer, schedule="CosineAnnealingLR", out=out, metrics="accuracy"
        )
        settings = {"val": 0.2, "epochs": 2, "batch_size": 16, "micro_batch_size": 6, "clip_grad_norm": 0.5}
        return trainer.fit(TRAIN, **settings, **options), weights(model)

    run(True, tmp_path, stop_after=5)
    assert run(True, tmp_path, resume=True) == run(False)
    assert len(tk.predict(tmp_path, TRAIN[0])) == 70


def test_the_summed_loss_picks_no_best_epoch(tmp_path):
    model, optimizers = make_parts(noisy=False)
    trainer = tk.Trainer(model, optimizer=optimizers, step=STEPS, out=tmp_path)
    trainer.fit(X, Y, epochs=2)
    assert trainer.state.best is None
    assert (tmp_path / "checkpoints/best.safetensors").samefile(tmp_path / "checkpoints/last.safetensors")


OWN_CODE = """
import trainkit.nn.functional as F
from trainkit import nn

def pair():
    return nn.ModuleDict({"judge": nn.Linear(2, 1), "maker": nn.Sequential(nn.Linear(4, 2), nn.Dropout(0.1))})

def critic_step(model, batch):
    output = model["judge"](model["maker"](batch[0]))
    return {"loss": F.mse_loss(output, batch[1][:, :1]), "output": output, "target": batch[1][:, :1]}

def maker_step(model, batch):
    return F.mse_loss(model["maker"](batch[0]), batch[1])
"""
RECIPE = """
model: own.py:pair
data: {train: data.npz, val: 0.25}
optimizer:
  critic: {type: SGD, lr: 0.05, match: judge}
  maker: {lr: 0.1}
step: {critic: "own.py:critic_step", maker: "own.py:maker_step"}
schedule: {maker: CosineAnnealingLR}
metrics: [mae]
precision: mixed_float16
checkpoint: {monitor: val_critic_mae}
fit: {epochs: 12, batch_size: 6, micro_batch_size: 4}
"""


@pytest.fixture
def recipe(trainkit):
    Path("own.py").write_text(OWN_CODE), Path("recipe.yaml").write_text(RECIPE)
    np.savez("data.npz", x=X, y=Y)
    return "fit", "recipe.yaml"


def test_a_recipe_has_them_too(trainkit, recipe):
    assert "Best: val_critic_mae" in trainkit(*recipe, "--out", "whole").err
    trainkit(*recipe, "--out", "paused", "--stop-after", 10)
    Path("own.py").unlink()
    trainkit("resume", "paused", "--trust-code")
    assert kept("paused") == kept("whole")
    rows = np.genfromtxt("whole/metrics.csv", delimiter=",", names=True)
    assert rows["val_maker_loss"][-1] < rows["val_maker_loss"][0] / 5


def test_the_command_evaluate_scores_each_step_as_validation_did(trainkit, recipe):
    trainkit(*recipe, "fit.epochs=1", "--out", "run")
    scores = json.loads(trainkit("evaluate", "run", "--trust-code", "--json").out)
    row = np.genfromtxt("run/metrics.csv", delimiter=",", names=True)
    names = "loss", "critic_loss", "critic_mae", "maker_loss"
    assert [scores[name] for name in names] == [row[f"val_{name}"] for name in names]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("optimizer.critic.match=jugde", "optimizer.critic.match: 'jugde' matches no parameter"),
        ("optimizer.maker.lrr=1", "optimizer.maker.lrr: .* 'lr'"),
        ("schedule={makr: StepLR}", "schedule.makr: has no optimizer. Did you mean 'maker'"),
        ("step.other=own.py:maker_step", "each step needs an optimizer"),
        ("step.maker=own.py:nothing", "step.maker: .* defines no class or function 'nothing'"),
    ],
)
def test_a_recipes_mistakes(trainkit, recipe, override, message):
    assert re.search(message, trainkit(*recipe, override, code=2).err)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda both: {"optimizer": both["maker"]}, "got the steps 'critic', 'maker' and one optimizer"),
        (lambda both: {"optimizer": {"critic": both["critic"]}}, "and the optimizers 'critic'"),
        (lambda both: {"loss": "MSELoss"}, "and no loss"),
        (lambda both: {"metrics": {"makr": ["mae"]}}, "Did you mean 'maker'"),
        (lambda both: {"schedule": {"critic": optim.StepLR(both["maker"], 1)}}, "another optimizer"),
        (lambda both: {"optimizer": ["adam", "sgd"], "step": maker_step}, "a parameter is in two of them"),
    ],
)
def test_mistakes(change, message):
    model, optimizers = make_parts(noisy=False)
    with pytest.raises(tk.InputError, match=message):
        tk.Trainer(model, **{"optimizer": optimizers, "step": STEPS} | change(optimizers))


class LookAhead(optim.Optimizer):
    """Takes the gradient a step further on, as sharpness-aware minimization does."""

    def __init__(self, parameters):
        super().__init__(parameters, {"lr": 0.1})
        self.losses = []

    @tk.no_grad()
    def step(self, closure):
        parameters = self.param_groups[0]["params"]
        self.losses.append(closure().item())
        starts = [parameter.clone() for parameter in parameters]
        for parameter in parameters:
            parameter += 0.2 * parameter.grad
        self.losses.append(closure().item())
        for parameter, start in zip(parameters, starts, strict=True):
            parameter.copy_(start - 0.1 * parameter.grad)


@pytest.mark.parametrize(
    ("options", "tolerance"), [({}, 1e-6), ({"precision": {"policy": "mixed_float16", "loss_scale": 256}}, 1e-2)]
)
def test_an_optimizer_calls_its_closure_as_often_as_it_likes(options, tolerance):
    def parts():
        tk.manual_seed(0)
        model = nn.Linear(4, 2)
        return model, LookAhead(model.parameters())

    @tk.enable_grad()
    def closure():
        model.zero_grad()
        (loss := F.mse_loss(model(tk.tensor(X)), tk.tensor(Y))).backward()
        return loss

    def counting(model, batch):
        calls.append(len(batch[0]))
        return F.mse_loss(model(batch[0]), batch[1])

    (model, by_hand), (trained, optimizer), calls = parts(), parts(), []
    by_hand.step(closure), by_hand.step(closure)
    history = tk.Trainer(trained, optimizer=optimizer, step=counting, **options).fit(
        (X, Y), epochs=2, micro_batch_size=10
    )
    assert values(trained) == pytest.approx(values(model), abs=tolerance)
    assert optimizer.losses == pytest.approx(by_hand.losses, rel=tolerance)
    assert history["loss"] == pytest.approx(by_hand.losses[::2], rel=tolerance)
    assert sum(calls) == 4 * len(X)  # the first call of each step's closure is free


def test_a_closure_may_have_another_name():
    class Renamed(LookAhead):
        def step(self, loss_and_gradients):
            super().step(loss_and_gradients)

    def trained(cls):
        tk.manual_seed(0)
        model = nn.Linear(4, 2)
        tk.Trainer(model, "MSELoss", cls(model.parameters()), verbose=False).fit((X, Y))
        return weights(model)

    assert trained(Renamed) == trained(LookAhead)


@pytest.mark.parametrize("micro_batch_size", [None, 5])
def test_a_step_with_the_weight_0_leaves_its_parameters_alone(micro_batch_size):
    def first_only(model, batch):
        return {"loss": maker_step(model, batch), "weight": int(trainer.step == 0)}

    model, optimizers = make_parts(noisy=False)
    trainer = tk.Trainer(model, optimizer=optimizers, step=STEPS | {"maker": first_only}, verbose=False)
    trainer.fit((X, Y), batch_size=10, micro_batch_size=micro_batch_size, stop_after=1)
    before = {name: weights(part) for name, part in model.items()}
    trainer.fit((X, Y), batch_size=10, micro_batch_size=micro_batch_size, resume=True, epochs=2)
    assert [name for name, part in model.items() if weights(part) != before[name]] == ["critic"]
