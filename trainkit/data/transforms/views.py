"""Views: the mirror image and the crops of an image, over which a model's outputs are averaged outside training.

The loader cuts the crops, since they need the image from before its `CenterCrop`. It hands them on as one tall image,
so that each file is decoded once. `Views.outputs` takes that apart again, and mirrors each piece.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np

from trainkit.core.determinism import name_of
from trainkit.core.dtypes import NDArray, Shape, float32
from trainkit.core.tensor import Tensor, wrap
from trainkit.data.transforms.applying import Transforms
from trainkit.data.transforms.base import has_channels_last
from trainkit.data.transforms.colour import Grayscale, Normalize
from trainkit.data.transforms.composition import Compose
from trainkit.data.transforms.conversion import ToTensor
from trainkit.data.transforms.geometry import CenterCrop
from trainkit.errors import InputError, listing
from trainkit.support.advice import setting_name
from trainkit.support.arguments import one_of
from trainkit.support.nested import Nested, leaves, map_leaves

ViewsName = Literal["none", "mirror", "five_crop", "ten_crop"]
_CROPS = 5
_PIXEL_BY_PIXEL = Normalize, Grayscale, ToTensor  # these treat a tall image as they would each of its pieces


class Views(NamedTuple):
    """A set of views. Checkpoints hold its name."""

    name: str
    description: str
    has_crops: bool
    has_mirror: bool

    def transforms(self, transforms: Transforms) -> Transforms:
        """Return the transforms that make what `outputs` takes."""
        if not self.has_crops:
            return transforms
        if (changed := self._with_five_crops(transforms)) is None:
            raise InputError(
                f"the views {self.name!r} take the size of their crops from a CenterCrop in "
                f"{setting_name('data.transforms')}, and there is none; add one, or choose 'mirror'"
            )
        return changed

    def _with_five_crops(self, transforms: Transforms) -> list[Any] | None:
        """Replace the last CenterCrop, also inside a Compose. Return None if there is none."""
        for place, step in reversed(list(enumerate(transforms))):
            if type(step) is CenterCrop:
                return [*transforms[:place], _FiveCrops(step.size, fill=step.fill), *transforms[place + 1 :]]
            if type(step) is Compose:
                if (inner := self._with_five_crops(step.transforms)) is not None:
                    return [*transforms[:place], Compose(inner), *transforms[place + 1 :]]
            elif type(step) not in _PIXEL_BY_PIXEL:
                raise InputError(
                    f"the views {self.name!r} need {setting_name('data.transforms')} to end in a CenterCrop, or in "
                    f"one and Normalize; they end in {name_of(step)}"
                )
        return None

    def outputs(self, forward: Callable[[Nested], Nested], inputs: Nested) -> Iterator[Nested]:
        """Yield the model's output for each view, in a fixed order. An output that is a picture is mirrored back."""
        size = self._size_of_images(inputs)
        pieces = [inputs]
        if self.has_crops:
            pieces = [_changed(inputs, size, lambda x, n=n: np.split(x, _CROPS, -2)[n]) for n in range(_CROPS)]  # type: ignore[misc]
            size = size[0] // _CROPS, size[1]
        for piece in pieces:
            mirrored = _changed(piece, size, _mirrored) if self.has_mirror else None  # a model may change its input
            yield map_leaves(lambda output: self._aligned(output, size, is_mirrored=False), forward(piece))
            if self.has_mirror:
                yield map_leaves(lambda output: self._aligned(output, size, is_mirrored=True), forward(mirrored))

    def _size_of_images(self, inputs: Nested) -> Shape:
        images = [x for x in leaves(inputs) if isinstance(x, Tensor) and x.ndim == 4 and x.is_floating_point()]
        sizes = {tuple(x.shape[2:]) for x in images}
        if len(sizes) != 1 or any(has_channels_last(x.shape[1:]) for x in images):
            shapes = listing(tuple(np.shape(x)[1:]) for x in leaves(inputs))
            raise InputError(
                f"the views {self.name!r} are for images of shape (C, H, W) and of one size, and a sample has "
                f"{shapes}; choose 'none'"
            )
        return sizes.pop()

    def _aligned(self, output: Any, size: Shape, is_mirrored: bool) -> Any:
        """Return an output as it would be for the plain image, or refuse one for which that is unknown."""
        if not isinstance(output, Tensor):
            return output
        shape = tuple(output.shape[1:])
        if not output.is_floating_point():
            problem = f"has the type {output.dtype}, which cannot be averaged; choose 'none'"
        elif all(length == 1 for length in shape[1:]):
            return output
        elif not _is_picture_of(shape, size):
            problem = "is neither one row of numbers nor a picture (C, H, W) of the input; choose 'none'"
        elif self.has_crops:
            problem = "is a picture, of which each crop shows another part; choose 'mirror'"
        else:
            return wrap(_mirrored(output.numpy()).copy("K")) if is_mirrored else output
        raise InputError(f"the views {self.name!r} do not suit the model: its output of shape {shape} {problem}")


