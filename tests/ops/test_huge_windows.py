import pytest

import trainkit as tk
from trainkit import nn
from trainkit.nn import functional as F


@pytest.mark.parametrize("layer", [nn.AdaptiveAvgPool1d, nn.AdaptiveAvgPool2d])
def test_an_absurd_side_is_refused_at_once(layer):
    with pytest.raises(tk.InputError, match="output_size.*1,048,576"):
        layer(100_000_000)


@pytest.mark.parametrize(
    "resize",
    [
        lambda x: F.adaptive_avg_pool2d(x, 1_000_000),
        lambda x: F.interpolate(x, 1_000_000),
        lambda x: F.max_pool2d(x.expand(1, 1, 4000, 4000), 2000, 1),
    ],
)
def test_windows_that_memory_cannot_hold_are_refused(resize):
    with pytest.raises(tk.InputError, match="smaller output or a smaller window"):
        resize(tk.ones(1, 1, 1, 1))


def test_a_window_far_larger_than_its_input_costs_only_what_it_reads():
    assert F.avg_pool2d(tk.ones(1, 1, 3, 3), 10**6, padding=5 * 10**5, count_include_pad=False).item() == pytest.approx(
        1
    )
