"""Attention, recurrent layers and BERT, beside PyTorch's and the transformers library's."""

import numpy as np
import pytest
import torch

import trainkit as tk
from tests.peer.twins import (
    LIBRARIES,
    assert_agree,
    assert_same_expression,
    backpropagate,
    copy_state,
    evaluate,
    gradients_of,
    leaf,
    normal,
)
from trainkit.support.nested import leaves

VISIBLE = normal(2, 1, 70, 150) > 0
VISIBLE[0, 0, 3], VISIBLE[1, :, :, 60:] = False, False
ARRAYS = {
    "q": normal(2, 4, 70, 33),
    "k": normal(2, 4, 150, 33),
    "v": normal(2, 4, 150, 17),
    "visible": VISIBLE,
    "bias": normal(4, 70, 150),
}


@pytest.mark.parametrize(
    "arguments",
    [
        *("q, k, v", "q, k, v, is_causal=True, scale=0.3", "k, q, q, is_causal=True", "q, k, v, visible"),
        *("q, k, v, bias", "q, k, v, bias[0, :1]", "q, k, v, bias.masked_fill(~visible, -np.inf)"),
        *("q, k[:, :2], v[:, 2:], enable_gqa=True", "q, k[:1, :1], v[:1, :1]", "q[0, 0], k[0, 0], v[0, 0]"),
        *("q[None], k[None], v[None], visible", "q[:, :, :1], k, v", "q[..., ::2], k[..., ::2], v.mT.contiguous().mT"),
        *("q[:, :, :0], k, v", "q, k[:, :, :0], v[:, :, :0]", "q * 30, k, v"),
    ],
)
def test_attention(arguments):
    assert_same_expression(f"F.scaled_dot_product_attention({arguments})", ARRAYS)


INPUTS = {
    "x": normal(5, 3, 8),
    "y": normal(7, 3, 8),
    "h": normal(4, 3, 19),
    "c": normal(4, 3, 19, seed=1),
    "padding": np.arange(7) >= np.array([[7], [2], [4]]),
    "later": np.triu(np.ones((5, 5), bool), 1),
    "bias": normal(6, 5, 7),
}
PACKED = "nn.utils.rnn.pack_padded_sequence(y, [2, 7, 4], enforce_sorted=False)"
STACK = "8, 2, 12, 0.0"


@pytest.mark.parametrize(
    ("layer", "arguments"),
    [
        *[(f"{kind}(8, 19, 2, bidirectional=True)", x) for kind in ("LSTM", "GRU", "RNN") for x in ("x", PACKED)],
        ("LSTM(8, 19, 2, bidirectional=True)", f"{PACKED}, (h, c)"),
        ("LSTM(8, 19, 4, batch_first=True)", "x.transpose(0, 1), (h, c)"),
        ("GRU(8, 19, 2, False, bidirectional=True)", "x[:, 0], h[:, 0]"),
        ("RNN(8, 19, 4, 'relu')", "x, h"),
        *[("LSTMCell(8, 19)", "x[0], (h[0], c[0])"), ("GRUCell(8, 19)", "x[0, 0]"), ("RNNCell(8, 19)", "x[0], h[0]")],
        ("MultiheadAttention(8, 2)", "x, y, y, padding, average_attn_weights=False"),
        (
            "MultiheadAttention(8, 2, add_bias_kv=True, add_zero_attn=True)",
            "x, y, y, need_weights=False, attn_mask=bias",
        ),
        ("MultiheadAttention(8, 4, bias=False, kdim=3, vdim=5)", "x[:, 0], y[:, 0, :3], y[:, 0, 3:], padding[1]"),
        (f"TransformerEncoderLayer({STACK}, 'gelu', norm_first=True)", "x, later, is_causal=True"),
        (
            f"TransformerEncoder(nn.TransformerEncoderLayer({STACK}, batch_first=True), 2)",
            "y.transpose(0, 1), None, padding",
        ),
        (
            "Transformer(8, 2, 1, 2, 12, 0.0, batch_first=False)",
            "y, x, tgt_mask=later, memory_key_padding_mask=padding",
        ),
        ("RMSNorm((3, 8))", "x"),
    ],
)
@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
def test_layer(layer, arguments):
    ours, theirs = (evaluate(lib, f"nn.{layer}") for lib in LIBRARIES)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    copy_state(theirs, ours)
    outcomes = []
    for lib, module in zip(LIBRARIES, (ours, theirs), strict=True):
        inputs = {name: leaf(lib, array) for name, array in INPUTS.items()}
        results = leaves(evaluate(lib, f"module({arguments})", module=module, **inputs))
        backpropagate(lib, results)
        outcomes.append([results, {name: item.grad for name, item in inputs.items()}, gradients_of(module)])
    assert_agree(*outcomes, tolerance=1e-4)


@pytest.mark.parametrize(
    "code",
    [
        "pad_sequence([y[:2, 0], y[:, 1], y[:4, 2]], True, -1.0)",
        "pad_sequence([T.arange(2), T.arange(5)], padding_side='left')",
        "pack_padded_sequence(y.transpose(0, 1), T.tensor([6, 3, 3]), True)",
        f"pad_packed_sequence({PACKED}, True, 9.0, 8)",
        "unpack_sequence(nn.utils.rnn.pack_sequence([y[:2, 0], y[:, 1]], False))",
    ],
)
def test_padding_and_packing(code):
    assert_same_expression(f"nn.utils.rnn.{code}", INPUTS)


@pytest.mark.parametrize("name", ["sentence-transformers/all-MiniLM-L6-v2", "google-bert/bert-base-uncased"])
def test_bert_gives_the_hidden_states_of_transformers(name):
    import transformers

    tokenizer, theirs = transformers.AutoTokenizer.from_pretrained(name), transformers.BertModel.from_pretrained(name)
    texts = ["A short one.", "This sentence is a good deal longer than the other one is."]
    batch = dict(tokenizer(texts, ["Yes.", "It is, by far."], padding=True, return_tensors="np"))
    with tk.no_grad(), torch.no_grad():
        found = tk.models.Bert(weights=f"hf:{name}").eval()(**batch)
        expected = theirs(**{key: torch.tensor(value) for key, value in batch.items()}).last_hidden_state
    np.testing.assert_allclose(found.numpy(), expected.numpy(), rtol=0, atol=1e-4)
