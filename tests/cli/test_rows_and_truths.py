"""A pandas Series as an input, and a validation file that spells yes and no in its own way."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import trainkit as tk
from trainkit.data.kinds.tables import spellings

ROWS = pd.DataFrame({"words": ["good film", "bad film"] * 6, "sold": [True, False, False] * 4, "y": ["a", "b"] * 6})
LINEAR = "model: [{type: Linear, out_features: 2}]"


@pytest.fixture(autouse=True)
def in_folder_with_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ROWS.to_csv("t.csv", index=False)


@pytest.mark.parametrize("is_text", [False, True])
def test_a_series_is_a_row_or_keeps_its_index(trainkit, is_text):
    rest = "  text: words\nmodel: WordBag" if is_text else LINEAR
    Path("r.yaml").write_text(f"fit: {{epochs: 1}}\ndata:\n  train: t.csv\n{rest}")
    trainkit("fit", "r.yaml", "--out", "run")
    predictor = tk.Predictor("run")
    assert np.array_equal(predictor(ROWS.iloc[3]).outputs, predictor(ROWS[3:4]).outputs)
    assert len(predictor(ROWS.iloc[3]).to_pandas()) == 1
    if is_text:
        assert predictor(ROWS.words[3:5]).to_pandas().index.tolist() == [3, 4]


@pytest.mark.parametrize("began_unmatched", [False, True])
def test_a_run_resumes_with_the_truths_that_it_validated_on(trainkit, monkeypatch, began_unmatched):
    ROWS.astype({"sold": int}).to_csv("v.csv", index=False)
    Path("r.yaml").write_text(f"data: {{train: t.csv, val: v.csv}}\n{LINEAR}\nfit: {{epochs: 2}}")
    with monkeypatch.context() as as_in_the_first_release:
        if began_unmatched:
            as_in_the_first_release.setattr(spellings, "respelled", lambda column, *arguments: column)
        trainkit("fit", "r.yaml", "--out", "whole")
        trainkit("fit", "r.yaml", "--out", "half", "--stop-after", 1)
    assert ("as if they were unknown" in trainkit("resume", "half").err) == began_unmatched
    assert Path("half/metrics.csv").read_text() == Path("whole/metrics.csv").read_text()
