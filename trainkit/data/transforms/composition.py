"""Transforms that are made of other transforms. They take one image at a time.

Around MixUp and CutMix they take a batch and its labels instead, and decide once for all of it.
"""

from collections.abc import Callable, Iterable
from typing import Annotated, Any

from trainkit.core.random import rng
from trainkit.core.tensor import Tensor
from trainkit.data.transforms.base import checked_transforms
from trainkit.errors import ArgumentError
from trainkit.support.arguments import NON_NEGATIVE, Configured, Probability, checked, several
from trainkit.support.registry import register

Step = Callable[..., Any]


@register("transform")
class Compose(Configured):
    """Applies one transform after another."""

    def __init__(self, transforms: Iterable[Step]) -> None:
        self.transforms = checked_transforms(transforms, type(self).__name__)

    def __call__(self, image: Any, *labels: Any) -> Any:
        return _in_turn(self.transforms, image, *labels)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.transforms})"


@register("transform")
class RandomApply(Compose):
    """Applies all of the transforms to a share p of the images, and none to the rest."""

    @checked
    def __init__(self, transforms: Iterable[Step], p: Probability = 0.5) -> None:
        super().__init__(transforms)
        self.p = p

    def __call__(self, image: Any, *labels: Any) -> Any:
        return _in_turn(self.transforms if rng().random() < self.p else [], image, *labels)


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

    def __call__(self, image: Any, *labels: Any) -> Any:
        return self._choose()(image, *labels)

    def _choose(self) -> Step:
        return self.transforms[Tensor(self.p or [1] * len(self.transforms)).multinomial(1).item()]


@register("transform")
class RandomOrder(Compose):
    """Applies all of the transforms, in another order for each image."""

    def __call__(self, image: Any, *labels: Any) -> Any:
        return _in_turn([self.transforms[place] for place in rng().permutation(len(self.transforms))], image, *labels)


class Lambda(Compose):
    """Applies a function of your own. A recipe needs no such wrapper: it names the function as `file.py:name`."""

    def __init__(self, lambd: Step) -> None:
        super().__init__([lambd])


def _in_turn(transforms: Iterable[Step], image: Any, *labels: Any) -> Any:
    result = (image, *labels) if labels else image
    for transform in transforms:
        result = transform(*result) if labels else transform(result)
    return result


def unwrapped(transforms: Iterable[Step]) -> list[Step]:
    """List the transforms, with those inside a Compose or one of its kin in its place."""
    found = []
    for item in transforms:
        found += unwrapped(item.transforms) if isinstance(item, Compose) else [item]
    return found
