"""`ImageFolder` gives the images in a subfolder for each class."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from PIL import Image

from trainkit.data.image_decoding import decode
from trainkit.data.kinds.images import folders as images
from trainkit.data.kinds.images.folders import Location
from trainkit.data.transforms.composition import Step
from trainkit.datasets.base import LabelledImages


class ImageFolder(LabelledImages):
    """This data set reads RGB images from a subfolder for each class, as `tk.data.ImageFolder` finds them."""

    def __init__(
        self,
        root: Location,
        transform: Step | None = None,
        target_transform: Step | None = None,
        loader: Callable[[str], Any] | None = None,
    ) -> None:
        super().__init__(root, transform, target_transform)
        found = self._files = images.ImageFolder(self.root, mode="RGB", cache_mb=0)
        found.number_classes(sorted(found.classes))  # torchvision puts "10" before "2", and trained weights rely on it
        self.loader = loader or default_loader
        self.classes, self.targets = found.classes, found.targets.tolist()
        self.class_to_idx = {name: place for place, name in enumerate(self.classes)}
        self.samples = self.imgs = list(zip(map(str, found.paths), self.targets, strict=True))

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        path, label = self.samples[index]
        return self._sample(self.loader(path), label)


def default_loader(path: str) -> Image.Image:
    """Read an image file as RGB."""
    return decode(Path(path), "RGB")
