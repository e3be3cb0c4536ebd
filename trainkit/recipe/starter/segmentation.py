"""This module gives a first recipe for images with masks its U-Net, and the settings that suit it."""

import math

from trainkit.data.kinds.masks.folder import MaskFolder
from trainkit.recipe.starter.draft import Draft

_CROP, _SMALLEST_STAGE, _DEEPEST = 128, 8, 4
_FEWEST_STEPS, _FEWEST_EPOCHS, _MOST_EPOCHS = 360, 20, 100
_IMBALANCE, _HEAVIEST = 10, 10.0


def add_unet(draft: Draft, folder: MaskFolder, shape: tuple[int, ...]) -> None:
    """Write a U-Net that learns from crops, which cost less than whole images and vary more."""
    crop = [min(length, max(_CROP, length // 2)) for length in shape[1:]]
    depth = min(max((min(crop) // _SMALLEST_STAGE).bit_length() - 1, 1), _DEEPEST)
    draft.model = ["type: UNet", "width: 16  # channels of the first stage", f"depth: {depth}  # halvings"]
    draft.model_comment, draft.dropout_setting = "it has an output for each class", "the augmentation"
    if crop != list(shape[1:]):
        draft.augment.append(f"- {{type: RandomCrop, size: {crop}}}  # masks move with their images")
    draft.augment += [
        "- RandomHorizontalFlip  # remove it if left and right are different classes",
        "# - RandomVerticalFlip  # helps where there is no up, as under a microscope",
    ]
    counts = folder.pixels_by_class
    if max(counts) >= _IMBALANCE * min(counts):
        weights = [round(min(math.sqrt(max(counts) / count), _HEAVIEST), 1) for count in counts]
        draft.other.append(f"loss: {{weight: {weights}}}  # so that rare classes are not passed over")
    draft.metrics, draft.monitor = ["iou", "dice", "f1"], "val_f1"  # of two classes, only f1 takes in both
    draft.batch_size = 4 if len(folder) < 200 else 8
    epochs = math.ceil(_FEWEST_STEPS / math.ceil(len(folder) / draft.batch_size))
    draft.epochs = min(max(epochs, _FEWEST_EPOCHS), _MOST_EPOCHS)
