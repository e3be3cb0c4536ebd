"""These functions give a first recipe a network to train from scratch, with the settings that suit it."""

import math

from trainkit.data.kinds.images.kind import LARGEST_SMALL_SIDE
from trainkit.recipe.starter.draft import Draft, Images

_SAMPLES_TO_SEE = 60_000
_FEWEST_STEPS, _MOST_EPOCHS = 300, 100


def add_convolutional_network(draft: Draft, samples: int, shape: tuple[int, ...], outputs: int) -> None:
    """Write a network whose stages halve the picture and double the channels, until the shorter side is below 8."""
    side, is_large = min(shape[1:]), max(shape[1:]) > LARGEST_SMALL_SIDE
    layers: list[str] = []
    channels = 32
    while True:
        stride = 2 if is_large and not layers else 1
        stride_text = "stride: 2, " if stride == 2 else ""
        settings = f"out_channels: {channels}, kernel_size: 3, {stride_text}padding: 1, bias: false"
        layers += [f"{{type: Conv2d, {settings}}}", "BatchNorm2d", "ReLU"]
        if side < 8:
            break
        if stride == 1:
            layers.append("{type: MaxPool2d, kernel_size: 2}")
        side, channels = side // 2, min(2 * channels, 256)
    if is_large:
        layers.append("{type: AdaptiveAvgPool2d, output_size: 1}")
    layers += ["Flatten", "{type: Dropout, p: 0.3}", f"{{type: Linear, out_features: {outputs}}}"]
    draft.images = Images(samples, shape, outputs)
    draft.model = ["layers:", *(f"  - {layer}" for layer in layers)]
    draft.batch_size = 16 if samples < 500 else 32 if samples < 2_000 else 64
    draft.epochs = min(max(_SAMPLES_TO_SEE // samples, 10), 40)


def add_dense_network(draft: Draft, samples: int, outputs: int, flatten: bool = False, size: float = 1) -> None:
    """Write a network of Linear layers. Few rows get a small one, held back so that it stays near a linear model.

    `size` is that of a typical target.
    """
    if samples < 1_000:
        widths, dropout, draft.weight_decay, draft.rate, draft.batch_size, epochs = [64], 0.3, 1.0, 0.01, 32, 30
    elif samples < 50_000:
        widths, dropout, draft.weight_decay, draft.rate, draft.batch_size, epochs = [128] * 2, 0.1, 0.1, 0.01, 128, 30
    else:
        widths, dropout, draft.weight_decay, draft.rate, draft.batch_size, epochs = [256] * 2, 0, 0.01, 3e-3, 512, 10
    if size > 10:  # each layer's weights must grow by their share of it, in as many steps
        growth = size ** (1 / (len(widths) + 1))
        draft.rate, draft.weight_decay = (float(f"{x:.2g}") for x in (draft.rate * growth, draft.weight_decay / growth))
    draft.epochs = min(max(epochs, math.ceil(_FEWEST_STEPS / math.ceil(samples / draft.batch_size))), _MOST_EPOCHS)
    layers = ["Flatten"] if flatten else []
    for width in widths:
        layers += [f"{{type: Linear, out_features: {width}}}", "SiLU", f"{{type: Dropout, p: {dropout}}}"]
    layers.append(f"{{type: Linear, out_features: {outputs}}}")
    draft.model = ["layers:", *(f"  - {layer}" for layer in layers)]


def add_table_ensemble(draft: Draft, rows: int, columns: int, has_classes: bool) -> None:
    """Write a `TableEnsemble`, which takes its sizes from the table. Classes are learned by heart sooner than numbers.

    Every training row helps to pick the best epoch, through `held_out_loss`, so validation needs only a small share.
    """
    if isinstance(draft.val, float) and rows >= 200 and not draft.splits_by_column:
        draft.val = 0.1 if rows < 2_000 else 0.05
    if has_classes:
        draft.rate, steps, most_epochs, settings = 0.01, 750, 60, ["dropout: 0.15"]
        if rows < 15_000:  # then two members judge each row. One alone is overconfident, and picks too early an epoch
            settings.append("members: 12")
    else:
        draft.rate, steps, most_epochs, settings = 0.015, 1200, 100, ["dropout: 0.0", "bins: 24"]
    if rows < 15_000:
        draft.batch_size, draft.weight_decay, fewest_epochs = 32 if rows < 300 else 128, 0.3, 15
    elif rows < 150_000:
        draft.batch_size, draft.weight_decay, fewest_epochs = 256, 0.1, 12
    else:
        draft.batch_size, draft.weight_decay, fewest_epochs = 512, 0.03, 6
    if columns >= 30 and rows < 50 * columns:  # so many columns fit any noise in so few rows
        draft.weight_decay = 1.0
        steps, settings[0] = (steps, "dropout: 0.3") if has_classes else (450, "dropout: 0.15")
    if rows < 500 and not has_classes:  # smooth curves and strong decay keep it near a linear model
        draft.weight_decay, most_epochs, settings[1] = 4.0, 60, "bins: 4"
    if columns > 200:  # the embeddings would take most of the time
        settings.append("embedding_dim: 2")
    draft.epochs = min(max(steps // math.ceil(rows / draft.batch_size), fewest_epochs), most_epochs)
    draft.betas, draft.schedule = [0.9, 0.95], "{type: OneCycleLR, pct_start: 0.2, cycle_momentum: false}"
    draft.model = ["type: TableEnsemble", *settings]
    # The members leave rows out at random, which would undo a split by a column or into files.
    if isinstance(draft.val, float) and not draft.splits_by_column:
        draft.monitor = "held_out_loss"
    draft.model_comment = "small networks whose answers are averaged. Each is scored on rows that it leaves out"
    draft.dropout_setting = "dropout"
    draft.other.append("callbacks: [EMA]  # the model is a running average of its weights")
