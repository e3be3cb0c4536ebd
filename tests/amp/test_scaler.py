import copy
import dataclasses
import math

import pytest

import trainkit as tk
from trainkit import nn, optim
from trainkit.amp import GradientScaler, GradientScaling, MixedPrecisionStats, Precision, PrecisionMode


def test_the_config_has_the_usual_defaults_and_cannot_change():
    config = GradientScaling()
    assert dataclasses.astuple(config) == (True, 65536, 2, 0.5, 2000, 1, 2**32)
    assert GradientScaler(config).config is config
    with pytest.raises(dataclasses.FrozenInstanceError):
        config.initial_scale = 1


@pytest.mark.parametrize(
    "settings",
    [
        {"initial_scale": 0},
        {"initial_scale": math.inf},
        {"initial_scale": math.nan},
        {"growth_factor": 1},
        {"backoff_factor": 1},
        {"backoff_factor": 0},
        {"growth_interval": 0},
        {"growth_interval": 2.5},
        {"min_scale": -1},
        {"dynamic": "yes"},
        {"initial_scale": 4, "min_scale": 8},
        {"initial_scale": 4, "max_scale": 2},
    ],
    ids=str,
)
def test_nonsense_is_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        GradientScaling(**settings)


def scales(config, health):
    scaler, seen = GradientScaler(config), []
    for healthy in health:
        scaler.update(healthy)
        seen.append(scaler.get_scale())
    return seen, scaler


def test_the_scale_backs_off_at_once_and_grows_after_an_unbroken_interval():
    seen, _ = scales(GradientScaling(initial_scale=8, growth_interval=2), [True, False, True, True, True, True, False])
    assert seen == [8, 4, 4, 8, 8, 16, 8]


def test_the_scale_neither_decays_to_zero_nor_grows_to_infinity():
    assert scales(GradientScaling(), [False] * 2000)[0][-1] == 1
    assert scales(GradientScaling(growth_interval=1), [True] * 2000)[0][-1] == 2**32


def test_a_static_scale_stays_and_counts_overflows():
    seen, scaler = scales(GradientScaling(dynamic=False, initial_scale=8, growth_interval=1), [True, False, False])
    assert (seen, scaler.overflow_count) == ([8, 8, 8], 2)


def test_the_state_carries_the_count_towards_growth():
    config = GradientScaling(initial_scale=8, growth_interval=3)
    scaler = GradientScaler(config)
    scaler.load_state_dict(scales(config, [False, True, True])[1].state_dict())
    scaler.update(True)
    assert (scaler.get_scale(), scaler.overflow_count) == (8, 1)


def test_floats_and_tensors_scale_and_unscale():
    scaler = GradientScaler()
    assert (scaler.scale(0.5), scaler.unscale(32768.0)) == (32768, 0.5)
    scaled = scaler.scale(tk.tensor([2.0], dtype=tk.float16))
    assert (scaled.item(), scaler.unscale(scaled).item()) == (131072, 2)


@pytest.mark.parametrize(("value", "healthy"), [(3.0, True), (3e38, True), (math.inf, False), (math.nan, False)])
def test_one_call_unscales_and_checks(value, healthy):
    weight, unused = nn.Parameter(tk.zeros(100)), nn.Parameter(tk.zeros(1))
    weight.grad = tk.cat([tk.full((50,), 8.0), tk.full((50,), value)])
    assert GradientScaler(GradientScaling(initial_scale=4)).unscale_gradients(optim.SGD([unused, weight])) is healthy
    assert weight.grad[0].item() == 2


def test_stats_are_a_value():
    stats = MixedPrecisionStats(PrecisionMode.FLOAT16, PrecisionMode.FLOAT32, 1024.0, 8, 6, 2, 2)
    assert (stats.overflow_rate, stats.success_rate, MixedPrecisionStats().success_rate) == (0.25, 0.75, 0)
    assert copy.deepcopy(stats) == stats != dataclasses.replace(stats, total_steps=9)
    assert "6 of 8 steps" in str(stats) and "compute_dtype='float16'" in repr(stats)
    with pytest.raises(dataclasses.FrozenInstanceError):
        stats.total_steps = 0


def test_only_float16_has_a_scaler_by_default():
    policies = "float32", "mixed_float16", "mixed_bfloat16", "bfloat16"
    assert [Precision(policy).loss_scale for policy in policies] == [None, GradientScaling(), None, None]
    with pytest.raises(ValueError, match="Did you mean 'mixed_float16'"):
        Precision("float16")
