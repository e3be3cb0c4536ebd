"""From `init` to `predict`, labels and columns keep their meaning, and a resumed run keeps those that it began with."""

import errno
import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import trainkit as tk
from tests.data.test_table_keys import mushroom, table
from trainkit import nn
from trainkit.data.kinds.tables import columns, interpreting


def save_arrays(name, labels, shape=(3,)):
    y = np.resize(labels, 36)
    x = np.eye(3)[np.searchsorted([-1, 1, 2], y.clip(-1, 2))]
    np.savez(name, x=np.stack([np.resize(row, shape) for row in x]).astype("f"), y=y)


@pytest.mark.parametrize("labels", [[-1, 1], [-1.0, 1.0, 20.0], [1, 2]])
def test_numbers_in_arrays_name_classes(trainkit, labels):
    save_arrays("d.npz", labels)
    assert f"{len(labels)} classes" in trainkit("init", "d.npz").err
    trainkit("fit", "recipe.yaml", "fit.epochs=15", "--out", "run")
    assert tk.predict("run", "d.npz").labels[: len(labels)] == [str(int(label)) for label in labels]
    save_arrays("one.npz", [1])
    for data in ["one.npz"], []:
        assert json.loads(trainkit("evaluate", "run", *data, "--json").out)["accuracy"] == 1
    save_arrays("other.npz", [0, 1])
    assert "lacks: '0'" in trainkit("evaluate", "run", "other.npz", code=2).err


def test_arrays_keep_their_numbers_unless_the_recipe_states_the_task(trainkit):
    save_arrays("d.npz", [1, 2], (1, 4, 4))
    assert tk.data.load("d.npz").targets[:2].tolist() == [1, 2]
    Path("r.yaml").write_text("model: {layers: [Flatten, {type: Linear, out_features: 2}]}\ndata: {train: d.npz}")
    assert "task: classification" in trainkit("fit", "r.yaml", "loss=CrossEntropyLoss", code=2).err
    trainkit("fit", "r.yaml", "data.task=classification", "fit.epochs=1", "--out", "run")
    Image.new("RGB", (4, 4)).save("new.png")
    assert tk.predict("run", "new.png").labels[0] in ("1", "2")
    assert "quantities" in trainkit("init", "d.npz", "--task", "regression").err


