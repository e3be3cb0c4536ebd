"""A layer states what input it takes, and lazy layers and recipes work out its input size from that statement."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from trainkit.core.tensor import Tensor
from trainkit.ops.inputs import float_input

_ANY_RANK = range(1, 33)


@dataclass(frozen=True)
class InputSpec:
    """An input spec describes the input that a layer takes. The layer's class keeps it in `input_spec`:

        input_spec = InputSpec(("N, C, H, W", "C, H, W"), size_argument="in_channels", size_axis=-3)

    `layouts` names the axes of each shape that is allowed, and so gives the ranks. A layout that starts with N is a
    batch, and a recipe allows only those. With no layouts, any rank will do.

    `size_argument` is the constructor's argument that must equal the input's size along `size_axis`. If another
    argument must divide that size, as `groups` must, `multiple_of` names it.

    With `whole_numbers` the input holds indices, and otherwise floats.
    """

    layouts: tuple[str, ...] = ()
    size_argument: str = ""
    size_axis: int = 1
    multiple_of: str = ""
    whole_numbers: bool = False

    @cached_property
    def ranks(self) -> dict[int, str]:
        """Each allowed number of dims maps to its layout as a message shows it, such as "(N, C, L)"."""
        return {layout.count(",") + 1: f"({layout})" for layout in self.layouts}

    @property
    def batch_ranks(self) -> dict[int, str]:
        """These are the `ranks` whose first axis counts the samples."""
        return {rank: layout for rank, layout in self.ranks.items() if layout.startswith("(N,")}

    @cached_property
    def all_layouts(self) -> str:
        """This is every allowed layout, as a message lists them."""
        return " or ".join(self.ranks.values()) or f"(..., {self.size_argument})"

    def __getstate__(self) -> dict[str, Any]:
        """Return the fields alone, so that a checkpoint does not depend on which properties have been cached."""
        return asdict(self)

    def size_of(self, x: Tensor, owner: str) -> int:
        """Return x's size along `size_axis`, or refuse x for the layer `owner` if its dtype or rank is wrong."""
        allowed_ranks = self.ranks or _ANY_RANK
        return float_input(owner, x, *allowed_ranks, layout=self.all_layouts).shape[self.size_axis]


def input_spec_of(layer: Any) -> InputSpec | None:
    """Return what a layer, or a layer's class, says of its input, or None if it says nothing."""
    spec = getattr(layer, "input_spec", None)
    return spec if isinstance(spec, InputSpec) else None
