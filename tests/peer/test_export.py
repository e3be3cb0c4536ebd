import pytest
import torch
from safetensors.torch import load_file, save_file

import trainkit as tk
from trainkit.checkpoint.file import Tensors


def network(nn):
    model = nn.Sequential(
        nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ConvTranspose2d(4, 2, 2), nn.Linear(7, 7), nn.Linear(7, 7)
    )
    model[4].weight = model[3].weight
    return model


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_weights_come_back_with_the_same_bytes(trainkit, tmp_path, dtype):
    theirs = network(torch.nn)
    theirs(torch.randn(5, 3, 8, 8))
    sent = {key: tensor.clone() for key, tensor in theirs.to(getattr(torch, dtype)).state_dict().items()}
    save_file(sent, "sent.safetensors")
    ours = network(tk.nn).to(getattr(tk, dtype))
    ours.load_state_dict(dict(Tensors(tmp_path / "sent.safetensors")))
    tk.save(ours, "ours.safetensors")
    trainkit("export", "ours.safetensors", "-o", "back.safetensors")
    back = load_file("back.safetensors")
    network(torch.nn).load_state_dict(back, strict=True)
    save_file(back, "again.safetensors")
    assert (tmp_path / "again.safetensors").read_bytes() == (tmp_path / "sent.safetensors").read_bytes()
