"""A resume restores what the user's objects keep in their attributes, or else it is named."""

import collections
import dataclasses
import functools
import itertools
import random
import types

import numpy as np
import pytest

import trainkit as tk
from tests.support import write_tiny_project
from tests.training.support import At, kept, weights
from trainkit import nn, optim, transforms
from trainkit.nn import functional as F

X = np.random.default_rng(0).normal(size=(32, 4)).astype("float32")
Y = (X[:, 0] > 0).astype(int)


@dataclasses.dataclass(slots=True)
class Slotted:
    count: int = 0


class Tally:
    def __init__(self):
        self.parts, self.me = {"seen": np.zeros(1)}, self


Pair = collections.namedtuple("Pair", "first second")


def bump(container, key):
    container[key] += 1
    return container[key]


def grow(container, item):
    (container.add if isinstance(container, set) else container.append)(item)
    return container


def count_up(holder):
    holder.count += 1
    return holder.count


STATES = {  # how to make each, and how to get a new number from it
    "Counter": (collections.Counter, lambda it: bump(it, "calls")),
    "defaultdict": (lambda: collections.defaultdict(list), lambda it: len(grow(it["calls"], 1))),
    "OrderedDict": (lambda: collections.OrderedDict(calls=0), lambda it: bump(it, "calls")),
    "deque": (lambda: collections.deque([0], 3), lambda it: sum(grow(it, it[-1] + 1))),
    "set": (set, lambda it: len(grow(it, f"item {len(it)}"))),
    "tensors": (list, lambda it: sum(grow(it, tk.ones(1) * len(it))).item()),
    "namedtuple": (lambda: Pair(0, [0]), lambda it: bump(it.second, 0)),
    "namespace": (lambda: types.SimpleNamespace(count=0), count_up),
    "slots": (Slotted, count_up),
    "object": (Tally, lambda it: float(bump(it.me.parts, "seen")[0])),
    "Generator": (lambda: np.random.default_rng(1), lambda it: it.random()),
    "RandomState": (lambda: np.random.RandomState(1), lambda it: it.normal()),
    "Random": (lambda: random.Random(1), lambda it: it.random()),
}


class Scaling(nn.Module):
    def __init__(self, kept, advance):
        super().__init__()
        self.kept, self.advance = kept, advance

    def forward(self, x):
        return x * (1 + 0.01 * self.advance(self.kept))


def build(out, *layers, loss=F.cross_entropy, optimizer=optim.SGD, schedule=None, **options):
    tk.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 2), *layers)
    optimizer = optimizer(model.parameters(), 0.1)
    return tk.Trainer(model, loss, optimizer, schedule=schedule and schedule(optimizer), out=out, **options)


def resumes_alike(make, folder, data=(X, Y)):
    for out, stop in ("parts", 5), ("parts", None), ("whole", None):
        trainer = make(folder / out)
        trainer.verbose = False
        trainer.fit(data, epochs=2, batch_size=8, resume=True, stop_after=stop)
    return kept(folder / "parts") == kept(folder / "whole")


@pytest.mark.parametrize(("make", "advance"), STATES.values(), ids=STATES)
@pytest.mark.slow
def test_a_modules_state_is_restored(tmp_path, caplog, make, advance):
    assert resumes_alike(lambda out: build(out, Scaling(make(), advance)), tmp_path)
    assert not caplog.messages


class Late(nn.Module):
    def __init__(self, make, advance):
        super().__init__()
        self.make, self.advance, self.kept = make, advance, None

    def forward(self, x):
        if self.training and self.kept is None:
            self.kept = self.make()
        return x * (1 + 0.01 * self.advance(self.kept)) if self.training else x


@pytest.mark.parametrize(("kind", "can_be_made"), [("deque", True), ("defaultdict", True), ("slots", False)])
@pytest.mark.slow
def test_what_was_made_during_the_run_is_made_again_or_named(tmp_path, caplog, kind, can_be_made):
    assert resumes_alike(lambda out: build(out, Late(*STATES[kind])), tmp_path) == can_be_made
    assert ("cannot rebuild model.1.kept" in caplog.text) != can_be_made


def test_an_iterator_is_named(tmp_path, caplog):
    class Loss:
        def __init__(self):
            self.factors = itertools.cycle([1, 2, 3, 4])

        def __call__(self, output, target):
            return F.cross_entropy(output, target) * next(self.factors)

    assert not resumes_alike(lambda out: build(out, loss=Loss()), tmp_path)
    assert "cannot rebuild loss.factors" in caplog.text


class Annealed:
    def __init__(self):
        self.count = 0

    def __call__(self, output, target):
        return F.cross_entropy(output, target) / count_up(self)

    def step(self, model, batch):
        return self(model(batch[0]), batch[1])


