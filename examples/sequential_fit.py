"""A Sequential model, trained with `fit`."""

import trainkit as tk
from trainkit import nn, optim

tk.manual_seed(0)
model = nn.Sequential(
    nn.Conv2d(1, 16, 5),
    nn.ReLU(),
    nn.MaxPool2d(2),
    nn.Flatten(),
    nn.LazyLinear(10),
)
trainer = tk.Trainer(model, nn.CrossEntropyLoss(), optim.AdamW(model.parameters(), lr=3e-3), metrics=["accuracy"])
history = trainer.fit("fashion-mnist-mini:train", val="fashion-mnist-mini:test", epochs=3, batch_size=64)
print(f"accuracy {history['val_accuracy'][-1]:.3f}")
