import pytest

import trainkit as tk
import trainkit.nn.functional as F
from trainkit.errors import ArgumentError, InputError, ShapeError

ones, t = tk.ones, tk.tensor
matrix, images = ones(2, 3), ones(2, 4, 5, 5)

REFUSED = {
    ShapeError: {
        r"\(2, 3\) and \(2,\) do not broadcast": lambda: matrix + ones(2),
        r"\(2,\) and \(2, 3\) do not broadcast": lambda: ones(2) < matrix,
        "condition of booleans": lambda: tk.where(matrix, 1, 0),
        r"result of shape \(2, 3\) cannot be written": lambda: ones(3).add_(matrix),
        "float32 result cannot be written in place of int64": lambda: t([1]).div_(2),
        r"values of shape \(2,\) do not fit": lambda: ones(3).copy_(ones(2)),
        r"6 values .* cannot take the shape \(4, -1\)": lambda: matrix.view(4, -1),
        r"cannot take the shape \(-1, -1\)": lambda: matrix.view(-1, -1),
        "each of the 2 dims": lambda: matrix.permute(0, 0),
        "name one dimension twice": lambda: matrix.sum((1, -1)),
        "only sizes of 1 can grow": lambda: matrix.expand(4, 3),
        "a count for each dim": lambda: matrix.repeat(2),
        "differ only in dim 0": lambda: tk.cat([matrix, ones(2, 2)]),
        "at least one tensor": lambda: tk.cat([]),
        "tensors of one shape": lambda: tk.stack([matrix, ones(3)]),
        "cannot be split": lambda: matrix.split([1, 1], 1),
        "chunks must be 1 or more": lambda: matrix.chunk(0),
        "has no 3 values from 1": lambda: matrix.narrow(1, 1, 3),
        "comes after end_dim": lambda: matrix.flatten(1, 0),
        "two widths": lambda: F.pad(matrix, (1,)),
        "tril takes a matrix": lambda: ones(3).tril(),
        "no largest or smallest": lambda: ones(0).max(),
        "cannot take 4 values": lambda: matrix.topk(4),
        "no negative sizes": lambda: ones(-1),
        r"got \(2, 3\) and \(2, 3\)": lambda: matrix @ matrix,
        r"got \(2, 1, 1\) and \(3, 1, 1\)": lambda: ones(2, 1, 1) @ ones(3, 1, 1),
        "use matmul": lambda: tk.mm(matrix, ones(3)),
        "put Flatten before it": lambda: F.linear(images, matrix),
        r"bias of shape \(2,\)": lambda: F.linear(matrix, matrix, ones(3)),
        "scale pixels": lambda: F.conv2d(images.byte(), ones(1, 4, 1, 1)),
        "move the channels first": lambda: F.conv2d(images, ones(1, 5, 1, 1)),
        "among 2 groups": lambda: F.conv2d(images, ones(3, 2, 1, 1), groups=2),
        "Conv2d's window of 7 x 7": lambda: F.conv2d(images, ones(1, 4, 3, 3), dilation=3),
        "MaxPool2d's window of 6 x 6": lambda: F.max_pool2d(images, 6),
        r"\(N, C, H, W\) or \(C, H, W\), got \(2, 3\)": lambda: F.avg_pool2d(matrix, 1),
        r"takes \(N, 3, ...\)": lambda: F.batch_norm(images, ones(3), ones(3)),
        "into 3 groups": lambda: F.group_norm(images, 3),
        r"ends in \(4,\)": lambda: F.layer_norm(images, 4),
        r"weight of shape \(5,\)": lambda: F.layer_norm(images, 5, ones(4)),
        "channels and a size up to": lambda: F.local_response_norm(images, 10**6),
        "labels that are whole numbers": lambda: F.cross_entropy(matrix, ones(2)),
        "is a Flatten missing": lambda: F.cross_entropy(images, [0, 1]),
        r"class weight of shape \(3,\)": lambda: F.nll_loss(matrix, [0, 1], ones(2)),
        "an output and a target of one shape": lambda: F.mse_loss(matrix, ones(3)),
        "weights that broadcast": lambda: F.binary_cross_entropy_with_logits(ones(3), ones(3), matrix),
        "cannot use an index": lambda: matrix.gather(0, [0]),
    },
    IndexError: {
        "use -2 to 1": lambda: matrix.sum(2),
        "index 2 is out of bounds": lambda: matrix[2],
        "index -1 is outside": lambda: matrix.gather(1, [[-1]]),
        "got the label 3": lambda: F.cross_entropy(matrix, [0, 3]),
        "got the label -1": lambda: F.nll_loss(matrix, [-100, -1]),
        "got index 2": lambda: F.embedding([2], matrix),
        "padding_idx 2": lambda: F.embedding([0], matrix, 2),
        "got label 3": lambda: F.one_hot([3], 3),
    },
    ArgumentError: {
        "stride must be .* groups must be": lambda: F.conv2d(images, ones(1, 4, 1, 1), stride=0, groups=1.5),
        "only with a stride of 1": lambda: F.conv2d(images, ones(1, 4, 1, 1), stride=2, padding="same"),
        "at most half of kernel_size": lambda: F.max_pool2d(images, 2, padding=2),
        "return_indices must be True or False": lambda: F.max_pool2d(images, 2, return_indices="yes"),
        "p must be a number from 0 to 1": lambda: F.dropout(matrix, 1.5),
        "'mean' or 'sum' or 'none'": lambda: F.mse_loss(matrix, matrix, reduction="average"),
        "at most max_val": lambda: F.hardtanh(matrix, 1, 0),
    },
    InputError: {
        "CPU only": lambda: matrix.to("cuda"),
        "numbers or booleans": lambda: t(["a"]),
        "needs `min`, `max` or both": matrix.clamp,
        "no negative powers": lambda: t([2]) ** -1,
        "rounding_mode": lambda: matrix.div(2, rounding_mode="up"),
        "p must be a number or 'fro'": lambda: matrix.norm("nuc"),
        "step that is not 0": lambda: tk.arange(0, 1, 0),
        "unless training=True": lambda: F.batch_norm(images, None, None),
    },
    TypeError: {
        "a dim is a whole number, got False": lambda: matrix.sum(False),
        "use tk.tensor": lambda: tk.from_numpy([1]),
        "unexpected keyword": lambda: tk.zeros(2, layout="sparse"),
    },
    ZeroDivisionError: {"whole numbers": lambda: t([1]) // 0, "by zero": lambda: t([1]) % t([0])},
}


@pytest.mark.parametrize(("kind", "message"), [(kind, message) for kind in REFUSED for message in REFUSED[kind]])
def test_refused(kind, message):
    with pytest.raises(kind, match=message):
        REFUSED[kind][message]()
