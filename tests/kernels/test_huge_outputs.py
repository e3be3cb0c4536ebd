import numpy as np
import pytest

import trainkit as tk
from tests.kernels.support import assert_same_bits, values
from trainkit import nn
from trainkit.kernels.simd.bulk import MOST_CACHED_VALUES

LAYERS = {
    "direct": lambda: nn.Sequential(nn.Conv2d(32, 32, 1), nn.ReLU()),
    "winograd": lambda: nn.Conv2d(32, 32, 3, padding=1),
    "depthwise": lambda: nn.Conv2d(32, 32, 3, padding=1, groups=32),
    "normalisation": lambda: nn.GroupNorm(4, 32),
    "pooling": lambda: nn.MaxPool2d(2),
    "elementwise": nn.ReLU,
}


@pytest.mark.parametrize("build", LAYERS.values(), ids=LAYERS)
def test_an_output_that_passes_the_cache_by_has_the_bits_of_its_halves(build):
    layer, images = build(), values(2, 32, 182, 182, layout="channels_last")
    assert images[0].size < MOST_CACHED_VALUES < images.size

    def passes(batch):
        x = tk.from_numpy(batch).requires_grad_()
        y = layer(x)
        y.backward(y.detach())
        return y.numpy(), x.grad.numpy()

    for whole, *halves in zip(passes(images), passes(images[:1]), passes(images[1:]), strict=True):
        assert_same_bits(whole, np.concatenate(halves))
