"""The user's code through `fit`, `resume`, `tk.save` and `tk.load`."""

import json
import shutil
import threading
from pathlib import Path

import pytest

import trainkit as tk
from tests.checkpoint.objects.support import python, write
from tests.support import write_tiny_project
from tests.training.support import fit, kept, make_trainer, small_model, weights

pytestmark = pytest.mark.slow

FILES = {
    "helpers.py": """
        GAIN = 1.5

        def gained(x):
            return x * GAIN
    """,
    "net.py": """
        import trainkit as tk
        import trainkit.nn.functional as F
        from helpers import gained
        from trainkit import nn

        class Base(nn.Module):
            def forward(self, x):
                self.calls += self.training
                return self.head(self.drop(self.squash(self.again(self.mix(self.stem(x.flatten(1)))))))

        class Net(Base):
            def __init__(self, width):
                super().__init__()
                self.stem, self.head, self.drop = nn.LazyLinear(width), nn.Linear(width, 3), nn.Dropout(0.1)
                self.mix, self.again = nn.Linear(width, width), nn.Linear(width, width)
                self.again.weight = self.mix.weight
                self.squash, self.calls = lambda x: gained(x).tanh(), 0

        class Focal(nn.Module):
            def __init__(self, scale):
                super().__init__()
                self.scale = scale
                self.register_buffer("level", tk.ones(1))

            def forward(self, output, target):
                if len(target) > 8:
                    self.level *= 0.9
                return F.cross_entropy(output, target) * (self.scale + self.level)

        def step(model, batch):
            return F.cross_entropy(model(batch[0] + tk.rng().normal(0, 0.1)), batch[1])

        def shift(image, by):
            return image - by

        def spread(output, target):
            return output.std()

        class Harder:
            def __init__(self):
                self.epochs = 0

            def on_epoch_end(self, trainer):
                self.epochs += 1
                trainer.model.drop.p = self.epochs / 4

            def state_dict(self):
                return {"epochs": self.epochs}

            def load_state_dict(self, state):
                self.epochs = state["epochs"]

        class Sign(tk.optim.Optimizer):
            def __init__(self, params, lr):
                super().__init__(params, {"lr": lr})

            @tk.no_grad()
            def step(self):
                for group in self.param_groups:
                    for p in group["params"]:
                        self.state[p]["sum"] = self.state[p].get("sum", 0) + p.grad
                        p -= group["lr"] * self.state[p]["sum"].sign()
    """,
}
RECIPE = """\
model: {type: "code/net.py:Net", width: 6}
data: {train: train.npz, val: val.npz, transforms: [{type: "code/net.py:shift", by: 0.5}]}
metrics: [accuracy, "code/net.py:spread"]
callbacks: ["code/net.py:Harder"]
optimizer: {type: "code/net.py:Sign", lr: 0.01}
fit: {epochs: 3, batch_size: 16}
"""


@pytest.fixture
def project(trainkit, tmp_path):
    write_tiny_project(tmp_path, RECIPE)
    (tmp_path / "code").mkdir()
    write(tmp_path / "code", FILES)


@pytest.mark.parametrize("objective", ["loss={type: 'code/net.py:Focal', scale: 0.5}", "step=code/net.py:step"])
def test_a_recipes_code_resumes_where_its_source_is_gone(project, trainkit, objective):
    command = "fit", "recipe.yaml", objective, "--resume", "--out"
    trainkit(*command, "whole")
    trainkit(*command, "run", "--stop-after", 6)
    assert "trainkit resume run --trust-code" in trainkit(*command, "run", "--stop-after", 7).err
    shutil.copytree("run", "mixed")
    trainkit("resume", "mixed", "--trust-code", "--stop-after", 11)
    trainkit(*command, "mixed")
    shutil.rmtree("code")
    for name in FILES:
        Path(name).write_text("raise SystemExit('a file of the same name was imported')")
    assert "--trust-code" in trainkit("resume", "run", code=2).err
    assert "changed" not in trainkit("resume", "run", "--trust-code", "--stop-after", 12).err
    python("-m", "trainkit", "resume", "run", "--trust-code", cwd=Path.cwd())
    assert kept("run") == kept("whole") == kept("mixed")


