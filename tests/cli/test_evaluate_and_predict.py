import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import trainkit as tk
from tests.recipe.support import rows_of, weights_of
from tests.support import ROOT, pictures, write_tiny_project
from trainkit import nn, optim

RENTS = ROOT / "recipes" / "data" / "rents.csv"


def parsed(text):
    return list(csv.DictReader(text.splitlines()))


def scores(trainkit, *arguments):
    return json.loads(trainkit("evaluate", *arguments, "--json").out)


def alone(run):
    """The run's best checkpoint, with the run gone."""
    Path("elsewhere").mkdir()
    shutil.copy(Path(run, "checkpoints", "best.safetensors"), "elsewhere/model.safetensors")
    shutil.rmtree(run)
    return "elsewhere/model.safetensors"


def test_regression_is_in_the_targets_units(trainkit):
    assert "listing_id  left out" in trainkit("fit", ROOT / "recipes" / "table.yaml", "--out", "run").err
    best, found = min(rows_of("run"), key=lambda row: row["val_loss"]), scores(trainkit, "run")
    assert found["samples"] == 80 and found["mae"] == pytest.approx(best["val_mae"]) and 20 < found["mae"] < 60
    model, rows = alone("run"), parsed(RENTS.read_text())
    with open("new.csv", "w", newline="") as file:
        writer = csv.DictWriter(file, ["built", "balcony", "area", "rooms", "district"], extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    predicted = np.array([float(row["label"]) for row in parsed(trainkit("predict", model, "new.csv").out)])
    errors = predicted - [float(row["rent"]) for row in rows]
    assert np.abs(errors).mean() == pytest.approx(scores(trainkit, model, RENTS)["mae"], rel=1e-5)
    trainkit("predict", model, RENTS, "-o", "raw.npy")
    np.testing.assert_allclose(np.load("raw.npy")[:, 0], predicted, rtol=1e-7)
    with pytest.raises(tk.InputError, match="not scaled as the training table"):
        tk.predict(model, np.zeros((2, 10)))
    assert "would be overwritten" in trainkit("predict", model, "new.csv", "-o", "new.csv", code=2).err


def test_a_table_run_resumes_and_notices_changed_rows(trainkit):
    shutil.copy(RENTS, "rents.csv")
    fit = "fit", ROOT / "recipes" / "table.yaml", "data.train=rents.csv", "fit.epochs=2", "--out"
    trainkit(*fit, "whole")
    trainkit(*fit, "broken", "--stop-after", 13)
    trainkit("resume", "broken")
    assert weights_of("broken") == weights_of("whole")
    Path("rents.csv").write_text("\n".join(RENTS.read_text().splitlines()[:-5]))
    assert "has changed since the run" in trainkit("evaluate", "whole", code=2).err


@pytest.mark.parametrize("loss", ["null", "MSELoss"])
def test_a_quantity_read_as_classes_is_not_trained_on(trainkit, loss):
    fit = "fit", ROOT / "recipes" / "table.yaml", "data.target=rooms", "fit.epochs=1", f"loss={loss}"
    assert "`task` to regression" in trainkit(*fit, code=2).err
    trainkit(*fit, "data.task=regression")


@pytest.mark.parametrize("outputs", [1, 2])
def test_labels_stay_text_and_agree_with_the_confusion_matrix(trainkit, outputs):
    names = ["=1+1", "red\x1b[0m"]
    truth = [int((i > 20) != (i % 7 == 0)) for i in range(40)]
    Path("t.csv").write_text("\n".join(["x,y", *(f"{i}.5,{names[label]}" for i, label in enumerate(truth))]))
    Path("r.yaml").write_text(f"model: [{{type: Linear, out_features: {outputs}}}]\ndata: {{train: t.csv}}")
    trainkit("fit", "r.yaml", "optimizer.lr=0.5")
    assert "names no validation data" in trainkit("evaluate", "runs/" + next(Path("runs").iterdir()).name, code=2).err
    model = alone(next(Path("runs").iterdir()))
    rows, found = parsed(trainkit("predict", model, "t.csv").out), scores(trainkit, model, "t.csv")
    matrix = np.zeros((2, 2), int)
    np.add.at(matrix, (truth, [["'=1+1", "red\\x1b[0m"].index(row["label"]) for row in rows]), 1)
    assert found["confusion"] == matrix.tolist() and 0.7 < found["accuracy"] == matrix.trace() / 40 < 1
    own = found["per_class"]["=1+1"]
    assert (own["precision"], own["recall"]) == (matrix[0, 0] / matrix[:, 0].sum(), matrix[0, 0] / matrix[0].sum())
    assert rows[0]["input"] == "t.csv:2" and all(0.5 <= float(row["confidence"]) <= 1 for row in rows)
    assert "\x1b" not in trainkit("evaluate", model, "t.csv").out


def test_images_get_the_stored_mode_transforms_and_precision(trainkit):
    write_tiny_project(Path())
    for part, count in ("train", 48), ("val", 21):
        for place, (image, label) in enumerate(zip(*pictures(count, count), strict=True)):
            (folder := Path(part, "abc"[label])).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image[0]).convert("L" if part == "train" else "RGB").save(folder / f"{place}.png")
    shutil.rmtree("val/a")
    Path("val/b/cut.png").write_bytes(b"\x89PNG")
    data = "data.train=train", "data.val=val", "data.skip_damaged=true"
    trainkit("fit", "recipe.yaml", *data, "precision=mixed_bfloat16", "--out", "run")
    loss, model = min(row["val_loss"] for row in rows_of("run")), alone("run")
    found, rows = scores(trainkit, model), parsed(trainkit("predict", model, "val").out)
    assert found["loss"] == pytest.approx(loss, rel=1e-6) and found["per_class"]["a"]["recall"] is None
    assert found["accuracy"] == sum(Path(row["input"]).parent.name == row["label"] for row in rows) / 14
    one = tk.predict(model, [rows[3]["input"]])[0]
    assert (one.label, f"{one.confidence:.6f}") == (rows[3]["label"], rows[3]["confidence"])
    assert "not trained on a table" in trainkit("predict", model, RENTS, code=2).err


