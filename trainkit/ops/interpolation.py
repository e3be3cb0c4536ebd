"""These ops resize sequences, images and volumes."""

import functools
from typing import Annotated, Any

import numpy as np

from trainkit.core.tensor import Tensor
from trainkit.errors import ArgumentError, ShapeError
from trainkit.kernels.pooling import Windows
from trainkit.ops.declaration import public
from trainkit.ops.inputs import float_input
from trainkit.ops.pooling import LONGEST_SIDE, Resample, adaptive_averages
from trainkit.ops.windows import along_depth, by_planes
from trainkit.support.arguments import FLAG, POSITIVE, one_of, only, several, whole

Sizes = Annotated[Any, several(whole(1)).or_none()]
Factors = Annotated[Any, several(POSITIVE).or_none()]
Mode = Annotated[str, one_of("nearest", "nearest-exact", "linear", "bilinear", "bicubic", "trilinear", "area")]
OptionalFlag = Annotated[bool | None, FLAG.or_none()]

_LAYOUTS = {3: "(N, C, L)", 4: "(N, C, H, W)", 5: "(N, C, D, H, W)"}
_RANKS = {"linear": 3, "bilinear": 4, "bicubic": 4, "trilinear": 5}  # the other modes take any of the layouts
_CUBIC = -0.75  # Keys's parameter a, as PyTorch has it


@functools.lru_cache(256)
def _sources(inputs: int, outputs: int, factor: float | None, mode: str, align_corners: bool) -> Windows:
    """Return the inputs that each output reads. Positions are float32, as PyTorch's are, so that ties agree."""
    if mode == "area":
        return adaptive_averages(inputs, outputs)
    places, half = np.arange(outputs, dtype=np.float32), np.float32(0.5)
    step = np.float32(1 / factor) if factor else np.float32(inputs) / np.float32(outputs)
    if mode.startswith("nearest"):
        nearest = (places if mode == "nearest" else places + half) * step
        return Windows(inputs, np.minimum(nearest.astype(np.int64), inputs - 1)[:, None], 1.0)
    if align_corners:
        places *= np.float32(inputs - 1) / np.float32(max(outputs - 1, 1))
    elif inputs != outputs or mode == "bicubic":
        places = (places + half) * step - half
    if mode == "bicubic":
        taps = np.floor(places)[:, None] + np.arange(-1, 3)
        away = np.abs(taps - places[:, None])
        near, far = ((_CUBIC + 2) * away - _CUBIC - 3) * away * away + 1, (((away - 5) * away + 8) * away - 4) * _CUBIC
        return Windows(inputs, np.clip(taps, 0, inputs - 1), np.where(away <= 1, near, far))
    part, left = np.modf(np.clip(places, 0, inputs - 1).astype(np.float64))
    return Windows(inputs, np.stack([left, np.where(part, left + 1, -1)], 1), np.stack([1 - part, part], 1))


def check_resizing(owner: str, size: Any, scale_factor: Any, mode: str, align_corners: Any, recompute: Any) -> None:
    """Refuse settings of `interpolate` that contradict each other."""
    if (size is None) == (scale_factor is None):
        raise ArgumentError(owner, {"scale_factor": "or size must be given, and not both"})
    if align_corners is not None and mode not in _RANKS:
        raise ArgumentError(owner, {"align_corners": "is for the modes that are linear or cubic; leave it out"})
    if recompute and size is not None:
        raise ArgumentError(owner, {"recompute_scale_factor": "has no meaning beside size; leave it out"})


@public("F")
def interpolate(
    input: Any,
    size: Sizes = None,
    scale_factor: Factors = None,
    mode: Mode = "nearest",
    align_corners: OptionalFlag = None,
    recompute_scale_factor: OptionalFlag = None,
    antialias: Annotated[bool, only(False, "there is no filter")] = False,
) -> Tensor:
    """Resize sequences (N, C, L), images (N, C, H, W) or volumes to `size`, or by `scale_factor`, rounding down.

    `mode` is "nearest", "nearest-exact" (measured from the pixels' centres), "area" (the means of windows), "linear"
    for sequences, "bilinear" or "bicubic" for images, or "trilinear" for volumes. With `align_corners`, the first and
    last outputs lie on the first and last inputs. With `recompute_scale_factor`, positions follow the rounded
    sizes instead of the factor.
    """
    check_resizing("interpolate", size, scale_factor, mode, align_corners, recompute_scale_factor)
    owner, layouts = f"Resizing in mode {mode!r}", {n: text for n, text in _LAYOUTS.items() if _RANKS.get(mode, n) == n}
    x = float_input(owner, input, *layouts, layout=" or ".join(layouts.values()))
    sides, given = x.shape[2:], scale_factor if size is None else size
    given = given * len(sides) if len(given) == 1 else given
    if len(given) != len(sides):
        raise ShapeError(f"{owner} needs one number, or one for each side of shape ", x.shape, f"; got {given}")
    outputs = given if size else tuple(int(side * factor) for side, factor in zip(sides, given, strict=True))
    if 0 in (*sides, *outputs) or max(outputs) > LONGEST_SIDE:
        raise ShapeError(f"{owner} cannot bring shape ", x.shape, f" to sides {outputs}; each is 1 to {LONGEST_SIDE:,}")
    factors = [None] * len(sides) if size or recompute_scale_factor else given
    tables = [_sources(*axis, mode, bool(align_corners)) for axis in zip(sides, outputs, factors, strict=True)]
    if x.ndim == 5:
        x = by_planes(x, lambda planes: Resample.apply(planes, *tables[1:]))
        area = outputs[1] * outputs[2]
        return along_depth(x, lambda rows: Resample.apply(rows, tables[0], adaptive_averages(area, area)))
    if x.ndim == 4:
        return Resample.apply(x, *tables)
    return Resample.apply(x.unsqueeze(2), _sources(1, 1, None, "nearest", False), *tables).squeeze(2)


@public("F")
def upsample(
    input: Any,
    size: Sizes = None,
    scale_factor: Factors = None,
    mode: Mode = "nearest",
    align_corners: OptionalFlag = None,
) -> Tensor:
    """Resize the input as `interpolate` does. Older scripts use this name."""
    return interpolate(input, size, scale_factor, mode, align_corners)
