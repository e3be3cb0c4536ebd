"""A file from the release that names every registered class, and holds an instance of each that a model can hold.

Loading the file is the public way to the registry: it finds each class by its kind and name, private ones too.
"""

import inspect

import trainkit as tk
from trainkit import nn

from .cases import FOLDER

FILE = FOLDER / "components.safetensors"

# Models are too large for a fixture, and optimizers and schedules are stored as their state.
_KINDS_WITH_INSTANCES = "layer", "container", "block", "loss", "transform", "callback"
_REQUIRED_ARGUMENTS = {
    "dim": 1,
    "embedding_dim": 3,
    "expand_ratio": 2,
    "in_channels": 2,
    "in_features": 2,
    "inplanes": 2,
    "kernel_size": 3,
    "mean": 0.5,
    "normalized_shape": 2,
    "num_channels": 4,
    "num_embeddings": 2,
    "num_features": 2,
    "num_groups": 2,
    "out_channels": 3,
    "out_features": 3,
    "output_size": 2,
    "planes": 1,
    "size": 4,
    "std": 0.25,
    "stride": 2,
    "unflattened_size": (2, 3),
}


def stored_classes():
    """Return the class that each of the release's names, such as "layer.Linear", now leads to."""
    return tk.load(FILE).classes


def _instance(cls):
    if cls is nn.Residual:
        return cls([nn.ReLU()], nn.Identity())
    if cls is nn.Upsample:
        return cls(scale_factor=2)
    parameters = inspect.signature(cls).parameters.values()
    required = [item.name for item in parameters if item.default is item.empty and item.name in _REQUIRED_ARGUMENTS]
    return cls(**{name: _REQUIRED_ARGUMENTS[name] for name in required})


def one_of_each(classes):
    """Functional is left out, as its function would make the whole file need trust."""
    tk.manual_seed(0)
    return {
        name: _instance(cls)
        for name, cls in classes.items()
        if name.partition(".")[0] in _KINDS_WITH_INSTANCES and cls is not nn.Functional
    }
