"""A model whose code came from a checkpoint can be pickled and copied."""

import copy
import pickle

import pytest

import trainkit as tk
from tests.checkpoint.objects.support import batch, python, trained
from trainkit import nn

CELL = """
import dataclasses
import trainkit as tk
from trainkit import nn

@dataclasses.dataclass
class Settings:
    gain: float

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm, self.settings = nn.Linear(3, 3), nn.BatchNorm1d(3), Settings(2.0)
        self.act, self.shift = nn.functional.relu, lambda x: x + self.linear.bias
    def forward(self, x):
        return self.shift(self.act(self.norm(self.linear(x)))) * self.settings.gain

hooked = nn.Linear(3, 2)
hooked.register_forward_hook(lambda module, inputs, output: output * 3)
models = {
    "own": Block(),
    "inside": nn.Sequential(Block(), Block(), nn.Linear(3, 2)),
    "hooked": hooked,
    "functional": nn.Functional(lambda p, x: x @ p["w"], {"w": tk.ones(3, 2)}),
}
for name, model in models.items():
    tk.save(model, f"{name}.safetensors")
"""
NAMES = "own", "inside", "hooked", "functional"


class Importable(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x):
        return self.inner(x) + 1


@pytest.fixture
def load(cell):
    cell(CELL)
    return lambda name: tk.load(f"{name}.safetensors", trust_code=True).train()


@pytest.mark.parametrize("name", NAMES)
def test_a_pickle_has_the_present_weights_and_can_be_pickled_again(load, name):
    model = load(name)
    trained(model)
    twin = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(model))))
    assert trained(twin) == trained(model)


@pytest.mark.slow
def test_another_process_unpickles_it(load, tmp_path):
    models = [load(name) for name in NAMES]
    list(map(trained, models))
    (tmp_path / "models.pkl").write_bytes(pickle.dumps(models))
    program = "import pickle; models = pickle.load(open('models.pkl', 'rb'))\n"
    program += "from tests.checkpoint.objects.support import trained; print(list(map(trained, models)))"
    process = python("-c", program, cwd=tmp_path)
    assert process.stdout.strip() == str(list(map(trained, models))), process.stderr


def test_an_optimizer_in_the_same_pickle_holds_the_models_parameters(load):
    model = load("inside")
    model, optimizer = pickle.loads(pickle.dumps((model, tk.optim.Adam(model.parameters()))))
    assert list(map(id, optimizer.param_groups[0]["params"])) == list(map(id, model.parameters()))
    assert type(model[0]) is type(model[1])


def test_a_class_that_can_be_imported_stays_itself_around_a_loaded_part(load):
    model = Importable(load("own"))
    twin = pickle.loads(pickle.dumps(model))
    assert type(twin) is Importable and trained(twin) == trained(model)


def test_copies_keep_the_class(load):
    model = load("inside").eval()
    model[0].owner = [model]
    deep, shallow = copy.deepcopy(model), copy.copy(model[0])
    assert type(deep[0]) is type(shallow) is type(model[0]) and deep[0].owner[0] is deep
    assert shallow.linear is model[0].linear and deep[0].linear.weight is not model[0].linear.weight
    assert tk.equal(deep(batch(4, 3)), model(batch(4, 3)))
