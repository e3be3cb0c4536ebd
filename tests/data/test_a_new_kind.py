"""A whole kind of data in one file: lines of "word label", whose letters are counted."""

import json
from pathlib import Path
from typing import ClassVar

import numpy as np

import trainkit as tk
from trainkit.data.kinds.base import DataKind, RecipeKey
from trainkit.data.sources import Arrays


class WordKind(DataKind):
    name, plural = "words", "word lists"
    keys: ClassVar = {"fold_case": RecipeKey(bool, False, "Count capitals as small letters.")}

    def recognises(self, location):
        return Path(location).suffix == ".words"

    def open(self, location, settings):
        text = "".join(line.split()[0] for line in Path(location).read_text().splitlines())
        letters = sorted(set(text.lower() if settings["fold_case"] else text))
        return self.reopen(location, {"kind": self.name, "letters": letters, **settings}, with_targets=True)

    def reopen(self, location, preprocessing, with_targets):
        lines = [line.split() for line in Path(location).read_text().splitlines()]
        words = [line[0].lower() if preprocessing["fold_case"] else line[0] for line in lines]
        counts = np.array([[word.count(letter) for letter in preprocessing["letters"]] for word in words], np.float32)
        columns = (counts, [line[1] for line in lines]) if with_targets else (counts,)
        source = Arrays(*columns, name=str(location))
        source.preprocessing = preprocessing
        return source


def test_every_command_opens_it(trainkit, register):
    register("data kind")(WordKind)
    words = ["".join(letters) for letters in np.random.default_rng(0).choice(list("abc"), (300, 7))]
    labels = ["many" if word.count("a") > 2 else "few" for word in words]
    Path("train.words").write_text("\n".join(map(" ".join, zip(words, labels, strict=True))))
    Path("new.words").write_text("AAAAAbz\nbcbcbca")

    assert "in 2 classes" in trainkit("init", "train.words").err
    fit = "fit", "recipe.yaml", "data.fold_case=true"
    trainkit(*fit, "--out", "run")
    assert json.loads(trainkit("evaluate", "run", "--json").out)["accuracy"] > 0.95
    assert tk.predict("run", "new.words").labels == ["many", "few"]

    trainkit(*fit, "--out", "paused", "--stop-after", 11)
    trainkit("resume", "paused")
    assert Path("paused/metrics.csv").read_text() == Path("run/metrics.csv").read_text()

    np.savez("other.npz", x=np.zeros((4, 3)), y=np.arange(4) % 2)
    assert "was trained on word lists" in trainkit("predict", "run", "other.npz", code=2).err
    assert "is for word lists" in trainkit(*fit, "data.train=other.npz", code=2).err
    assert "must be true or false" in trainkit("fit", "recipe.yaml", "data.fold_case=3", code=2).err
