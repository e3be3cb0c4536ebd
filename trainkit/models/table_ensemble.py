"""This is the built-in model for tables.

It takes the ensemble in one batched product from TabM (Gorishniy, Kotelnikov and Babenko, 2025), the piecewise-linear
embedding of numbers from Gorishniy, Rubachev and Babenko (2022), and the learned gain on each input from RealMLP
(Holzmüller, Grinsztajn and Steinwart, 2024).
"""

import itertools
import math
from collections.abc import Sequence
from typing import Annotated, Any, Self

import numpy as np

from trainkit import nn
from trainkit.core import portable_math
from trainkit.core.dtypes import NDArray, Shape, float32
from trainkit.core.tensor import Tensor, wrap
from trainkit.data.kinds.tables.table import InputLayout, input_layout, output_count
from trainkit.data.sources import Source
from trainkit.errors import ArgumentError, InputError, ShapeError
from trainkit.nn import functional as F
from trainkit.ops import creation
from trainkit.ops.shape import cat, stack
from trainkit.support.arguments import Count, Flag, Probability, Rule, checked, is_whole, one_of
from trainkit.support.registry import register

_PLACES = Rule(
    "a list of whole numbers from 0",
    lambda value: isinstance(value, list | tuple) and all(is_whole(place) and place >= 0 for place in value),
    tuple,
    {"type": "array", "items": {"type": "integer", "minimum": 0}},
)
_Places = Annotated[Sequence[int], _PLACES]
_GOLDEN_STEP = 2_654_435_769  # 2**32 over the golden ratio
_GAIN_SPEED = 6.0  # the gains learn this much faster than the weights, and so mute useless inputs early


