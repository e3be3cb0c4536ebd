"""Graphs whose sequences may have any length."""

import numpy as np
import onnxruntime
import pytest

import trainkit as tk
from trainkit import nn
from trainkit.nn import functional as F
from trainkit.support.nested import leaves


def assert_any_length(model, folder, shape, others):
    """`others` are the shapes of whole inputs to try, a tuple of them for each run."""
    tk.export.to_onnx(model, folder / "model.onnx", shape)
    session, random = onnxruntime.InferenceSession(str(folder / "model.onnx")), np.random.default_rng(0)
    for shapes in others:
        feeds = {
            item.name: random.integers(0, 9, size) if "int" in item.type else random.standard_normal(size, np.float32)
            for item, size in zip(session.get_inputs(), shapes, strict=True)
        }
        expected = leaves(model.eval()(*map(tk.tensor, feeds.values())))
        for found, wanted in zip(session.run(None, feeds), expected, strict=True):
            np.testing.assert_allclose(found, wanted.numpy(), rtol=0, atol=2e-5, strict=True)
    return session.get_inputs()[0].shape


class LanguageModel(nn.Module):
    """It makes its positions and masks in the ways that people do."""

    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(9, 8), nn.Embedding(40, 8)
        self.register_buffer("waves", tk.randn(1, 40, 8))
        self.register_buffer("earlier", tk.ones(40, 40).tril())
        self.layer = nn.TransformerEncoderLayer(8, 2, 12, batch_first=True)

    def forward(self, tokens):
        batch, length = tokens.shape
        x = self.words(tokens) + self.places(tk.arange(length)) + self.waves[:, :length]
        x = self.layer(
            x, nn.Transformer.generate_square_subsequent_mask(length), (tokens == 0) & (tk.arange(length) > 0)
        )
        x = self.layer(x, tk.triu(tk.ones(length, length), 1).bool())
        x = self.layer(x, is_causal=True)
        x = (x @ x.transpose(1, 2)).masked_fill(self.earlier[:length, :length] == 0, -1e9).softmax(-1) @ x
        heads = x.view(batch, length, 4, 2).transpose(1, 2)
        grouped = F.scaled_dot_product_attention(heads, heads[:, :2], heads[:, 2:], enable_gqa=True)
        return x.view(batch * length, 8), x[:, -1], grouped.mean(2)


def test_a_language_model(tmp_path):
    shape = assert_any_length(LanguageModel(), tmp_path, (12,), [[(1, 1)], [(5, 40)], [(2, 3)]])
    assert shape == ["batch", "length"]


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
@pytest.mark.parametrize("batch_first", [True, False])
def test_a_recurrent_layer(kind, batch_first, tmp_path):
    layer = kind(6, 5, 2, batch_first=batch_first, bidirectional=True)
    assert_any_length(layer, tmp_path, (6, 6), [[(1, 1, 6)], [(4, 19, 6)]])


def test_a_first_state_that_follows_the_batch_and_a_convolution_before_it(tmp_path):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.rnn = nn.Conv1d(3, 4, 3), nn.RNN(4, 5, nonlinearity="relu", batch_first=True)

        def forward(self, x):
            return self.rnn(self.conv(x).transpose(1, 2), tk.ones(1, len(x), 5))[1][-1]

    assert assert_any_length(Model(), tmp_path, (3, 16), [[(5, 3, 41)]]) == ["batch", 3, "length"]


def test_two_inputs_of_other_lengths(tmp_path):
    model = nn.Transformer(4, 2, 1, 1, 6, batch_first=True)
    assert_any_length(model, tmp_path, ((7, 4), (5, 4)), [[(2, 3, 4), (2, 11, 4)]])


def test_none_frees_a_length_of_any_model(tmp_path):
    model = nn.Sequential(nn.Embedding(9, 4), nn.SequencePool(), nn.Linear(4, 2))
    assert assert_any_length(model, tmp_path, (6,), []) == ["batch", 6]
    assert assert_any_length(model, tmp_path, (None,), [[(3, 17)]]) == ["batch", "length"]


def test_a_model_that_needs_its_length_keeps_it_and_says_so(tmp_path, capsys):
    model = nn.Sequential(nn.GRU(3, 2, batch_first=True), nn.Flatten(), nn.Linear(12, 2))
    assert assert_any_length(model, tmp_path, (6, 3), [[(5, 6, 3)]]) == ["batch", 6, 3]
    assert "one length only" in capsys.readouterr().err


def test_a_window_that_is_wider_than_the_example_is_not_taken_for_a_causal_mask(tmp_path, capsys):
    class Windowed(nn.Module):
        def forward(self, x):
            is_near = tk.ones(x.shape[1], x.shape[1]).tril().triu(-12) == 1
            return F.scaled_dot_product_attention(x, x, x, is_near)

    assert assert_any_length(Windowed(), tmp_path, (8, 4), [[(3, 8, 4)]]) == ["batch", 8, 4]
    assert "one length only" in capsys.readouterr().err
    with pytest.raises(tk.InputError, match="no ONNX form"):
        tk.export.to_onnx(Windowed(), tmp_path / "free.onnx", (None, 4))
