"""Whole models: the same start and the same batches give the same losses and weights."""

import pytest
import torch

import trainkit as tk
from tests.peer.twins import LIBRARIES, assert_agree, copy_state, evaluate, gradients_of, labels, normal


class TorchResidual(torch.nn.Module):
    def __init__(self, layers, shortcut=()):
        super().__init__()
        self.layers, self.shortcut = torch.nn.Sequential(*layers), torch.nn.Sequential(*shortcut)

    def forward(self, x):
        return self.layers(x) + self.shortcut(x)


def perceptron(nn):
    return nn.Sequential(
        *(nn.Flatten(), nn.Linear(432, 40, bias=False), nn.BatchNorm1d(40), nn.Tanh()),
        *(nn.Linear(40, 24), nn.LayerNorm(24), nn.GELU(), nn.Linear(24, 5)),
    )


def small_alexnet(nn):
    return nn.Sequential(
        *(nn.Conv2d(3, 8, 5, padding=2), nn.ReLU(True), nn.LocalResponseNorm(5, 0.1, k=2), nn.MaxPool2d(3, 2)),
        *(nn.Conv2d(8, 12, 3, padding=1, groups=2, bias=False), nn.BatchNorm2d(12), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(48, 20), nn.ReLU(), nn.Linear(20, 5)),
    )


def resnet(nn):
    residual = getattr(nn, "Residual", TorchResidual)

    def conv(inputs, outputs, size=3, stride=1):
        return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)

    return nn.Sequential(
        *(*conv(3, 6), nn.SiLU()),
        residual([*conv(6, 6), nn.SiLU(), *conv(6, 6)]),
        residual([*conv(6, 10, stride=2), nn.ReLU(), *conv(10, 10)], conv(6, 10, 1, 2)),
        *(nn.GroupNorm(2, 10), nn.LeakyReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(10, 5)),
    )


def recurrent_with_tied_weights(nn):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.out = nn.Embedding(5, 8), nn.Linear(8, 5)
            self.cells = nn.ModuleList(nn.Linear(8, 8) for _ in range(2))
            self.out.weight = self.embed.weight

        def forward(self, images):
            state = 0
            for place, token in enumerate(images[:, 0, :6, :5].argmax(-1).unbind(1)):
                state = self.cells[place % 2](self.embed(token) + state).tanh()
            return self.out(state)

    return Model()


@pytest.mark.parametrize(
    ("build", "optimizer_code", "schedule_code"),
    [
        (perceptron, "RMSprop(params, 0.002, eps=1e-4, momentum=0.5)", "StepLR(opt, 8, 0.5)"),
        (small_alexnet, "SGD(params, 0.03, 0.9, weight_decay=5e-4, nesterov=True)", "CosineAnnealingLR(opt, 20)"),
        (resnet, "AdamW(params, eps=1e-4)", "OneCycleLR(opt, 0.02, 20)"),
        (recurrent_with_tied_weights, "Adam(params, 0.02)", "LinearLR(opt)"),
    ],
)
def test_twenty_steps(build, optimizer_code, schedule_code):
    torch.manual_seed(0)
    ours, theirs = models = [build(lib.nn) for lib in LIBRARIES]
    copy_state(theirs, ours)
    x, y, outcomes = normal(2, 16, 3, 12, 12), labels(5, 2, 16), []
    for lib, model in zip(LIBRARIES, models, strict=True):
        optimizer = evaluate(lib, f"optim.{optimizer_code}", params=model.parameters())
        schedule, losses = evaluate(lib, f"optim.lr_scheduler.{schedule_code}", opt=optimizer), []
        for step in range(20):
            optimizer.zero_grad()
            loss = lib.nn.CrossEntropyLoss(label_smoothing=0.1)(model(lib.tensor(x[step % 2])), lib.tensor(y[step % 2]))
            loss.backward()
            lib.nn.utils.clip_grad_norm_(model.parameters(), 2.0)
            optimizer.step()
            schedule.step()
            losses.append(loss.item())
        assert losses[-2] < 0.9 * losses[0]
        outcomes.append([losses, model.state_dict(), model.eval()(lib.tensor(x[0]))])
    assert_agree(*outcomes, 2e-4)


def torch_alexnet(paper):
    nn = torch.nn
    (a, b, c), groups = ((96, 256, 384), 2) if paper else ((64, 192, 256), 1)
    pool = [nn.LocalResponseNorm(5, 5e-4, 0.75, 2), nn.MaxPool2d(3, 2)] if paper else [nn.MaxPool2d(3, 2)]
    features = nn.Sequential(
        *(nn.Conv2d(3, a, 11, 4, 2), nn.ReLU(), *pool, nn.Conv2d(a, b, 5, 1, 2, groups=groups), nn.ReLU(), *pool),
        *(nn.Conv2d(b, 384, 3, 1, 1), nn.ReLU(), nn.Conv2d(384, c, 3, 1, 1, groups=groups), nn.ReLU()),
        *(nn.Conv2d(c, 256, 3, 1, 1, groups=groups), nn.ReLU(), nn.MaxPool2d(3, 2)),
    )
    hidden = [nn.Linear(9216, 4096), nn.ReLU(), nn.Dropout(), nn.Linear(4096, 4096), nn.ReLU()]
    classifier = nn.Sequential(*([*hidden, nn.Dropout()] if paper else [nn.Dropout(), *hidden]), nn.Linear(4096, 1000))
    model = nn.Sequential()
    for name, part in ("features", features), ("flatten", nn.Flatten()), ("classifier", classifier):
        model.add_module(name, part)
    return model


@pytest.mark.parametrize("variant", ["torchvision", "paper"])
def test_alexnet_takes_pytorchs_weights(variant):
    torch.manual_seed(0)
    ours, theirs = models = tk.models.AlexNet(variant=variant), torch_alexnet(variant == "paper")
    copy_state(theirs, ours)
    outcomes = []
    for lib, model in zip(LIBRARIES, models, strict=True):
        model.classifier.requires_grad_(False)
        output = model.eval()(lib.tensor(normal(1, 3, 224, 224) * 50))
        lib.nn.functional.cross_entropy(output, lib.tensor([3])).backward()
        outcomes.append([output, gradients_of(model)])
    assert_agree(*outcomes, 1e-4)
