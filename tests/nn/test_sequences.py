"""What trainkit promises of attention and recurrent layers, beyond the values that PyTorch checks."""

import json
from pathlib import Path

import numpy as np
import pytest

import trainkit as tk
from tests.kernels.support import assert_close, assert_same_bits, values
from trainkit import nn
from trainkit.evaluation.memory import saved_bytes
from trainkit.nn import functional as F
from trainkit.nn.utils import rnn


def test_dropout_drops_its_share_of_the_weights_and_backward_drops_the_same():
    q, k = tk.tensor(values(2, 2, 70, 8), requires_grad=True), tk.tensor(values(2, 2, 90, 8), requires_grad=True)
    v, grad = tk.eye(90).repeat(2, 2, 1, 1).requires_grad_(), tk.tensor(values(2, 2, 70, 90))
    weights = F.scaled_dot_product_attention(q, k, v, dropout_p=0.25)
    kept = weights.detach() != 0
    assert kept.float().mean().item() == pytest.approx(0.75, abs=0.01)
    assert len({row.tobytes() for row in kept.numpy().reshape(-1, 90)[:, :64]}) == 280
    twin = ((q @ k.mT / 8**0.5).softmax(-1) * kept / 0.75) @ v
    assert_close(weights.numpy(), twin.numpy())
    for found, expected in zip(*(tk.autograd.grad(y, (q, k, v), grad) for y in (weights, twin)), strict=True):
        assert_close(found.numpy(), expected.numpy(), 1e-5)


def test_attention_keeps_memory_that_is_linear_in_the_length():
    def kept(length):
        x = tk.ones(1, 2, length, 4, requires_grad=True)
        return saved_bytes(F.scaled_dot_product_attention(x, x, x, dropout_p=0.1, is_causal=True), nn.Identity())

    assert kept(640) == 10 * kept(64)


def test_a_sequence_has_the_same_bits_alone_in_a_batch_and_packed():
    layer, x = nn.LSTM(5, 37, 2, bidirectional=True), tk.tensor(values(9, 13, 5))
    alone = layer(x[:4, 11])[0].numpy()
    assert_same_bits(layer(x[:4])[0][:, 11].numpy(), alone)
    packed = layer(rnn.pack_padded_sequence(x, [*[9] * 11, 4, 6], enforce_sorted=False))[0]
    assert_same_bits(rnn.unpack_sequence(packed)[11].numpy(), alone)


def test_dropout_acts_between_recurrent_layers_and_only_in_training():
    one, two, x = nn.GRU(3, 4, dropout=0.5), nn.GRU(3, 4, 2, dropout=0.5), tk.ones(5, 2, 3)
    assert tk.equal(one(x)[0], one(x)[0]) and not tk.equal(two(x)[0], two(x)[0])
    assert tk.equal(two.eval()(x)[0], two(x)[0])


