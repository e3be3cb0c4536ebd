"""Jobs that change something outside the model. As a script: JOB FOLDER [STEP TO STOP AFTER], also under mpiexec."""

import copy
import sys

import trainkit as tk
from tests.training.support import TRAIN, VAL
from trainkit import nn, optim
from trainkit.nn import functional as F

FIT = {"train": TRAIN, "val": VAL, "epochs": 2, "batch_size": 16, "micro_batch_size": 4}  # five steps an epoch


def network(outputs=3, width=8):
    return nn.Sequential(
        nn.Flatten(), nn.Linear(64, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Linear(width, outputs)
    )


def follow(teacher, student):
    with tk.no_grad():
        for ours, theirs in zip(teacher.parameters(), student.parameters(), strict=True):
            ours.mul_(0.9).add_(theirs, alpha=0.1)


class Calling:
    def __init__(self, action, event="on_step_end"):
        setattr(self, event, action)


class Counter:
    count = 0

    def state_dict(self):
        return {"count": self.count}

    def load_state_dict(self, state):
        self.count = state["count"]


def trainer_of(model, out, step, **options):
    return tk.Trainer(
        model, optimizer=optim.Adam(model.parameters(), 0.01), step=step, out=out, verbose=False, **options
    )


def distillation(out, saved=True, teacher_trains=True, moves_in_step=False):
    tk.manual_seed(0)
    student = network()
    teacher = copy.deepcopy(student).train(teacher_trains)

    def step(model, batch):
        x, y = batch
        if moves_in_step:
            follow(teacher, model)
        with tk.no_grad():
            soft = teacher(x)
        logits = model(x)
        return F.cross_entropy(logits, y) + F.mse_loss(logits, soft)

    callbacks = [] if moves_in_step else [Calling(lambda: follow(teacher, student))]
    return trainer_of(student, out, step, callbacks=callbacks, state={"teacher": teacher} if saved else None)


def gan(out, saved=True):
    """Its step clears the critic's gradients after their use, so the forger's pass leaves some for the next step."""
    tk.manual_seed(0)
    forger, critic = nn.Linear(4, 64), network(1)
    critic_adam = optim.Adam(critic.parameters(), 0.01)

    def step(model, batch):
        fake = model(tk.randn(len(batch[0]), 4))
        if model.training:
            ((critic(batch[0]) - 1).square().mean() + critic(fake.detach()).square().mean()).backward()
            critic_adam.step()
            critic_adam.zero_grad()
        return (critic(fake) - 1).square().mean()

    return trainer_of(forger, out, step, state={"critic_adam": critic_adam, "critic": critic} if saved else None)


def noisy(out, saved=True):
    tk.manual_seed(0)
    noise = tk.Generator(5)

    def step(model, batch):
        return F.cross_entropy(model(batch[0] + tk.tensor(noise.normal(size=batch[0].shape))), batch[1])

    return trainer_of(network(), out, step, state={"noise": noise} if saved else None)


def counting(out, saved=True):
    tk.manual_seed(0)
    counter = Counter()

    def step(model, batch):
        counter.count += 1
        return F.cross_entropy(model(batch[0] / counter.count), batch[1])

    return trainer_of(network(), out, step, state={"counter": counter} if saved else None)


JOBS = {
    "teacher": distillation,
    "teacher_in_eval": lambda out, saved=True: distillation(out, saved, teacher_trains=False),
    "teacher_in_step": lambda out, saved=True: distillation(out, saved, moves_in_step=True),
    "gan": gan,
    "noise": noisy,
    "unsaved_noise": lambda out: noisy(out, saved=False),
    "counter": counting,
}

if __name__ == "__main__":
    JOBS[sys.argv[1]](sys.argv[2]).fit(**FIT, resume=True, stop_after=int(sys.argv[3]) if sys.argv[3:] else None)
