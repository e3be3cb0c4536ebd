from pathlib import Path

import pytest

from tests.recipe.support import rows_of, weights_of
from tests.support import start_trainkit, write_tiny_project
from trainkit import __version__
from trainkit.cli import COMMANDS
from trainkit.cli.commands.fit import default_folder
from trainkit.cli.output import print_json, print_text


@pytest.fixture(autouse=True)
def tiny_project(tmp_path):
    write_tiny_project(tmp_path)


@pytest.mark.parametrize("command", [[], ["fit"]])
def test_help_imports_no_numba(command):
    process = start_trainkit(*command, "--help", PYTHONPROFILEIMPORTTIME="1")
    out, imports = process.communicate()
    assert process.returncode == 0 and all(word in out for word in (["--out"] if command else COMMANDS))
    assert "argparse" in imports and "numba" not in imports and "numpy" not in imports


def test_a_fresh_process_knows_the_built_in_models(tmp_path):
    process = start_trainkit("fit", "recipe.yaml", "model=AlexNt", cwd=tmp_path)
    assert process.communicate() == (
        "",
        "error: command line: model: there is no model named 'AlexNt'. Did you mean 'AlexNet'?\n",
    )
    assert process.returncode == 2


def test_version(trainkit):
    assert trainkit("--version").out == f"trainkit {__version__}\n"


def test_a_run_learns_into_its_default_folder_and_is_not_overwritten(trainkit):
    result = trainkit("fit", "recipe.yaml")
    assert not result.out and "val_accuracy" in result.err
    rows, weights = rows_of("runs/recipe"), weights_of("runs/recipe")
    assert [row["step"] for row in rows] == [5, 10, 15] and rows[-1]["val_accuracy"] > 0.8
    assert "--resume" in trainkit("fit", "recipe.yaml", code=2).err
    assert weights_of("runs/recipe") == weights


def test_options_and_overrides_come_in_any_order(trainkit):
    trainkit("fit", "recipe.yaml", "optimizer=Adam", "optimizer.lr=0.05", "fit.epochs=1", "--out", "a")
    trainkit(
        "fit",
        "--threads",
        3,
        "recipe.yaml",
        "fit.epochs=1",
        "--out=b",
        "optimizer.lr=0.05",
        "--resume",
        "optimizer=Adam",
    )
    assert weights_of("a") == weights_of("b") and [row["lr"] for row in rows_of("b")] == [0.05]


def test_default_folders_are_plain_and_differ_as_the_runs_do():
    def name(*overrides):
        folder = default_folder(Path("some/net.yaml"), overrides)
        assert folder.parent == Path("runs") and len(folder.name) < 120
        return folder.name

    assert name("seed=1", "fit.epochs=2") == name("fit.epochs=2", "seed=1") == "net-fit.epochs=2-seed=1"
    awkward = ["a=../b", "a=.._b", "a=[1, 2]", "a=[1,2] ", "a=" + "x" * 300, "a=" + "x" * 301]
    assert len(set(map(name, awkward))) == len(awkward)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "commands:"),
        ("fti", "Did you mean 'fit'"),
        ("fit", "RECIPE"),
        ("fit recipe.yml", "Did you mean 'recipe.yaml'"),
        ("fit .", "is not a recipe"),
        ("fit train.npz", "train.npz:1: "),
        ("fit recipe.yaml fit.epochs", "write key.path=value"),
        ("fit recipe.yaml --epochs 3", "no dashes: fit.epochs=10"),
        ("fit recipe.yaml --threads 0", "--threads: must be a whole number"),
        ("fit recipe.yaml --threads 99999", "--threads: "),
        ("fit recipe.yaml --max-time soon", "--max-time: "),
        ("fit recipe.yaml --out train.npz", "cannot write to train.npz"),
        ("fit recipe.yaml --out .", "would replace its recipe.yaml"),
    ],
)
def test_wrong_arguments_exit_with_2_and_write_nothing(trainkit, tmp_path, arguments, message):
    before = sorted(tmp_path.iterdir())
    assert message in trainkit(*arguments.split(), code=2).err
    assert sorted(tmp_path.iterdir()) == before


def test_output_is_strict_json_and_has_no_control_codes(capsys):
    print_json({"scores": [float("nan"), 1.5]})
    print_text("\x1b[2J")
    assert "".join(capsys.readouterr().out.split()) == r'{"scores":[null,1.5]}\x1b[2J'
