"""This package holds the layers, containers and losses, with the names and arguments of torch.nn.

Each file names the ones that it offers in its own `__all__`.
"""

# ruff: noqa: F403
from trainkit.core.tensor import Parameter as Parameter
from trainkit.nn import functional, init, parallel, placement, utils
from trainkit.nn.activation import *
from trainkit.nn.attention import *
from trainkit.nn.composed_activations import *
from trainkit.nn.containers import *
from trainkit.nn.conv import *
from trainkit.nn.distances import *
from trainkit.nn.dropout import *
from trainkit.nn.embedding import *
from trainkit.nn.freezing import *
from trainkit.nn.functional_module import *
from trainkit.nn.input_spec import InputSpec as InputSpec
from trainkit.nn.instance_norm import *
from trainkit.nn.likelihood_losses import *
from trainkit.nn.linear import *
from trainkit.nn.loss import *
from trainkit.nn.margin_losses import *
from trainkit.nn.module import Module as Module
from trainkit.nn.normalization import *
from trainkit.nn.padding import *
from trainkit.nn.parallel import *
from trainkit.nn.patches import *
from trainkit.nn.pooling import *
from trainkit.nn.recurrent import *
from trainkit.nn.reshaping import *
from trainkit.nn.sequence import *
from trainkit.nn.transformer import *
from trainkit.nn.upsampling import *
from trainkit.nn.whitening import *
from trainkit.support import registry

for _layer in {*registry.classes_of("layer"), Transformer}:  # noqa: F405
    placement.accept_device_and_dtype(_layer)
del _layer

__all__ = ["functional", "init", "parallel", "utils"]
__all__ += [name for name, value in dict(globals()).items() if callable(value)]
