"""Unedited `trainkit init` recipes beside scikit-learn's linear models, on the same splits of its bundled tables.

python benchmarks/starter_tables.py [TABLE ...]    # needs scikit-learn
"""

import contextlib
import csv
import io
import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn import datasets, linear_model, pipeline, preprocessing

from trainkit.cli import main
from trainkit.data.kinds.tables.reading import read_table
from trainkit.recipe.comparison import read_run
from trainkit.recipe.experiment import assemble
from trainkit.recipe.text.document import Document

SEEDS = range(5)


def trainkit(*arguments: object) -> None:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as messages:
        if main(list(map(str, arguments))):
            sys.exit(messages.getvalue())


def measure(name: str, folder: Path) -> None:
    bundled = getattr(datasets, f"load_{name}")()
    x, y, table, recipe = bundled.data, bundled.target, folder / "table.csv", folder / "recipe.yaml"
    with table.open("w", newline="") as file:
        csv.writer(file).writerows([[*bundled.feature_names, "target"], *np.column_stack([x, y]).tolist()])
    trainkit("init", table, "-o", recipe)
    whole = read_table(table)
    score = "accuracy" if whole.classes else "r2"
    linear = linear_model.LogisticRegression(max_iter=1000) if whole.classes else linear_model.LinearRegression()
    peer, results = pipeline.make_pipeline(preprocessing.StandardScaler(), linear), []
    for seed in SEEDS:
        trainkit("fit", recipe, f"seed={seed}", "--out", folder / str(seed))
        state = read_run(folder / str(seed)).state
        with contextlib.redirect_stderr(io.StringIO()):
            sources = assemble(Document.read(recipe, [f"seed={seed}"]), None).data.sources
        train, val = (np.searchsorted(whole.lines, sources[part].lines) for part in ("train", "val"))
        ours = [state.rows[epoch - 1][f"val_{score}"] for epoch in (state.best["epoch"], state.epoch)]
        results.append([*ours, peer.fit(x[train], y[train]).score(x[val], y[val])])
    cells = [f"{column.mean():.3f} ({column.min():.3f} to {column.max():.3f})" for column in np.array(results).T]
    print(f"| {name}, {len(x):,} rows | {score} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    print("| table | score | best epoch | last epoch | scikit-learn |\n|---|---|---|---|---|")
    for table_name in sys.argv[1:] or ["wine", "diabetes", "breast_cancer", "digits"]:
        with tempfile.TemporaryDirectory() as temporary:
            measure(table_name, Path(temporary))
