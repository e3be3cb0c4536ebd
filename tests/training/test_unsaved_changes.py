"""A run that saves says so when it changes something that no checkpoint holds."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest

import trainkit as tk
from tests.support import write_tiny_project
from tests.training.outside_jobs import FIT, JOBS, Calling, follow, network, trainer_of
from tests.training.support import TRAIN, At, fit, make_trainer
from trainkit import nn, optim
from trainkit.core.random import drawing_from
from trainkit.nn import functional as F


def alarms(caplog):
    return [message for message in caplog.messages if "state=" in message]


def step_with(action):
    def step(model, batch):
        action()
        return F.cross_entropy(model(batch[0]), batch[1])

    return step


@pytest.mark.parametrize(
    ("job", "words"),
    [
        ("teacher", "the module `teacher` (Sequential)"),
        ("gan", "the module `critic` (Sequential) and the optimizer `critic_adam` (Adam)"),
        ("noise", "the generator `noise`"),
    ],
)
def test_it_is_said_once_at_the_first_step_and_again_by_every_resume(job, words, tmp_path, caplog):
    JOBS[job](tmp_path, saved=False).fit(**FIT, stop_after=7)
    [alarm] = alarms(caplog)
    assert words in alarm and "step 1 " in alarm
    for stop in 8, 9:
        caplog.clear()
        JOBS[job](tmp_path, saved=False).fit(**FIT, resume=True, stop_after=stop)
        assert "this resume will differ" in alarms(caplog)[0] and words in alarms(caplog)[0]


def test_a_run_with_no_folder_is_left_alone(caplog):
    JOBS["gan"](None, saved=False).fit(**FIT)
    assert not alarms(caplog)


def assign(teacher):
    for parameter in teacher.parameters():
        parameter.data = parameter.data * 0.5


def through_numpy(teacher):
    teacher[1].weight.numpy()[...] *= 0.5


def assign_row(teacher):
    teacher[1].weight.data[0] = 1.0


MOVES = {
    "in place": lambda teacher: follow(teacher, network()),
    "through data": lambda teacher: teacher[1].weight.data.mul_(0.5),
    "a row": assign_row,
    "assigned": assign,
    "loaded": lambda teacher: teacher.load_state_dict(network().state_dict()),
    "statistics": lambda teacher: teacher(tk.randn(4, 64)),
}


@pytest.mark.parametrize("move", MOVES.values(), ids=MOVES)
def test_every_way_to_move_a_module_is_seen_when_it_first_happens(move, tmp_path, caplog):
    teacher = network()
    fit(make_trainer(tmp_path, callbacks=[At(7, lambda trainer: move(teacher))]), epochs=2)
    [alarm] = alarms(caplog)
    assert "step 7 " in alarm and "`teacher`" in alarm


@pytest.mark.parametrize("move", [assign, through_numpy])
def test_a_change_at_an_epochs_end_is_in_that_epochs_checkpoint(move, tmp_path, caplog):
    teacher = network()
    callbacks = [Calling(lambda: move(teacher), "on_epoch_end")]
    fit(make_trainer(tmp_path, callbacks=callbacks), stop_after=5)
    assert "step 5 " in alarms(caplog)[0]
    fit(make_trainer(tmp_path, callbacks=callbacks), resume=True, stop_after=6)
    assert "this resume will differ" in alarms(caplog)[1]


def test_a_teacher_that_is_made_during_the_run_is_seen(tmp_path, caplog):
    class Late:
        def on_step_end(self, trainer):
            if trainer.step == 1:
                self.shadow = copy.deepcopy(trainer.model)
            else:
                follow(self.shadow, trainer.model)

    fit(make_trainer(tmp_path, callbacks=[Late()]), epochs=1)
    assert "`shadow`" in alarms(caplog)[0]


class Heavy(optim.Optimizer):
    def __init__(self, params):
        super().__init__(params, {"lr": 0.01})

    @tk.no_grad()
    def step(self):
        for parameter in self.param_groups[0]["params"]:
            state = self.state[parameter]
            state["speed"] = 0.9 * state.get("speed", 0) + parameter.grad
            state.setdefault("sum", tk.zeros_like(parameter)).add_(parameter.grad)
            parameter.data -= 0.01 * state["speed"]


@pytest.mark.parametrize("kind", [Heavy, optim.Adam])
def test_a_second_optimizer_of_the_models_own_weights_is_seen(kind, tmp_path, caplog):
    model = network()
    second = kind(model[1].parameters())
    fit(make_trainer(tmp_path, model, callbacks=[At(3, lambda trainer: second.step())]), epochs=1)
    [alarm] = alarms(caplog)
    assert f"step 3 the run has changed the optimizer `second` ({kind.__name__})," in alarm


def test_a_scheduler_that_a_callback_steps_and_a_large_bare_tensor_are_seen(tmp_path, caplog):
    center, callbacks = tk.ones(100_000) * 2, [Calling(lambda: (decay.step(), center.mul_(0.5)))]
    trainer = make_trainer(tmp_path, callbacks=callbacks)
    decay = optim.StepLR(trainer.optimizer, 2)
    fit(trainer, epochs=1)
    [alarm] = alarms(caplog)
    assert "the scheduler `decay`" in alarm and "the tensor `center`" in alarm


def test_a_generator_of_a_data_set_is_seen(tmp_path, caplog):
    class Jittered:
        def __init__(self):
            self.jitter = tk.Generator(3)

        def __len__(self):
            return 32

        def __getitem__(self, index):
            return TRAIN[0][index] + self.jitter.random(), TRAIN[1][index]

    fit(make_trainer(tmp_path), train=Jittered(), val=None, epochs=1)
    assert "the generator `jitter`" in alarms(caplog)[0]


def test_a_generator_that_draws_on_a_loading_thread_cannot_be_saved(tmp_path, caplog):
    noise = tk.Generator(3)

    def load():
        with drawing_from(tk.Generator()):
            return noise.random() + tk.Generator(1).random()

    with ThreadPoolExecutor(1) as pool:
        fit(
            make_trainer(tmp_path, step=step_with(lambda: pool.submit(load).result()), state={"noise": noise}), epochs=1
        )
    [alarm] = alarms(caplog)
    assert "loaded ahead" in alarm and "tk.rng()" in alarm


def test_temporary_and_frozen_things_raise_no_alarm(tmp_path, caplog):
    frozen, fixed, kept = network().eval(), tk.Generator(), {}
    model = network()
    unused = optim.Adam(model.parameters()), Heavy(model.parameters())

    @tk.enable_grad()
    def busy():
        frozen(tk.randn(2, 64)).sum().backward()
        frozen.zero_grad(set_to_none=False)
        kept["tensor"] = tk.zeros(50_000).add_(1)
        kept["generator"], kept["rng"] = tk.Generator(4), tk.rng()
        kept["generator"].random(), kept["rng"].random(), tk.rng().spawn().random(), fixed.manual_seed(1).random()
        kept["copy"] = copy.deepcopy(model)
        kept["copy"](tk.randn(4, 64)).sum().backward()
        kept["optimizer"] = optim.SGD(kept["copy"].parameters(), lr=0.1, momentum=0.9)
        kept["optimizer"].step()

    trainer_of(model, tmp_path, step_with(busy), callbacks=[Calling(lambda: busy(), "on_epoch_end")]).fit(**FIT)
    assert not alarms(caplog) and not any(item.state for item in unused)


def test_what_the_trainer_holds_raises_no_alarm(tmp_path, caplog):
    class Centered(nn.Module):
        def __init__(self):
            super().__init__()
            self.center = tk.zeros(3)

        def forward(self, output, target):
            self.center.add_(output.detach().mean(0))
            return F.cross_entropy(output, target)

    def schedule(optimizer):
        return optim.SequentialLR(optimizer, [optim.LinearLR(optimizer), optim.StepLR(optimizer, 2)], [3])

    clamp = Calling(lambda trainer: trainer.model[0].weight.data.clamp_(-1, 1))
    callbacks = [tk.callbacks.EMA(), tk.callbacks.EarlyStopping(patience=1), clamp]
    fit(make_trainer(tmp_path, optimizer=Heavy, schedule=schedule, loss=Centered(), callbacks=callbacks), epochs=4)
    assert not alarms(caplog)


@pytest.mark.parametrize("saves_all", [True, False])
def test_a_callback_holds_what_its_state_dict_reflects_even_as_copies(saves_all, tmp_path, caplog):
    class Keeper:
        def __init__(self):
            self.teacher, self.noise = network(), tk.Generator(2)
            self.adam = optim.Adam(self.teacher.parameters())

        def on_step_end(self):
            self.teacher(tk.tensor(self.noise.normal(size=(4, 64)))).sum().backward()
            self.adam.step()

        def state_dict(self):
            lists = {key: value.tolist() for key, value in self.teacher.state_dict().items()}
            return {"teacher": lists, "adam": self.adam.state_dict(), "draws": self.noise.draws} if saves_all else {}

        def load_state_dict(self, state):
            raise AssertionError("nothing resumes here")

    watched, unwatched = Keeper(), Keeper()
    unwatched.teacher.load_state_dict(watched.teacher.state_dict())
    fit(make_trainer(tmp_path, callbacks=[watched]), epochs=1)
    fit(make_trainer(callbacks=[unwatched]), epochs=1)
    assert watched.teacher[1].weight.tolist() == unwatched.teacher[1].weight.tolist()
    said = " ".join(alarms(caplog))
    assert [name in said for name in ("`teacher`", "`noise`", "`adam`")] == [not saves_all] * 3


def test_a_generator_that_is_put_back_after_its_draws_raises_no_alarm(tmp_path, caplog):
    noise = tk.Generator(1)

    def peek():
        before = noise.state_dict()
        noise.random()
        noise.load_state_dict(before)

    fit(make_trainer(tmp_path, callbacks=[Calling(peek), At(4, lambda trainer: noise.random())]), epochs=1)
    [alarm] = alarms(caplog)
    assert "step 4 " in alarm


def test_half_built_objects_in_the_process_do_no_harm(tmp_path, caplog):
    wrecks = [cls.__new__(cls) for cls in (tk.Tensor, nn.Parameter, nn.Linear, Heavy, optim.StepLR)]
    wrecks.append(nn.LazyLinear(2))
    JOBS["teacher"](tmp_path, saved=False).fit(**FIT, stop_after=1)
    assert "`teacher`" in alarms(caplog)[0]


def test_runs_on_two_threads_do_not_alarm_each_other(tmp_path, caplog):
    trainers = [JOBS["gan"](tmp_path / "a"), JOBS["teacher"](tmp_path / "b"), JOBS["noise"](None, saved=False)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda trainer: trainer.fit(**FIT, deterministic=False), trainers))
    assert not alarms(caplog)


NOISY_STEP = """
import trainkit as tk

NOISE = tk.Generator(1)

def step(model, batch):
    return tk.nn.functional.cross_entropy(model(batch[0] * NOISE.random()), batch[1])
"""


def test_the_resume_command_says_that_it_will_differ(trainkit, tmp_path, caplog):
    (tmp_path / "noisy.py").write_text(NOISY_STEP)
    trainkit("fit", write_tiny_project(tmp_path), "step=noisy.py:step", "--out", "run", "--stop-after", 2)
    assert "`NOISE`" in alarms(caplog)[0]
    trainkit("resume", "run", "--trust-code", "--stop-after", 3)
    assert "this resume will differ" in alarms(caplog)[1]
