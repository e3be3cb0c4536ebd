import copy
import csv
import io
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import trainkit as tk
from trainkit import nn

SIZES = np.arange(40) * 7 % 40 + 0.5
HOUSES = pd.DataFrame(
    {
        "id": [f"{row:03d}" for row in range(40)],
        "size": SIZES,
        "town": ["a", "b"] * 20,
        "price": SIZES * 9000 + 50_000,
        "label": (SIZES // 14).astype(int) * 5,
        "big": SIZES > 20,
        "odd": np.arange(40) % 2 == 1,
    }
)


def trained(target, outputs, loss="CrossEntropyLoss"):
    HOUSES.to_csv("houses.csv", index=False)
    unused = [name for name in HOUSES if name not in ("size", "town", *np.atleast_1d(target))]
    trainer = tk.Trainer(nn.Linear(3, outputs), loss, {"type": "Adam", "lr": 0.1}, out="run", verbose=False)
    trainer.fit(tk.data.read_table("houses.csv", target, unused), val=0.2, epochs=3)
    return tk.Predictor("run")


def parsed(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_rows_in_any_form_give_the_files_result(trainkit):
    predictor = trained("label", 3)
    printed = json.loads(trainkit("evaluate", "run", "houses.csv", "--json").out)
    shutil.rmtree("run")
    found, records = predictor("houses.csv"), HOUSES[["town", "size"]].to_dict("records")
    for inputs in HOUSES, records, iter(records):
        assert np.array_equal(predictor(inputs).outputs, found.outputs)
    assert np.array_equal(predictor(records[3]).outputs, found.outputs[3:4])
    gaps = [{"town": "a", "size": gap} for gap in (None, np.nan, pd.NA, "")]
    assert len(np.unique(predictor([*gaps, {"town": "a"}]).outputs, axis=0)) == 1
    assert found.classes == ["0", "5", "10"] and found.values.tolist() == list(map(int, found.labels))
    assert found.probabilities.sum(1) == pytest.approx(1)
    assert found.probabilities.max(1) == pytest.approx([row.confidence for row in found])
    assert predictor.evaluate("houses.csv") == printed
    assert predictor.evaluate(HOUSES)["accuracy"] == np.mean(found.values == HOUSES["label"])
    frame = predictor(HOUSES[::-3]).to_pandas()
    assert list(frame) == ["input", "label", "confidence", "p_0", "p_5", "p_10"]
    assert frame["label"].to_dict() == {row: found.values[row] for row in range(39, -1, -3)}
    assert np.array_equal(pickle.loads(pickle.dumps(predictor(records))).values, found.values)
    for inputs, words in ({"town": "a"}, "lacks the model's column"), ({"size": [1, 2]}, "one row"), (b"x", "images"):
        with pytest.raises(tk.InputError, match=words):
            predictor(inputs)


def test_one_output_gives_two_classes_of_the_targets_type(trainkit):
    found = trained("big", 1, "BCEWithLogitsLoss")(HOUSES)
    assert found.values.dtype == bool and np.array_equal(found.values, found.outputs[:, 0] > 0)
    assert found.probabilities[:, 1] == pytest.approx(1 / (1 + np.exp(-found.outputs[:, 0])), abs=1e-6)


def test_several_labels_each_have_their_results(trainkit):
    predictor = trained(["big", "odd"], 2, "BCEWithLogitsLoss")
    found, scores = predictor(HOUSES), predictor.evaluate(HOUSES)
    assert found.classes == scores["classes"] == ["big", "odd"]
    assert np.array_equal(found.values, found.probabilities > 0.5)
    for name, predicted in zip(found.classes, found.values.T, strict=True):
        hits, own = (predicted & HOUSES[name]).sum(), scores["per_class"][name]
        assert (own["precision"], own["recall"], own["samples"]) == (hits / predicted.sum(), hits / 20, 20)
    assert "\nodd " in trainkit("evaluate", "run", "houses.csv").out


def test_keep_and_probabilities(trainkit):
    found = trained("label", 3)(HOUSES)
    Path("new.csv").write_text("id;size;town;label\n007;1,5;a;=1+1\n;;;\n9;2,5;b;5\n")
    rows = parsed(trainkit("predict", "run", "new.csv", "houses.csv", "--keep", "id", "--keep", "label").out)
    assert list(rows[0]) == ["input", "id", "kept_label", "label", "confidence"]
    assert [row["id"] for row in rows] == ["007", "", "9", *HOUSES["id"]] and rows[0]["kept_label"] == "'=1+1"
    rows = parsed(trainkit("predict", "run", "houses.csv", "--probabilities").out)
    assert [float(row["p_5"]) for row in rows] == pytest.approx(found.probabilities[:, 1], rel=1e-5)
    said = trainkit("predict", "run", "new.csv", "--keep", "idd", "--keep", "zone", code=2).err
    assert "'idd'" in said and "'zone'" in said
    assert "CSV file" in trainkit("predict", "run", "new.csv", "--keep", "id", "-o", "raw.npy", code=2).err


def test_a_loaded_model_scores_tables_as_its_run_did(trainkit, capsys):
    predictor = trained("price", 1, "MSELoss")
    found = predictor(HOUSES)
    assert found.probabilities is None and found.classes is None and found.values.tolist() == found.labels
    assert "--probabilities is for" in trainkit("predict", "run", "houses.csv", "--probabilities", code=2).err
    mae = np.abs(found.values - HOUSES["price"]).mean()
    trainer = tk.Trainer(tk.load("run"), "MSELoss", metrics=["mae"])
    assert np.array_equal(trainer.predict(HOUSES), found.outputs)
    assert trainer.evaluate("houses.csv")["mae"] == pytest.approx(mae, rel=1e-4)
    own_scale = tk.data.read_table("houses.csv", "price", ["id", "label", "big", "odd"])
    assert trainer.evaluate(own_scale)["mae"] == pytest.approx(mae, rel=1e-4)
    assert np.array_equal(trainer.predict(own_scale), found.outputs)
    for call in trainer.evaluate, trainer.predict:
        with pytest.raises(tk.InputError, match="not scaled as the training table"):
            call(own_scale._subset(np.arange(5)))
    assert abs(trainer.predict(np.zeros((1, 3), np.float32))) < 10  # arrays go in and come out as they are
    tk.save(trainer.model, "bare.safetensors")
    capsys.readouterr()
    tk.Trainer(tk.load("bare.safetensors"), "MSELoss").evaluate(own_scale)
    assert "scaled by its own rows" in capsys.readouterr().err


def test_images_in_memory_give_their_files_result(trainkit):
    paths, random = [], np.random.default_rng(0)
    for place in range(4):
        paths.append(Path("pets", ("cat", "dog")[place % 2], f"{place}.{('png', 'jpg')[place // 2]}"))
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        turned = Image.Exif()
        turned[274] = 6
        Image.fromarray(random.integers(0, 256, (20 + place, 31, 3), np.uint8)).save(paths[-1], exif=turned)
    model, resize = nn.Sequential(nn.Flatten(), nn.Linear(48, 2)), tk.transforms.Resize((4, 4))
    tk.Trainer(model, "CrossEntropyLoss", "adam", transforms=[resize], out="run", verbose=False).fit("pets")
    predictor = tk.Predictor("run")
    found, contents = predictor(paths), [path.read_bytes() for path in paths]
    images = [Image.open(io.BytesIO(content)) for content in contents]
    for inputs in contents, images, [paths[0], contents[1], *images[2:]]:
        assert np.array_equal(predictor(inputs).outputs, found.outputs)
    assert predictor(images[0].convert("L")).values[0] in ("cat", "dog") and len(predictor(contents[0])) == 1
    with pytest.raises(tk.InputError, match=r"image 1 .* not an image"):
        predictor([contents[0], b"text"])
    assert "not a table" in trainkit("predict", "run", "pets", "--keep", "id", code=2).err


@pytest.mark.slow
def test_listed_images_are_split_by_subject_and_keep_their_targets_scale(trainkit, capsys):
    for row in range(24):
        Image.new("L", (4, 4), row * 10).save(f"{row}.png")
    rows = [f"{row}.png,P{row % 8},{row * 1000.5}\n" for row in range(24)]
    Path("ages.csv").write_text("file,patient,age\n" + "".join(rows))
    assert "--split group=patient" in trainkit("init", "ages.csv", "--image", "file", "--target", "age").err
    table = tk.data.read_table("ages.csv", "age", image="file", split={"group": "patient"})
    model = nn.Sequential(nn.Flatten(), nn.Linear(16, 1))
    tk.Trainer(model, "MSELoss", "adam", out="run", verbose=False).fit(table, val=0.25)
    predictor = tk.Predictor("run")
    assert predictor(Image.open("3.png")).values == predictor("ages.csv").values[3]
    assert parsed(trainkit("predict", "run", "ages.csv", "--keep", "patient").out)[9]["patient"] == "P1"
    trainer = tk.Trainer(tk.load("run"), "MSELoss", metrics=["mae"])
    assert trainer.evaluate("ages.csv")["mae"] == pytest.approx(predictor.evaluate("ages.csv")["mae"], rel=1e-5)
    with pytest.raises(tk.InputError, match="not scaled as in training"):
        trainer.evaluate(table)
    capsys.readouterr()
    tk.Trainer(copy.deepcopy(model), "MSELoss").evaluate(table)
    assert "scaled by its own rows" in capsys.readouterr().err
