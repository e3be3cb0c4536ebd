"""The half-finished runs in format_1/, and what is observed of each.

The functions here work in a copy of format_1/project, which is the current folder, on the run in its `run` folder.
The release and the present code both go through them, so they use only the public API and the command.
"""

import csv
import hashlib
import json
import runpy
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np

import trainkit as tk

from .command import output_of

FOLDER = Path(__file__).with_name("format_1")
LAST = "run/checkpoints/last.safetensors"


class Case(NamedTuple):
    source: str  # a recipe, or a script with a function `fit(**options)`
    train: str
    val: str | None  # None if the run sets a share aside
    stopped_at: int  # an epoch has three steps
    holds_code: bool = False

    @property
    def name(self):
        return Path(self.source).stem

    @property
    def is_recipe(self):
        return self.source.endswith(".yaml")

    @property
    def scored_data(self):
        return self.val or self.train

    @property
    def trust(self):
        return ["--trust-code"] if self.holds_code else []


CASES = [
    Case("table_classes.yaml", "plants.csv", None, 4),
    Case("table_regression.yaml", "rents.csv", "rents-val.csv", 5),
    Case("image_folder.yaml", "photos", None, 4),
    Case("multiclass.yaml", "pictures.npz", "pictures-val.npz", 5),
    Case("probabilities.yaml", "probabilities.npz", None, 3),
    Case("binary.yaml", "binary.npz", None, 4),
    Case("multilabel.yaml", "multilabel.npz", None, 6),
    Case("regression.yaml", "regression.npz", None, 5),
    Case("autoencoder.yaml", "pictures.npz", "pictures-val.npz", 4),
    Case("no_targets.yaml", "unlabelled.npz", None, 3),
    Case("pixel_classes.yaml", "pixel-classes.npz", None, 4),
    Case("integer_masks.yaml", "integer-masks.npz", None, 5),
    Case("float_masks.yaml", "float-masks.npz", None, 4),
    Case("custom_step.yaml", "pictures.npz", "pictures-val.npz", 4, holds_code=True),
    Case("ema_early_stopping.yaml", "pictures.npz", "pictures-val.npz", 7),
    Case("mixed_float16.yaml", "classes.npz", None, 5),
    Case("bfloat16.yaml", "classes.npz", None, 4),
    Case("micro_batches.yaml", "pictures.npz", "pictures-val.npz", 4),
    Case("private_imports.yaml", "pictures.npz", "pictures-val.npz", 4, holds_code=True),
    Case("python_arrays.py", "pictures.npz", "pictures-val.npz", 4),
    Case("python_dataset.py", "classes.npz", None, 5),
    Case("python_loaded_images.py", "photos", None, 4),
    Case("python_unregistered_transforms.py", "photos", None, 4, holds_code=True),
]


def copy_stopped_run(case):
    shutil.copytree(FOLDER / "stopped" / case.name, "run")


def fit(case, stop_after=None):
    """Run the case's recipe or script, which goes on from the run if there is one."""
    if case.is_recipe:
        pause = ["--stop-after", stop_after] if stop_after else []
        output_of("fit", case.source, "--out", "run", "--resume", *pause)
    else:
        runpy.run_path(case.source)["fit"](resume=True, stop_after=stop_after)


def resume_without_sources(case):
    """Finish a recipe's run from its checkpoint and the data alone."""
    for source in [*Path().glob("*.py"), *Path().glob("*.yaml")]:
        source.unlink()
    places = [f"data.train={case.train}"]
    if case.val:
        places.append(f"data.val={case.val}")
    output_of("resume", "run", *places, *case.trust)


def digest(arrays):
    """Hash the names, types, shapes and bits of arrays."""
    found = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        found.update(f"{name} {array.dtype} {array.shape}".encode())
        found.update(array.tobytes())
    return found.hexdigest()[:32]


def weights(case, checkpoint):
    model = tk.load(checkpoint, trust_code=case.holds_code)
    return digest({name: tensor.numpy() for name, tensor in model.state_dict().items()})


def predictions(case):
    """Predict with the best checkpoint, as a run folder does, and with the last, which may be from mid-epoch."""
    best, last = (tk.predict(source, case.scored_data, trust_code=case.holds_code) for source in ("run", LAST))
    found = {
        "first_outputs": best.outputs.reshape(-1)[:4].tolist(),  # these show how far off a digest is
        "best_outputs": digest({"outputs": best.outputs}),
        "last_outputs": digest({"outputs": last.outputs}),
    }
    if isinstance(best.labels[0], np.ndarray):
        return found | {"labels": digest({"labels": np.stack(best.labels)})}
    _, *rows = csv.reader(output_of("predict", "run", case.scored_data, *case.trust).splitlines())
    printed = [f"{Path(name).as_posix()},{label},{confidence}" for name, label, confidence in rows]
    return found | {"labels": json.dumps(best.labels), "printed": printed}


def evaluation(case, *data):
    """Return what `evaluate --json` prints, without the data's name, which may be an absolute path."""
    found = json.loads(output_of("evaluate", "run", *data, "--json", *case.trust))
    del found["data"]
    return found


def ending(case):
    """Describe a finished run. One that started again instead of resuming would have more step files."""
    facts = json.loads(output_of("inspect", "run", "--json"))
    found = {
        "last_weights": weights(case, LAST),
        "best_weights": weights(case, "run/checkpoints/best.safetensors"),
        "metrics.csv": Path("run/metrics.csv").read_text().splitlines(),
        "checkpoints": sorted(path.name for path in Path("run/checkpoints").iterdir()),
        **{key: facts[key] for key in ("fingerprint", "finished", "history", "best", "precision", "task", "classes")},
    }
    if case.is_recipe:
        found["evaluation"] = evaluation(case)  # of the run's own validation data
    return found
