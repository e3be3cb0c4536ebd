"""A model can start from trained weights, even if they are for other classes or for colour images."""

import os
from collections.abc import Mapping
from pathlib import Path

from trainkit import nn
from trainkit.checkpoint.file import Tensors
from trainkit.checkpoint.folder import BEST, PathLike, open_checkpoint
from trainkit.core.dtypes import NDArray, Shape, float32
from trainkit.errors import InputError, ShapeError
from trainkit.nn.lazy import UninitializedParameter
from trainkit.nn.state import WeightsMismatchError
from trainkit.support.notices import notify
from trainkit.support.web import hub


def load_weights(model: nn.Module, source: PathLike) -> None:
    """Copy in the weights of a safetensors file, a run's best checkpoint, or "hf:OWNER/REPO". No stored code runs.

    A head for another number of classes stays as it is, and filters for colour are merged for grey images.
    If anything else does not fit, nothing changes.
    """
    arrays, state = read_weights(source), model.state_dict(keep_vars=True)
    if rename := getattr(model, "_own_form_of", None):
        arrays = rename(arrays)
    shapes = {key: item.shape for key, item in state.items() if not isinstance(item, UninitializedParameter)}
    notices = []
    first = next((key for key, shape in shapes.items() if len(shape) == 4), "")
    if first in arrays and shapes[first][1] == 1 and arrays[first].shape == (shapes[first][0], 3, *shapes[first][2:]):
        red, green, blue = arrays[first].astype(float32).swapaxes(0, 1)
        arrays[first] = (red + green + blue)[:, None]  # as if the one channel were given three times
        notices.append(f"The model takes grey images, so {first} is the sum of its filters for red, green and blue.")
    if head := _other_head(shapes, arrays):
        notices.append(
            f"{source} has {len(arrays[head[0]]):,} outputs and the model has {shapes[head[0]][0]:,}, "
            f"so its head ({', '.join(head)}) starts afresh."
        )
    try:
        model.load_state_dict(arrays | {key: state[key].detach().clone() for key in head})
    except WeightsMismatchError as error:
        hint = "Choose the model that they were trained as, with the same arguments."
        raise ShapeError(
            f"the weights of {source} do not fit {type(model).__name__}:\n{error.details}\n  {hint}"
        ) from None
    for notice in notices:
        notify(notice)


def read_weights(source: PathLike) -> dict[str, NDArray]:
    """Return the arrays in a source that `load_weights` takes, by their state_dict keys."""
    path = hub.weights_file(str(source)) if hub.is_on_hub(source) else Path(source).expanduser()
    if (path / hub.WEIGHTS_FILE).is_file():  # a repository that was downloaded whole
        path /= hub.WEIGHTS_FILE
    if not os.path.exists(path):
        raise InputError(
            f"there are no weights at {source}; give a safetensors file, a run folder, or a repository of the "
            "Hugging Face Hub as in hf:timm/resnet18.a1_in1k"
        )
    if path.is_file() and not (tensors := Tensors(path)).is_ours:
        return dict(tensors)
    return open_checkpoint(path, BEST).model_arrays()


def _other_head(shapes: Mapping[str, Shape], arrays: Mapping[str, NDArray]) -> list[str]:
    """Return the keys of the last layer whose shapes differ, if they do so in the number of outputs alone.

    A hidden layer of another width is no such layer: the one that reads it differs in its inputs.
    """
    differing = [key for key, shape in shapes.items() if key in arrays and arrays[key].shape != shape]
    keys = [key for key in differing if key.rpartition(".")[0] == differing[-1].rpartition(".")[0]]
    in_outputs = all(arrays[key].ndim and shapes[key] and arrays[key].shape[1:] == shapes[key][1:] for key in keys)
    return keys if in_outputs and any(len(shapes[key]) > 1 for key in keys) else []
