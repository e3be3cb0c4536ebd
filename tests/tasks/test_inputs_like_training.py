"""Inputs on another scale or in another layout than those of training are named, wherever they are given."""

import numpy as np
import pytest

import trainkit as tk
from trainkit import nn

PIXELS = np.random.default_rng(0).integers(0, 256, (8, 3, 8, 8), np.uint8)
LABELS = np.arange(8) % 2
SCALES = {
    "bytes": PIXELS,
    "0-1": PIXELS / np.float32(255),
    "0-255": PIXELS.astype(np.float32),
    "centred": PIXELS / np.float32(64) - 2,
    "bits": PIXELS // 128,
}


def trainer(*layers, outputs=2, **options):
    model = nn.Sequential(*layers, nn.Flatten(), nn.LazyLinear(outputs))
    return tk.Trainer(model, "CrossEntropyLoss", "sgd", verbose=False, **options)


@pytest.mark.parametrize(
    ("trained", "given", "is_named"),
    [
        ("bytes", "0-255", True),
        ("bytes", "centred", True),
        ("0-255", "bytes", True),
        ("centred", "bytes", True),
        ("0-1", "0-255", True),
        ("0-255", "0-1", True),
        ("0-1", "bits", True),
        ("bytes", "0-1", False),
        ("0-1", "bytes", False),
        ("0-255", "0-255", False),
    ],
)
def test_another_scale_is_named(trained, given, is_named, trainkit, capsys):
    fitted, x = trainer(out="run", transforms=[tk.data.Normalize(0.5, 100)]), SCALES[given]
    np.savez("new.npz", x=x, y=LABELS)
    for call in (
        lambda: fitted.fit((SCALES[trained], LABELS), (x, LABELS)),
        lambda: fitted.evaluate(x, LABELS),
        lambda: fitted.predict(list(zip(x, LABELS, strict=True))),
        lambda: tk.predict("run", x),
    ):
        call()
        assert capsys.readouterr().err.count("training data's dtype and scale") == is_named
    assert ("255" in trainkit("evaluate", "run", "new.npz").err) == is_named


def test_a_few_features_may_differ_in_size_by_chance(capsys):
    fitted = trainer()
    fitted.fit(SCALES["0-255"][:, 0, 0, :4], LABELS)
    fitted.predict(SCALES["0-1"][:1, 0, 0, :4])
    assert "Warning" not in capsys.readouterr().err


@pytest.mark.parametrize("transforms", [[], [tk.data.CenterCrop(8)], [tk.data.Normalize([0] * 3, [1] * 3)]], ids=str)
def test_channels_on_another_axis_are_refused(transforms, trainkit):
    fitted, last = trainer(out="run", transforms=transforms), PIXELS.transpose(0, 2, 3, 1)
    fitted.fit(PIXELS, LABELS)
    np.savez("last.npz", x=last, y=LABELS)
    for call in (
        lambda: tk.predict("run", last),
        lambda: tk.predict("run", last[0]),
        lambda: fitted.predict(last),
        lambda: fitted.evaluate(last, LABELS),
        lambda: trainer(transforms=transforms).fit((PIXELS, LABELS), (last, LABELS)),
    ):
        with pytest.raises(tk.InputError, match=r"transpose\(0, 3, 1, 2\)"):
            call()
    assert "transpose" in trainkit("evaluate", "run", "last.npz", code=2).err


def test_a_dense_model_takes_any_layout_that_keeps_the_order(capsys):
    fitted, grey = trainer(), PIXELS[:, :1]
    fitted.fit(grey, LABELS)
    np.testing.assert_array_equal(fitted.predict(grey.transpose(0, 2, 3, 1)), fitted.predict(grey))
    fitted = trainer()
    fitted.fit(PIXELS.transpose(0, 2, 3, 1), LABELS)
    assert "Warning" not in capsys.readouterr().err
    with pytest.raises(tk.InputError, match=r"transpose\(0, 2, 3, 1\)"):
        fitted.predict(PIXELS)


def test_channels_last_are_named_before_the_first_step(capsys):
    last = PIXELS.transpose(0, 2, 3, 1)
    for fitted in trainer(nn.LazyBatchNorm2d()), trainer(augment=[tk.data.RandomHorizontalFlip()]):
        fitted.fit(last, LABELS)
        assert "read as 8 channels of 8 x 3 pixels" in capsys.readouterr().err
    with pytest.raises(tk.InputError, match=r"transpose\(0, 3, 1, 2\)"):
        trainer(nn.Conv2d(3, 4, 3)).fit(last, LABELS)
