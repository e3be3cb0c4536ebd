"""One run's bits, pinned for every CPU. With no pytest: python -m tests.training.test_fingerprint"""

import platform

import trainkit as tk
from tests.support import pictures
from trainkit import nn, optim
from trainkit.core.determinism import NUMERICS_VERSION
from trainkit.core.fingerprints import fingerprint

# A change that moves the bits raises NUMERICS_VERSION and adds a line here. Never edit a line.
PINNED = {
    1: "0d81827827d43c743bb4311555c10d2f",
    2: "4396fc47bf469abdc4f3bd647a48e0ad",
    3: "11317bab79de8c547c170d6aa5e276f8",
}


def tiny_run():
    tk.manual_seed(0)
    model = nn.Sequential(
        *(nn.Conv2d(1, 32, 3, padding=1), nn.ReLU()),
        *(nn.Conv2d(32, 32, 5, padding=2), nn.BatchNorm2d(32), nn.ReLU()),
        *(nn.Conv2d(32, 32, 3, padding=1), nn.GroupNorm(4, 32), nn.GELU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.LayerNorm(1152), nn.Dropout(0.2), nn.LazyLinear(3)),
    )
    optimizer = optim.AdamW(model.parameters(), lr=1e-3)
    trainer = tk.Trainer(
        model,
        nn.CrossEntropyLoss(),
        optimizer,
        schedule=optim.CosineAnnealingLR(optimizer),
        transforms=[tk.data.Normalize(0.5, 0.25)],
        augment=[tk.data.RandomHorizontalFlip(), tk.data.RandomCrop(12, padding=1)],
        verbose=False,
    )
    trainer.fit(pictures(19, size=12), epochs=2, batch_size=8, micro_batch_size=5, clip_grad_norm=1.0)
    return fingerprint({name: tensor.numpy() for name, tensor in model.state_dict().items()})


def test_the_fingerprint_is_that_of_the_numerics_version():
    for threads in 1, 2, 5:
        tk.set_num_threads(threads)
        assert tiny_run() == PINNED[NUMERICS_VERSION]


if __name__ == "__main__":
    found, pinned = tiny_run(), PINNED.get(NUMERICS_VERSION)
    print(f"{platform.machine()}, numerics version {NUMERICS_VERSION}: {found}, pinned: {pinned}")
    raise SystemExit(found != pinned)
