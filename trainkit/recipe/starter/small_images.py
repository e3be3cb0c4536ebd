"""This module gives a first recipe for many small colour images the methods of docs/fast-training.md."""

from trainkit.data.kinds.images.kind import LARGEST_SMALL_SIDE
from trainkit.recipe.starter.draft import Draft

# Outside these limits the plain network stays, since the settings below were not chosen on such data.
_FEWEST_SAMPLES, _MOST_CLASSES, _SHORTEST_SIDE = 10_000, 100, 32
_POOL, _ACTIVATION = "{type: MaxPool2d, kernel_size: 3, stride: 2}", "GELU"


def suits_whitened_network(samples: int, shape: tuple[int, ...], classes: int) -> bool:
    """Say whether these are many small colour images."""
    channels, *sides = shape
    is_small = all(_SHORTEST_SIDE <= side <= LARGEST_SMALL_SIDE for side in sides)
    return is_small and channels == 3 and samples >= _FEWEST_SAMPLES and classes <= _MOST_CLASSES


def add_whitened_network(draft: Draft, outputs: int, smooths_labels: bool) -> None:
    """Write a network that whitens its input and learns with Muon, for about as much arithmetic as the plain one."""
    layers = ["PatchWhitening  # fitted to the training images before the first step", _ACTIVATION]
    for channels, pools in (32, True), (80, True), (96, False), (160, True), (160, False):
        layers.append(f"{{type: Conv2d, out_channels: {channels}, kernel_size: 3, padding: 1, bias: false}}")
        layers += [_POOL] * pools + ["{type: BatchNorm2d, momentum: 0.2}", _ACTIVATION]
    layers += ["{type: AdaptiveAvgPool2d, output_size: 1}", "Flatten", f"{{type: Linear, out_features: {outputs}}}"]
    draft.model = ["init: identity  # each convolution starts by passing on its input", "layers:"]
    draft.model += [f"  - {layer}" for layer in layers]
    if smooths_labels:
        draft.other.append("loss: {label_smoothing: 0.2}  # more accurate, but predict's confidence is then too low")
    draft.optimizer = [
        "type: Muon",
        "lr: 0.06",
        "momentum: 0.7",
        "ns_steps: 3",
        "weight_decay: 0",
        "normalize_filters: true  # in place of weight decay",
        "orthogonalize: filters  # AdamW takes the other parameters, at these shares of lr",
        "adamw_lr_ratio: 0.1",
        'groups: [{match: "*.bias", adamw_lr_ratio: 0.25}]',
    ]
    draft.schedule = (
        "{type: OneCycleLR, pct_start: 0.05, div_factor: 5, anneal_strategy: linear, cycle_momentum: false}"
    )
    draft.epochs, draft.batch_size = 6, 200


def add_shifts_and_mirroring(draft: Draft, shape: tuple[int, ...], mirrors: bool) -> None:
    """Add small shifts. Unless it `mirrors`, the lines for mirroring are written as comments."""
    height, width = shape[1:]
    size = height if height == width else [height, width]
    padding = min(height, width) // 10
    flip = "# - AlternatingFlip  # helps if a mirror image is of the same class"
    views = "views: mirror  # with AlternatingFlip below: averages over an image and its mirror image"
    if mirrors:
        flip = "- AlternatingFlip  # remove it, and `views`, if a mirror image may be of another class, as with text"
        draft.about.append("No class seems to face left or right, so the recipe also trains on mirror images.")
        draft.about.append("If a mirror image may be of another class, remove `AlternatingFlip` and `views`.")
    draft.augment = [
        f"- {{type: RandomCrop, size: {size}, padding: {padding}, padding_mode: reflect}}  # small shifts",
        flip,
    ]
    draft.data.append(views if mirrors else f"# {views}")
