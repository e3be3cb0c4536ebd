"""This package holds the layers, containers and losses, with the names and arguments of torch.nn."""

from trainkit.core.tensor import Parameter
from trainkit.nn import functional, init, utils
from trainkit.nn.activation import GELU, LeakyReLU, LogSoftmax, ReLU, ReLU6, Sigmoid, SiLU, Softmax, Tanh
from trainkit.nn.containers import ModuleDict, ModuleList, ParameterDict, ParameterList, Residual, Sequential
from trainkit.nn.conv import Conv1d, Conv2d, ConvTranspose2d, LazyConv1d, LazyConv2d, LazyConvTranspose2d
from trainkit.nn.dropout import Dropout, Dropout2d
from trainkit.nn.embedding import Embedding
from trainkit.nn.freezing import freeze, train_only, unfreeze
from trainkit.nn.functional_module import Functional
from trainkit.nn.linear import LazyLinear, Linear
from trainkit.nn.loss import (
    BCEWithLogitsLoss,
    CrossEntropyLoss,
    HuberLoss,
    L1Loss,
    MSELoss,
    NLLLoss,
    ReconstructionLoss,
)
from trainkit.nn.module import Module
from trainkit.nn.normalization import (
    BatchNorm1d,
    BatchNorm2d,
    GroupNorm,
    LayerNorm,
    LazyBatchNorm1d,
    LazyBatchNorm2d,
    LocalResponseNorm,
)
from trainkit.nn.pooling import AdaptiveAvgPool1d, AdaptiveAvgPool2d, AvgPool1d, AvgPool2d, MaxPool1d, MaxPool2d
from trainkit.nn.reshaping import Flatten, Identity, Unflatten
from trainkit.nn.upsampling import Upsample

__all__ = [
    "GELU",
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AvgPool1d",
    "AvgPool2d",
    "BCEWithLogitsLoss",
    "BatchNorm1d",
    "BatchNorm2d",
    "Conv1d",
    "Conv2d",
    "ConvTranspose2d",
    "CrossEntropyLoss",
    "Dropout",
    "Dropout2d",
    "Embedding",
    "Flatten",
    "Functional",
    "GroupNorm",
    "HuberLoss",
    "Identity",
    "L1Loss",
    "LayerNorm",
    "LazyBatchNorm1d",
    "LazyBatchNorm2d",
    "LazyConv1d",
    "LazyConv2d",
    "LazyConvTranspose2d",
    "LazyLinear",
    "LeakyReLU",
    "Linear",
    "LocalResponseNorm",
    "LogSoftmax",
    "MSELoss",
    "MaxPool1d",
    "MaxPool2d",
    "Module",
    "ModuleDict",
    "ModuleList",
    "NLLLoss",
    "Parameter",
    "ParameterDict",
    "ParameterList",
    "ReLU",
    "ReLU6",
    "ReconstructionLoss",
    "Residual",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Tanh",
    "Unflatten",
    "Upsample",
    "freeze",
    "functional",
    "init",
    "train_only",
    "unfreeze",
    "utils",
]
