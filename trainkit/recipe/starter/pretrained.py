"""This module makes a first recipe fine-tune a pretrained ResNet18. Writing that recipe downloads nothing."""

import math
from pathlib import Path

from trainkit.data.kinds.images.kind import LARGEST_SMALL_SIDE
from trainkit.errors import InputError
from trainkit.recipe.starter.draft import Draft

_WEIGHTS, _ITS_SIDE = "hf:timm/resnet18.a1_in1k", 224
_SMALLEST_SIDE = 112  # the network shrinks its input 32 times, and at 64 pixels its weights were of no help
_SAMPLES_TO_SEE = 6_000


def use_pretrained(draft: Draft) -> None:
    """Replace the model and the preprocessing of a draft for images."""
    if draft.images is None or draft.images.shape[0] not in (1, 3):
        raise InputError(f"--pretrained is for grey or colour images with labels, unlike {draft.train}; leave it out")
    samples, (_, height, width), outputs = draft.images
    if isinstance(draft.train, Path) and draft.train.is_dir() and height == width > LARGEST_SMALL_SIDE:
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
