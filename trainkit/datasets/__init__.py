"""These data sets have the names, arguments and folders of those in torchvision.datasets."""

from trainkit.datasets.cifar import CIFAR10, CIFAR100
from trainkit.datasets.fake import FakeData
from trainkit.datasets.folder import ImageFolder
from trainkit.datasets.mnist import MNIST, FashionMNIST
from trainkit.datasets.mnist import MNIST_CHECKSUMS as MNIST_CHECKSUMS

__all__ = ["CIFAR10", "CIFAR100", "MNIST", "FakeData", "FashionMNIST", "ImageFolder"]
