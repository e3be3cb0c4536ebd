import importlib

import pytest

from trainkit import nn


@pytest.mark.parametrize(
    "path",
    ["activation.Dropout", "activation.Flatten", "linear.Embedding", "sequences.Conv1d", "upsampling.ConvTranspose2d"],
)
def test_a_class_is_still_offered_by_the_module_that_it_left(path):
    module, name = path.split(".")
    assert getattr(importlib.import_module(f"trainkit.nn.{module}"), name) is getattr(nn, name)


def test_such_a_module_still_refuses_a_name_that_it_never_had():
    with pytest.raises(ImportError, match="Conv2d"):
        from trainkit.nn.activation import Conv2d  # noqa: F401