VIEWS = {
    views.name: views
    for views in (
        Views("none", "the image alone", has_crops=False, has_mirror=False),
        Views("mirror", "each image and its mirror image", has_crops=False, has_mirror=True),
        Views("five_crop", "five crops of each image", has_crops=True, has_mirror=False),
        Views("ten_crop", "five crops of each image and their mirror images", has_crops=True, has_mirror=True),
    )
}
ViewsChoice = Annotated[str | None, one_of(*VIEWS, None)]
"""An argument that names a set of views."""


def views_named(name: str | None) -> Views | None:
    """Return the views of this name, or None if there is nothing to average over."""
    return None if name in (None, "none") else VIEWS[str(name)]


def mean_of(outputs: Sequence[Nested]) -> Nested:
    """Return the mean of the views' outputs, added in their order. Whatever is no tensor comes from the first."""

    def mean(first: Any, *others: Any) -> Any:
        if not isinstance(first, Tensor):
            return first
        total = sum((other.numpy() for other in others), first.numpy())
        return wrap(np.asarray(total / float32.type(len(outputs))))

    return map_leaves(mean, *outputs)


class _FiveCrops(CenterCrop):
    """Cuts out the centre and the four corners, and puts them one below another."""

    def _apply(self, batch: NDArray, draws: NDArray) -> NDArray:
        self._check_images(batch)
        (height, width), centre = self.size, super()._apply(batch, draws)
        covering = max(batch.shape[-2], height), max(batch.shape[-1], width)
        batch = CenterCrop(covering, fill=self.fill)._apply(batch, draws)  # which gives a small image its border
        tops, lefts = (0, covering[0] - height), (0, covering[1] - width)
        corners = [batch[..., top : top + height, left : left + width] for top in tops for left in lefts]
        return np.concatenate([centre, *corners], -2)


def _mirrored(images: NDArray) -> NDArray:
    return images[..., ::-1]


def _changed(inputs: Nested, size: Shape, change: Callable[[NDArray], NDArray]) -> Nested:
    """Change the images, and the masks among the inputs, which are those of the same height and width."""

    def changed(x: Any) -> Any:
        if isinstance(x, Tensor):
            moves = x.ndim in (3, 4) and tuple(x.shape[-2:]) == size
            return wrap((change(x.numpy()) if moves else x.numpy()).copy("K"))
        return x

    return map_leaves(changed, inputs)


def _is_picture_of(shape: Shape, size: Shape) -> bool:
    """Say whether an output has a value for each place in images of this size, perhaps scaled or without a margin."""
    if len(shape) != 3:
        return shape == size
    (height, width), (down, across) = size, shape[1:]
    is_scaled = abs(down * width - across * height) < height + width  # as far as strides round
    return is_scaled or height - down == width - across
