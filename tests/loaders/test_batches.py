import dataclasses

import numpy as np
import pytest

import trainkit as tk
from tests.loaders import sentences
from tests.loaders.sentences import SENTENCES, pad
from tests.training import two_heads
from tests.training.support import TRAIN, make_trainer, weights
from trainkit import nn, optim
from trainkit.errors import InputError
from trainkit.utils.data import DataLoader, default_collate

X, Y = TRAIN


@dataclasses.dataclass
class Own:
    texts: list


def given_to_step(data, out=None, **options):
    seen, model = [], nn.Linear(1, 1)

    def step(model, batch):
        seen.append(batch)
        return model(tk.ones(1, 1)).mean()

    trainer = tk.Trainer(model, None, optim.SGD(model.parameters()), step=step, out=out, verbose=False, **options)
    trainer.fit(data, val=data, shuffle=False)
    return seen


@pytest.mark.parametrize(
    "make",
    [
        pad,
        lambda samples: Own([sample["text"] for sample in samples]),
        lambda samples: [sample["text"] for sample in samples],
        lambda samples: ([tk.tensor(sample["tokens"]) for sample in samples], None, tk.tensor(3), {}),
        lambda samples: tk.ones(3, len(samples)).byte(),
        list,
    ],
)
def test_a_step_gets_what_the_collate_fn_made(make, tmp_path):
    made = []
    seen = given_to_step(DataLoader(SENTENCES, 16, collate_fn=lambda s: made.append(make(s)) or made[-1]), tmp_path)
    assert list(map(id, seen)) == list(map(id, made[-4:]))
    assert isinstance(tk.load(tmp_path / "checkpoints/last.safetensors"), nn.Linear)


def test_metrics_need_the_output_of_a_step_whose_batch_is_its_own():
    with pytest.raises(InputError, match="only the step can read this batch"):
        given_to_step(DataLoader(SENTENCES, 16, collate_fn=Own), metrics=["mae"])


def test_a_step_gets_dicts_and_text_without_a_collate_fn():
    dicts = [{"image": x, "name": str(y)} for x, y in zip(X[:3], Y, strict=False)]
    for data in dicts, DataLoader(dicts, 3):
        batch = given_to_step(data)[0]
        assert np.array_equal(batch["image"], X[:3]) and list(batch["name"]) == list(map(str, Y[:3]))
    image, names = given_to_step([tuple(sample.values()) for sample in dicts])[0]
    assert np.array_equal(image, X[:3]) and list(names) == list(map(str, Y[:3]))


def test_transforms_reach_the_images_in_a_steps_dict():
    data = [{"image": x, "mask": x[0] > 100, "name": "a"} for x in X[:3]]
    batch = given_to_step(DataLoader(data, 3), augment=[tk.data.RandomHorizontalFlip(1.0)])[0]
    assert np.array_equal(batch["image"], X[:3, :, :, ::-1] / np.float32(255)) and batch["name"] == ["a"] * 3
    assert np.array_equal(batch["mask"], X[:3, 0, :, ::-1] > 100)


def test_a_collate_fn_trains_as_arrays_do_with_weights_micro_batches_and_augmentation():
    columns = X, Y, np.linspace(0, 2, 70, dtype=np.float32)
    expected = make_trainer().fit(list(zip(*columns, strict=True)), val=0.2, batch_size=16, micro_batch_size=5)
    for keys in None, ("pixels", "kind", "sample_weight"):
        samples = [dict(zip(keys, row, strict=True)) if keys else row for row in zip(*columns, strict=True)]
        loader = DataLoader(samples, 16, True, collate_fn=lambda samples: default_collate(samples))
        if keys:  # neither key is forward's, nor a name for targets
            with pytest.raises(InputError, match="Name the inputs as forward does"):
                make_trainer().fit(loader)
            for sample in samples:
                sample["x"] = sample.pop("pixels")
        assert make_trainer().fit(loader, val=0.2, micro_batch_size=5) == expected


