"""`evaluate` and `predict` with very many classes, with wildcards, and with tables in another encoding."""

import json
from pathlib import Path

import numpy as np

import trainkit as tk
from tests.tasks.test_inputs_like_training import LABELS, PIXELS, trainer
from trainkit import nn
from trainkit.checkpoint.folder import open_checkpoint
from trainkit.inference import confusion
from trainkit.inference.assessment import assess


def test_many_classes_are_scored_without_a_matrix(trainkit):
    x, y = np.eye(4, dtype=np.float32)[[0, 1, 1, 2]], np.array([5, 99_999, 7, 7])
    model = nn.Linear(4, 100_000)  # a matrix would take 80 GB
    with tk.no_grad():
        model.weight[[5, 99_999, 7], [0, 1, 2]] = 9.0
    tk.save(model, "model.safetensors")
    np.savez("data.npz", x=x, y=y)
    found = assess(open_checkpoint("model.safetensors"), "data.npz")
    assert found.confusion.cells().tolist() == [[5, 5, 1], [7, 7, 1], [7, 99_999, 1], [99_999, 99_999, 1]]
    assert found.per_class()["7"] == {"precision": 1, "recall": 0.5, "f1": 2 / 3, "samples": 2}


def test_json_lists_the_cells_of_a_matrix_that_is_too_large(trainkit, monkeypatch):
    trainer(out="run").fit(PIXELS, LABELS)
    np.savez("data.npz", x=PIXELS, y=LABELS)
    matrix = np.array(json.loads(trainkit("evaluate", "run", "data.npz", "--json").out)["confusion"])
    monkeypatch.setattr(confusion, "MOST_CLASSES_IN_A_MATRIX", 1)
    found = json.loads(trainkit("evaluate", "run", "data.npz", "--json").out)
    assert found["confusion"] is None
    assert found["confusion_cells"] == [[row, column, matrix[row, column]] for row, column in np.argwhere(matrix)]


def test_wildcards_are_expanded(trainkit):
    trainer(out="run").fit(PIXELS, LABELS)
    Path("new [2024]/more").mkdir(parents=True)
    for name in "b", "a", "more/c":
        np.save(f"new [2024]/{name}.npy", PIXELS[:1])

    def predicted(pattern):
        return [Path(line.split(",")[0]).name for line in trainkit("predict", "run", pattern).out.splitlines()[1:]]

    assert predicted("new [2024]/?.npy") == ["a.npy[0]", "b.npy[0]"]
    assert predicted("new [2024]/**/*.npy") == ["a.npy[0]", "b.npy[0]", "c.npy[0]"]
    assert len(tk.predict("run", "new*/*.npy")) == 2
    assert "no file matches *.jpg" in trainkit("predict", "run", "*.jpg", code=2).err
    assert "is an input" in trainkit("predict", "run", "new*/*.npy", "-o", "new [2024]/a.npy", code=2).err


def test_a_table_in_another_encoding(trainkit):
    text = "\n".join(["цвет,класс", *["синий,да", "белый,нет"] * 8])
    Path("train.csv").write_text(text, "utf-8")
    Path("new.csv").write_text(text, "cp1251")
    trainer(out="run").fit("train.csv")
    for command in "predict", "evaluate":
        clean = trainkit(command, "run", "train.csv").out.replace("train.csv", "new.csv")
        assert trainkit(command, "run", "new.csv", "--encoding", "cp1251").out == clean
        assert "--encoding" in trainkit(command, "run", "new.csv", code=2).err
    trainer(out="pixels").fit(PIXELS, LABELS)
    assert "is for tables" in trainkit("predict", "pixels", "new.csv", "--encoding", "cp1251", code=2).err
