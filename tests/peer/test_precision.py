import numpy as np
import pytest
import torch

import trainkit as tk


@pytest.mark.parametrize(("growth", "backoff", "interval"), [(2.0, 0.5, 5), (1.7, 0.3, 3), (4.0, 0.9, 1)])
def test_the_scale_follows_grad_scalers(growth, backoff, interval):
    settings = {"growth_factor": growth, "backoff_factor": backoff, "growth_interval": interval}
    ours = tk.amp.GradientScaler(tk.amp.GradientScaling(min_scale=1e-30, max_scale=1e38, **settings))
    theirs, weight = torch.amp.GradScaler("cpu", **settings), torch.nn.Parameter(torch.zeros(1))
    optimizer = torch.optim.SGD([weight], lr=0)
    for healthy in np.random.default_rng(0).random(50 if interval == 1 else 300) > 0.13:
        optimizer.zero_grad()
        theirs.scale(weight.sum() * (1e-30 if healthy else np.inf)).backward()
        theirs.step(optimizer)
        theirs.update()
        ours.update(healthy)
        assert ours.get_scale() == theirs.get_scale()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_autocast_gives_pytorchs_dtypes_and_nearly_its_values(dtype):
    def build(nn):
        return nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(288, 4))

    ours, theirs, x = build(tk.nn), build(torch.nn), tk.randn(8, 3, 8, 8).numpy()
    theirs.load_state_dict({key: torch.tensor(value.numpy()) for key, value in ours.state_dict().items()})
    results = []
    for lib, model in (tk, ours), (torch, theirs):
        with lib.autocast("cpu", dtype=getattr(lib, dtype)):
            output = model(lib.tensor(x))
            loss = lib.nn.functional.cross_entropy(output, lib.arange(8) % 4)
        loss.backward()
        assert (output.dtype, loss.dtype) == (getattr(lib, dtype), lib.float32)
        results.append((output.detach().float().numpy(), model[4].weight.grad.numpy()))
    for a, b in zip(*results, strict=True):
        np.testing.assert_allclose(a, b, atol=(2e-3 if dtype == "float16" else 2e-2) * abs(b).max())
