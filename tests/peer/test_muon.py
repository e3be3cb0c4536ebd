import pytest
import torch

from tests.peer.twins import LIBRARIES, assert_agree, evaluate, normal
from trainkit import optim
from trainkit.support.signatures import signature_of

SHAPES = [(5, 7), (24, 6), (16, 16), (1, 9)]
SETTINGS = """
Muon(params)
Muon(params, 0.1, 0.5, 0.6, False)
Muon(params, 0.1, 0.0, 0.0, True, (1.5, -0.5, 0.0), 1e-3, 8, "original")
Muon(params, lr=0.1, ns_steps=3, adjust_lr_fn="match_rms_adamw")
Muon([{"params": params[:2]}, {"params": params[2:], "lr": 0.3, "ns_steps": 0, "eps": 50.0}], 0.1)
"""


def trained(lib, code, state=None):
    params = [lib.nn.Parameter(lib.tensor(normal(*shape)) / 100) for shape in SHAPES]
    optimizer, start = evaluate(lib, f"optim.{code}", params=params), [item.detach().clone() for item in params]
    if state is not None:
        optimizer.load_state_dict(state)
    for step in range(6):
        for parameter in params:
            parameter.grad = lib.tensor(normal(*parameter.shape, seed=step + 1))
        optimizer.step()
    return [after.detach() - before for after, before in zip(params, start, strict=True)], optimizer.state_dict()


@pytest.mark.parametrize("code", SETTINGS.strip().splitlines())
@pytest.mark.parametrize(("rounds", "tolerance"), [(True, 0.05), (False, 1e-4)], ids=["bfloat16", "float32"])
def test_steps_and_state(code, rounds, tolerance, monkeypatch):
    """PyTorch orthogonalizes in bfloat16. Without that rounding, the two agree closely."""
    if not rounds:
        monkeypatch.setattr(torch.Tensor, "bfloat16", torch.Tensor.clone)
    (ours, our_state), (theirs, their_state) = (trained(lib, code) for lib in LIBRARIES)
    assert_agree(ours, theirs, tolerance, smallest_scale=0)
    assert_agree(our_state["state"], their_state["state"], 5e-6)


def test_pytorchs_arguments_come_first_with_its_defaults():
    ours, theirs = (
        [(item.name, item.default) for item in signature_of(cls.__init__).parameters.values()]
        for cls in (optim.Muon, torch.optim.Muon)
    )
    assert ours[: len(theirs)] == theirs


def test_pytorchs_state_loads():
    _, state = trained(torch, "Muon(params, 0.1, momentum=0.5)")
    arrays = {place: {name: item.numpy().copy() for name, item in own.items()} for place, own in state["state"].items()}
    ours, _ = trained(LIBRARIES[0], "Muon(params)", state | {"state": arrays})
    assert_agree(ours, trained(torch, "Muon(params)", state)[0], 0.05)