@register("model")
class TableEnsemble(nn.Module):
    """Predicts from a table's rows with `members` small networks: (N, in_features) to (N, out_features).

    A `Trainer` gives each member its own loss. The output is their mean, which for a `task` with classes is taken over
    probabilities and returned as raw scores. With `hold_out`, each member leaves out its own share of the training
    rows, and the run reports their loss on those as `held_out_loss`.

    The inputs at the places `ranks` run from -1 to 1, and each is embedded by a curve of `bins` straight pieces.
    From each place in `category_starts`, as many inputs as `category_counts` says mark one category, which is embedded
    too. A recipe takes these arguments, the sizes and the task from its table, and in Python `for_table` does.
    """

    input_spec = nn.InputSpec(("N, features",), size_argument="in_features")
    _is_ensemble = True  # so the objective uses `each_member`, `combine` and `judges_and_learners`
    _taken_from_data = "out_features", "task", "ranks", "category_starts", "category_counts"

    @checked
    def __init__(
        self,
        in_features: Count,
        out_features: Count,
        *,
        members: Count = 8,
        width: Count = 128,
        depth: Count = 3,
        dropout: Probability = 0.1,
        bins: Count = 16,
        embedding_dim: Count = 6,
        hold_out: Flag = True,
        task: Annotated[str, one_of("regression", "classification", "multilabel")] = "regression",
        ranks: _Places = (),
        category_starts: _Places = (),
        category_counts: _Places = (),
    ) -> None:
        super().__init__()
        self.in_features, self.out_features, self.task = in_features, out_features, task
        self.members, self.width, self.depth, self.dropout = members, width, depth, dropout
        self.bins, self.embedding_dim, self.hold_out = bins, embedding_dim, hold_out
        self.ranks, self.category_starts, self.category_counts = ranks, category_starts, category_counts
        self._check_places()
        embedded = len(ranks) + len(category_counts)
        sizes = [in_features - sum(category_counts) + embedded * embedding_dim, *[width] * depth, out_features]
        self.curves = _normal(0.02, len(ranks), bins, members * embedding_dim) if ranks else None
        self.categories = nn.ParameterList([_normal(0.02, count, members * embedding_dim) for count in category_counts])
        self.gain = nn.Parameter(creation.zeros(members, 1, sizes[0]))
        self.weights = nn.ParameterList(
            [_normal(1 / math.sqrt(2 * before), members, before, after) for before, after in itertools.pairwise(sizes)]
        )
        self.biases = nn.ParameterList([nn.Parameter(creation.zeros(members, 1, size)) for size in sizes[1:]])

    def _check_places(self) -> None:
        if len(self.category_starts) != len(self.category_counts) or 0 in self.category_counts:
            raise ArgumentError("TableEnsemble", {"category_counts": "needs a count of 1 or more for each start"})
        edges = [0, *itertools.chain(*self._category_spans()), self.in_features]
        if edges != sorted(edges):
            raise ArgumentError("TableEnsemble", {"category_starts": "must give runs in order, within in_features"})
        if max(self.ranks, default=0) >= self.in_features:
            raise ArgumentError("TableEnsemble", {"ranks": f"must be below in_features, which is {self.in_features}"})

    def _category_spans(self) -> list[tuple[int, int]]:
        return [(start, start + count) for start, count in zip(self.category_starts, self.category_counts, strict=True)]

    @classmethod
    def for_table(cls, table: Source, **settings: Any) -> Self:
        """Build the model for a table from `tk.data.read_table(..., features="rich")`, with any other arguments."""
        preprocessing = getattr(table, "preprocessing", None)
        if not preprocessing or preprocessing.get("features") != "rich":
            raise InputError("for_table takes what tk.data.read_table(data, features='rich') returns")
        return cls(input_layout(preprocessing).width, **cls._arguments_from_data(preprocessing) | settings)

    @staticmethod
    def _arguments_from_data(
        preprocessing: dict[str, Any] | None, classes: int | None = None, is_first_layer: bool = True
    ) -> dict[str, Any]:
        """Return the arguments that follow from the training data. Only a table has inputs to embed."""
        if not preprocessing or preprocessing["kind"] != "table":
            return {"out_features": classes, "task": "classification" if classes else None}
        layout = input_layout(preprocessing) if is_first_layer else InputLayout(0, [], {})
        return {
            "out_features": output_count(preprocessing),
            "task": preprocessing["task"],
            "ranks": layout.ranks,
            "category_starts": list(layout.many_categories),
            "category_counts": list(layout.many_categories.values()),
        }

    @property
    def input_shape(self) -> Shape:
        """This is the shape of one row's inputs."""
        return (self.in_features,)

    def forward(self, x: Tensor, *, each_member: bool = False) -> Tensor:
        """Return the ensemble's output, or with `each_member` every member's own, as (members, N, out_features)."""
        if self.input_spec.size_of(x, "TableEnsemble") != self.in_features:
            raise ShapeError(f"TableEnsemble takes an input of shape (N, {self.in_features}), got ", x.shape)
        x = self._embedded(x) * (self.gain * _GAIN_SPEED + 1)
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if layer:
                x = F.dropout(F.relu(x), self.dropout, self.training)
            x = x @ weight + bias
        return x if each_member else self.combine(x)

    def _embedded(self, x: Tensor) -> Tensor:
        """Return each member's inputs, as (members, N, features): the plain ones, and then all embeddings."""
        rows, spans = len(x), self._category_spans()
        edges = [0, *itertools.chain(*spans), self.in_features]
        plain = [x[:, start:stop] for start, stop in zip(edges[::2], edges[1::2], strict=True) if start < stop]
        parts = [part.expand(self.members, -1, -1) for part in plain]
        if self.curves is not None:
            # Each bin's ramp rises from -0.5 to 0.5 as the rank crosses that bin.
            middles = wrap(np.arange(self.bins, dtype=float32) - (self.bins - 1) / 2)
            ramps = (x[:, list(self.ranks)].T[:, :, None] * (self.bins / 2) - middles).clamp(-0.5, 0.5)
            vectors = (ramps @ self.curves).reshape(len(self.ranks), rows, self.members, self.embedding_dim)
            parts.append(vectors.permute(2, 1, 0, 3).flatten(2))
        for (start, stop), vectors in zip(spans, self.categories, strict=True):
            parts.append((x[:, start:stop] @ vectors).reshape(rows, self.members, self.embedding_dim).transpose(0, 1))
        return cat(parts, 2)

    def judges_and_learners(self, sample_numbers: NDArray) -> tuple[NDArray, NDArray]:
        """Return the members that leave out these training samples, and the others. Each has a column for each sample.

        A sixth of the members leave a sample out, or else one. The more they are, the nearer they come to the ensemble.
        """
        # Steps of the golden ratio give even shares, which follow no period that the rows may have.
        turns = sample_numbers.astype(np.int64) % 2**31 * _GOLDEN_STEP % 2**32
        members = (np.arange(self.members)[:, None] + (turns * self.members >> 32)) % self.members
        judges = max(self.members // 6, 1)
        return members[:judges], members[judges:]

    def combine(self, outputs: Tensor) -> Tensor:
        """Turn the members' outputs, as `each_member` gives them, into the ensemble's."""
        if self.task == "regression":
            return outputs.mean(0)
        if self.task == "classification" and self.out_features > 1:
            return F.log_softmax(outputs, 2).logsumexp(0) - portable_math.log(len(outputs))
        yes, no = F.log_softmax(stack([outputs, outputs * 0]), 0).logsumexp(1).unbind()
        return yes - no


def _normal(std: float, *shape: int) -> nn.Parameter:
    weights = nn.Parameter(creation.zeros(*shape))
    nn.init.normal_(weights, std=std)
    return weights
