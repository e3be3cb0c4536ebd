"""Checkpoints with a good checksum and a bad description: a command works, or gives a message."""

import copy
import os
import random
import shutil
from pathlib import Path

import pytest

from tests.checkpoint.support import rewrite
from tests.support import write_tiny_project
from trainkit.checkpoint import file
from trainkit.cli import main

pytestmark = pytest.mark.slow

LAST = Path("run/checkpoints/last.safetensors")
SURPRISES = [None, True, -1, 0, 3, 2**70, 1e300, "", "../outside", "\x1b[2J", [], [[]], {}, {"ref": 0}, {"ref": 5}]
SURPRISES += [{"float": "nan"}, {"tuple": [1]}, {"array": ["model.0.bias"]}, {"library": ["os", "abort"]}]


def places(content, trail=()):
    for key in content if isinstance(content, dict) else range(len(content)) if isinstance(content, list) else ():
        yield (*trail, key)
        yield from places(content[key], (*trail, key))


@pytest.fixture
def paused(trainkit, tmp_path):
    write_tiny_project(tmp_path)
    settings = "optimizer={type: Adam}", "schedule=OneCycleLR", "callbacks=[EarlyStopping]", "fit.epochs=2"
    trainkit("fit", "recipe.yaml", *settings, "--out", "run", "--stop-after", 9)


def test_malformed_descriptions(paused, capsys):
    whole, draws = file.Checkpoint(LAST), random.Random(0)
    arrays, trails = dict(whole.arrays), list(places(whole.metadata))
    outcomes = set()
    for trail in draws.choices(trails, k=int(os.environ.get("FUZZ_CASES", 150))):
        holder = metadata = copy.deepcopy(whole.metadata)
        for key in trail[:-1]:
            holder = holder[key]
        holder[trail[-1]] = surprise = draws.choice([*SURPRISES, ..., ..., ...])
        if surprise is ...:
            del holder[trail[-1]]
        file.write(Path("bad.safetensors"), metadata, arrays)
        for command in ["inspect"], ["inspect", "--json", "--code"], ["resume", "--out", "out"]:
            try:
                outcomes.add(main([*command, "bad.safetensors"]))
            except Exception as error:
                pytest.fail(f"{command} with {surprise!r} at {trail}: {error!r}")
        assert "\x1b" not in "".join(capsys.readouterr())
        shutil.rmtree("out", ignore_errors=True)
    assert {0, 2} <= outcomes <= {0, 1, 2}
    assert sorted(os.listdir()) == ["bad.safetensors", "recipe.yaml", "run", "train.npz", "val.npz"]


@pytest.mark.parametrize("line", ["step: trap.py:spring", "callbacks: [trap.py:spring]", "metrics: [trap.py:spring]"])
def test_a_stored_recipe_runs_no_file(paused, trainkit, line):
    def plant(metadata):
        recipe = metadata["run"]["recipe"]
        metadata["run"]["recipe"] = f"{recipe[: recipe.index('loss:')]}{line}\n"

    Path("trap.py").write_text("open('sprung', 'w').close()\ndef spring(*arguments): ...\n")
    rewrite(LAST, plant)
    assert "does not hold the code of trap.py:spring" in trainkit("resume", "run", "--trust-code", code=2).err
    assert not Path("sprung").exists()
