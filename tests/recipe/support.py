import csv
from pathlib import Path

from safetensors.numpy import load_file

from trainkit.recipe.experiment import assemble
from trainkit.recipe.text.document import Document


def on_table(name, outputs):
    """Overrides that turn the tiny recipe into one Linear layer on that file."""
    return [f"data={{train: {name}.npz}}", f"model=[{{type: Linear, out_features: {outputs}}}]"]


def assembled(*overrides, recipe="recipe.yaml"):
    return assemble(Document.read(Path(recipe), overrides), None)


def weights_of(run):
    tensors = load_file(Path(run, "checkpoints", "last.safetensors"))
    return {name: array.tobytes() for name, array in tensors.items() if name.startswith("model.")}


def rows_of(run):
    table = csv.DictReader(Path(run, "metrics.csv").read_text().splitlines())
    return [{name: float(text) for name, text in row.items()} for row in table]
