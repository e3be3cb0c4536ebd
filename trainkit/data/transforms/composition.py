"""Transforms that are made of other transforms. They take one image at a time."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any

from trainkit.core.random import rng
from trainkit.core.tensor import Tensor
from trainkit.data.transforms.base import checked_transforms
from trainkit.errors import ArgumentError
from trainkit.support.arguments import NON_NEGATIVE, Configured, Probability, checked, several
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


@register("transform")
class RandomChoice(Compose):
    """Applies one of the transforms to each image. `p` lists their chances, which are equal by default."""

    @checked
    def __init__(
        self, transforms: Iterable[Step], p: Annotated[Any, several(NON_NEGATIVE, single=False).or_none()] = None
    ) -> None:
        super().__init__(transforms)
        if p is not None and (len(p) != len(self.transforms) or not any(p)):
            raise ArgumentError("RandomChoice", {"p": "must have a chance for each transform, and one above 0"})
        self.p = p

    def __call__(self, image: Any) -> Any:
        return self.transforms[Tensor(self.p or [1] * len(self.transforms)).multinomial(1).item()](image)


@register("transform")
class RandomOrder(Compose):
    """Applies all of the transforms, in another order for each image."""

    def __call__(self, image: Any) -> Any:
        for place in rng().permutation(len(self.transforms)):
            image = self.transforms[place](image)
        return image


class Lambda(Compose):
    """Applies a function of your own. A recipe needs no such wrapper: it names the function as `file.py:name`."""

    def __init__(self, lambd: Step) -> None:
        super().__init__([lambd])


def unwrapped(transforms: Iterable[Step]) -> list[Step]:
    """List the transforms, with those inside a Compose or one of its kin in its place."""
    found = []
    for item in transforms:
        found += unwrapped(item.transforms) if isinstance(item, Compose) else [item]
    return found