def test_init_names_row_numbers_in_arrays(trainkit):
    np.savez("d.npz", x=np.c_[np.arange(20) % 3, np.arange(20)], y=np.arange(20) // 10)
    assert re.findall(r"x\[:, \d\]", trainkit("init", "d.npz").err) == ["x[:, 1]"]


@pytest.mark.parametrize(
    ("name", "value", "key"),
    [
        ("size", lambda i: i % 3, "categorical"),
        ("size", lambda i: i / 4, "numeric"),
        ("car_id", lambda i: 7 * i, "drop"),
    ],
)
def test_init_settles_a_word_among_numbers(trainkit, name, value, key):
    trainkit("init", table(f"{name},x,price", lambda i: f"{'rotary' if i == 5 else value(i)},{i % 7}.5,{i}.5"))
    assert f"{key}: [{name}]" in Path("recipe.yaml").read_text()
    trainkit("fit", "recipe.yaml", "fit.epochs=1", "--out", "run")
    assert len(tk.predict("run", "t.csv")) == 24


@pytest.mark.parametrize(
    ("header", "row", "options"),
    [
        (None, lambda i: f"{i % 7}.5,{i}.5", ["--header", "false"]),
        ("x,y", lambda i: f"{i % 7}.5,{('cat', 'Cat')[i % 2]}", ["--categorical", "y"]),
        ("x;y", lambda i: f"1.{i:03};{'ab'[i % 2]}", ["--decimal", ","]),
        ("day,y", lambda i: f"{i},{i}.5", ["--numeric", "day"]),
        ("x,y,name", lambda i: f"{i % 7}.5,{i}.5,n{i}", ["--target", "y"]),
    ],
)
def test_init_advises_its_own_option_which_then_works(trainkit, header, row, options):
    said = trainkit("init", table(header, row), code=2).err
    assert options[0] in said and "data." not in said and not Path("recipe.yaml").exists()
    trainkit("init", "t.csv", *options)
    trainkit("fit", "recipe.yaml", "fit.epochs=1", "--out", "run")
    assert len(tk.predict("run", "t.csv")) == 24


def test_a_run_remembers_that_its_table_has_no_header(trainkit):
    trainkit("init", table(None, mushroom, name="d.data"), "--header", "false", "--target", 1, "--drop", 2)
    trainkit("fit", "recipe.yaml", "fit.epochs=1", "--out", "run")
    assert json.loads(trainkit("evaluate", "run", "d.data", "--json").out)["samples"] == 24


@pytest.mark.parametrize("suffix", [".csv", ".npz", ""])
@pytest.mark.parametrize("has_targets", [True, False])
def test_init_finds_splits_of_tables_and_arrays(trainkit, suffix, has_targets):
    Path("d").mkdir()
    for part, width in ("training_set", 2), ("test_set", 1 + has_targets):
        arrays = dict([("x", np.arange(24.0)[:, None] % 7), ("y", np.arange(24) % 2 + 1)][:width])
        if suffix == ".csv":
            table(
                ",".join(arrays),
                lambda i, width=width: ",".join([f"{i % 7}.5", f"{i % 2}"][:width]),
                name=f"d/{part}.csv",
            )
        elif suffix:
            np.savez(f"d/{part}", **arrays)
        else:
            Path("d", part).mkdir()
            for name, array in arrays.items():
                np.save(f"d/{part}/{name}", array)
    assert ("Left out" in trainkit("init", "d").err) != has_targets
    val = f"d/test_set{suffix}" if has_targets else "0.2"
    assert f"train: d/training_set{suffix}\n  val: {val} " in Path("recipe.yaml").read_text()
    trainkit("summary", "recipe.yaml")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_init_refuses_a_path_that_no_recipe_can_hold(trainkit):
    name = table("x,y", lambda i: f"{i % 7}.5,{i}.5", name=os.fsdecode(b"caf\xe9.csv"))
    assert "rename it" in trainkit("init", name, code=2).err and os.listdir() == [name]


def test_init_leaves_no_file_if_the_disk_is_full(trainkit, monkeypatch):
    def fail(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    table("x,y", lambda i: f"{i % 7}.5,{i}.5")
    monkeypatch.setattr(os, "replace", fail)
    assert "No space left" in trainkit("init", "t.csv", code=2).err
    assert os.listdir() == ["t.csv"]


def misread_row(i):
    return f"{3 * i},{i % 7}.5,{('1', '1.000000', 'NA', 'EU', '')[i % 5]}"


@pytest.fixture
def earlier_rules(monkeypatch):
    """Tables are read as the first release read them, until the fixture's `undo` is called."""
    with monkeypatch.context() as patch:
        patch.setattr(columns, "_INDEX", re.compile("(?!)"))
        patch.setattr(interpreting._Interpreter, "_may", lambda *arguments: False)
        yield patch


@pytest.mark.parametrize("command", [("resume", "half"), ("fit", "r.yaml", "--resume", "--out", "half")])
def test_a_recipe_resumes_with_the_columns_and_classes_that_it_began_with(trainkit, earlier_rules, command):
    table("rownames,x,y", misread_row)
    data = "data: {train: t.csv, val: 0.3, categorical: [y]}"
    Path("r.yaml").write_text(f"model: {{layers: [{{type: Linear, out_features: 3}}]}}\n{data}\nfit: {{epochs: 2}}")
    trainkit("fit", "r.yaml", "--out", "whole")
    trainkit("fit", "r.yaml", "--out", "half", "--stop-after", 1)
    earlier_rules.undo()
    assert tk.data.read_table("t.csv", categorical=["y"]).classes == ["1", "EU", "NA"]
    assert "the run began with" in trainkit(*command).err
    assert trainkit("evaluate", "half", "--json").out == trainkit("evaluate", "whole", "--json").out.replace(
        "whole", "half"
    )
    assert tk.predict("half", "t.csv") == tk.predict("whole", "t.csv")


def test_a_run_whose_one_input_was_the_row_number_goes_on(trainkit, earlier_rules):
    trainkit("init", table("rownames,y", lambda i: f"{3 * i},{i}.5"))
    trainkit("fit", "recipe.yaml", "fit.epochs=2", "--out", "half", "--stop-after", 1)
    earlier_rules.undo()
    assert "no column to learn from" in trainkit("fit", "recipe.yaml", "--out", "fresh", code=2).err
    trainkit("resume", "half")


def test_a_script_resumes_with_the_columns_and_classes_that_it_began_with(trainkit, earlier_rules):
    def fit(out, **options):
        tk.manual_seed(0)
        trainer = tk.Trainer(nn.LazyLinear(3), "CrossEntropyLoss", "adam", out=out, verbose=False)
        return trainer.fit(tk.data.read_table("t.csv", categorical=["y"]), val=0.3, epochs=2, **options)

    table("rownames,x,y", misread_row)
    whole, _ = fit("whole"), fit("half", stop_after=1)
    earlier_rules.undo()
    assert fit("half", resume=True) == whole != fit("fresh")
