"""Files that format 1 wrote after step 7 of the recipes beside them. Never write them again: users hold such files."""

import json
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

import trainkit as tk
from tests.support import write_tiny_project
from tests.training.support import weights
from trainkit.core.determinism import NUMERICS_VERSION

FOLDER = Path(__file__).with_name("format_1")


class Known(NamedTuple):
    stored: str
    finished: dict[int, str]  # by numerics version; whoever raises that records the new bits here
    val_loss: float


KNOWN = {
    "built-in": Known("34fd0ad1f6840cdb5a6735f5adb3624b", {3: "c7b399898fea3a463df61dec2cbe4fbe"}, 0.782365),
    "stored-code": Known("cd65486b99e1b6fd1216a72f03353864", {3: "3040448f60888b7f5a64beecd2827df9"}, 0.972631),
}


@pytest.mark.parametrize("name", KNOWN)
def test_it_loads(name):
    assert weights(tk.load(FOLDER / f"{name}.safetensors", trust_code=name == "stored-code")) == KNOWN[name].stored


@pytest.mark.parametrize("name", KNOWN)
@pytest.mark.parametrize("command", ["resume", "fit"])
def test_it_resumes_and_counts_as_unchanged(trainkit, tmp_path, name, command):
    write_tiny_project(tmp_path)
    Path("run/checkpoints").mkdir(parents=True)
    shutil.copy(FOLDER / f"{name}.safetensors", "run/checkpoints/last.safetensors")
    if command == "resume":
        said = trainkit("resume", "run", "data.train=train.npz", *["--trust-code"] * (name == "stored-code")).err
    else:
        said = trainkit("fit", FOLDER / f"{name}.yaml", "data.train=train.npz", "--out", "run", "--resume").err
    assert "Resuming after step 7" in said and "changed" not in said
    assert ("numerics version" in said) == (NUMERICS_VERSION != 1)
    facts = json.loads(trainkit("inspect", "run", "--json").out)
    assert facts["history"][-1]["val_loss"] == pytest.approx(KNOWN[name].val_loss, rel=1e-3)
    assert facts["fingerprint"] == KNOWN[name].finished.get(NUMERICS_VERSION)
