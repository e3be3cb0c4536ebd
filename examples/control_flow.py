"""`forward` is ordinary Python: this one loops until its state settles, and skips turns at random in training."""

import trainkit as tk
from trainkit import nn, optim


class Settling(nn.Module):
    def __init__(self, width: int = 64, most_turns: int = 4) -> None:
        super().__init__()
        self.read = nn.Linear(28 * 28, width)
        self.refine = nn.Linear(width, width)
        self.decide = nn.Linear(width, 10)
        self.most_turns = most_turns

    def forward(self, x: tk.Tensor) -> tk.Tensor:
        state = self.read(x.flatten(1)).relu()
        for _ in range(self.most_turns):
            if self.training and tk.rng().random() < 0.25:  # tk.rng() keeps the run reproducible
                continue
            change = 0.5 * self.refine(state).tanh()
            state = state + change
            if change.abs().mean() < 0.05:
                break
        return self.decide(state)


model = Settling()
trainer = tk.Trainer(model, nn.CrossEntropyLoss(), optim.Adam(model.parameters(), lr=2e-3), metrics=["accuracy"])
trainer.fit("fashion-mnist-mini:train", epochs=5, batch_size=64)
print(f"accuracy {trainer.evaluate('fashion-mnist-mini:test')['accuracy']:.3f}")
