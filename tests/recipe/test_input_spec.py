import pytest

import trainkit as tk
from tests.recipe.support import assembled
from trainkit import nn
from trainkit.nn.conv import Conv
from trainkit.nn.input_spec import InputSpec
from trainkit.nn.lazy import Lazy, without_size
from trainkit.recipe.components import Component
from trainkit.recipe.sections.optimizer import state_copies
from trainkit.support import registry

pytestmark = pytest.mark.usefixtures("project")

HEAD = "Flatten, {type: Linear, out_features: 3}"


class Gates(nn.Module):
    """Like a recurrent layer, it has a size argument of a new name, on the last of three axes."""

    input_spec = InputSpec(("N, L, features",), size_argument="input_size", size_axis=-1)

    def __init__(self, input_size, hidden_size):
        super().__init__()
        self.input_size, self.hidden_size = input_size, hidden_size
        self.hidden = nn.Parameter(tk.ones(hidden_size, hidden_size))
        self.gates = nn.Parameter(tk.ones(hidden_size, 4 * input_size))

    def forward(self, x):
        return x @ self.gates[:, : self.input_size].t() @ self.hidden


class LazyGates(Lazy, Gates):
    @without_size(Gates.__init__)
    def __init__(self) -> None: ...


class Volumes(Conv, axes=3):
    input_spec = InputSpec(("N, C, D, H, W", "C, D, H, W"), size_argument="in_channels", size_axis=-4)


@pytest.fixture(autouse=True)
def new_layers(monkeypatch):
    for cls in Gates, Volumes:
        monkeypatch.setitem(registry._BY_KIND["layer"], cls.__name__.lower(), cls)


def test_a_new_layer_gets_its_size_in_a_recipe_from_its_statement_alone():
    layers = "{type: Flatten, start_dim: 1, end_dim: 2}, {type: Gates, hidden_size: 5}, {type: Gates, hidden_size: 2}"
    model = assembled(f"model=[{layers}, {HEAD}]").trainer.model
    assert (model[1].input_size, model[2].input_size, model[4].in_features) == (8, 5, 16)


def test_a_new_lazy_layer_gets_its_size_from_an_input_or_from_weights():
    called, loaded = LazyGates(2), LazyGates(2)
    assert called(tk.ones(1, 3, 7)).tolist() == [[[14, 14]] * 3]
    loaded.load_state_dict(called.state_dict())
    assert (type(loaded), loaded.input_size, loaded.gates.shape) == (Gates, 7, (2, 28))
    with pytest.raises(tk.InputError, match=r"LazyGates takes an input of shape \(N, L, features\), got \(3, 7\)"):
        LazyGates(2)(tk.ones(3, 7))


def test_a_new_rank_of_convolution_checks_its_arguments_for_that_rank():
    layer = Volumes(4, 6, 3, stride=(1, 2, 2), groups=2)
    assert (layer.weight.shape, layer.stride, layer.padding) == ((6, 2, 3, 3, 3), (1, 2, 2), (0, 0, 0))
    with pytest.raises(tk.InputError, match="Volumes: kernel_size must be .* a list of 3"):
        Volumes(4, 6, (3, 3))


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ("{type: Gates, hidden_size: 5}", r"Gates takes .* \(N, L, features\), and gets \(N, 1, 8, 8\)$"),
        ("{type: Flatten, end_dim: 2}, {type: Gates, input_size: 3, hidden_size: 5}", r"\(N, 8, 3\), .* write 8"),
        ("{type: Conv1d, out_channels: 2, kernel_size: 3}", r"\(N, C, L\), and gets \(N, 1, 8, 8\); .* use Conv2d$"),
        ("{type: LazyConv1d, out_channels: 2, kernel_size: 3}", "use LazyConv2d$"),
        ("{type: AvgPool1d, kernel_size: 2}", "use AvgPool2d$"),
        ("Flatten, {type: MaxPool1d, kernel_size: 2}", r"gets \(N, 64\); add {type: Unflatten"),
        ("Flatten, {type: MaxPool2d, kernel_size: 2}", r"gets \(N, 64\); it works on images, before Flatten$"),
        ("{type: LayerNorm, normalized_shape: 3}", r"ends in \(3,\), got \(N, 1, 8, 8\)"),
        ("{type: Unflatten, dim: 3, unflattened_size: [3, 3]}", r"shape \(N, 1, 8, 8\) cannot take"),
        ("{type: LazyLinear, out_features: 2}", "put Flatten before it"),
        ("{type: GroupNorm, num_groups: 1, num_channels: 2}", r"shape \(N, 2, 8, 8\), .* write 1"),
    ],
)
def test_an_input_that_does_not_fit_is_reported_in_a_recipes_terms(layers, message):
    with pytest.raises(tk.InputError, match=message):
        assembled(f"model=[{layers}, {HEAD}]")


def test_images_without_a_channel_axis_can_be_pooled():
    model = assembled("data={train: no_channels.npz}", f"model=[{{type: MaxPool2d, kernel_size: 2}}, {HEAD}]")
    assert model.trainer.model[2].in_features == 16


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {}) for name in ("SGD", "Adam", "AdamW", "RMSprop", "Adadelta")),
        ("SGD", {"momentum": 0.9}),
        ("AdamW", {"amsgrad": True}),
        ("RMSprop", {"momentum": 0.9, "centered": True}),
    ],
)
def test_the_memory_check_counts_the_arrays_that_an_optimizer_makes(name, settings):
    weight, cls = nn.Parameter(tk.ones(3)), getattr(tk.optim, name)
    optimizer, weight.grad = cls([weight], **settings), tk.ones(3)
    optimizer.step()
    made = [item for item in optimizer.state[weight].values() if isinstance(item, tk.Tensor)]
    assert state_copies(Component((), "optimizer", name, cls, settings, {})) == len(made)
