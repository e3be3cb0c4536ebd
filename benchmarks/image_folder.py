"""An epoch from a folder of JPEG files, beside PyTorch's DataLoader with Pillow, on the same model and cores."""

import argparse
import contextlib
import functools
import io
import math
import random
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from harness import Race, contenders, describe_machine
from PIL import Image
from workloads import Workload, build, optimizer_for

CLASSES, BATCH, SHORTER, CROP, MEAN, STD = 4, 64, 72, 64, 0.45, 0.25
_BLOCKS = [
    layer
    for inputs, outputs in ((3, 32), (32, 64), (64, 128))
    for layer in (("Conv2d", inputs, outputs, 3, 1, 1), ("ReLU", True), ("MaxPool2d", 2))
]
MODEL = Workload((1, 3, CROP, CROP), [*_BLOCKS, ("Flatten",), ("Linear", 128 * (CROP // 8) ** 2, CLASSES)])


def write_photos(root: Path, count: int) -> None:
    """Smooth colours with some grain, of about 500 x 375 pixels."""
    numbers = np.random.default_rng(0)
    for index in range(count):
        size = [(500, 375), (375, 500), (500, 333)][index % 3]
        smooth = Image.fromarray(numbers.integers(16, 240, (24, 24, 3), np.uint8)).resize(size, Image.BILINEAR)
        pixels = np.asarray(smooth) + numbers.integers(0, 16, (*size[::-1], 1), np.uint8)
        (folder := root / str(index % CLASSES)).mkdir(exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{index}.jpg", quality=90)


def trainkit_epoch(root: Path, cache_mb: int) -> Callable[[], float]:
    """A whole call of `fit`, with its checks."""
    tk, model, _ = build("trainkit", MODEL)
    folder = tk.data.ImageFolder(root, cache_mb=cache_mb)

    def epoch() -> float:
        trainer = tk.Trainer(
            model,
            tk.nn.CrossEntropyLoss(),
            optimizer_for(tk, model),
            transforms=[tk.data.Resize(SHORTER), tk.data.Normalize(MEAN, STD)],
            augment=[tk.data.RandomCrop(CROP), tk.data.RandomHorizontalFlip()],
        )
        with contextlib.redirect_stderr(io.StringIO()):
            return trainer.fit(folder, epochs=1, batch_size=BATCH)["loss"][-1]

    return epoch


class Photos:
    """What torchvision's ImageFolder does with the same transforms."""

    def __init__(self, root: Path) -> None:
        self.paths = sorted(root.glob("*/*.jpg"))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        import torch

        with Image.open(self.paths[index]) as file:
            image = file.convert("RGB")
        image = image.resize([SHORTER * side // min(image.size) for side in image.size], Image.BILINEAR)
        left, top = (random.randint(0, side - CROP) for side in image.size)
        image = image.crop((left, top, left + CROP, top + CROP))
        if random.random() < 0.5:
            image = image.transpose(Image.FLIP_LEFT_RIGHT)
        x = torch.from_numpy(np.array(image)).permute(2, 0, 1).contiguous().float()
        return x.div_(255).sub_(MEAN).div_(STD), int(self.paths[index].parent.name)


def torch_epoch(root: Path, side: str, workers: int) -> Callable[[], float]:
    torch, model, _ = build(side, MODEL)
    optimizer = optimizer_for(torch, model)
    layout = torch.channels_last if side.endswith("channels_last") else torch.contiguous_format
    # Forking is PyTorch's usual way on Linux; this process would pass on the harness's slower "spawn".
    processes = {"num_workers": workers, "persistent_workers": True, "multiprocessing_context": "fork"}
    loader = torch.utils.data.DataLoader(Photos(root), BATCH, shuffle=True, **(processes if workers else {}))

    def epoch() -> float:
        losses = []
        for x, y in loader:
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(x.contiguous(memory_format=layout)), y)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        return sum(losses) / len(losses)

    return epoch


def main() -> None:
    from trainkit import get_num_threads

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=1024)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print(describe_machine())
    with tempfile.TemporaryDirectory() as folder:
        write_photos(root := Path(folder), options.images)
        jobs = {
            "trainkit, no cache": functools.partial(trainkit_epoch, root, 0),
            "trainkit, cached": functools.partial(trainkit_epoch, root, 1024),
        }
        for side in "torch", "torch channels_last":
            for workers in 0, get_num_threads():
                jobs[f"{side}, {workers} workers"] = functools.partial(torch_epoch, root, side, workers)
        with contenders(*jobs) as field:
            for name, job in jobs.items():
                if not math.isfinite(loss := field[name].prepare(job)):
                    raise SystemExit(f"{name}: the loss is {loss}")
            race = Race(field, options.rounds)
            for name in jobs:
                speed = race.ratio(race.best_peer(), name)
                print(f"{name:32} {race.milliseconds(name):8.0f} ms {speed:5.2f}x the fastest PyTorch", flush=True)


if __name__ == "__main__":
    main()
