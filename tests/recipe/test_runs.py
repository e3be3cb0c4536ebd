import json
import re

import pytest
import yaml

from tests.recipe.support import on_table, rows_of, weights_of
from tests.support import TINY_RECIPE

pytestmark = pytest.mark.usefixtures("project")


def test_every_way_to_save_a_recipe_trains_to_the_same_bits(trainkit, project):
    clean = "# Größe\n" + TINY_RECIPE.replace("epochs: 3", "epochs: 1")
    forms = {
        "clean": clean.encode(),
        **{name: clean.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")},
        "notepad": clean.replace("\n", "\r\n").encode("utf-16"),
        "crlf": clean.replace("\n", "\r\n").encode(),
        "exponent": clean.replace("0.02", "2e-2").encode(),
        "lower-case": clean.lower().encode(),
        "web-page": clean.replace("  ", "\xa0\xa0").replace(": ", ":\xa0").encode(),
        "tabs": clean.replace("\n", "\t# note\n").encode(),
        "json": json.dumps(yaml.safe_load(clean), indent="\t").encode(),
        "another-rate": clean.replace("0.02", "2e-3").encode(),
    }
    for name, content in forms.items():
        (project / f"{name}.yaml").write_bytes(content)
        trainkit("fit", f"{name}.yaml")
    assert [name for name in forms if weights_of(f"runs/{name}") != weights_of("runs/clean")] == ["another-rate"]


@pytest.mark.parametrize(
    "overrides",
    [
        ["data.val=0.2", "loss.weight=balanced", "schedule=OneCycleLR", "optimizer.groups={match: '*.bias', lr: 1e-5}"],
        ["model=LeNet", "data={train: larger.npz}", "optimizer=null", "callbacks=EarlyStopping"],
        ["model.layers.2={type: Residual, repeat: 2, layers: [[BatchNorm2d], GELU]}", "schedule.warmup_steps=3"],
        [*on_table("yes_no", 1), "loss.weight=balanced", "metrics=[F1, {type: accuracy}]"],
        ["model=own.py:Net", "model.hidden=6", "data.augment=own.py:noise", "metrics=own.py:constant"],
    ],
)
def test_the_filled_in_recipe_trains_to_the_same_bits(trainkit, project, overrides):
    trainkit("fit", "recipe.yaml", "fit.epochs=1", *overrides, "--out", "first")
    trainkit("fit", "first/recipe.yaml", "--out", "second")
    assert weights_of("first") == weights_of("second") and rows_of("first") == rows_of("second")
    filled = (project / "first/recipe.yaml").read_text()
    assert filled == (project / "second/recipe.yaml").read_text()
    assert "weight_decay: 0" in filled and "shuffle: true" in filled


@pytest.mark.parametrize(
    "override",
    [
        "model=own.py:make_net",
        "model.layers.5={type: own.py:Scale, by: 0.5}",
        "loss={type: own.py:scaled_loss, by: 2}",
        "data.transforms={type: own.py:noise, size: 0.5}",
        "optimizer=own.py:SignDescent",
        "schedule=own.py:Harmonic",
        "step=own.py:step",
    ],
)
def test_own_code_of_each_kind_takes_effect(trainkit, override):
    trainkit("fit", "recipe.yaml", "fit.epochs=1", "--out", "plain")
    trainkit("fit", "recipe.yaml", "fit.epochs=1", override, "--out", "own")
    assert weights_of("plain") != weights_of("own")


def test_own_metrics_and_callbacks_add_columns_also_on_resume(trainkit, project):
    own = "metrics={type: own.py:constant, value: 0.5}", "callbacks={type: own.py:Note, share: 4}"
    trainkit("fit", "recipe.yaml", *own, "--out", "run", "--stop-after", 5)
    (project / "own.py").unlink()
    trainkit("resume", "run", "--trust-code")
    assert [(row["val_constant"], row["note"]) for row in rows_of("run")] == [(0.5, 0.25)] * 3


@pytest.mark.parametrize(("last", "warnings"), [("Softmax", 1), ("LogSoftmax", 0), ("Identity", 0)])
def test_a_final_softmax_gets_a_warning(trainkit, last, warnings):
    model = f"model=[Flatten, {{type: Linear, out_features: 3}}, {last}]"
    assert trainkit("fit", "recipe.yaml", model, "fit.epochs=1").err.count("remove the final Softmax") == warnings


def test_a_loss_that_turns_nan_stops_the_run(trainkit):
    said = trainkit("fit", "recipe.yaml", *on_table("quantities", 1), "optimizer.lr=1e9", code=1).err
    assert re.search(r"step \d+", said) and re.search(r"\blr\b|learning rate", said), said


def test_a_last_batch_of_one_sample_passes_batch_norm(trainkit):
    model = "model=[Flatten, BatchNorm1d, {type: Linear, out_features: 3}]"
    trainkit("fit", "recipe.yaml", model, "fit.batch_size=23", "--out", "run")
    last = rows_of("run")[-1]
    assert last["step"] == 12 and last["val_accuracy"] > 0.5


def test_epoch_scores_weigh_every_sample_equally(trainkit):
    for size in 70, 69:
        trainkit(
            "fit", "recipe.yaml", *on_table("classes", 3), "optimizer.lr=0", f"fit.batch_size={size}", "--out", size
        )
    for score in "loss", "accuracy":
        assert rows_of("69")[0][score] == pytest.approx(rows_of("70")[0][score], rel=1e-6)
