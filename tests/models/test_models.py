import pytest

import trainkit as tk
from trainkit import nn, optim
from trainkit.core.memory_limit import shapes_only
from trainkit.errors import ArgumentError
from trainkit.models import VGG, AlexNet, LeNet, MobileNetV2, ResNet18, ResNet34, ResNet50


@pytest.mark.parametrize(
    ("build", "count", "input_shape", "classes"),
    [
        (AlexNet, 61_100_840, (2, 3, 224, 224), 1000),
        (lambda: AlexNet(variant="paper"), 60_965_224, (2, 3, 224, 224), 1000),
        (lambda: AlexNet(10, in_channels=1), 57_029_322, (1, 1, 63, 63), 10),
        (lambda: LeNet(image_size=32), 61_706, (2, 1, 32, 32), 10),
        (LeNet, 44_426, (2, 1, 28, 28), 10),
        (lambda: LeNet(4, in_channels=3, image_size=(16, 21)), 17_336, (2, 3, 16, 21), 4),
        (ResNet18, 11_689_512, (1, 3, 224, 224), 1000),
        (ResNet34, 21_797_672, (1, 3, 224, 224), 1000),
        (ResNet50, 25_557_032, (1, 3, 224, 224), 1000),
        (VGG, 138_357_544, (1, 3, 224, 224), 1000),
        (tk.models.vgg11_bn, 132_868_840, (1, 3, 32, 32), 1000),
        (MobileNetV2, 3_504_872, (1, 3, 224, 224), 1000),
    ],
)
def test_sizes(build, count, input_shape, classes):
    with shapes_only():
        model = build()
        assert model(tk.zeros(input_shape)).shape == (input_shape[0], classes)
        assert model(tk.zeros(1, *model.input_shape)).shape == (1, classes)
    assert sum(parameter.numel() for parameter in model.parameters()) == count


def test_alexnet_has_torchvisions_keys():
    with shapes_only():
        keys = list(AlexNet().state_dict())
    layers = [*(f"features.{place}" for place in (0, 3, 6, 8, 10)), *(f"classifier.{place}" for place in (1, 4, 6))]
    assert keys == [f"{layer}.{name}" for layer in layers for name in ("weight", "bias")]


@pytest.mark.parametrize(
    ("build", "count", "key", "shape"),
    [
        (ResNet34, 218, "layer3.0.downsample.0.weight", (256, 128, 1, 1)),
        (ResNet50, 320, "layer4.2.bn3.running_var", (2048,)),
        (VGG, 32, "features.28.weight", (512, 512, 3, 3)),
        (MobileNetV2, 314, "features.17.conv.1.0.weight", (960, 1, 3, 3)),
    ],
)
def test_torchvisions_keys(build, count, key, shape):
    with shapes_only():
        state = build().state_dict()
    assert (len(state), state[key].shape) == (count, shape)


def test_a_resnets_initial_weights():
    block = ResNet18(zero_init_residual=True).layer2[0]
    assert block.conv1.weight.detach().std().item() == pytest.approx((2 / (128 * 9)) ** 0.5, rel=0.02)
    assert (set(block.bn1.weight.tolist()), set(block.bn2.weight.tolist())) == ({1}, {0})


def test_the_papers_alexnet():
    model = AlexNet(variant="paper")
    weighted = [layer for layer in model.modules() if hasattr(layer, "weight")]
    assert [layer.groups for layer in weighted[:5]] == [1, 2, 1, 2, 2]
    assert [set(layer.bias.tolist()) for layer in weighted] == [{0}, {1}, {0}, {1}, {1}, {1}, {1}, {0}]
    assert [layer.weight.detach()[:96].std().item() for layer in weighted] == pytest.approx([0.01] * 8, rel=0.02)
    assert [type(layer) for layer in model.classifier] == [nn.Linear, nn.ReLU, nn.Dropout] * 2 + [nn.Linear]
    norms = [layer for layer in model.features if isinstance(layer, nn.LocalResponseNorm)]
    middles = [norm(tk.full((1, 5, 1, 1), 100.0))[0, 2].item() for norm in norms]
    assert middles == pytest.approx([100 / (2 + 1e-4 * 5 * 100**2) ** 0.75] * 2)


def test_lenet_learns_which_band_is_bright():
    y = tk.arange(64) % 4
    x = tk.randn(64, 1, 28, 28) * 0.5 + (tk.arange(28) // 7 == y.view(-1, 1, 1, 1))
    model = LeNet(4)
    optimizer = optim.Adam(model.parameters(), 3e-3)
    for _ in range(25):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x[:48]), y[:48]).backward()
        optimizer.step()
    assert model(x[48:]).argmax(1).tolist() == y[48:].tolist()


def test_images_of_the_wrong_size():
    with pytest.raises(ArgumentError, match="16 or more"):
        LeNet(image_size=15)
    with pytest.raises(tk.ShapeError, match=r"layer classifier\.0: .*256.* got \(1, 400\)"):
        LeNet()(tk.zeros(1, 1, 32, 32))
    with shapes_only(), pytest.raises(tk.ShapeError, match=r"layer features\.12: MaxPool2d"):
        AlexNet()(tk.zeros(1, 3, 62, 62))
