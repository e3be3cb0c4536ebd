"""A call of every declared op and every layer on a tensor `x` that has no dims or no values, as source text.

The calls follow from the signatures, so a new op is covered at once, or asks for a line in `ARGUMENTS`.
"""

import inspect
import itertools
import re

from trainkit import nn
from trainkit.ops.declaration import DECLARED

SHAPES = [(), (0,), (0, 2), (2, 0), (0, 2, 3), (2, 0, 2), (2, 0, 3), (2, 2, 0)]
SHAPES += [(0, 2, 3, 3), (2, 0, 3, 3), (2, 2, 0, 3), (0, 2, 3, 3, 3)]

# For each name of a parameter, or of an op and its parameter, what to pass. `y` is like `x`, and `i` holds int64 zeros.
ARGUMENTS = {
    "input data tensor target query": "x",
    "other exponent source min max clamp.min clamp_.min mse_loss.target l1_loss.target huber_loss.target": "y",
    "binary_cross_entropy_with_logits.target": "y",
    "mat2 matmul.other": "y.mT",
    "nll_loss.target cross_entropy.target": "labels",
    "embedding.input one_hot.tensor index": "i",
    "index_select.index": "i.flatten()",
    "condition mask key": "y > 0",
    "tensors": "[x, y]",
    "array": "x.detach().numpy()",
    "obj": "x",
    "size shape sizes reshape.shape zeros.size ones.size rand.size randn.size": "x.shape",
    "counts": "[2] * (x.ndim + 1)",
    "bounds": "3, x.shape",
    "args": "",
    "full_like.args value fill_value scatter.value": "2.0",
    "new_zeros.args new_ones.args": "x.shape",
    "new_full.args": "x.shape, 2.0",
    "new_tensor.args": "[]",
    "dim dim0 movedim.source permute.dims flip.dims": "dim",
    "dim1 destination": "-1",
    "n start end steps length k": "0",
    "unflatten.sizes unflattened_size": "(1, -1)",
    "split_size_or_sections chunks kernel_size output_size local_response_norm.size LocalResponseNorm.size": "2",
    "num_groups": "1",
    "pad": "(1, 1)",
    "normalized_shape": "x.shape[-1:]",
    "running_mean running_var": "T.ones(x.shape[1:2])",
    "embedding.weight": "weight(3, 2)",
    "linear.weight": "weight(2, *x.shape[-1:])",
    "conv1d.weight": "weight(2, *x.shape[-2:-1], 1)",
    "conv2d.weight": "weight(2, *x.shape[-3:-2], 1, 1)",
    "conv_transpose2d.weight": "weight(*x.shape[-3:-2], 2, 1, 1)",
    "interpolate.scale_factor Upsample.scale_factor": "2",
    "in_features out_features in_channels out_channels num_features num_channels num_embeddings embedding_dim": "2",
    "scaled_dot_product_attention.key scaled_dot_product_attention.value": "y",
    "input_size hidden_size Transformer.dim_feedforward": "2",
    "max_length embed_dim d_model Transformer.d_model": "3",
    "num_heads nhead num_layers Transformer.nhead Transformer.num_encoder_layers Transformer.num_decoder_layers": "1",
    "encoder_layer": "nn.TransformerEncoderLayer(3, 1, 2)",
    "decoder_layer": "nn.TransformerDecoderLayer(3, 1, 2)",
    "log_probs": "x",
    "ctc_loss.targets": "i.flatten()",
    "input_lengths target_lengths": "[0] * x.shape[1] if x.ndim == 3 else [0]",
    "x1 input1 anchor logits theta": "x",
    "x2 input2 positive negative var binary_cross_entropy.input": "y",
    "binary_cross_entropy.target": "y",
    "cosine_embedding_loss.target": "T.ones(x.shape[:-1])",
    "multi_margin_loss.target": "labels",
    "indices embedding_bag.input": "i",
    "prelu.weight": "weight(1)",
    "embedding_bag.weight": "weight(3, 2)",
    "bilinear.weight": "weight(2, *x.shape[-1:], *x.shape[-1:])",
    "conv3d.weight": "weight(2, *x.shape[-4:-3], 1, 1, 1)",
    "conv_transpose1d.weight": "weight(*x.shape[-2:-1], 2, 1)",
    "conv_transpose3d.weight": "weight(*x.shape[-4:-3], 2, 1, 1, 1)",
    "affine_grid.size": "(0, 2, 3, 3)",
    "grid": "y[..., :2] if y.ndim else y",
    "fold.output_size Fold.output_size": "(1, 3)",
    "fold.kernel_size Fold.kernel_size upscale_factor downscale_factor groups padding threshold": "1",
    "norm_type in1_features in2_features": "2",
    "upsample.scale_factor UpsamplingNearest2d.scale_factor UpsamplingBilinear2d.scale_factor": "2",
    "hook": "lambda grad: grad",
    "targets": "T.float32",
    "num_samples": "1",
    "bernoulli.input": "y",
    "normal.mean": "x",
    "randint_like.high": "3",
    "A a sorted_sequence elements": "x",
    "b tensor1 tensor2 src vec2 values test_elements lerp.end mat1 mat batch1": "y",
    "lerp.weight q": "0.25",
    "batch2": "y.mT",
    "vec": "T.ones(x.shape[-1:])",
    "addmm.input addmv.input baddbmm.input": "x.sum()",
    "addmm_.input": "T.ones(x.shape[:1] * 2)",
    "boundaries": "T.ones(2)",
    "bincount.input": "i",
    "equation": "'...,...'",
    "operands": "x, y",
    "shapes": "x.shape",
    "given": "0, 2",
    "shifts kthvalue.k step unfold.size repeat_interleave.repeats": "1",
    "row col select.index": "0",
    "indices_or_sections": "2",
    "dimension roll.dims": "dim",
    "tile.dims": "(2,)",
    "reduce": "'amax'",
    "index_add.index index_copy.index index_fill.index": "T.arange(x.shape[dim] if x.ndim else 1)",
    "index_put.indices": "[y > 0]",
    "index_put.values": "y.sum()",
    "meshgrid.tensors cartesian_prod.tensors block_diag.tensors broadcast_tensors.tensors": "x, y",
}
BY_NAME = {name: text for names, text in ARGUMENTS.items() for name in names.split()}
# A layer is called with the inputs of the first pattern that its name matches.
LAYER_INPUTS = {
    "CrossEntropyLoss|^NLLLoss|MultiMargin": "x, labels",
    "Triplet|GaussianNLL|MarginRanking": "x, y, y",
    "CosineEmbedding": "x, y, T.ones(x.shape[:-1])",
    "CTCLoss": "x, i.flatten(), *[[0] * x.shape[1] if x.ndim == 3 else [0]] * 2",
    "BCELoss": "y, y",
    "Unpool": "x, i",
    "^Bilinear|CosineSimilarity|PairwiseDistance": "x, y",
    "Loss|Decoder|Transformer$": "x, y",
    "MultiheadAttention": "x, y, y",
    "^Embedding": "i",
    "": "x",
}
NOT_LAYERS = (
    nn.DataParallel,
    nn.ModuleDict,
    nn.ModuleList,
    nn.ParameterDict,
    nn.ParameterList,
    nn.Functional,
    nn.Residual,
    nn.Sequential,
)


