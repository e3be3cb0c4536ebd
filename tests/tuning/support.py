"""A small table with its recipe, and what tests of sweeps and of folds both do."""

import csv
import os
import subprocess
import sys
from pathlib import Path

from tests.support import ROOT

RECIPE = """\
model: [{type: Linear, out_features: 8}, ReLU, {type: Dropout, p: 0.1}, {type: Linear, out_features: 3}]
data: {train: rows.csv, val: 0.25, target: kind, drop: [shop, day, size]}
optimizer: {type: SGD, lr: 0.1}
fit: {epochs: 4, batch_size: 24}
"""
QUANTITY = "data.target=size", "data.drop=[shop, day, kind]", "model.3.out_features=1"
KINDS = "=low", "mid", "high"
KILLED = 9

# This ends with no cleaning up, as after SIGKILL, just before it would rename a file or sync one for the Nth time.
DYING = f"""
import os, sys
from trainkit.cli import main

left = int(sys.argv[1])

def or_die(function):
    def call(*arguments):
        global left
        if (left := left - 1) == 0:
            os._exit({KILLED})
        return function(*arguments)
    return call

os.fsync, os.replace = or_die(os.fsync), or_die(os.replace)
sys.exit(main(sys.argv[2:]))
"""


def write_project(count=60):
    lines = ["a,b,shop,day,size,kind"]
    for row in range(count):
        a, b = row * 37 % 60, row * 11 % 17
        lines.append(f"{a},{b},shop{row % 10},{row * 7 % 30},{100 + 3.5 * a - b},{KINDS[(a >= 10) + (a >= 30)]}")
    Path("rows.csv").write_text("\n".join(lines) + "\n")
    Path("recipe.yaml").write_text(RECIPE)


def rows_of(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def contents(folder):
    """Every file's bytes, but for the two kinds of file that hold times."""
    paths = (path for path in Path(folder).rglob("*") if path.name not in ("timing.csv", "journal.log"))
    return {path.relative_to(folder): path.read_bytes() for path in paths if path.is_file()}


def kill_again_and_again(arguments, lives):
    """Gives the command once for each number, and has it die after so many writes."""
    for writes in lives:
        command = [sys.executable, "-c", DYING, str(writes), *map(str, arguments), "--resume"]
        done = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True)
        assert done.returncode == KILLED, done.stderr
