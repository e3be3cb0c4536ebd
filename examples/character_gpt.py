"""Train a small GPT on the characters of a text file, and let it write. Run it again to resume.

python examples/character_gpt.py plays.txt
"""

import argparse
from pathlib import Path

import numpy as np

import trainkit as tk
from trainkit import nn, optim

CONTEXT, BATCH = 64, 12


class GPT(nn.Module):
    """Scores the next character after each one: (N, L) to (N, L, characters)."""

    def __init__(self, characters, width=128, heads=4, depth=4):
        super().__init__()
        self.embed = nn.Sequential(nn.Embedding(characters, width), nn.PositionalEmbedding(CONTEXT, width))
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(width, heads, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True)
            for _ in range(depth)
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, characters))

    def forward(self, tokens):
        x = self.embed(tokens)
        for block in self.blocks:
            x = block(x, is_causal=True)
        return self.head(x)


def next_character_loss(scores, targets):
    return nn.functional.cross_entropy(scores.flatten(0, 1), targets.flatten())


def windows(tokens, starts):
    """Return the stretches that begin at `starts`, and the same ones a character later."""
    places = starts[:, None] + np.arange(CONTEXT)
    return tokens[places], tokens[places + 1]


@tk.no_grad()
def write(model, tokens, count, temperature=0.8):
    model.eval()
    for _ in range(count):
        scores = model(tk.tensor([tokens[-CONTEXT:]]))[0, -1]
        tokens.append(tk.multinomial((scores / temperature).softmax(0), 1).item())
    return tokens


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("text", type=Path, help="a UTF-8 file, whose last tenth validates")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--out", default="runs/character-gpt")
    args = parser.parse_args()

    alphabet, tokens = np.unique(list(args.text.read_text(encoding="utf-8")), return_inverse=True)
    cut = len(tokens) * 9 // 10
    if len(tokens) - cut <= CONTEXT:
        parser.error(f"{args.text} is too short; it needs more than {10 * CONTEXT} characters")
    tk.manual_seed(0)
    train = windows(tokens, tk.rng().integers(cut - CONTEXT, size=args.steps * BATCH))
    val = windows(tokens, np.arange(cut, len(tokens) - CONTEXT, CONTEXT))

    model = GPT(len(alphabet))
    optimizer = optim.AdamW(model.parameters(), betas=(0.9, 0.99), weight_decay=0.1)
    schedule = optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=args.steps, pct_start=0.1)
    trainer = tk.Trainer(model, next_character_loss, optimizer, schedule=schedule, out=args.out)
    history = trainer.fit(train, val=val, epochs=1, batch_size=BATCH, resume=True)

    print(f"validation loss {history['val_loss'][-1]:.3f}\n")
    print("".join(alphabet[write(model, tokens[cut : cut + 8].tolist(), 400)]))


if __name__ == "__main__":
    main()
