"""Every built-in layer and model, in ONNX Runtime."""

import pytest

import trainkit as tk
from tests.export.support import assert_exports, with_used_weights
from trainkit import nn
from trainkit.support.registry import classes_of

IMAGE, SEQUENCE = (4, 9, 8), (4, 11)
PLAIN = "ReLU ReLU6 SiLU LeakyReLU GELU Tanh Sigmoid Softmax LogSoftmax Dropout Dropout2d Identity Flatten"
PLAIN += " ELU CELU SELU Mish Hardsigmoid Hardswish Hardtanh LogSigmoid Softsign Tanhshrink Softplus Softshrink GLU"
PLAIN += " Hardshrink Softmin Softmax2d PReLU AlphaDropout FeatureAlphaDropout"
PADS = "Zero", "Reflection", "Replication", "Circular"


def of_any_rank(rank):
    texts = "AdaptiveMaxPool{}d(3)", "LPPool{}d(2, 2)", "InstanceNorm{}d(4, affine=True)", "ConstantPad{}d(1, 2.5)"
    return [text.format(rank) for text in (*texts, *(pad + "Pad{}d(2)" for pad in PADS))]


ON_IMAGES = [
    *(f"{name}()" for name in PLAIN.split()),
    *("ReLU(True)", "GELU('tanh')", "LeakyReLU(0.3, True)", "Softmax(-1)", "Flatten(0, 2)", "Unflatten(1, (2, 2))"),
    *("Linear(8, 3)", "LazyLinear(3, False)", "LazyConv2d(3, 3)", "Conv2d(4, 4, 3, groups=4, bias=False)"),
    *("Conv2d(4, 6, (3, 2), (2, 1), (1, 2), (1, 2), 2)", "Conv2d(4, 2, (4, 2), padding='same')"),
    *(f"Conv2d(4, 2, 3, padding=2, padding_mode='{mode}')" for mode in ("reflect", "replicate", "circular")),
    *("ConvTranspose2d(4, 6, 3, 2, 1, 1, 2)", "ConvTranspose2d(4, 2, 2, 1, 0, 1, dilation=2)"),
    *("LazyConvTranspose2d(3, (2, 3), (3, 2))", "MaxPool2d(2)", "MaxPool2d(3, 2, 1)"),
    *("MaxPool2d(2, ceil_mode=True)", "MaxPool2d(2, 2, 1, ceil_mode=True)", "MaxPool2d(2, 4, 1, 3, ceil_mode=True)"),
    *("AvgPool2d(2)", "AvgPool2d(3, 2, 1, True)", "AvgPool2d(3, 2, 1, True, False)"),
    *("AvgPool2d(2, divisor_override=3)", "AdaptiveAvgPool2d(1)", "AdaptiveAvgPool2d((4, 3))"),
    *("AdaptiveAvgPool2d((None, 11))", "Upsample(scale_factor=2)", "Upsample((5, 13), mode='nearest-exact')"),
    *("Upsample(scale_factor=1.7, mode='bilinear')", "Upsample(12, mode='bilinear', align_corners=True)"),
    *("BatchNorm2d(4)", "BatchNorm2d(4, affine=False)", "BatchNorm2d(4, track_running_stats=False)"),
    *("LazyBatchNorm2d()", "GroupNorm(2, 4)", "GroupNorm(4, 4, affine=False)", "LayerNorm((9, 8))"),
    *("LayerNorm(8, elementwise_affine=False)", "LocalResponseNorm(3, 2.0)", "LocalResponseNorm(4, 2.0, 0.6, 2.0)"),
    *of_any_rank(2),
    *("Threshold(0.1, 2)", "PReLU(4)", "PixelShuffle(2)", "ChannelShuffle(2)", "Unfold(2, 2, 1, 2)"),
    *(
        "UpsamplingNearest2d(11)",
        "UpsamplingBilinear2d(11)",
        "Upsample(11, mode='bicubic')",
        "Upsample(4, mode='area')",
    ),
    "PatchWhitening(4, 2, 2, 1).fit(tk.rand(9, 4, 9, 8))",
    "Residual([Conv2d(4, 2, 1), ReLU()], [Conv2d(4, 2, 3, padding=1)])",
    "Sequential(Conv2d(4, 4, 3), BatchNorm2d(4), ReLU(), Conv2d(4, 4, 1), ReLU(), MaxPool2d(2))",
    "Sequential(Flatten(), LazyLinear(5), ReLU(), BatchNorm1d(5))",
]
ON_SEQUENCES = [
    *("Conv1d(4, 6, 3, 2, 1, 2, 2)", "LazyConv1d(3, 4, padding='same')", "MaxPool1d(2, ceil_mode=True)"),
    *("AvgPool1d(3, 2, 1)", "AdaptiveAvgPool1d(4)", "BatchNorm1d(4)", "LazyBatchNorm1d()"),
    *("Upsample(scale_factor=2, mode='linear')", "LocalResponseNorm(2, 1.0)"),
    *of_any_rank(1),
    *("ConvTranspose1d(4, 6, 3, 2, 1, 1, 2)", "LazyConvTranspose1d(3, 2)", "Dropout1d()", "Fold((2, 12), 2)"),
    *("RMSNorm(11)", "RMSNorm((4, 11), 0.1, False)", "PositionalEmbedding(6, 11)", "SequencePool('max')"),
    *("LSTM(11, 5, 2, batch_first=True, bidirectional=True)", "GRU(11, 5, bidirectional=True)"),
    *("RNN(11, 5, 2, bias=False, batch_first=True)", "MultiheadAttention(11, 1, add_bias_kv=True, batch_first=True)"),
    "TransformerEncoderLayer(11, 11, 7, activation='gelu', batch_first=True)",
]
ON_VOLUMES = [
    *of_any_rank(3),
    *("Conv3d(4, 6, 3, 2, 1, 1, 2)", "LazyConv3d(3, 2, padding='same')", "ConvTranspose3d(4, 6, 3, 2, 1, 1, 2)"),
    *("LazyConvTranspose3d(3, 2)", "MaxPool3d(2, ceil_mode=True)", "AvgPool3d(3, 2, 1)", "AdaptiveAvgPool3d(3)"),
    *("BatchNorm3d(4)", "LazyBatchNorm3d()", "Dropout3d()", "Upsample(5, mode='trilinear')", "PixelUnshuffle(2)"),
]
# Each of these layers takes two inputs, which the function makes of one.
ON_PAIRS = {
    "Bilinear(4, 4, 3)": (lambda x: (x, x.cos()), (4,)),
    "CosineSimilarity()": (lambda x: (x, x.cos()), (4,)),
    "PairwiseDistance()": (lambda x: (x, x.cos()), (4,)),
    "MaxUnpool1d(2)": (nn.MaxPool1d(2, return_indices=True), SEQUENCE),
    "MaxUnpool2d(2)": (nn.MaxPool2d(2, return_indices=True), (2, 4, 6)),
    "MaxUnpool3d(2)": (nn.MaxPool3d(2, return_indices=True), (2, 4, 4, 2)),
}
ON_VECTORS = ["LSTMCell(4, 3)", "GRUCell(4, 3)", "RNNCell(4, 3)"]
CASES = (
    [(text, IMAGE) for text in ON_IMAGES]
    + [(text, SEQUENCE) for text in ON_SEQUENCES]
    + [(text, (4, 5, 4, 6)) for text in ON_VOLUMES]
    + [(text, (5,)) for text in ("Embedding(9, 3)", "EmbeddingBag(9, 3, padding_idx=1)")]
    + [(text, (4,)) for text in ON_VECTORS]
)
MODELS = [item for item in map(vars(tk.models).get, tk.models.__all__) if isinstance(item, type)]
NOT_FOR_IMAGES = "Bert", "TableEnsemble", "WordBag"  # each is exported by a test of its own
SMALL_MODELS = {"AlexNet": (3, 63, 63), "LeNet": None}


