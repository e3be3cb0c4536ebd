"""`state=`: what lives outside the model is saved and restored."""

import copy
import random
import signal

import numpy as np
import pytest

import trainkit as tk
from tests.training.outside_jobs import FIT, JOBS, Calling, Counter, network, trainer_of
from tests.training.support import TRAIN, fit, kept, make_trainer, weights
from trainkit import nn, optim
from trainkit.errors import InputError
from trainkit.history.outside import state as outside
from trainkit.nn import functional as F
from trainkit.run.state import RunState


@pytest.mark.parametrize("job", ["teacher", "teacher_in_eval", "teacher_in_step", "gan", "noise", "counter"])
def test_a_stop_in_mid_epoch_and_other_threads_give_the_unbroken_bytes(job, tmp_path, caplog):
    tk.set_num_threads(1)
    JOBS[job](tmp_path / "whole").fit(**FIT)
    for threads, stop in (3, 3), (2, 7), (1, None):
        tk.set_num_threads(threads)
        JOBS[job](tmp_path / "parts").fit(**FIT, resume=True, stop_after=stop)
    assert kept(tmp_path / "parts") == kept(tmp_path / "whole")
    assert "differ" not in caplog.text
    assert isinstance(tk.load(tmp_path / "parts"), nn.Module)  # with no trust

    JOBS[job](tmp_path / "unsaved", saved=False).fit(**FIT, stop_after=3)
    unsaved = JOBS[job](tmp_path / "unsaved", saved=False)
    unsaved.fit(**FIT, resume=True)
    assert weights(unsaved.model) != weights(tk.load(tmp_path / "whole/checkpoints/last.safetensors"))


def test_a_signal_during_validation_takes_back_its_draws(tmp_path):
    def run(name, interrupts=False):
        tk.manual_seed(0)
        noise = tk.Generator(1)

        def step(model, batch):
            if interrupts and not model.training:
                signal.raise_signal(signal.SIGINT)
            return F.cross_entropy(model(batch[0] * noise.random()), batch[1])

        trainer_of(network(), tmp_path / name, step, state={"noise": noise}).fit(**FIT, resume=True)

    run("whole")
    with pytest.raises(KeyboardInterrupt):
        run("parts", interrupts=True)
    run("parts")
    assert kept(tmp_path / "parts") == kept(tmp_path / "whole")


class Restless(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.calls, self.noise = nn.LazyLinear(3), 0, tk.Generator(1)
        self.register_buffer("seen", tk.zeros(0))

    def forward(self, x):
        self.calls += 1
        self.gained = self.calls
        self.seen = tk.cat([self.seen, x.mean().reshape(1)])
        return self.layer(x.flatten(1)) * self.noise.random() + self.seen.sum() / self.calls


def everything(out):
    tk.manual_seed(0)
    scale = nn.Parameter(tk.ones(3))
    sgd = optim.SGD([scale], lr=0.1, momentum=0.9)
    state = {"restless": Restless(), "sgd": sgd, "decay": optim.StepLR(sgd, 2, 0.5), "center": tk.zeros(3)}

    def step(model, batch):
        target = state["restless"](batch[0]).detach() * scale
        return F.mse_loss(model(batch[0]), target - state["center"])

    def move():
        sgd.step()
        sgd.zero_grad()
        state["decay"].step()
        state["center"].add_(scale.detach(), alpha=0.1)

    return trainer_of(network(), out, step, state=state, callbacks=[Calling(move)]), state


def test_attributes_lazy_layers_schedulers_tensors_and_an_optimizers_parameters_come_back(tmp_path, caplog):
    everything(tmp_path / "whole")[0].fit(**FIT)
    everything(tmp_path / "parts")[0].fit(**FIT, stop_after=3)
    trainer, _ = everything(tmp_path / "parts")
    trainer.fit(**FIT, resume=True, stop_after=7)
    trainer.fit(**FIT, resume=True)
    assert kept(tmp_path / "parts") == kept(tmp_path / "whole")
    assert "differ" not in caplog.text and isinstance(trainer.state, RunState)


def test_a_generator_in_the_model_is_restored(tmp_path, caplog):
    def run(name, **options):
        tk.manual_seed(0)
        trainer_of(Restless(), tmp_path / name, lambda model, batch: model(batch[0]).square().mean()).fit(
            **FIT, **options
        )

    run("whole")
    run("parts", stop_after=3)
    run("parts", resume=True)
    assert kept(tmp_path / "parts") == kept(tmp_path / "whole") and "differ" not in caplog.text


class Unstorable(Counter):
    count = object()


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ([nn.ReLU()], "dict"),
        ({1: nn.ReLU()}, "text"),
        ({"a.b": nn.ReLU()}, "no dot"),
        ({"count": 3}, r"state\['count'\] is 3"),
        ({"noise": np.random.default_rng(0)}, "tk.Generator"),
        ({"noise": random.Random(0)}, "tk.Generator"),
        ({"teacher": nn.ReLU}, "cannot be restored"),
        ({"odd": Unstorable()}, r"state\['odd'\]"),
    ],
)
def test_what_cannot_be_saved_is_refused_at_once(state, message):
    with pytest.raises(InputError, match=message):
        make_trainer(state=state)