X = tk.zeros(5, 2, 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.LSTM(3, 2)(X), "input_size 3"),
        (lambda: nn.LSTM(4, 2)(X, tk.zeros(1, 2, 2)), r"pair \(h, c\)"),
        (lambda: nn.GRU(4, 2, batch_first=True)(X, tk.zeros(1, 2, 2)), r"\(1, 5, 2\)"),
        (lambda: nn.GRU(4, 2)(X[:0]), "one step or more"),
        (lambda: nn.GRU(4, 2)(rnn.PackedSequence(X[0], tk.tensor([2, 2]))), "add up to its 2 rows"),
        (lambda: nn.LSTM(4, 2, proj_size=1), "proj_size"),
        (lambda: rnn.pack_padded_sequence(X, [6, 1]), "lengths from 1 to 5"),
        (lambda: rnn.pack_padded_sequence(X, [1, 2]), "enforce_sorted=False"),
        (lambda: nn.TransformerEncoderLayer(4, 3), "nhead must divide"),
        (lambda: nn.MultiheadAttention(4, 2)(X, X[:, :1], X[:, :1]), "batch_first=False"),
        (lambda: nn.MultiheadAttention(4, 2)(X, key_padding_mask=tk.zeros(5, 2)), r"\(2, 5\)"),
        (lambda: F.scaled_dot_product_attention(X, X[:2], X[:2]), "enable_gqa"),
        (lambda: F.scaled_dot_product_attention(X, X, X, tk.ones(3, 3)), "broadcasts"),
        (lambda: F.scaled_dot_product_attention(X, X, X, tk.ones(2, 2).long()), r"\.bool\(\)"),
        (lambda: nn.PositionalEmbedding(1, 4)(X), "max_length=1"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(tk.InputError, match=message):
        call()


@pytest.mark.parametrize("activation", ["gelu", F.relu, nn.SiLU()], ids=["name", "function", "layer"])
def test_a_transformer_loads_without_trust(activation, tmp_path):
    model, x = nn.Transformer(4, 2, 2, 1, 6, activation=activation, norm_first=True).eval(), tk.randn(5, 2, 4)
    tk.save(model, tmp_path / "model.safetensors")
    assert_same_bits(tk.load(tmp_path / "model.safetensors")(x, x).numpy(), model(x, x).numpy())


RECIPE = """
data: {train: tokens.npz, val: 0.25}
model:
  layers:
    - {type: Embedding, num_embeddings: 6, embedding_dim: 8}
    - {type: PositionalEmbedding, max_length: 7}
    - {type: TransformerEncoderLayer, nhead: 2, dim_feedforward: 16}
    - {type: Residual, layers: [{type: GRU, hidden_size: 4, bidirectional: true}]}
    - {type: LSTM, hidden_size: 8, num_layers: 2, dropout: 0.1}
    - RMSNorm
    - {type: SequencePool, mode: last}
    - {type: Linear, out_features: 2}
optimizer: {type: Adam, lr: 0.01}
fit: {epochs: 4, batch_size: 16}
"""


@pytest.mark.parametrize("precision", ["float32", "mixed_bfloat16", "mixed_float16", "bfloat16"])
def test_a_recipe_learns_and_resumes_to_the_same_bits(trainkit, precision):
    x = np.random.default_rng(0).integers(0, 6, (256, 7))
    np.savez("tokens.npz", x=x, y=x[:, -2] % 2)
    Path("r.yaml").write_text(f"{RECIPE}precision: {precision}")
    trainkit("fit", "r.yaml", "--out", "whole")
    trainkit("fit", "r.yaml", "--out", "stopped", "--stop-after", 17)
    trainkit("resume", "stopped")
    whole, resumed = (tk.load(f"{run}/checkpoints/last.safetensors").state_dict() for run in ("whole", "stopped"))
    assert all(tk.equal(whole[key], resumed[key]) for key in whole)
    assert json.loads(trainkit("evaluate", "whole", "--json").out)["accuracy"] > 0.9


def test_a_recipe_cannot_put_the_length_first(trainkit):
    np.savez("d.npz", x=np.zeros((8, 5, 3), "f"), y=np.arange(8) % 2)
    Path("r.yaml").write_text("data: {train: d.npz}\nmodel: [{type: GRU, hidden_size: 2, batch_first: false}]")
    assert "batch_first" in trainkit("fit", "r.yaml", code=2).err


def test_the_summary_counts_their_products():
    assert tk.summary(nn.GRU(3, 5, batch_first=True), (7, 3)).flops == 2 * 7 * 15 * (3 + 5)
    layer = nn.TransformerEncoderLayer(4, 2, 6, batch_first=True)
    assert tk.summary(layer, (7, 4)).flops == 2 * 7 * (4 * 4 * 4 + 2 * 7 * 4 + 2 * 4 * 6)


@pytest.mark.parametrize("order", [[0], [0, 1, 1], [1, 1], [[0, 1]]], ids=str)
def test_a_packed_sequence_whose_indices_do_not_name_each_sequence_once_is_refused(order):
    packed = rnn.pack_padded_sequence(X, [5, 3])
    with pytest.raises(tk.InputError, match="each of its 2 sequences once"):
        nn.GRU(4, 2)(packed._replace(sorted_indices=tk.tensor(order)), tk.zeros(1, 2, 2))
    with pytest.raises(tk.InputError, match="each of its 2 sequences once"):
        rnn.pad_packed_sequence(packed._replace(unsorted_indices=tk.tensor(order)))


def test_a_packed_sequence_finds_its_way_back_from_the_sorted_indices_alone():
    layer, whole = nn.GRU(4, 2), rnn.pack_padded_sequence(tk.randn(5, 3, 4), [2, 5, 4], enforce_sorted=False)
    output, last = layer(rnn.PackedSequence(whole.data, whole.batch_sizes, whole.sorted_indices))
    assert tk.equal(last, layer(whole)[1])
    assert rnn.pad_packed_sequence(output)[1].tolist() == [2, 5, 4]


def test_the_summary_shows_a_recurrent_layers_output_and_not_its_state():
    model = nn.Sequential(nn.LSTM(3, 5, batch_first=True), nn.SequencePool())
    (row,) = (line for line in str(tk.summary(model, (7, 3))).splitlines() if "LSTM" in line)
    assert "(N, 7, 5)" in row


class Transposing(nn.Sequential):
    def forward(self, x):
        return self[0](x.transpose(0, 1))[0].transpose(0, 1)


class LengthFirst(nn.GRU):
    def forward(self, x):
        return super().forward(x.transpose(0, 1))[0].transpose(0, 1)


@pytest.mark.parametrize(
    ("make", "warnings"),
    [
        (lambda: nn.Sequential(nn.GRU(4, 4), nn.GRU(4, 4)), 1),
        (lambda: nn.TransformerEncoderLayer(4, 2, 4), 1),
        (lambda: nn.GRU(4, 4, batch_first=True), 0),
        (lambda: Transposing(nn.GRU(4, 4)), 0),
        (lambda: LengthFirst(4, 4), 0),
    ],
    ids=["recurrent", "attention", "batch_first", "transposed", "subclass"],
)
def test_a_trainer_warns_of_a_layer_that_runs_across_the_batch(make, warnings, capsys):
    data = tk.randn(4, 5, 4), tk.randn(4, 5, 4)
    tk.Trainer(make(), "MSELoss", "adamw").fit(data, val=data, epochs=1, batch_size=4)
    assert capsys.readouterr().err.count("batch_first=True") == warnings


@pytest.mark.parametrize(("length", "notices"), [(5, 1), (6, 0)])
def test_a_sequence_as_long_as_there_are_classes_gets_a_notice_without_any_metric(length, notices, capsys):
    data = tk.randn(4, length, 4), tk.randint(0, 5, (4, length))
    tk.Trainer(nn.Linear(4, 5), "CrossEntropyLoss", "adamw").fit(data, val=data, epochs=1, batch_size=4)
    assert capsys.readouterr().err.count("fit both") == notices


def test_a_stack_of_encoder_layers_can_follow_a_recurrent_layer():
    model = nn.Sequential(nn.GRU(4, 4), nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 4), 2)).eval()
    assert tk.equal(model(X), model[1](model[0](X)[0]))