def test_every_registered_layer_has_a_case():
    assert {cls.__name__ for cls in classes_of("layer")} == {
        text.partition("(")[0] for text in [*dict(CASES), *ON_PAIRS]
    }
    assert set(classes_of("model")) == set(MODELS)


@pytest.mark.parametrize(("text", "shape"), CASES)
def test_layer(text, shape, tmp_path):
    layer, rows = eval(text, dict(vars(nn), tk=tk)), 9 if text.startswith("Embedding") else None
    layer(tk.zeros(2, *shape, dtype=tk.int64 if rows else tk.float32))
    assert_exports(with_used_weights(layer), shape, tmp_path, rows)


@pytest.mark.parametrize("text", ON_PAIRS)
def test_layer_of_two_inputs(text, tmp_path):
    split, shape = ON_PAIRS[text]
    model = nn.Sequential(eval(text, dict(vars(nn))))
    model.forward = lambda x: model[0](*split(x))
    assert_exports(model, shape, tmp_path)


def test_bert(tmp_path):
    model = tk.models.Bert(3, vocab_size=9, hidden_size=8, num_hidden_layers=1, num_attention_heads=2)
    assert_exports(with_used_weights(model), (5,), tmp_path, rows=9)


@pytest.mark.parametrize(
    "cls", [cls for cls in MODELS if cls.__name__ not in NOT_FOR_IMAGES], ids=lambda cls: cls.__name__
)
def test_model(cls, tmp_path):
    model, shape = cls(num_classes=5), SMALL_MODELS.get(cls.__name__, (3, 32, 32))
    if cls.__name__ in ("AlexNet", "VGG"):  # their 4096-wide layers would make files of hundreds of megabytes
        for place, layer in enumerate(model.classifier):
            if isinstance(layer, nn.Linear):
                model.classifier[place] = nn.LazyLinear(16)
        model(tk.zeros(1, *shape))
    assert_exports(with_used_weights(model), shape, tmp_path)
