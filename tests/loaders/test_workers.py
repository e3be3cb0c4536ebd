import io
import random
import threading

import numpy as np
import pytest

import trainkit as tk
from tests.training.support import TRAIN, At, make_trainer
from trainkit.core.determinism import NondeterministicError
from trainkit.utils.data import DataLoader

PATIENCE = 20  # seconds; it only keeps a failing test from hanging


class Data:
    def __init__(self, read, length=24):
        self.read, self.length = read, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.read(index)


@pytest.fixture(autouse=True)
def no_thread_is_left():
    yield
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("trainkit-data")]


@pytest.mark.parametrize("under_fit", [False, True])
def test_two_workers_read_at_once_while_the_step_runs(under_fit):
    step_began, all_three = threading.Event(), threading.Barrier(3, timeout=PATIENCE)

    def read(index):
        if index in (4, 8):
            assert step_began.wait(PATIENCE)
            all_three.wait()
        return TRAIN[0][index], TRAIN[1][index]

    def step(*_):
        step_began.set()
        all_three.wait()

    loader = DataLoader(Data(read), 4, num_workers=2)
    if under_fit:
        assert make_trainer(callbacks=[At(1, step)]).fit(loader)["step"] == [6]
    else:
        assert len([step() if number == 0 else None for number, _ in enumerate(loader)]) == 6


class Lazy:
    def __iter__(self):
        return (tk.rng().integers(24) for _ in range(24))


def sampler_with_outside_generator():
    generator = np.random.default_rng(0)

    class Outside:
        def __iter__(self):
            return iter(generator.permutation(24))

    return {"dataset": range(24), "sampler": Outside()}


def own_generator():
    generator = np.random.default_rng(0)
    return {"dataset": Data(lambda index: generator.random())}


def open_file():
    file = io.BytesIO(bytes(range(24)))

    def read(index):
        file.seek(index)
        threading.Event().wait(0.001)
        return file.read(1)[0]

    return {"dataset": Data(read)}


@pytest.mark.parametrize(
    "make",
    [
        lambda: {"dataset": Data(lambda index: index + tk.rng().random()), "shuffle": True},
        lambda: {"dataset": Data(lambda index: random.random())},
        lambda: {"dataset": range(24), "sampler": Lazy()},
        lambda: {"dataset": range(24), "collate_fn": lambda samples: tk.tensor(samples) + tk.rand(1)},
        sampler_with_outside_generator,
        own_generator,
        open_file,
    ],
)
def test_workers_change_no_bit_of_a_hand_written_loop(make):
    def loop(workers):
        tk.manual_seed(1)
        random.seed(1)
        loader = DataLoader(batch_size=4, num_workers=workers, **make())
        return [(batch.tolist(), tk.rand(1).item(), random.random()) for _ in range(2) for batch in loader]

    assert loop(3) == loop(0)


def failing(index):
    if index == 13:
        raise OSError("sample 13 is gone")
    return TRAIN[0][index], TRAIN[1][index]


def test_an_error_comes_at_its_own_batch():
    loader, trainer, seen = DataLoader(Data(failing), 4, num_workers=3), make_trainer(), []
    with pytest.raises(OSError, match="13 is gone"):
        seen.extend(loader)
    with pytest.raises(OSError, match="13 is gone"):
        trainer.fit(loader)
    assert len(seen) == trainer.step == 3


def test_the_threads_end_with_a_break_or_an_interrupt():
    loader, before = DataLoader(Data(failing), 2, num_workers=3), threading.active_count()
    for _ in loader:
        assert threading.active_count() > before
        break
    assert threading.active_count() == before
    with pytest.raises(KeyboardInterrupt):
        for _ in loader:
            raise KeyboardInterrupt
    assert threading.active_count() == before


def test_a_late_draw_from_a_global_generator_meets_the_switch():
    data = Data(lambda index: (TRAIN[0][index], random.randrange(3) if index == 20 else 0))
    with pytest.raises(NondeterministicError, match="drew from Python's"):
        make_trainer().fit(DataLoader(data, 4, num_workers=2))
