"""What a report shows is what NumPy finds from the model's predictions and the files."""

import json
import shutil

import numpy as np
import pytest

import trainkit as tk
from tests.release.command import output_of
from trainkit import nn
from trainkit.errors import InputError
from trainkit.reporting.blocks import Legend, number, percent
from trainkit.reporting.measuring.grad_cam import grad_cam

from .support import (
    PHOTO_MODEL,
    Report,
    fit,
    linear,
    pixels_of,
    write_masks,
    write_photos,
    write_plants,
    write_reviews,
    write_rows,
)


def fit_plants(outputs, *targets, more=""):
    """Return the validation file's columns, the model's predictions for it, and the report."""
    write_plants("train.csv", 200, *targets)
    columns = write_plants("val.csv", 90, *targets, seed=1)
    fit(linear(outputs), f"{{train: train.csv, val: val.csv, target: [{', '.join(targets)}]{more}}}")
    return columns, tk.Predictor("run")("val.csv"), Report("run")


def rows_of(cards):
    return [int(card.name.rpartition("row ")[2]) - 2 for card in cards]  # the header is row 1


def test_classes_from_a_table():
    write_plants("test.csv", 50, "kind", seed=2)
    columns, found, report = fit_plants(3, "kind", more=", test: test.csv")
    true, chosen = np.searchsorted(found.classes, columns["kind"]), found.probabilities.argmax(1)
    shares, confidence = np.bincount(true) / 90, found.probabilities.max(1)
    assert report.notices == ""
    assert report.score("accuracy", "validation") == pytest.approx((true == chosen).mean(), 1e-3)
    assert report.score("accuracy", "baseline") == pytest.approx(shares.max(), 1e-3)
    assert report.score("loss", "baseline") == pytest.approx(-(shares * np.log(shares)).sum(), 1e-3)
    on_test = json.loads(output_of("evaluate", "run", "test.csv", "--json"))
    assert report.score("loss", "test") == pytest.approx(on_test["loss"], 1e-3)

    counts = np.bincount(3 * true + chosen, minlength=9).reshape(3, 3)
    assert report.drawn("Confusion matrix")[0]["confusion"].counts.tolist() == counts.tolist()
    tree = report.table("Precision and recall")["tree"]
    assert tree["precision"] == f"{counts[2, 2] / counts[:, 2].sum():.3f}"
    assert tree["recall"] == f"{counts[2, 2] / counts[2].sum():.3f}"

    bins = (confidence * 10).astype(int)
    gaps = [(confidence - (true == chosen))[bins == place].sum() for place in range(10)]
    assert f"is {np.abs(gaps).sum() / 90:.1%}." in report.text("Calibration")

    wrong, cards = np.flatnonzero(true != chosen), report.cards("Most confident mistakes")
    assert len(wrong) > 12 and rows_of(cards) == wrong[np.argsort(-confidence[wrong])][:12].tolist()
    for card, row in zip(cards, rows_of(cards), strict=True):
        assert dict(card.values) == {name: str(columns[name][row]) for name in ("luck", "soil", "height")}
        assert [text for _, text in card.verdict] == [columns["kind"][row], found.labels[row], percent(confidence[row])]

    (importance,) = report.drawn("Importance of each column")
    assert importance["names"][0] == "height" and importance["means"][0] > 5 * np.abs(importance["means"][1:]).max()


def test_quantities_are_in_their_own_units():
    columns, found, report = fit_plants(1, "price")
    true, predicted = columns["price"], np.ravel(found.values)
    assert report.score("mae", "baseline") == pytest.approx(np.abs(true - true.mean()).mean(), 1e-3)
    assert report.score("r2", "baseline") == 0
    (chart,) = report.drawn("Predicted against true")
    np.testing.assert_allclose([chart["true"], chart["predicted"]], [true, predicted], rtol=1e-5)
    assert rows_of(report.cards("Largest errors")) == np.argsort(-np.abs(true - predicted))[:12].tolist()
    # Over all orders, each row meets each other row's height.
    slope = np.polyfit(columns["height"], predicted, 1)[0]
    shuffled = predicted + slope * (columns["height"][:, None] - columns["height"])
    rise = np.abs(shuffled - true).mean() - np.abs(predicted - true).mean()
    assert float(report.table("Importance of each column")["height"]["rise in mae"]) == pytest.approx(rise, 0.15)


def test_several_labels():
    columns, found, report = fit_plants(2, "tall", "short")
    true, said = np.stack([columns["tall"], columns["short"]], 1), found.probabilities > 0.5
    assert report.score("accuracy", "baseline") == pytest.approx(1 - true.mean(), 1e-3)
    tall = report.table("Precision and recall")["tall"]
    assert [int(tall["missed"]), int(tall["false alarms"])] == [(true > said)[:, 0].sum(), (true < said)[:, 0].sum()]
    worst = np.argsort(-np.abs(true - found.probabilities).max(1))[:12]
    assert rows_of(report.cards("Most confident mistakes")) == worst.tolist()


