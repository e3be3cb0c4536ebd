"""Registered classes, which load with no trust."""

import copy
import json

import numpy as np
import pytest

import trainkit as tk
from tests.checkpoint.objects.support import ROOT, as_stored, batch, reloaded, trained
from trainkit import nn
from trainkit.checkpoint.objects import libraries, needs_trust, outline, pack, stored_code, unpack
from trainkit.data import transforms
from trainkit.support import registry
from trainkit.support.arguments import parameters_of

REQUIRED = {
    **dict.fromkeys(["in_features", "in_channels", "num_features", "num_channels", "num_embeddings"], 4),
    **dict.fromkeys(["out_features", "out_channels", "embedding_dim", "normalized_shape", "size"], 6),
    **dict.fromkeys(["bits", "sharpness_factor", "output_size", "num_groups", "mean", "std"], 2),
    **dict.fromkeys(["dim", "padding", "degrees"], 1),
    **dict.fromkeys(["input_size", "hidden_size", "max_length", "embed_dim", "num_heads", "d_model", "nhead"], 2),
    **dict.fromkeys(["in1_features", "in2_features", "upscale_factor", "downscale_factor", "groups"], 2),
    **dict.fromkeys(["norm_type", "threshold", "value"], 2.0),
    "kernel_size": 3,
    "num_layers": 2,
    "encoder_layer": nn.TransformerEncoderLayer(2, 2, 3),
    "decoder_layer": nn.TransformerDecoderLayer(2, 2, 3),
    "transforms": [],
    "unflattened_size": (2, 2),
    "layers": [nn.ReLU()],
}
CLASSES = [cls for cls in registry.classes_of("layer", "container", "loss", "transform") if cls is not nn.Functional]


def untrusted(value):
    assert not needs_trust(pack({"model": value}).description)
    return reloaded(value, trust_code=False)


@pytest.mark.parametrize("cls", CLASSES, ids=lambda cls: cls.__name__)
def test_every_registered_class_comes_back_with_all_its_attributes(cls):
    required = {name: REQUIRED[name] for name, item in parameters_of(cls).items() if item.default is item.empty}
    original = cls(scale_factor=2) if issubclass(cls, nn.Upsample) else cls(**required)
    loaded = untrusted(original)
    assert (type(loaded), repr(loaded)) == (cls, repr(original))
    assert vars(loaded).keys() - {"_buffer_names"} == vars(original).keys() - {"_buffer_names"}
    assert '"_' not in json.dumps(pack({"model": original}).description)


def test_a_model_trains_on_to_the_same_bits_with_its_weights_in_the_same_order():
    model = nn.Sequential(
        *(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Residual([nn.Conv2d(4, 4, 1)], [nn.Identity()])),
        *(nn.Flatten(), nn.Dropout(0.25), nn.Linear(36, 5), nn.Linear(5, 1)),
    )
    trained(model, (2, 1, 5, 5))
    loaded = untrusted(model)
    assert [p.array.strides for p in loaded.parameters()] == [p.array.strides for p in model.parameters()]
    assert trained(loaded, (2, 1, 5, 5)) == trained(model, (2, 1, 5, 5))


def test_a_built_in_model_is_stored_as_it_stands():
    model = tk.models.LeNet(image_size=16)
    model.classifier[-1] = nn.Sequential({"z": nn.Linear(84, 3), "a": nn.Dropout()})
    model.classifier[-1].a.p = 0.125
    model.features[0].requires_grad_(False).eval()
    model.features[0].stride = 1
    model.notes = {"z": [1, float("inf")], "a": np.arange(3.0)}
    model._seen = 7
    model.register_buffer("scratch", tk.ones(2), persistent=False)
    loaded = untrusted(model)
    assert list(loaded.state_dict()) == list(model.state_dict())
    assert (loaded.classifier[-1].a.p, loaded._seen, repr(loaded.notes)) == (0.125, 7, repr(model.notes))
    assert [m.training for m in loaded.modules()] == [m.training for m in model.modules()]
    assert [p.requires_grad for p in loaded.parameters()] == [p.requires_grad for p in model.parameters()]
    assert [name for name, _ in loaded.named_buffers()] == ["scratch"]