def arguments_for(name, function):
    """Return the text of each argument that is needed. An optional `dim` is given too."""
    texts = []
    for parameter in inspect.signature(function).parameters.values():
        special = BY_NAME.get(f"{name}.{parameter.name}") or BY_NAME.get(f"{name.rstrip('_')}.{parameter.name}")
        if parameter.default is not parameter.empty:
            if special or parameter.name == "dim":
                texts.append(f"{parameter.name}={special or 'dim'}")
        elif parameter.name == "other" and parameter.kind is parameter.VAR_POSITIONAL:
            texts += ["y"] * (
                name.rstrip("_") not in ("isnan", "isinf", "isfinite", "floor", "ceil") and "not" not in name
            )
        elif parameter.kind is not parameter.VAR_KEYWORD and parameter.name not in ("more", "unused"):
            texts.append(special or BY_NAME[parameter.name])
    return [text for text in texts if text]


def op_calls():
    seen = set()
    for namespace, functions in DECLARED.items():
        for name, function in functions.items():
            if (function, name.endswith("_")) not in seen:
                seen.add((function, name.endswith("_")))
                texts = arguments_for(function.__name__ if name.startswith("__") else name, function)
                owner = {"tk": "T", "F": "F"}.get(namespace) or f"({texts.pop(0)} * 1)"
                call = f"{owner}.{name}({', '.join(texts)})"
                yield call.replace("(x", "(i").replace("y)", "i)") if "bitwise" in function.__name__ else call


def layer_calls():
    for name in nn.__all__:
        layer = getattr(nn, name)
        if (
            isinstance(layer, type)
            and issubclass(layer, nn.Module)
            and layer not in (nn.Module, nn.RNNBase, *NOT_LAYERS)
        ):
            inputs = next(text for names, text in LAYER_INPUTS.items() if re.search(names, name))
            fitting = ".fit(T.arange(72.0).reshape(4, 2, 3, 3))" if layer is nn.PatchWhitening else ""
            for mode in "train", "eval":
                yield f"nn.{name}({', '.join(arguments_for(name, layer))}){fitting}.{mode}()({inputs})"


CALLS = [*op_calls(), *layer_calls()]


def cases(call):
    """Return each shape and dim to run a call with."""
    return itertools.product(SHAPES, (0, -1) if "dim" in call else (0,))


def run(lib, call, shape, dim):
    """Run a call forward and backward, and return its result with the gradients of `x`, `y` and any weight."""
    leaves = [lib.full(shape, value, requires_grad=True) for value in (1.5, 0.5)]

    def weight(*sizes):
        leaves.append(lib.ones(sizes, requires_grad=True))
        return leaves[-1]

    i, labels = (lib.zeros(sizes, dtype=lib.int64) for sizes in (shape, shape[:1] + shape[2:] if shape[1:] else ()))
    names = {"T": lib, "nn": lib.nn, "F": lib.nn.functional, "weight": weight, "dim": dim, "i": i, "labels": labels}
    result = eval(call, names | {"x": leaves[0], "y": leaves[1]})
    outputs = [item for item in (result if isinstance(result, tuple) else [result]) if lib.is_tensor(item)]
    if recorded := [output.float().sum() for output in outputs if output.requires_grad]:
        sum(recorded).backward()
    return outputs, [lib.zeros_like(leaf) if leaf.grad is None else leaf.grad for leaf in leaves]