def adam_of(size, lr=0.1):
    return optim.Adam([nn.Parameter(tk.zeros(size))], lr)


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        (None, tk.Generator, "state.it: none -> Generator"),
        (tk.Generator, None, "state.it: Generator -> none"),
        (tk.Generator, Counter, "state.it: Generator -> Counter"),
        (network, tk.Generator, "state.it: Sequential -> Generator"),
        (lambda: tk.zeros(2), lambda: tk.zeros(3), r"state.it: .*\(2,\) -> .*\(3,\)"),
        (network, lambda: network(width=4), r"state.it: 1.weight has shape \(8, 64\) -> \(4, 64\)"),
        (network, lambda: nn.Sequential(nn.Linear(2, 2)), "state.it: 0.weight is new"),
        (lambda: adam_of(2), lambda: adam_of(3), "state.it: parameter 0 has shape"),
        (lambda: adam_of(2), lambda: adam_of(2, 0.5), "state.it.lr: 0.1 -> 0.5"),
        (lambda: nn.Dropout(0.1), lambda: nn.Dropout(0.2), "state.it.p: 0.1 -> 0.2"),
    ],
)
def test_other_state_is_a_change(before, after, message, tmp_path):
    fit(make_trainer(tmp_path, state=before and {"it": before()}), stop_after=2)
    state = after and {"it": after()}
    with pytest.raises(InputError, match=message):
        fit(make_trainer(tmp_path, state=state), resume=True)
    given = outside.digest(outside.collect(state or {}))
    fit(make_trainer(tmp_path, state=state), resume=True, allow_changed=True, stop_after=3)
    assert outside.digest(outside.collect(state or {})) == given
    assert fit(make_trainer(tmp_path, state=state), resume=True, stop_after=4).step == 4


def test_find_lr_leaves_the_state_as_it_was():
    trainer, state = everything(None)
    restless = state["restless"]
    restless.layer(tk.zeros(1, 64))
    before = outside.digest(outside.collect(state)), copy.copy(vars(restless.noise)), set(vars(restless))
    trainer.find_lr(TRAIN, steps=10)
    assert (outside.digest(outside.collect(state)), vars(restless.noise), set(vars(restless))) == before
    assert restless.calls == 0


@pytest.mark.parametrize("job", ["teacher_in_step", "gan", "noise", "counter"])
def test_a_run_after_find_lr_is_the_run_without_it(job):
    plain, probed = JOBS[job](None), JOBS[job](None)
    probed.find_lr(TRAIN, steps=10)
    assert probed.fit(**FIT) == plain.fit(**FIT)
