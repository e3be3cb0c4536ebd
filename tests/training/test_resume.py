"""A run that is stopped and resumed leaves the bytes of the unbroken one."""

import shutil

import numpy as np
import pytest

import trainkit as tk
import trainkit.nn.functional as F
from tests.support import write_tiny_project
from tests.training.support import TRAIN, fit, kept, make_trainer, sgd, small_model, weights
from trainkit import nn, optim
from trainkit.checkpoint.folder import open_checkpoint
from trainkit.history.inspection import describe

STOPS = 2, 5, 6, 7, 10, 14, None


def assert_resumes(folder, make, **options):
    whole = fit(make(folder / "whole"), **options)
    for number, stop in enumerate(STOPS):
        tk.set_num_threads((2, 5, 1)[number % 3])
        broken = fit(make(folder / "broken"), resume=True, stop_after=stop, **options)
        assert broken.step == min(stop or whole.step, whole.step)
    assert broken.history == whole.history and kept(folder / "broken") == kept(folder / "whole")
    return whole


def two_groups(parameters):
    first, *others = parameters
    return optim.AdamW([{"params": [first], "lr": 0.02}, {"params": others}], lr=0.01)


def warm_then_cosine(optimizer):
    parts = [optim.LinearLR(optimizer, 0.1, total_iters=6), optim.CosineAnnealingLR(optimizer)]
    return optim.SequentialLR(optimizer, parts, [6])


@pytest.mark.parametrize(
    ("optimizer", "schedule"),
    [
        (lambda p: optim.SGD(p, 0.02), lambda o: optim.StepLR(o, 1, 0.5)),
        (lambda p: optim.SGD(p, 0.02, 0.9, nesterov=True), lambda o: optim.MultiStepLR(o, [1, 2])),
        (lambda p: optim.SGD(p, 0.02, 0.9, dampening=0.5), optim.OneCycleLR),
        (lambda p: optim.Adam(p, amsgrad=True), optim.OneCycleLR),
        (two_groups, lambda o: tk.Schedule(optim.CosineAnnealingLR(o), warmup_steps=6)),
        (optim.RMSprop, lambda o: optim.ReduceLROnPlateau(o, patience=0, threshold=0.99)),
        (lambda p: optim.RMSprop(p, 1e-3, momentum=0.5, centered=True), lambda o: optim.ExponentialLR(o, 0.7)),
        (optim.Adam, warm_then_cosine),
        (sgd, lambda o: optim.LambdaLR(o, lambda step: 1 / (1 + step))),
        (sgd, optim.ConstantLR),
    ],
)
def test_each_optimizer_and_schedule(tmp_path, optimizer, schedule):
    assert_resumes(tmp_path, lambda out: make_trainer(out, optimizer=optimizer, schedule=schedule))


def test_early_stopping_keeps_its_patience(tmp_path):
    def make(out):
        return make_trainer(out, callbacks=[tk.callbacks.EarlyStopping(min_delta=9, patience=2)], metrics=["f1"])

    assert assert_resumes(tmp_path, make, epochs=9, micro_batch_size=5, clip_grad_norm=1.0).epoch == 3
    assert fit(make(tmp_path / "broken"), resume=True, epochs=9, micro_batch_size=5, clip_grad_norm=1.0).epoch == 3


class Restless(nn.Module):
    """Keeps state in every way that is not a parameter."""

    def __init__(self):
        super().__init__()
        self.body = small_model()
        self.calls, self.recent, self.bias_view = 0, [], self.body[0].bias.detach()
        self.register_buffer("mean", None)
        self.names = np.array(["cat", "dog", "bird"])

    def forward(self, x):
        if self.training:
            self.calls += 1
            self.recent.append(np.float32(x.mean().item()))
            self.previous = getattr(self, "previous", 0) * 0.5 + x.mean()
            self.mean = x.mean(0) if self.mean is None else (self.mean + x.mean(0)) / 2
            x = x - self.mean + self.previous + self.bias_view.sum() + float(self.recent[0]) / self.calls
        return self.body(x)


class LearnedLoss(nn.Module):
    def __init__(self):
        super().__init__()
        self.temperature, self.calls = nn.Parameter(tk.ones(1)), 0
        self.register_buffer("level", tk.ones(1))

    def forward(self, output, target):
        if tk.is_grad_enabled() and len(target) > 2:
            self.calls, self.level = self.calls + 1, self.level * 0.9
        return F.cross_entropy(output * self.temperature, target) * (self.level + 1 / (1 + self.calls))


class Meddler:
    def __init__(self):
        self.seen = np.zeros(1)

    def on_step_end(self, trainer):
        self.seen += tk.rng().random()
        trainer.optimizer.param_groups[0]["lr"] = 0.02 / (1 + self.seen.item())
        if trainer.step == 4:
            trainer.model.body[4].p = 0.5
            trainer.model.body[0].weight.requires_grad = False
            trainer.model.body[1].eval()

    def state_dict(self):
        return {"seen": self.seen}

    def load_state_dict(self, state):
        self.seen = state["seen"]


