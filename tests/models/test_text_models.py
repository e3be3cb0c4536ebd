"""`WordBag` and `Bert` on a column of text: from `init` to predictions."""

import json
import shutil
import sys

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
import tokenizers

import trainkit as tk
from trainkit import nn
from trainkit.errors import ArgumentError, InputError
from trainkit.models import Bert, WordBag

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SIZES = {"vocab_size": 12, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
GOOD, BAD = "the film was good", "the film was bad"


def save_reviews(*targets):
    draw, is_good = np.random.default_rng(0), np.arange(48) % 2
    texts = [" ".join([[BAD, GOOD][good], *draw.choice(["so", "very", "long"], draw.integers(6))]) for good in is_good]
    texts[0] = ""
    columns = {"mood": np.array(["down", "up"])[is_good], "stars": 1.5 + 3 * is_good, "fun": is_good}
    frame = pd.DataFrame(columns | {"dull": 1 - is_good, "review": texts})
    frame[["review", *targets]].to_csv("reviews.tsv", sep="\t", index=False)
    return [word for target in targets for word in ("--target", target)]


@pytest.fixture
def minilm(hub):
    """A tiny model under MiniLM's name, whose tokenizer pads to a fixed length as the real one does."""
    words = ["[PAD]", "[UNK]", "[CLS]", "the", "film", "was", "good", "bad", "so", "very", "long", "!"]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({x: n for n, x in enumerate(words)}, "[UNK]"))
    tokenizer.add_special_tokens(words[:3])
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing("[CLS] $A", special_tokens=[("[CLS]", 2)])
    tokenizer.enable_padding(length=128)
    hub.publish(MINILM, Bert(**SIZES), SIZES)
    hub.files[MINILM]["tokenizer.json"] = tokenizer.to_str().encode()
    return hub


@pytest.mark.parametrize(
    ("targets", "expected"),
    [
        (["mood"], ["up", "down"]),
        (["stars"], pytest.approx([4.5, 1.5], abs=0.7)),
        (["fun", "dull"], [["fun"], ["dull"]]),
    ],
    ids=["classes", "quantity", "labels"],
)
def test_a_first_recipe_learns_each_kind_of_target(trainkit, targets, expected):
    trainkit("init", "reviews.tsv", *save_reviews(*targets))
    trainkit("fit", "recipe.yaml", "--out", "run", "fit.epochs=12", "optimizer.lr=0.05", "checkpoint.monitor=val_loss")
    assert tk.predict("run", [GOOD, BAD]).labels == expected


def test_what_predict_takes(trainkit, tmp_path):
    trainkit("init", "reviews.tsv", *save_reviews("mood"))
    trainkit("fit", "recipe.yaml", "--out", "run", "fit.epochs=1")
    texts = [GOOD, "", "bad, see notes.txt"]
    pd.DataFrame({"id": range(3), "review": texts}).to_csv("new.csv", index=False)
    expected = tk.predict("run", texts)
    assert [row.input for row in expected] == texts
    gaps = [text or None for text in texts]
    tables = "new.csv", [tmp_path / "new.csv"], pl.DataFrame({"review": gaps}), [{"review": text} for text in gaps]
    for inputs in *tables, np.array(texts), pd.Series(gaps):
        assert tk.predict("run", inputs).outputs.tobytes() == expected.outputs.tobytes()
    assert tk.predict("run", texts[2]).outputs.tobytes() == expected.outputs[2].tobytes()
    for inputs, message in ("mistyped.csv", "does not exist"), ([GOOD, None], "item 1 is None"), ([], "empty"):
        with pytest.raises(InputError, match=message):
            tk.predict("run", inputs)
    assert "does not exist" in trainkit("predict", "run", "new reviews", code=2).err
    assert "give the graph tokens" in trainkit("export", "run", "-o", "raw.onnx", "--raw-columns", code=2).err


