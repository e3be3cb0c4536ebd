"""Write the data, the half-finished runs and the expected results in format_1/.

Run it only with the code of the release, commit 403ec2f, as the files stand for those that its users hold:

    git worktree add ../release 403ec2f
    cd tests && PYTHONPATH=../../release python -m release.write_runs /project

The argument is a folder that does not exist yet, and is removed afterwards. Checkpoints record its absolute path, so
it should say nothing of the machine. Add a case if one is missing; never write the files again to make a test pass.
"""

import contextlib
import json
import shutil
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import trainkit as tk

from . import cases
from .cases import CASES, FOLDER

PROJECT = FOLDER / "project"
KEPT_FILES = "checkpoints/last.safetensors", "checkpoints/best.safetensors", "metrics.csv", "recipe.yaml"


def write_arrays(rng):
    def save(name, **arrays):
        np.savez_compressed(PROJECT / f"{name}.npz", **arrays)

    for name, count in ("pictures", 22), ("pictures-val", 7):
        labels = np.arange(count) % 3
        pixels = rng.integers(0, 128, (count, 1, 6, 6)) + 60 * labels[:, None, None, None]
        save(name, x=pixels.astype(np.uint8), y=labels)

    rows = rng.normal(size=(28, 4)).astype(np.float32)
    save("classes", x=rows, y=rows[:, :3].argmax(1))
    save("probabilities", x=rows, y=(0.125 + 0.625 * np.eye(3)[rows[:, :3].argmax(1)]).astype(np.float32))
    save("binary", x=rows, y=(rows[:, 0] > 0).astype(np.int64))
    save("multilabel", x=rows, y=(rows[:, :3] > 0).astype(np.int64))
    save("regression", x=rows, y=rows[:, :2] * 1.5 - rows[:, 2:])
    save("unlabelled", x=rows)

    pixels = rng.integers(0, 256, (28, 1, 4, 4), np.uint8)
    save("pixel-classes", x=pixels, y=(pixels[:, 0] // 86).astype(np.int64))
    save("integer-masks", x=pixels, y=(pixels > 127).astype(np.int64))
    save("float-masks", x=pixels, y=(pixels > 127).astype(np.float32))


def write_tables(rng):
    lines = ["id,height,soil,rain,kind"]
    for row in range(28):
        height = "" if row % 7 == 2 else f"{10 * (row % 3) + rng.uniform(5, 20):.1f}"
        soil = "" if row % 9 == 4 else rng.choice(["clay", "sand", "peat"])
        rain = "NA" if row == 11 else rng.integers(300, 900)
        lines.append(f"{row + 1},{height},{soil},{rain},{['moss', 'fern', 'reed'][row % 3]}")
    (PROJECT / "plants.csv").write_text("\n".join(lines) + "\n")

    for name, count in ("rents", 22), ("rents-val", 7):
        lines = ["area,rent,balcony"]
        for row, area in enumerate(rng.uniform(20, 120, count)):
            lines.append(f"{area:.1f},{12 * area + 90 * (row % 2):.2f},{['no', 'yes'][row % 2]}")
        (PROJECT / f"{name}.csv").write_text("\n".join(lines) + "\n")


def write_photos(rng):
    for channel, colour in enumerate(["red", "green", "blue"]):
        folder = PROJECT / "photos" / colour
        folder.mkdir(parents=True, exist_ok=True)
        for number in range(9):
            pixels = rng.integers(0, 128, (8 + number % 3, 10 - number % 2, 3), np.uint8)
            pixels[..., channel] += 100
            Image.fromarray(pixels).save(folder / f"{number}.png")


@contextlib.contextmanager
def in_copy_of_project(folder):
    shutil.copytree(PROJECT, folder)
    try:
        with contextlib.chdir(folder):
            yield
    finally:
        shutil.rmtree(folder)


def write_case(case, folder):
    with in_copy_of_project(folder):
        cases.fit(case, stop_after=case.stopped_at)
        stopped = FOLDER / "stopped" / case.name
        (stopped / "checkpoints").mkdir(parents=True, exist_ok=True)
        for name in KEPT_FILES:
            if Path("run", name).exists():
                shutil.copyfile(Path("run", name), stopped / name)
        shutil.rmtree("run")

        cases.fit(case)
        unbroken = cases.ending(case)
        shutil.rmtree("run")

        cases.copy_stopped_run(case)
        expected = {"predictions": cases.predictions(case), "evaluation": cases.evaluation(case, case.scored_data)}
        cases.fit(case)
        expected["ending"] = ending = cases.ending(case)
    assert ending["checkpoints"] != unbroken["checkpoints"], "a new start could not be told from a resume"
    assert ending == unbroken | {"checkpoints": ending["checkpoints"]}, "the resume has changed the result"
    (FOLDER / "expected").mkdir(exist_ok=True)
    (FOLDER / "expected" / f"{case.name}.json").write_text(json.dumps(expected, indent=1) + "\n")


def main(folder):
    assert not Path(tk.__file__).is_relative_to(Path(__file__).parents[2]), "this is not the release's code"
    rng = np.random.default_rng(0)
    write_arrays(rng)
    write_tables(rng)
    write_photos(rng)
    for case in CASES:
        print(case.name, flush=True)
        write_case(case, folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