def test_trust_and_inspect(project, trainkit):
    trainkit("fit", "recipe.yaml", "--out", "run")
    with pytest.raises(tk.InputError, match="trust_code=True"):
        tk.load("run")
    model = tk.load("run/checkpoints/last.safetensors", trust_code=True)
    assert model.calls == 15 and model.drop.p == 0.75 and model.again.weight is model.mix.weight
    facts = json.loads(trainkit("inspect", "run", "--json").out)
    assert (facts["format_version"], facts["step"], facts["epoch"], facts["fingerprint"]) == (1, 15, 3, weights(model))
    assert facts["precision"]["total_steps"] == 15 and {"numpy", "trainkit"} <= facts["versions"].keys()
    assert "step 15, 3 of 3 epochs, finished" in trainkit("inspect", "run").out
    code = trainkit("inspect", "run", "--code").out
    assert all(text in code for text in ("class Net(Base)", "GAIN = 1.5", "def shift(image, by)"))


@pytest.mark.parametrize(
    ("name", "old", "new", "shown"),
    [
        ("helpers.py", "1.5", "2.5", "-GAIN = 1.5\n    +GAIN = 2.5"),
        ("net.py", "image - by", "image + by", "+    return image + by"),
        ("net.py", "def step(model", "def unused(model", None),
    ],
)
def test_changed_source_is_refused_and_moved_source_is_not(project, trainkit, name, old, new, shown):
    trainkit("fit", "recipe.yaml", "--out", "run", "--stop-after", 7)
    shutil.move("code", "moved")
    Path("moved", name).write_text(Path("moved", name).read_text().replace(old, new))
    Path("recipe.yaml").write_text(RECIPE.replace("code/", "moved/"))
    said = trainkit("fit", "recipe.yaml", "--out", "run", "--resume", code=2 if shown else 0).err
    assert shown in said if shown else "changed" not in said


SCRIPT = """
import sys
import trainkit as tk
from tests.support import pictures
from trainkit import nn, optim

x, y = pictures(70)
MEAN = float(x.mean() / 255)

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.out = nn.Linear(64, 10)

    def forward(self, x):
        return self.out(x.flatten(1) - MEAN)

model = Net()
model.out = nn.Linear(64, 3)
for out, stop in [("run", None), ("whole", None)] if sys.argv[1:] else [("run", 7)]:
    tk.manual_seed(0)
    model.out.reset_parameters()
    trainer = tk.Trainer(model, nn.CrossEntropyLoss(), optim.Adam(model.parameters()), out=out)
    trainer.fit((x, y), epochs=3, batch_size=16, resume=True, stop_after=stop)
open("trained", "w").close()
"""


def test_a_script_with_no_main_guard(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    python("train.py", cwd=tmp_path)
    python("train.py", "again", cwd=tmp_path, hash_seed=2)
    assert kept(tmp_path / "run") == kept(tmp_path / "whole")
    for name in "train.py", "trained":
        (tmp_path / name).unlink()
    model = fit(make_trainer(tmp_path / "more", tk.load(tmp_path / "run", trust_code=True))).model
    tk.save(model, tmp_path / "again.safetensors")
    assert weights(tk.load(tmp_path / "again.safetensors", trust_code=True)) == weights(model)
    assert not (tmp_path / "trained").exists() and not Path("trained").exists()


def test_what_cannot_be_stored_fails_before_the_first_step(tmp_path):
    trainer = make_trainer(tmp_path / "run", small_model())
    trainer.model[0].lock = threading.Lock()
    with pytest.raises(tk.InputError, match=r"cannot store model\.0\.lock"):
        fit(trainer)
    assert trainer.step == 0 and not trainer.out.exists()