def test_sample_weight_and_class_weight_reach_a_collated_batch():
    def losses(collate_fn=pad, **options):
        loader = DataLoader(SENTENCES, 8, shuffle=True, collate_fn=collate_fn)
        return sentences.make_trainer().fit(loader, **options)["loss"]

    expected = losses(lambda samples: pad(samples) | {"weight": [1.0 + 2 * sample["label"] for sample in samples]})
    assert losses(sample_weight=[1, 3] * 15) == losses(class_weight={1: 3}) == expected != losses()


def test_a_dicts_keys_go_to_forward_and_to_the_losses(capsys):
    columns = two_heads.INPUTS | two_heads.TARGETS | {"weight": two_heads.WEIGHTS, "row": np.arange(70)}
    samples = [{key: column[row] for key, column in columns.items()} for row in range(70)]
    expected = two_heads.make_trainer()
    expected.fit((two_heads.INPUTS, two_heads.TARGETS, two_heads.WEIGHTS), batch_size=16)
    trainer = two_heads.make_trainer()
    trainer.fit(samples, batch_size=16)
    assert weights(trainer.model) == weights(expected.model)
    assert capsys.readouterr().err.count("gives 'row', which neither") == 1
    assert np.array_equal(trainer.predict(samples)["size"], expected.predict(two_heads.INPUTS)["size"])


def test_dicts_of_unequal_images_are_resized_before_they_are_stacked():
    samples = [{"image": x[:, : 5 + n % 3], "label": y} for n, (x, y) in enumerate(zip(X, Y, strict=True))]
    resize = {"transforms": [tk.data.Resize((8, 8))]}
    assert make_trainer(**resize).fit(samples) == make_trainer(**resize).fit([tuple(s.values()) for s in samples])
    with pytest.raises(tk.ShapeError, match="give a DataLoader a collate_fn"):
        make_trainer().fit(samples)


@pytest.mark.parametrize(
    ("collate_fn", "message"),
    [
        (
            lambda samples: {"a": [1], "b": [1]} | {k: pad(samples)[k] for k in ("tokens", "mask")},
            "'a', 'b' could each",
        ),
        (lambda samples: {"ids": tk.ones(2), "label": [0, 1]}, r"forward takes \(tokens, mask\)"),
        (lambda samples: (pad(samples)["text"], [0, 1]), "where a tensor of inputs or targets belongs"),
        (Own, "Only a step of your own"),
    ],
)
def test_a_batch_that_a_loss_cannot_take_is_explained(collate_fn, message):
    with pytest.raises(InputError, match=message):
        sentences.make_trainer().fit(DataLoader(SENTENCES, 2, collate_fn=collate_fn))


def test_a_batch_sampler_may_group_samples_by_length():
    model = nn.Embedding(9, 9)
    samples = [(sample["tokens"], sample["tokens"]) for sample in SENTENCES]
    loader = DataLoader(samples, batch_sampler=[range(first, 30, 5) for first in range(5)])
    loss = lambda output, target: nn.functional.cross_entropy(output.transpose(1, 2), target)  # noqa: E731
    trainer = tk.Trainer(model, loss, optim.SGD(model.parameters(), 1.0), verbose=False)
    first, last = trainer.fit(loader, val=loader, epochs=2)["val_loss"]
    outputs = trainer.predict(loader)
    assert last < first and outputs.shape == (30, 6, 9)
    for row, (tokens, _) in zip(outputs, samples, strict=True):
        assert (
            np.array_equal(row[: len(tokens)], model.weight.detach().numpy()[tokens]) and not row[len(tokens) :].any()
        )


def test_predict_refuses_outputs_without_a_row_for_each_sample():
    loader = DataLoader(SENTENCES, 10, collate_fn=lambda samples: pad(samples)["tokens"].T)
    with pytest.raises(tk.ShapeError, match="a row for each sample"):
        tk.Trainer(nn.Embedding(9, 2)).predict(loader)