class Slowing(optim.SGD):
    def step(self):
        self.count = getattr(self, "count", 0) + 1
        self.state["all"] = {"steps": self.state["all"].get("steps", 0) + 1}
        if self.count % 2 and self.state["all"]["steps"] != 7:
            super().step()


class Restarts(optim.lr_scheduler.LRScheduler):
    def __init__(self, optimizer, period=1):
        self.period, self.age = period, -1
        super().__init__(optimizer)

    def get_lr(self):
        self.age += 1
        if self.age == self.period:
            self.age, self.period = 0, self.period * 2
        return [rate * (1 - self.age / self.period) for rate in self.base_lrs]


def test_a_schedules_state_dict_has_an_argument_once_it_has_moved():
    first, second = (Restarts(optim.SGD(nn.Linear(1, 1).parameters(), 0.1)) for _ in range(2))
    assert "period" not in first.state_dict()
    first.step()
    second.load_state_dict(first.state_dict())
    assert second.period == 2


class Falling:
    count = 0

    def __call__(self, step):
        return 1 / count_up(self)


def counting_on_the_model(model, batch):
    model.count = getattr(model, "count", 0) + 1
    return F.cross_entropy(model(batch[0]), batch[1]) / model.count


HELPERS = {
    "loss": lambda: {"loss": Annealed()},
    "step": lambda: {"loss": None, "step": Annealed().step},
    "on a built-in module": lambda: {"loss": None, "step": counting_on_the_model},
    "optimizer": lambda: {"optimizer": Slowing},
    "schedule": lambda: {"schedule": Restarts},
    "part of a schedule": lambda: {"schedule": lambda it: optim.SequentialLR(it, [Restarts(it), Restarts(it)], [6])},
    "lambda": lambda: {"schedule": lambda it: optim.LambdaLR(it, Falling())},
}


@pytest.mark.parametrize("options", HELPERS.values(), ids=HELPERS)
@pytest.mark.slow
def test_a_helpers_state_is_restored(tmp_path, caplog, options):
    assert resumes_alike(lambda out: build(out, **options()), tmp_path)
    assert not caplog.messages


class Decay:
    def __init__(self):
        self.count = 0

    def on_step_end(self, trainer):
        trainer.optimizer.param_groups[0]["lr"] = 0.1 / count_up(self)


class Jitter:
    def __init__(self):
        self.noise = np.random.default_rng(0)

    def __call__(self, x):
        return x + self.noise.random()


class Noisy:
    def __init__(self):
        self.noise, self.cache = random.Random(0), {}

    def __len__(self):
        return len(X)

    def __getitem__(self, index):
        return self.cache.setdefault(index, X[index]) + self.noise.random(), Y[index]


CALLS = {"loss": 0}


def global_loss(output, target, calls=None):
    return F.cross_entropy(output, target) / bump(calls or CALLS, "loss")


def enclosing_loss():
    count = 0

    def loss(output, target):
        nonlocal count
        count += 1
        return F.cross_entropy(output, target) / count

    return loss


FORGOTTEN = {
    "`count` of the callback Decay": lambda: {"callbacks": [Decay()]},
    "`noise` of the transform Jitter": lambda: {"augment": [transforms.Compose([Jitter()])]},
    "the global `CALLS`": lambda: {"loss": global_loss},
    "the variable `count`": lambda: {"loss": enclosing_loss()},
    "the arguments of global_loss": lambda: {"loss": functools.partial(global_loss, calls={"loss": 0})},
    "`noise` of the data set Noisy": dict,
}


@pytest.mark.parametrize("words", FORGOTTEN)
def test_what_no_checkpoint_holds_is_named_by_the_run_and_by_its_resume(tmp_path, caplog, words):
    for stop, tense in (3, "a resume will differ"), (None, "this resume differs"):
        caplog.clear()
        data = Noisy() if "data set" in words else (X, Y)
        build(tmp_path, verbose=False, **FORGOTTEN[words]()).fit(data, batch_size=8, resume=True, stop_after=stop)
        [told] = [message for message in caplog.messages if "no checkpoint" in message]
        assert f"changes {words}, which" in told and tense in told


def counting_hook(trainer):
    counter = itertools.count(1)
    trainer.model[0].register_forward_hook(lambda layer, inputs, output: output / next(counter))


def watching_hook(trainer):
    def keep(layer, inputs, output):
        seen.append(output.shape)

    seen = []
    trainer.model[0].register_forward_hook(keep)