@pytest.mark.parametrize("options", [[], ["--pretrained"]], ids=["fitted", "pretrained"])
def test_the_checkpoint_is_enough_to_resume_and_predict(trainkit, minilm, tmp_path, options):
    trainkit("init", "reviews.tsv", *save_reviews("mood"), *options)
    assert minilm.requests == []
    trainkit("fit", "recipe.yaml", "--out", "run", "fit.epochs=2", "checkpoint.every_steps=2", "checkpoint.keep=null")
    minilm.disconnect()
    shutil.rmtree(minilm.cache, ignore_errors=True)
    trainkit("resume", min(tmp_path.glob("run/checkpoints/step*")), "--out", "again")
    whole, resumed = (json.loads(trainkit("inspect", run, "--json").out) for run in ("run", "again"))
    assert (resumed["step"], resumed["fingerprint"]) == (6, whole["fingerprint"])
    trainkit("evaluate", "again")
    shutil.move("run/checkpoints/best.safetensors", "alone.safetensors")
    assert len(trainkit("predict", "alone.safetensors", "reviews.tsv").out.splitlines()) == 49
    trainkit("export", "alone.safetensors", "-o", "text.onnx")
    tokens = np.array([[2, 3, 4], [2, 6, 0]])
    (found,) = onnxruntime.InferenceSession("text.onnx").run(None, {"input": tokens})
    np.testing.assert_allclose(found, tk.load("alone.safetensors")(tk.tensor(tokens)).detach().numpy(), atol=1e-5)


def test_a_published_tokenizer_cuts_and_never_pads(minilm, monkeypatch):
    frame = pd.DataFrame({"review": ["good [PAD]", "", "so " * 9], "label": [0, 1, 0]})
    table = tk.data.read_table(frame, text="review", tokenizer=f"hf:{MINILM}", max_length=4)
    assert table.fetch(np.arange(3), (0,))[0].tolist() == [[2, 6, 1, 1], [2, 0, 0, 0], [2, 8, 8, 8]]
    monkeypatch.setattr(tokenizers, "__version__", "1.0.1")
    with pytest.raises(InputError, match='with tokenizers 1.0.1.*pip install "tokenizers<1"'):
        tk.data.read_table(frame, text="review", tokenizer=f"hf:{MINILM}")
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(InputError, match='not installed.*pip install "tokenizers<1"'):
        tk.data.read_table(frame, text="review", tokenizer=f"hf:{MINILM}")


def test_weights_need_their_own_tokenizer(trainkit, minilm):
    trainkit("init", "reviews.tsv", *save_reviews("fun", "dull"), "--pretrained")
    assert (
        "name theirs with data.tokenizer"
        in trainkit("fit", "recipe.yaml", "--out", "run", "data.tokenizer=null", code=2).err
    )


MODELS = {
    "bag": lambda: WordBag(12, 3, dropout=0),
    "first": lambda: Bert(3, **SIZES, dropout=0, mask_padding=True),
    "mean": lambda: Bert(3, **SIZES, dropout=0, mask_padding=True, pooling="mean"),
}


@pytest.mark.parametrize("name", MODELS)
def test_padding_changes_no_bit_of_an_output(name):
    model, draw = MODELS[name]().eval(), np.random.default_rng(0)
    for weight in model.parameters():
        nn.init.normal_(weight)
    lengths = [1, 5, 70, 300, 500]
    batch = tk.tensor(draw.integers(1, 12, (5, 500)) * (np.arange(500) < np.array(lengths)[:, None]))
    alone = tk.cat([model(batch[row : row + 1, :length]) for row, length in enumerate(lengths)])
    assert tk.equal(model(batch), alone)


@pytest.mark.parametrize("name", ["first", "mean"])
def test_skipping_the_padding_in_training_gives_the_same_gradients(name):
    model, found = MODELS[name](), []
    for is_training in True, False:
        model.train(is_training).zero_grad()
        (output := model(tk.tensor([[0, 0, 0, 0], [2, 5, 0, 0], [2, 7, 3, 4]]))).square().sum().backward()
        found.append(tk.cat([output.detach().flatten(), *(weight.grad.flatten() for weight in model.parameters())]))
    np.testing.assert_allclose(found[0].numpy(), found[1].numpy(), rtol=1e-4, atol=1e-7)


def test_pooling_needs_a_head():
    with pytest.raises(ArgumentError, match="needs num_classes"):
        Bert(**SIZES, pooling="mean")


@pytest.mark.parametrize("padding_idx", [None, 0])
def test_a_model_that_reads_the_padding_is_named(caplog, padding_idx):
    table = tk.data.read_table(pd.DataFrame({"review": [GOOD, "bad"], "label": [1, 0]}), text="review")
    trainer = tk.Trainer(nn.EmbeddingBag(table.vocab_size, 2, padding_idx=padding_idx), "CrossEntropyLoss", "adam")
    trainer.fit(table, epochs=1)
    assert ("changes with the padding" in caplog.text) == (padding_idx is None)
    assert trainer.predict([GOOD, BAD, ""]).shape == (3, 2)