def test_arrays_are_live_and_named_after_every_state_dict_key():
    shared, head = nn.Linear(3, 3), nn.Linear(3, 3)
    head.weight = shared.weight
    model = nn.Sequential(shared, shared, head)
    model.register_buffer("scratch", tk.ones(2), persistent=False)
    packed = pack({"model": model, "loss": nn.CrossEntropyLoss([1, 2]), "rest": [np.ones(2)]})
    assert [name for name in packed.arrays if name.startswith("model.")] == list(model.state_dict(prefix="model."))
    assert packed.arrays["model.2.weight"] is shared.weight.array
    assert packed.arrays["loss.weight"].tolist() == [1, 2]
    loaded = untrusted(model)
    assert loaded[0] is loaded[1] and loaded[2].weight is loaded[0].weight and loaded[2].bias is not loaded[0].bias


def test_two_parameters_on_one_array_stay_on_one():
    model = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))
    model[1].weight.data = model[0].weight.data
    assert trained(untrusted(model)) == trained(model)


def test_overlapping_parameters_are_refused_and_neighbouring_ones_are_not():
    memory = np.ones((4, 3), np.float32)
    assert len(untrusted(nn.ParameterList([memory[:2], memory[2:]]))) == 2
    with pytest.raises(tk.InputError, match="model.1: it is another view of the memory of model.0"):
        pack({"model": nn.ParameterList([memory, memory.T])})


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 2, 0), (2, 1, 0)])
@pytest.mark.parametrize("shape", [(2, 3, 4), (2, 1, 4), (1, 1, 4)])
def test_a_parameter_keeps_its_memory_order(order, shape):
    values = np.arange(np.prod(shape), dtype=np.float32).reshape(shape).transpose(order)
    loaded = untrusted(nn.ParameterList([values]))[0].array
    assert np.array_equal(loaded, values) and loaded.flags.writeable
    assert np.squeeze(loaded).strides == np.squeeze(values).strides


def test_lazy_layers_get_the_weights_they_would_have_got():
    tk.manual_seed(3)
    model = nn.Sequential(nn.Linear(3, 4), nn.LazyBatchNorm1d(), nn.LazyLinear(2).requires_grad_(False))
    tk.manual_seed(4)
    loaded = untrusted(model)
    assert type(loaded[2]) is nn.LazyLinear and not loaded[2].weight.requires_grad
    assert trained(loaded) == trained(model)


def test_loading_leaves_the_generator_alone():
    stored = as_stored(pack({"model": nn.Sequential(nn.Embedding(4, 2, 1), nn.Linear(2, 2), nn.LazyLinear(2))}))
    before = copy.copy(vars(tk.rng()))
    unpack(*stored)
    assert vars(tk.rng()) == before


def test_a_cycle_through_a_list_needs_no_trust():
    model = nn.Sequential(nn.Linear(3, 2))
    model[0].owners = [model]
    loaded = untrusted(model)
    assert loaded[0].owners[0] is loaded


def test_low_precision_weights_and_class_weights():
    loss = untrusted(nn.CrossEntropyLoss([1, 2], label_smoothing=0.1).to(tk.bfloat16))
    assert (loss.weight.dtype, loss.weight.tolist(), loss.label_smoothing) == (tk.bfloat16, [1, 2], 0.1)
    layer = nn.Linear(128, 128).to(tk.float16)
    assert np.array_equal(untrusted(layer).weight.array, layer.weight.array)


def test_transforms_and_classes():
    normalize, optimizer = untrusted([transforms.Normalize(0.5, 2), tk.optim.Adam])
    assert optimizer is tk.optim.Adam and (normalize.mean, normalize.std) == ((0.5,), (2.0,))


def test_an_attribute_that_the_constructor_would_refuse_fails_when_saving():
    model = nn.Sequential(nn.Dropout())
    model[0].p = 2
    with pytest.raises(tk.InputError, match=r"cannot store model.0: Dropout: p must be"):
        pack({"model": model})


def test_the_description_does_not_depend_on_the_order_of_roots_or_on_a_step():
    model, loss = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2)), nn.MSELoss()
    before = pack({"model": model, "loss": loss}).description
    model(batch(4, 3)).sum().backward()
    assert pack({"loss": loss, "model": model}).description == before


def test_outline():
    shared = nn.Linear(3, 2, bias=False)
    description = pack({"model": nn.Sequential(shared, nn.Residual([shared]))}).description
    assert outline(description, "model").splitlines() == [
        "Sequential()",
        "  (0): Linear(in_features=3, out_features=2, bias=False)",
        "  (1): Residual()",
        "    (layers): Sequential()",
        "      (0): Linear, shared",
    ]
    assert stored_code(description) == libraries(description) == {}


def test_the_manuals_example_is_what_is_written():
    example = (ROOT / "docs/stored-code.md").read_text().partition("```json")[2].partition("```")[0]
    assert pack({"model": nn.Linear(3, 2, bias=False)}).description == json.loads(example)
