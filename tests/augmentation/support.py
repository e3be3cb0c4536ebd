from pathlib import Path

import numpy as np
from PIL import Image

import trainkit as tk
from trainkit import nn


def pixels(count, height=8, width=8, channels=3, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, channels, height, width), np.uint8)


def save_folder(folder, images, classes=3):
    """Sample i has the class i % classes. Return the images in the folder's order, and their labels."""
    order = np.argsort(np.arange(len(images)) % classes, kind="stable")
    for number, image in enumerate(images):
        Path(folder, str(number % classes)).mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray(image[0] if len(image) == 1 else image.transpose(1, 2, 0))
        picture.save(Path(folder, str(number % classes), f"{number:03d}.png"))
    return [images[number] for number in order], order % classes


def classifier(outputs=3, size=8):
    tk.manual_seed(0)
    return nn.Sequential(nn.Flatten(), nn.Linear(3 * size * size, outputs))
