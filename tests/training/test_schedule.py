import math

import pytest

import trainkit as tk
from tests.training.support import fit, make_trainer
from trainkit import optim


def rates(schedule, **options):
    """As shares of the optimizer's own, read where it uses them. Two steps an epoch."""
    used = []

    class Watched(optim.SGD):
        def step(self):
            used.append(self.param_groups[0]["lr"] / 0.02)
            super().step()

    trainer = make_trainer(optimizer=lambda parameters: Watched(parameters, lr=0.02), schedule=schedule)
    assert fit(trainer, batch_size=35, **options).history["lr"] == pytest.approx([0.02 * rate for rate in used[1::2]])
    return used


COSINE = [(1 + math.cos(math.pi * step / 6)) / 2 for step in range(6)]


@pytest.mark.parametrize(
    ("schedule", "wanted"),
    [
        (optim.CosineAnnealingLR, COSINE),
        (lambda o: optim.StepLR(o, 1, 0.5), [1, 1, 0.5, 0.5, 0.25, 0.25]),
        (lambda o: tk.Schedule(optim.StepLR(o, 3, 0.5), interval="step"), [1, 1, 1, 0.5, 0.5, 0.5]),
        (lambda o: tk.Schedule(optim.CosineAnnealingLR(o), interval="epoch"), [1, 1, 0.75, 0.75, 0.25, 0.25]),
        (lambda o: tk.Schedule(warmup_steps=4), [0.25, 0.5, 0.75, 1, 1, 1]),
        (lambda o: tk.Schedule(optim.StepLR(o, 1, 0.5), warmup_steps=4), [0.25, 0.5, 0.375, 0.5, 0.25, 0.25]),
        (lambda o: optim.ReduceLROnPlateau(o, patience=0, threshold=1e3, threshold_mode="abs"), [1] * 4 + [0.1] * 2),
    ],
)
def test_rates(schedule, wanted):
    assert rates(schedule) == pytest.approx(wanted)


def test_schedules_that_would_surprise_get_a_warning(capsys):
    trainer = fit(make_trainer(schedule=lambda optimizer: optim.CosineAnnealingLR(optimizer, 3)))
    assert "after T_max = 3 steps of this run's 15" in capsys.readouterr().err
    fit(trainer, epochs=1)
    assert "its schedule goes on" in capsys.readouterr().err


def test_a_plateau_must_point_the_right_way():
    with pytest.raises(tk.InputError, match="needs mode 'max'"):
        rates(lambda optimizer: tk.Schedule(optim.ReduceLROnPlateau(optimizer), monitor="val_accuracy"))
