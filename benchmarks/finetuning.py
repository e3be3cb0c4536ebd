"""recipes/finetune-resnet18.yaml on a few hundred images, beside the same model trained from scratch."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from trainkit.data.opening import as_source
from trainkit.recipe.experiment import assemble
from trainkit.recipe.text.document import Document

RECIPE = Path(__file__).parents[1] / "recipes" / "finetune-resnet18.yaml"
STARTS = {"pretrained": [], "from scratch": ["model.weights=null"]}
PER_CLASS, EPOCHS = 30, 10


def write_subset(path: Path) -> None:
    source = as_source("fashion-mnist-mini:train")
    chosen = np.concatenate([np.flatnonzero(source.targets == label)[:PER_CLASS] for label in range(10)])
    x, y = source.fetch(chosen, (0,))
    np.savez(path, x=x, y=y)


def accuracy(overrides: list[str]) -> float:
    """After the last step, so that the test images choose nothing."""
    experiment = assemble(Document.read(RECIPE, ["data.val=null", "checkpoint={}", *overrides]), None)
    experiment.fit(epochs=EPOCHS)
    return experiment.trainer.evaluate("fashion-mnist-mini:test")["accuracy"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--size", type=int, default=112, help="in pixels")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_subset(train := Path(folder, "train.npz"))
        for seed in range(options.seeds):
            for name, overrides in STARTS.items():
                common = f"data.train={train}", f"data.transforms.0.size={options.size}", f"seed={seed}"
                score = accuracy([*common, *overrides])
                print(f"seed {seed}, {name}: accuracy {score:.3f}", flush=True)


if __name__ == "__main__":
    main()
