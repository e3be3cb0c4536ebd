"""This module makes a first recipe fine-tune a pretrained ResNet18. Writing that recipe downloads nothing."""

import math

from trainkit.data.kinds.images.kind import LARGEST_SMALL_SIDE
from trainkit.errors import InputError
from trainkit.recipe.starter.draft import Draft

_WEIGHTS, _ITS_SIDE = "hf:timm/resnet18.a1_in1k", 224
_SMALLEST_SIDE = 112  # the network shrinks its input 32 times, and at 64 pixels its weights were of no help
_SAMPLES_TO_SEE = 6_000
_FEW_PHOTOS, _VERY_FEW_PHOTOS = 5_000, 1_000


def recommend_pretrained(draft: Draft) -> None:
    """Tell the user if the draft is for so few photos that a network can learn little from them alone."""
    if draft.images is None:
        return
    samples, (channels, *size), _ = draft.images
    if samples < _FEW_PHOTOS and channels in (1, 3) and min(size) > LARGEST_SMALL_SIDE:
        draft.about.append("With so few photos, `trainkit init --pretrained` usually gives a far better model.")


def use_pretrained(draft: Draft) -> None:
    """Replace the model and the preprocessing of a draft for images."""
    if draft.images is None or draft.images.shape[0] not in (1, 3):
        raise InputError(
            f"--pretrained is for grey or colour images with labels, or the column that --text names, unlike "
            f"{draft.train}; leave it out"
        )
    samples, (_, height, width), outputs = draft.images
    if draft.reads_image_files and bool(draft.augment) and height == width > LARGEST_SMALL_SIDE:
        draft.data.append(
            "# With no `transforms`, the size, crop and normalisation are those that the weights were trained with."
        )
        draft.transforms = []
        draft.augment[0] = (
            f"- {{type: RandomResizedCrop, size: {_ITS_SIDE}, scale: [0.5, 1.0], interpolation: bicubic}}"
        )
    else:
        scale = min(max(_SMALLEST_SIDE / min(height, width), 2), _ITS_SIDE / math.sqrt(height * width))
        size = [max(round(side * scale), 1) for side in (height, width)]
        resize = f"- {{type: Resize, size: {size}}}  # larger sizes suit the weights better, and take longer"
        draft.transforms, draft.augment = [resize, draft.transforms[-1]], []  # the last one is Normalize
    draft.model = [
        "type: ResNet18",
        f"num_classes: {outputs}",
        f"weights: {_WEIGHTS}  # downloaded once; needs `pip install huggingface_hub`",
        'trainable: ["*"]  # [layer4, fc] is faster: the rest is frozen',
    ]
    draft.rate, draft.batch_size = 1e-3, 32
    draft.epochs = min(max(_SAMPLES_TO_SEE // samples, 3), 15)
    if draft.reads_image_files and min(height, width) > LARGEST_SMALL_SIDE and samples < _VERY_FEW_PHOTOS:
        # So few photos would teach the early layers nothing that they do not know.
        draft.model[-1] = 'trainable: [layer4, fc]  # the rest is frozen; ["*"] suits images that are unlike photos'
        draft.batch_size, draft.epochs = 16, min(max(_SAMPLES_TO_SEE // 4 // samples, 4), 15)