def test_state_in_the_users_model_loss_and_callback(tmp_path):
    def make(out):
        loss = LearnedLoss()
        return make_trainer(out, Restless(), lambda p: sgd([*p, loss.temperature]), loss=loss, callbacks=[Meddler()])

    whole = assert_resumes(tmp_path, make)
    assert whole.model.calls == 15 and whole.loss.temperature.item() != 1


def test_draws_in_the_users_data_transform_and_step(tmp_path):
    class Noisy:
        def __len__(self):
            return 70

        def __getitem__(self, index):
            return TRAIN[0][index] / 255 + tk.rng().normal(0, 0.1, (1, 8, 8)), TRAIN[1][index]

    def mixup(model, batch):
        (x, y), share = batch, tk.rng().beta(1, 1)
        output = model(share * x + (1 - share) * x.flip(0))
        return share * F.cross_entropy(output, y) + (1 - share) * F.cross_entropy(output, y.flip(0))

    augment = [lambda image: image * tk.rng().uniform(0.9, 1.1)]
    assert_resumes(tmp_path, lambda out: make_trainer(out, step=mixup, augment=augment), train=Noisy())


@pytest.mark.parametrize("out", [None, "run"])
def test_one_trainer_goes_on(tmp_path, out):
    trainer = fit(make_trainer(out and tmp_path / out), epochs=1)
    fit(trainer, resume=True, stop_after=7)
    whole = fit(make_trainer())
    assert fit(trainer, resume=True).history == whole.history and weights(trainer.model) == weights(whole.model)


def test_watching_a_run_does_not_move_it(tmp_path):
    plain = weights(fit(make_trainer(metrics=[]), val=None).model)
    for number, saving in enumerate([None, {"every_steps": 1, "keep": None}, {"every_minutes": 1e-9}]):
        trainer = make_trainer(tmp_path / str(number), checkpoint=saving, verbose=True, metrics=["f1"])
        assert weights(fit(trainer).model) == plain
    assert len(list(tmp_path.glob("1/checkpoints/step-*"))) == 15
    assert (tmp_path / "2/checkpoints/step-000014.safetensors").exists()


def test_best_is_never_replaced_by_a_worse_model(tmp_path):
    class Scores:
        def on_epoch_end(self, trainer, logs):
            logs["score"] = (3, 2, 1, 4, 5)[trainer.epoch - 1]

    def run(out, **options):
        checkpoint = {"monitor": "score", "keep": None}
        fit(make_trainer(tmp_path / out, callbacks=[Scores()], checkpoint=checkpoint), epochs=5, **options)
        return describe(open_checkpoint(tmp_path / out, "best.safetensors"))["epoch"]

    assert [run("run", resume=True, stop_after=stop) for stop in (7, 16, 20, None)] == [1, 3, 3, 3]
    assert run("elsewhere", resume=tmp_path / "run/checkpoints/step-000020.safetensors") == 3
    assert run("run", resume=tmp_path / "run/checkpoints/step-000005.safetensors", stop_after=10) == 3
    assert len((tmp_path / "run/metrics.csv").read_text().splitlines()) == 3


def test_the_commands(trainkit, tmp_path):
    write_tiny_project(tmp_path)
    recipe = "recipe.yaml", "schedule=OneCycleLR", "callbacks=[EarlyStopping]"
    trainkit("fit", *recipe, "--out", "whole")
    said = trainkit("fit", *recipe, "--out", "run", "--resume", "--stop-after", 3).err
    assert "To go on: trainkit resume run\n" in said and (tmp_path / "run/checkpoints/step-000003.safetensors").exists()
    trainkit("resume", "run", "--stop-after", 5, "--threads", 5)
    trainkit("fit", *recipe, "--out", "run", "--resume", "--stop-after", 8)
    assert "after step 9" in trainkit("resume", "run", "--max-time", "0.001s").err
    assert "--resume" in trainkit("fit", *recipe, "--out", "run", code=2).err
    (tmp_path / "recipe.yaml").unlink()
    shutil.copy("run/checkpoints/last.safetensors", "one.safetensors")
    with open("run/metrics.csv", "a") as table:
        table.write("2,10,0.5")
    trainkit("resume", "run")
    trainkit("resume", "one.safetensors")
    assert kept("run") == kept("whole") == kept("runs/one")
    assert "already finished" in trainkit("resume", "run").err
    (tmp_path / "run/metrics.csv").unlink()
    trainkit("resume", "run")
    assert kept("run") == kept("whole")


def test_a_run_from_python_needs_its_script(trainkit):
    fit(make_trainer("run"), stop_after=2)
    assert "Run the script again" in trainkit("resume", "run", code=2).err
    tk.save(small_model(), "model.safetensors")
    assert "no training state" in trainkit("resume", "model.safetensors", code=2).err
