import copy

import numpy as np
import pytest

import trainkit as tk
from tests.nn.same import bits, state_bits
from trainkit import nn, optim
from trainkit.errors import ArgumentError


def stepped(values, grad, **settings):
    parameter = nn.Parameter(values.clone())
    parameter.grad = grad
    optim.Muon([parameter], **settings).step()
    return parameter.detach()


@pytest.mark.parametrize("shape", [(5, 9), (9, 5), (4, 3, 2, 3), (7, 1, 2), (1, 1)])
@pytest.mark.parametrize("adjust", [None, "match_rms_adamw"])
def test_a_step_applies_the_polynomial_to_the_singular_values(shape, adjust):
    values, grad = tk.randn(shape), tk.randn(shape)
    matrix = grad.numpy().astype(float).reshape(shape[0], -1)
    left, singular, right = np.linalg.svd(matrix / np.linalg.norm(matrix), full_matrices=False)
    for _ in range(5):
        singular = 3.4445 * singular - 4.775 * singular**3 + 2.0315 * singular**5
    rows, columns = matrix.shape
    factor = 0.2 * max(rows, columns) ** 0.5 if adjust else max(1, rows / columns) ** 0.5
    expected = 0.95 * values.numpy() - 0.5 * factor * (left * singular @ right).reshape(shape)
    np.testing.assert_allclose(stepped(values, grad, lr=0.5, adjust_lr_fn=adjust).numpy(), expected, atol=2e-5)


@pytest.mark.parametrize(("orthogonalize", "by_adamw"), [("all", [1, 3]), ("filters", [1, 2, 3]), ("none", range(4))])
def test_the_other_parameters_move_as_under_adamw_and_follow_the_schedule(orthogonalize, by_adamw):
    ours = [nn.Parameter(tk.randn(shape)) for shape in [(4, 3, 2, 2), (4,), (3, 4), ()]]
    theirs, adamw = copy.deepcopy(ours), {"adamw_lr_ratio": 0.25, "adamw_betas": (0.5, 0.6), "adamw_eps": 0.01}
    optimizers = (
        optim.Muon(ours, 0.5, orthogonalize=orthogonalize, **adamw),
        optim.AdamW(theirs, 0.125, (0.5, 0.6), 0.01, 0.1),
    )
    schedules = [optim.StepLR(optimizer, 1, 0.5) for optimizer in optimizers]
    for _ in range(3):
        for first, second in zip(ours, theirs, strict=True):
            first.grad = second.grad = tk.randn(first.shape)
        for part in *optimizers, *schedules:
            part.step()
    assert [place for place in range(4) if bits(ours[place]) == bits(theirs[place])] == list(by_adamw)


def test_normalized_filters_have_a_mean_square_length_of_one_and_matrices_only_decay():
    filters, matrix = tk.randn(6, 2, 3, 3) * 9, tk.randn(3, 4)
    settings = {"lr": 0.5, "normalize_filters": True}
    assert stepped(filters, filters * 0, **settings).square().sum().item() == pytest.approx(6)
    np.testing.assert_allclose(stepped(matrix, matrix * 0, **settings).numpy(), 0.95 * matrix.numpy(), 1e-6)
    assert not stepped(filters * 0, filters * 0, **settings).any()


def test_autocast_does_not_move_the_bits_and_bfloat16_weights_stay_so():
    values, grad = tk.randn(6, 9), tk.randn(6, 9)
    plain = stepped(values, grad, lr=0.5)
    with tk.autocast("cpu", dtype=tk.bfloat16):
        assert bits(stepped(values, grad, lr=0.5)) == bits(plain)
    rounded = stepped(values.bfloat16(), grad.bfloat16(), lr=0.5)
    assert rounded.dtype == tk.bfloat16 and (rounded.float() - plain).abs().max() < 0.04


@pytest.mark.parametrize(
    "wrong", [{"ns_steps": 100}, {"ns_coefficients": (1, 2)}, {"adjust_lr_fn": "rms"}, {"orthogonalize": "convs"}]
)
def test_wrong_settings_are_refused_in_groups_too(wrong):
    parameters = [nn.Parameter(tk.ones(2, 2))]
    for build in lambda: optim.Muon(parameters, **wrong), lambda: optim.Muon([{"params": parameters, **wrong}]):
        with pytest.raises(ArgumentError, match=next(iter(wrong))):
            build()


def test_a_trainer_builds_it_by_name():
    model = nn.Linear(3, 2)
    x, before = tk.randn(64, 3).numpy(), state_bits(model)
    history = tk.Trainer(model, "MSELoss", {"type": "muon", "lr": 0.05}, verbose=False).fit(x, x[:, :2], epochs=15)
    assert history["loss"][-1] < history["loss"][0] / 10 and state_bits(model) != before