def test_a_share_of_a_table_with_gaps_shows_the_rows_that_it_names():
    columns = write_plants("all.csv", 200, "kind")
    columns["kind"][::7] = ""
    write_rows("all.csv", columns | {"patient": [f"secret {place}" for place in range(200)]})
    fit(linear(3), "{train: all.csv, val: 0.3, target: kind, drop: [patient]}")
    cards = Report("run").cards("Most confident mistakes")
    assert len(cards) > 5
    for card, row in zip(cards, rows_of(cards), strict=True):
        assert dict(card.values) == {name: str(columns[name][row]) for name in ("luck", "soil", "height")}
        assert dict(card.verdict)["true"] == columns["kind"][row]


def test_a_mistake_is_shown_as_its_sentence():
    texts = write_reviews("train.csv")
    write_reviews("val.csv", " again")
    fit("{type: WordBag}", "{train: train.csv, val: val.csv, text: review, target: label}")
    (card,) = Report("run").cards("Most confident mistakes")
    assert (card.name, card.sentence) == ("val.csv, row 2", f"{texts[0]} again")


def test_a_mistake_is_shown_as_its_photo():
    write_photos("train")
    write_photos("val", stem="new")
    fit(PHOTO_MODEL, "{train: train, val: val}", "fit.epochs=12")
    cards = {dict(card.verdict)["true"]: card for card in Report("run").cards("Most confident mistakes")}
    assert {name: card.name.replace("\\", "/") for name, card in cards.items()} == {
        "dark": "dark/new0.png",
        "light": "light/new0.png",
    }
    photo, heat = cards["dark"].pictures
    assert pixels_of(photo).mean() > 200 and heat.caption == "Grad-CAM: light"
    assert (pixels_of(heat)[..., 0] - pixels_of(heat)[..., 2]).max() > 100


def test_masks_are_laid_over_their_image():
    write_masks("train")
    shutil.copytree("train", "val")
    model = "[{type: Conv2d, out_channels: 2, kernel_size: 1}]"
    fit(model, "{train: train, val: val}", "fit.epochs=8", "optimizer.lr=0.5", "checkpoint.monitor=val_loss")
    report = Report("run")
    worst = report.cards("Masks")[0]
    assert worst.name.endswith("0.png") and worst.verdict == [("wrong pixels", "50.0%")]
    coloured = [np.ptp(pixels_of(picture)[64::128, 64::128], axis=2) > 30 for picture in worst.pictures]
    assert np.array(coloured).reshape(3, 4).tolist() == [[0, 0, 0, 0], [0, 0, 0, 1], [1, 0, 0, 0]]
    assert [name for _, name in report.blocks("Masks", Legend)[0].entries] == ["0", "255"]
    assert report.score("accuracy", "baseline") == 0.75


def test_ignored_tokens_count_for_nothing():
    x = np.random.default_rng(0).integers(5, size=(20, 6))
    np.savez("tokens.npz", x=x, y=np.where(np.arange(6) < 2, 255, x))
    model = "[{type: Embedding, num_embeddings: 5, embedding_dim: 5}]"
    fit(model, "{train: tokens.npz, val: tokens.npz}", "loss={type: CrossEntropyLoss, ignore_index: 255}")
    report = Report("run")
    assert report.drawn("Calibration")[0]["counts"].sum() == 80
    assert report.score("accuracy", "baseline") == pytest.approx(np.bincount(x[:, 2:].ravel()).max() / 80)
    assert dict(report.cards("Worst samples")[0].verdict)["true"].startswith("-1, -1, ")


@pytest.mark.parametrize("last", [nn.Identity(), nn.Softmax(1)], ids=["logits", "softmax"])
def test_grad_cam_is_the_papers_for_a_model_that_pools(last):
    features, head = nn.Sequential(nn.Conv2d(1, 5, 3), nn.ReLU()), nn.Linear(5, 3)
    head.weight = nn.Parameter(tk.tensor(np.linspace(-1, 1.2, 15, dtype=np.float32).reshape(3, 5)))
    model = nn.Sequential(features, nn.AdaptiveAvgPool2d(1), nn.Flatten(), head, last).requires_grad_(False)
    image = np.random.default_rng(0).normal(size=(1, 8, 8)).astype(np.float32)
    expected = np.einsum("c,chw->hw", head.weight.numpy()[1], features(tk.tensor(image[None])).numpy()[0]).clip(0)
    assert 0 < np.count_nonzero(expected) < expected.size
    np.testing.assert_allclose(grad_cam(model, image, np.arange(3) == 1), expected / expected.max(), atol=1e-5)
    with pytest.raises(InputError, match="no Conv2d"):
        grad_cam(nn.Sequential(nn.Flatten(), nn.Linear(64, 3)), image, np.ones(3))


def test_numbers_are_short_and_never_falsely_certain():
    values = 0.5, 999.99, 123456.7, 12000, float("nan")
    assert list(map(number, values)) == ["0.5000", "1,000.0", "123,457", "12,000", "\N{EN DASH}"]
    assert list(map(percent, (1e-9, 0.25, 1 - 1e-9, 1))) == ["under 0.1%", "25.0%", "over 99.9%", "100.0%"]
