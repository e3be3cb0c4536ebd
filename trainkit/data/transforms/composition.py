"""Transforms that are made of other transforms. They take one image at a time."""

from collections.abc import Callable, Iterable
from typing import Any

from trainkit.core.random import rng
from trainkit.data.transforms.base import checked_transforms
from trainkit.support.arguments import Configured, Probability, checked
from trainkit.support.registry import register

Step = Callable[[Any], Any]


@register("transform")
class Compose(Configured):
    """Applies one transform after another."""

    def __init__(self, transforms: Iterable[Step]) -> None:
        self.transforms = checked_transforms(transforms, type(self).__name__)

    def __call__(self, image: Any) -> Any:
        for transform in self.transforms:
            image = transform(image)
        return image

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.transforms})"


@register("transform")
class RandomApply(Compose):
    """Applies all of the transforms to a share p of the images, and none to the rest."""

    @checked
    def __init__(self, transforms: Iterable[Step], p: Probability = 0.5) -> None:
        super().__init__(transforms)
        self.p = p

    def __call__(self, image: Any) -> Any:
        return super().__call__(image) if rng().random() < self.p else image


class Lambda(Compose):
    """Applies a function of your own. A recipe needs no such wrapper: it names the function as `file.py:name`."""

    def __init__(self, lambd: Step) -> None:
        super().__init__([lambd])


def unwrapped(transforms: Iterable[Step]) -> list[Step]:
    """List the transforms, with those inside a Compose, RandomApply or Lambda in its place."""
    found = []
    for item in transforms:
        found += unwrapped(item.transforms) if isinstance(item, Compose) else [item]
    return found
