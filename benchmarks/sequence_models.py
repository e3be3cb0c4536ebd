"""Models of tokens that trainkit and PyTorch both build. Each function takes the library, and returns the model."""

from typing import Any


def gpt(lib: Any, width: int, heads: int, depth: int, vocabulary: int = 65) -> Any:
    """Causal attention as people write it by hand, with scores for every position."""
    nn = lib.nn

    class Block(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
            self.mix = nn.Linear(width, width)
            inner = nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
            self.feed_forward = nn.Sequential(nn.LayerNorm(width), *inner)

        def forward(self, x: Any) -> Any:
            by_head = [part.view(*x.shape[:2], heads, -1).transpose(1, 2) for part in self.project(x).split(width, 2)]
            attended = nn.functional.scaled_dot_product_attention(*by_head, is_causal=True)
            x = x + self.mix(attended.transpose(1, 2).reshape(x.shape))
            return x + self.feed_forward(x)

    head = nn.LayerNorm(width), nn.Linear(width, vocabulary), nn.Flatten(0, 1)
    return nn.Sequential(nn.Embedding(vocabulary, width), *(Block() for _ in range(depth)), *head)


def classifier(lib: Any, layer: str, sizes: tuple[int, ...], features: int, copies: int = 1, **options: Any) -> Any:
    """An embedding, copies of a layer that gives `features` for each step, and a Linear layer on their mean."""
    nn = lib.nn

    class Classifier(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.words, self.scores = nn.Embedding(10_000, sizes[0]), nn.Linear(features, 4)
            make = getattr(nn, layer)
            self.layers = nn.ModuleList(make(*sizes, batch_first=True, **options) for _ in range(copies))

        def forward(self, tokens: Any) -> Any:
            x = self.words(tokens)
            for each in self.layers:
                x = each(x)[0] if isinstance(each, nn.RNNBase) else each(x)
            return self.scores(x.mean(1))

    return Classifier()