def test_runs_from_python_and_saved_models(trainkit):
    x, y = pictures(30)
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.Flatten(), nn.LazyLinear(3))
    trainer = tk.Trainer(model, nn.CrossEntropyLoss(), optim.Adam(model.parameters()), metrics=["accuracy"], out="run")
    trainer.fit((x, y), val=(x, y))
    tk.save(model, "model.safetensors")
    np.savez("d.npz", x=x, y=y)
    np.save("x.npy", x)
    Image.fromarray(x[0, 0]).convert("RGB").save("first.png")
    assert "started from Python" in trainkit("evaluate", "run", code=2).err
    assert scores(trainkit, "run", "d.npz")["loss"] == trainer.evaluate((x, y))["loss"]
    expected = trainer.predict(x)
    for run in "run", "model.safetensors":
        assert scores(trainkit, run, "d.npz")["accuracy"] == trainer.evaluate((x, y))["accuracy"]
        found = tk.predict(run, ["d.npz", "x.npy", "first.png"])
        np.testing.assert_array_equal(found.outputs, np.concatenate([expected, expected, expected[:1]]))
        assert tk.predict(run, x).labels == list(map(str, expected.argmax(1)))
        assert "no labels" in trainkit("evaluate", run, "x.npy", code=2).err


def test_an_early_checkpoint_predicts_and_stored_code_needs_trust(trainkit):
    folder = ROOT / "tests" / "checkpoint" / "format_1"
    facts = json.loads(trainkit("inspect", folder / "stored-code.safetensors", "--json").out)
    np.save("x.npy", np.zeros((2, *facts["input_shape"]), "float32"))
    arguments = "predict", folder / "stored-code.safetensors", "x.npy"
    assert facts["preprocessing"] is None and "--trust-code" in trainkit(*arguments, code=2).err
    assert [row["input"] for row in parsed(trainkit(*arguments, "--trust-code").out)] == ["x.npy[0]", "x.npy[1]"]