CHANGES = {
    "a new hook": (1, counting_hook, "the layer model.0"),
    "a hook's state": (0, counting_hook, "the variable `counter`"),
    "another layer": (1, lambda trainer: trainer.model.__setitem__(1, nn.Tanh()), "the layer model.1"),
    "a setting": (1, lambda trainer: setattr(trainer.model[1], "approximate", "tanh"), "the layer model.1"),
    "a transform's setting": (1, lambda trainer: setattr(trainer.augment[0], "p", 0.5), "`p` of the transform"),
    "a hook that looks on": (0, watching_hook, None),
    "a rate": (1, lambda trainer: setattr(trainer.model[2], "p", 0.5), None),
}


@pytest.mark.parametrize(("step", "change", "words"), CHANGES.values(), ids=CHANGES)
def test_a_change_to_the_models_make_up_or_to_a_transform_is_named(tmp_path, caplog, step, change, words):
    augment = [transforms.RandomApply([], p=0)]
    trainer = build(tmp_path, nn.GELU(), nn.Dropout(0), callbacks=[At(step, change)], augment=augment, verbose=False)
    if not step:
        change(trainer)
    trainer.fit((X, Y), batch_size=16)
    assert words in caplog.text if words else not caplog.messages


@pytest.mark.parametrize("kind", ["another layer", "a transform's setting"])
@pytest.mark.parametrize("is_made_again", [False, True])
def test_a_resume_names_a_single_earlier_change_unless_it_is_made_again(tmp_path, caplog, kind, is_made_again):
    _, change, words = CHANGES[kind]

    class Once:
        def on_step_end(self, trainer):
            if trainer.state.step == 1:
                change(trainer)

        def on_fit_start(self, trainer):
            if trainer.state.step and is_made_again:
                change(trainer)

    def fit(**options):
        trainer = build(tmp_path, nn.GELU(), callbacks=[Once()], augment=[transforms.RandomApply([], p=0)])
        trainer.fit((X, Y), batch_size=16, epochs=2, **options)

    fit(stop_after=3)
    caplog.clear()
    fit(resume=True)
    assert ("this resume differs" in caplog.text and words in caplog.text) != is_made_again


def test_a_global_that_a_callback_saves_is_not_named(tmp_path, caplog):
    class Keeper(tk.callbacks.Callback):
        def state_dict(self):
            return dict(CALLS)

        def load_state_dict(self, state):
            CALLS.update(state)

    def fresh(out):
        CALLS["loss"] = 0
        return build(out, loss=global_loss, callbacks=[Keeper()])

    assert resumes_alike(fresh, tmp_path) and not caplog.messages


OWN_LAYER = """
import collections
from trainkit import nn

class Warm(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls = collections.Counter()

    def forward(self, x):
        self.calls["train"] += self.training
        return x * min(1, self.calls["train"] / 9)
"""


@pytest.mark.slow
def test_the_resume_command_ends_on_the_same_bytes(trainkit, tmp_path):
    (tmp_path / "own.py").write_text(OWN_LAYER)
    command = (
        "fit",
        write_tiny_project(tmp_path),
        "model={layers: [Flatten, {type: Linear, out_features: 3}, 'own.py:Warm']}",
    )
    trainkit(*command, "--out", "whole")
    trainkit(*command, "--out", "run", "--stop-after", 2)
    assert "Warning" not in trainkit("resume", "run", "--trust-code").err
    assert kept("run") == kept("whole")


@pytest.mark.parametrize("has_folder", [True, False])
def test_the_best_weights_return_at_the_end_and_training_goes_on_from_the_last(tmp_path, has_folder):
    def fit(trainer, epochs):
        return trainer.fit((X, Y), (X, 1 - Y), epochs=epochs, resume=True)

    stopping = tk.callbacks.EarlyStopping(patience=9, restore_best_weights=True)
    trainer, plain = build(tmp_path if has_folder else None, callbacks=[stopping]), build(None)
    for epochs in 3, 3, 5:
        history = fit(trainer, epochs)
        assert history == fit(plain, epochs)
        assert trainer.evaluate((X, 1 - Y))["loss"] == history["val_loss"][0] < history["val_loss"][-1]
    if has_folder:
        assert weights(tk.load(tmp_path / "checkpoints/last.safetensors")) == weights(plain.model)


@pytest.mark.parametrize("model_trains", [True, False])
def test_a_layer_stays_in_eval_mode_only_in_a_model_that_trains(caplog, model_trains):
    trainer = build(None, nn.BatchNorm1d(2))
    trainer.model.train(model_trains)[1].eval()
    trainer.fit((X, Y), (X, Y), epochs=2)
    assert trainer.model.training and trainer.model[1].running_mean.numpy().any() != model_trains
    assert ("stay in eval mode: 1." in caplog.text) == model_trains
