"""This package holds ready-made models, and a function that starts any model from trained weights."""

from functools import partial

from trainkit.models.alexnet import AlexNet
from trainkit.models.bert import Bert
from trainkit.models.lenet import LeNet
from trainkit.models.mobilenet import MobileNetV2
from trainkit.models.resnet import ResNet18, ResNet34, ResNet50
from trainkit.models.table_ensemble import TableEnsemble
from trainkit.models.unet import UNet
from trainkit.models.vgg import VGG
from trainkit.models.weights import load_weights
from trainkit.models.word_bag import WordBag

# torchvision's names for its builders.
alexnet, mobilenet_v2, resnet18, resnet34, resnet50 = AlexNet, MobileNetV2, ResNet18, ResNet34, ResNet50
vgg11, vgg13, vgg16, vgg19 = (partial(VGG, depth=depth) for depth in (11, 13, 16, 19))
vgg11_bn, vgg13_bn, vgg16_bn, vgg19_bn = (partial(VGG, depth=depth, batch_norm=True) for depth in (11, 13, 16, 19))

__all__ = [
    "VGG",
    "AlexNet",
    "Bert",
    "LeNet",
    "MobileNetV2",
    "ResNet18",
    "ResNet34",
    "ResNet50",
    "TableEnsemble",
    "UNet",
    "WordBag",
    "load_weights",
]
