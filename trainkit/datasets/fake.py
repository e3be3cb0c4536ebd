"""`FakeData` gives random images and labels, with which a script can be tried before there is any data."""

from typing import Annotated, Any

from trainkit.core.dtypes import uint8
from trainkit.core.random import Generator
from trainkit.data.transforms.composition import Step
from trainkit.data.transforms.pillow_images import as_image
from trainkit.datasets.base import LabelledImages
from trainkit.support.arguments import Count, Integer, Natural, checked, several, whole


class FakeData(LabelledImages):
    """Each sample is a Pillow image of noise and a label. Both follow from its number plus `random_offset` alone."""

    @checked
    def __init__(
        self,
        size: Natural = 1000,
        image_size: Annotated[Any, several(whole(1), 3, single=False)] = (3, 224, 224),
        num_classes: Count = 10,
        transform: Step | None = None,
        target_transform: Step | None = None,
        random_offset: Integer = 0,
    ) -> None:
        super().__init__("", transform, target_transform)
        self.size, self.image_size, self.num_classes, self.random_offset = size, image_size, num_classes, random_offset

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        own = Generator(0, "fake data", range(self.size)[index] + self.random_offset)
        pixels = own.integers(256, size=self.image_size).astype(uint8)
        return self._sample(as_image(pixels), own.integers(self.num_classes))
