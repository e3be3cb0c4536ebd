"""Checking, before the first step, that masks stay with their images, and suit the model and its loss."""

from trainkit.core.determinism import name_of
from trainkit.data.batch_form import TARGETS
from trainkit.data.kinds.masks.kind import legend_of
from trainkit.data.loader import Loader, images_and_masks
from trainkit.data.sources import Source
from trainkit.data.transforms import Transform
from trainkit.data.transforms.composition import unwrapped
from trainkit.errors import InputError, listing
from trainkit.evaluation.heads import Head
from trainkit.evaluation.objective import Objective
from trainkit.nn.modes import dry_run
from trainkit.support.nested import leaves, leaves_by_path
from trainkit.support.notices import warn
from trainkit.support.registry import kind_of
from trainkit.tasks.base import CLASS_LOSSES, LABEL_LOSSES

_SMALLEST_PICTURE = 5  # smaller targets are more likely boxes or matrices


def match_masks_to_model(objective: Objective, loader: Loader) -> None:
    """Spare the masks the images' Resize if the model gives back the earlier size, as in super-resolution."""
    if not loader.transforms or objective.step is not None:
        return
    before = loader.untransformed_probe()
    if masks := images_and_masks(before)[1]:
        batch = loader.probe()
        old_size, new_size = before[masks[0]][0].shape[-2:], leaves_by_path(batch.columns())[masks[0]].shape[-2:]
        if old_size != new_size:
            with dry_run(objective.model):
                sizes = {getattr(leaf, "shape", ())[-2:] for leaf in leaves(objective.forward(batch.inputs))}
            loader.masks_keep_their_size = old_size in sizes and new_size not in sizes


def check_classes_of_masks(head: Head, source: Source) -> None:
    """Refuse an output or a loss that does not suit the classes of mask files, which a few samples may not show."""
    if (legend := legend_of(source.preprocessing)) is None or not isinstance(head.loss, CLASS_LOSSES):
        return
    loss, outputs, classes = head.loss, head.task.evidence.output_width or 1, legend.classes
    takes_labels = isinstance(loss, LABEL_LOSSES)
    if outputs < len(classes) and (takes_labels or len(classes) > 2):
        raise InputError(
            f"the masks have {len(classes)} classes, {listing(classes)}, and the model has {outputs} for each pixel; "
            "give it an output channel for each class"
        )
    if not takes_labels and legend.ignored is not None:
        raise InputError(
            f"{type(loss).__name__} cannot leave out the masks' ignored value; use CrossEntropyLoss, with an output "
            "channel for each class"
        )
    if isinstance(loss, LABEL_LOSSES) and loss.ignore_index >= len(classes) and loss.ignore_index != legend.ignored:
        raise InputError(f"to leave out the masks' value {loss.ignore_index}, set data.ignore_value to it")


def warn_of_unmoved_masks(loader: Loader) -> None:
    """Warn where an image may be flipped or cropped, and a target that looks like a picture is not."""
    transforms = unwrapped(loader.transforms)
    own = [name_of(item) for item in transforms if kind_of(type(item)) is None]
    random = [
        name_of(item) for item in transforms if isinstance(item, Transform) and item._moves_pixels and item._draws
    ]
    if not own and not random:
        return
    parts = loader.untransformed_probe()
    images, masks = images_and_masks(parts)
    if masks and own:
        warn(
            f"masks follow trainkit's own flips, crops and resizes, and nothing else that {listing(own)} does to an "
            "image. If it moves pixels itself, move the image and the mask together in your data set's __getitem__."
        )
    for path, rows in parts.items():
        shape = rows[0].shape
        is_picture = sum(size >= _SMALLEST_PICTURE for size in shape) >= 2
        if random and path[0] == TARGETS and path not in masks and is_picture:
            warn(
                f"targets of shape {shape} do not get {listing(random)}, as their images have another size, "
                f"{parts[images[0]][0].shape}. If they are masks, save them in their images' size, channels first."
            )
