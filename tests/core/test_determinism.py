import queue
import random
import threading

import numpy as np
import pytest

import trainkit as tk
import trainkit.nn.functional as F
from tests.training.support import TRAIN, fit, make_trainer, small_model
from trainkit import nn
from trainkit.core.drawing_code import can_reach


@pytest.fixture(autouse=True)
def switch_off_afterwards():
    yield
    tk.use_deterministic_algorithms(False)


class Racy(tk.autograd.Function):
    deterministic = False
    forward = staticmethod(lambda ctx, x: x * 1)
    backward = staticmethod(lambda ctx, grad: grad)


class Layer(nn.Module):
    def __init__(self, change):
        super().__init__()
        self.change = change

    def forward(self, x):
        return self.change(x)


def ending_in(layer):
    return make_trainer(model=nn.Sequential(small_model(), layer))


def test_the_switch_in_a_loop_of_ones_own():
    x, noisy = tk.ones(2), Layer(lambda x: x + np.random.rand())
    assert not tk.are_deterministic_algorithms_enabled() and Racy.apply(noisy(x)).shape == (2,)
    tk.use_deterministic_algorithms(True)
    assert tk.are_deterministic_algorithms_enabled()
    with pytest.raises(tk.NondeterministicError, match="Racy declares deterministic = False.*warn"):
        Racy.apply(x)
    with pytest.raises(tk.NondeterministicError, match=r"Layer.forward drew from NumPy's.*tk.rng\(\)"):
        noisy(x)
    tk.use_deterministic_algorithms(True, warn_only=True)
    with pytest.warns(UserWarning, match="Racy"):
        Racy.apply(x)
    with pytest.raises(tk.InputError):
        tk.use_deterministic_algorithms("warn")


def places_that_draw(draw):
    class Noisy:
        def __len__(self):
            return 70

        def __getitem__(self, index):
            return TRAIN[0][index] / 255 + draw(), TRAIN[1][index]

    def jitter(x):
        return x + draw()

    def loss(output, target):
        return F.cross_entropy(output, target) + draw()

    def hooked(x):
        x.register_hook(jitter)
        return x

    return {
        "the data set Noisy": (make_trainer(), Noisy()),
        "the transform jitter": (make_trainer(augment=[jitter]), TRAIN),
        "Layer.forward": (ending_in(Layer(jitter)), TRAIN),
        "a hook or function in Sequential": (ending_in(nn.Functional(lambda _, x: jitter(x), {})), TRAIN),
        "a gradient hook in Sequential": (ending_in(Layer(hooked)), TRAIN),
        "the loss loss": (make_trainer(loss=loss), TRAIN),
        "the step <lambda>": (make_trainer(step=lambda model, batch: loss(model(batch[0]), batch[1])), TRAIN),
    }


@pytest.mark.parametrize(("draw", "library"), [(random.random, "Python's"), (np.random.rand, "NumPy's")])
def test_fit_names_the_place(draw, library):
    for place, (trainer, data) in places_that_draw(draw).items():
        with pytest.raises(tk.NondeterministicError, match=f"^{place} drew from {library}"):
            fit(trainer, train=data)
        assert trainer.step == 0 and not tk.are_deterministic_algorithms_enabled()
        with pytest.warns(UserWarning) as caught:
            fit(trainer, train=data, stop_after=2, deterministic="warn")
        assert all(str(warning.message).startswith(place) for warning in caught)


@pytest.mark.filterwarnings("error")
def test_the_ways_out():
    for draw, mode in (lambda: tk.rng().random(), True), (random.random, False):
        for trainer, data in places_that_draw(draw).values():
            assert fit(trainer, train=data, stop_after=2, deterministic=mode).step == 2


@pytest.mark.parametrize(("draw", "library"), [(random.random, "Python's"), (np.random.rand, "NumPy's")])
def test_another_threads_draws_are_not_the_runs(draw, library):
    asked, done = queue.SimpleQueue(), queue.SimpleQueue()

    def draw_when_asked():
        while asked.get():
            done.put(draw())

    def let_it_draw():
        asked.put(True)
        return 0 * done.get()

    thread = threading.Thread(target=draw_when_asked)
    thread.start()
    try:
        for trainer, data in places_that_draw(let_it_draw).values():
            assert fit(trainer, train=data, val=None, stop_after=1).step == 1
        for place, (trainer, data) in places_that_draw(draw).items():
            with pytest.raises(tk.NondeterministicError, match=f"^{place} drew from {library}"):
                fit(trainer, train=data)
    finally:
        asked.put(False)
        thread.join()


def test_a_draw_is_found_behind_imports_and_local_names():
    def importing():
        import numpy.random

        source = numpy.random
        return source.rand()

    def importing_from():
        from numpy.random import rand

        return rand()

    def keyed():
        return np.zeros(1) + tk.rng().random()

    generator = np.random.rand.__self__
    assert [can_reach(code, generator) for code in (importing, importing_from, keyed)] == [True, True, False]
