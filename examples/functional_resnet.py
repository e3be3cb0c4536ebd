"""A small ResNet as plain functions over a dict of tensors."""

import math
from typing import Any

import trainkit as tk
import trainkit.nn.functional as F
from trainkit import nn, optim

Params = dict[str, Any]
WIDTHS = 16, 32, 64


def new_conv(inputs: int, outputs: int, size: int) -> Params:
    weight = tk.randn(outputs, inputs, size, size) * math.sqrt(2 / (inputs * size * size))
    return {"weight": weight, "scale": tk.ones(outputs), "shift": tk.zeros(outputs)}


def new_block(inputs: int, outputs: int) -> Params:
    return {
        "first": new_conv(inputs, outputs, 3),
        "second": new_conv(outputs, outputs, 3),
        "shortcut": new_conv(inputs, outputs, 1),
    }


def conv(params: Params, x: tk.Tensor, stride: int = 1) -> tk.Tensor:
    x = F.conv2d(x, params["weight"], stride=stride, padding=params["weight"].shape[-1] // 2)
    return F.group_norm(x, 4, params["scale"], params["shift"])


def block(params: Params, x: tk.Tensor) -> tk.Tensor:
    main = conv(params["second"], F.relu(conv(params["first"], x, stride=2)))
    return F.relu(main + conv(params["shortcut"], x, stride=2))


def resnet(params: Params, x: tk.Tensor) -> tk.Tensor:
    x = F.relu(conv(params["stem"], x))
    for block_params in params["blocks"]:
        x = block(block_params, x)
    return F.linear(x.mean((2, 3)), params["head"]["weight"], params["head"]["bias"])


params = {
    "stem": new_conv(1, WIDTHS[0], 3),
    "blocks": [new_block(WIDTHS[0], WIDTHS[1]), new_block(WIDTHS[1], WIDTHS[2])],
    "head": {"weight": tk.zeros(10, WIDTHS[2]), "bias": tk.zeros(10)},
}
model = nn.Functional(resnet, params)
optimizer = optim.AdamW(model.parameters(), lr=1e-2)
trainer = tk.Trainer(
    model, nn.CrossEntropyLoss(), optimizer, schedule=optim.OneCycleLR(optimizer), metrics=["accuracy"]
)
history = trainer.fit("fashion-mnist-mini:train", val="fashion-mnist-mini:test", epochs=3, batch_size=32)
print(f"accuracy {history['val_accuracy'][-1]:.3f}")
