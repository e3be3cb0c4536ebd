import concurrent.futures

import pytest

from tests.support import write_tiny_project

CODE = """
import time
import numpy as np
import trainkit as tk

def clock():
    return time.perf_counter_ns() % 1_000_003 / 1e7

def noisy(image):
    return image + clock()

class Threads(tk.nn.Module):
    def forward(self, x):
        return x * tk.get_num_threads()

class Backward(tk.nn.Module):
    def forward(self, x):
        x = x * 1
        if self.training:
            x.register_hook(lambda grad: grad + clock())
        return x

class Forgetful:
    steps = 0

    def on_step_end(self, trainer):
        self.steps += 1
        trainer.optimizer.param_groups[0]["lr"] = 0.02 / self.steps

class Global(tk.nn.Module):
    def forward(self, x):
        return x + np.random.rand() * self.training
"""


@pytest.fixture
def project(trainkit, tmp_path):
    write_tiny_project(tmp_path)
    (tmp_path / "own.py").write_text(CODE)


@pytest.mark.slow
def test_a_sound_recipe_reproduces_and_leaves_nothing(project, trainkit, tmp_path):
    assert trainkit("verify", "recipe.yaml", "fit.micro_batch_size=6").out.startswith("Reproduces: 10 steps")
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("override", "code", "message"),
    [
        ("data.augment=[own.py:noisy]", 1, "at step 1, in the batch's inputs"),
        ("model.layers.2=own.py:Threads", 1, "at step 1, in the output of layer 2 (Threads)"),
        ("model.layers.2=own.py:Backward", 1, "at step 1, in the gradient of the output of layer"),
        ("callbacks=[own.py:Forgetful]", 1, "at step 7, in 0.weight after the update"),
        ("model.layers.2=own.py:Global", 1, "Global.forward drew from NumPy's"),
        ("optimizer.lrr=1", 2, "Did you mean 'lr'"),
        ("optimizer={type: SGD, lrr: 1, momentumm: 1}", 2, "2 mistakes\ncommand line: optimizer."),
    ],
)
def test_it_names_the_first_difference(project, trainkit, monkeypatch, override, code, message):
    monkeypatch.setattr(concurrent.futures, "ProcessPoolExecutor", lambda *_: concurrent.futures.ThreadPoolExecutor(1))
    result = trainkit("verify", "recipe.yaml", override, code=code)
    assert message in result.out + result.err
