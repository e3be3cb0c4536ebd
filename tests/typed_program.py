"""What a type checker must see in a user's program. `make lint` runs mypy on this file, and nothing runs it.

mypy reports a `type: ignore` that is not needed, so each one asserts that its line is flagged.
"""

from typing import assert_type

import trainkit as tk
import trainkit.nn.functional as F
from trainkit import Tensor, nn

x = tk.zeros(2, 3, 8, 8, dtype=tk.float32, requires_grad=True)
assert_type(x, Tensor)
assert_type(F.conv2d(x, tk.randn(4, 3, 3, 3), stride=2), Tensor)
assert_type(nn.functional.relu(x), Tensor)
assert_type(tk.concat([x, tk.ones_like(x)]), Tensor)
assert_type(tk.isnan(x), Tensor)
assert_type(tk.manual_seed(0), tk.Generator)

assert_type(x.sum(dim=1), Tensor)
assert_type(x.max(), Tensor)
assert_type(x.max(1).indices, Tensor)
assert_type(x.split(1), tuple[Tensor, ...])
assert_type(x.equal(x), bool)
assert_type(x.long().float().add_(1, alpha=2).clip(0, 1).new_ones(2).T, Tensor)
assert_type(nn.Parameter(x).mean(), Tensor)

assert_type(-x[0] @ (1 - x[1]) / 2, Tensor)
assert_type((x == 0) | ~(x > 1), Tensor)

x.no_such_method()  # type: ignore[attr-defined]
x.sum(axis=1)  # type: ignore[call-arg]
x.unsqueeze("0")  # type: ignore[arg-type]
x.eq()  # type: ignore[call-arg]
tk.zeroes(2)  # type: ignore[attr-defined]
tk.zeros(2, layout="sparse")  # type: ignore[call-arg]
tk.conv2d(x, x)  # type: ignore[attr-defined]
F.conv2d(x)  # type: ignore[call-arg]
