"""This module brings a model's masks to each image's size, and writes them as PNG in the training masks' values."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from trainkit.core.dtypes import NDArray, float32, int64
from trainkit.core.tensor import Tensor
from trainkit.data.inputs import open_inputs
from trainkit.data.kinds.images.folders import ImageFiles
from trainkit.data.kinds.masks.kind import legend_of
from trainkit.data.kinds.masks.legend import Legend
from trainkit.data.kinds.masks.pairs import images_and_masks_in
from trainkit.data.loader import Loader
from trainkit.data.sources import Source
from trainkit.data.transforms import Resize
from trainkit.data.transforms.composition import unwrapped
from trainkit.errors import InputError, listing
from trainkit.inference.fold_models import mean_of_folds
from trainkit.inference.trained_model import TrainedModel
from trainkit.nn.modes import dry_run
from trainkit.support.files import replacing
from trainkit.tasks import Segmentation


def write_masks(trained: TrainedModel, inputs: Any, folder: Path, other_folds: Sequence[TrainedModel] = ()) -> int:
    """Write STEM.png into `folder` for each input, and return their number. One image is in memory at a time.

    `other_folds` are averaged with the model. They see the same inputs, as nothing is fitted to images.
    """
    if not trained.gives_masks:
        raise InputError(f"-o takes a .csv or .npy file, got {folder}. A folder is for a model that gives masks")
    if (step := _reframing_step(trained)) is not None:
        raise InputError(
            f"the run's {type(step).__name__} changes which part of an image the model sees, so its masks would "
            "not fit the images. Train with Resize alone in data.transforms, or write -o FILE.npy"
        )
    sources = open_inputs(inputs, trained.preprocessing, trained.input_shape, trained.objective.batch_form)
    destinations = _destinations(sources, folder)
    remaining, legend = iter(destinations), legend_of(trained.preprocessing)
    for source in sources:
        if not isinstance(source, ImageFiles):  # those may have any sizes here
            trained.check_inputs(source)
        loader = trained.loader(source)
        for index in range(len(source)):
            scores = _scores([trained, *other_folds], loader, index)
            picture = (legend or Legend(list(range(max(len(scores), 2))))).picture
            if legend and len(scores) > 1:
                scores = scores[: len(legend.values)]  # a model may have outputs to spare
            _save(picture(_labels(scores, _own_size(source, index))), next(remaining))
    return len(destinations)


def masks_at_own_sizes(trained: TrainedModel, sources: list[Source], outputs: Any) -> list[NDArray] | None:
    """Return each input's classes at its own size, as `write_masks` finds them.

    Return None unless the model was trained on a folder of masks, and sees the whole of each image.
    """
    legend = legend_of(trained.preprocessing)
    if legend is None or not trained.gives_masks or _reframing_step(trained) is not None:
        return None
    task = trained.task((), outputs.shape[1:])
    if outputs.ndim not in (3, 4) or not isinstance(task, Segmentation) or task.evidence.class_axis != 1:
        return None
    sizes = (_own_size(source, index) for source in sources for index in range(len(source)))
    planes = (_planes(output, task)[: len(legend.values)] for output in outputs)
    return [_labels(scores, size).astype(int64) for scores, size in zip(planes, sizes, strict=True)]


def sees_whole_images(trained: TrainedModel) -> bool:
    """Say whether the model's masks cover all of each image, so that `write_masks` can write them."""
    return _reframing_step(trained) is None


def _reframing_step(trained: TrainedModel) -> Any:
    """Return the run's first transform that moves pixels and is no Resize, or None."""
    moving = (step for step in unwrapped(trained.transforms) if getattr(step, "_moves_pixels", False))
    return next((step for step in moving if not isinstance(step, Resize)), None)


def _destinations(sources: list[Source], folder: Path) -> list[Path]:
    """Name a file for each sample. Images keep their subfolders if their stems alone would clash."""
    images = [Path(os.path.abspath(path)) for item in sources if isinstance(item, ImageFiles) for path in item.paths]
    if len(images) != (count := sum(map(len, sources))):
        names = [Path(f"{place}.png") for place in range(count)]
    elif len({path.stem.lower() for path in images}) == count:
        names = [Path(f"{path.stem}.png") for path in images]
    else:
        common = os.path.commonpath([path.parent for path in images])
        names = [path.relative_to(common).with_suffix(".png") for path in images]
    if clashes := [name for name, uses in Counter(str(name).lower() for name in names).items() if uses > 1]:
        raise InputError(f"several inputs would give the mask {listing(clashes)}; predict them into different folders")
    real_folder = folder.resolve()
    if real_folder in {path.parent.resolve() for path in images}:
        raise InputError(f"{folder} holds the inputs; give -o another folder")
    for outer in real_folder, *real_folder.parents:
        if outer in (images_and_masks_in(outer.parent) or ()) and any((folder / name).exists() for name in names):
            raise InputError(f"{folder} is part of a data set, whose files would be replaced; give -o another folder")
    if {path.resolve() for path in images} & {real_folder / name for name in names}:
        raise InputError(f"the masks would replace inputs in {folder}; give -o another folder")
    return [folder / name for name in names]


def _scores(models: Sequence[TrainedModel], loader: Loader, index: int) -> NDArray:
    """Return one sample's scores (classes, H, W)."""
    inputs, outputs = loader.for_views(models[0].views).load(np.array([index])).inputs, []
    for trained in models:
        with dry_run(trained.objective.model, trial=False):
            output = trained.objective.predicted(trained.objective.forward_on_views(inputs, trained.views))
        if not isinstance(output, Tensor) or output.ndim not in (3, 4):
            raise InputError("the model's output is not a mask of two dimensions; write -o FILE.npy")
        outputs.append(output.numpy())
    task = models[0].task((), outputs[0].shape[1:])
    if not isinstance(task, Segmentation) or task.evidence.class_axis != 1:
        raise InputError("the model's output does not have its classes first; write -o FILE.npy")
    return _planes(mean_of_folds(models, outputs), task)


def _planes(output: NDArray, task: Segmentation) -> NDArray:
    """Return one sample's output as (classes, H, W). A lone score is above 0 where it means the second class."""
    scores = output.astype(float32).reshape(-1, *output.shape[-2:])
    return scores if len(scores) > 1 else scores - float32.type(task.threshold)


def _own_size(source: Source, index: int) -> tuple[int, ...]:
    if isinstance(source, ImageFiles):
        return tuple(source._shapes[index].tolist())
    return tuple(source.fetch(np.array([index]), (0,))[0][0].shape[-2:])


def _labels(scores: NDArray, size: tuple[int, ...]) -> NDArray:
    """Return each pixel's best class at this size. Scores are resized and not labels, which keeps edges smooth."""
    planes = scores if len(scores) > 1 else [np.zeros_like(scores[0]), scores[0]]
    labels, best = np.zeros(size, np.uint16), np.full(size, -np.inf, float32)
    for label, plane in enumerate(planes):
        resized = np.asarray(Image.fromarray(plane).resize((size[1], size[0]), Image.Resampling.BILINEAR))
        labels[resized > best] = label
        np.maximum(best, resized, out=best)
    return labels


def _save(mask: Image.Image, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            mask.save(file, "PNG")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
