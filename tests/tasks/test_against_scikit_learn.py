import math

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import metrics as sk

import trainkit as tk
from tests.tasks.whole_data import BUILT_IN
from trainkit import nn
from trainkit.core import portable_math

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")


def scores(outputs, targets, loss=None, metrics=BUILT_IN, last=None):
    """The scores, which must have the same bits for every batch size."""
    found = []
    for batch_size in 1, 7, 1000:
        trainer = tk.Trainer(nn.Sequential(last or nn.Identity()), loss, metrics=metrics)
        result = trainer.evaluate((np.asarray(outputs, np.float32), np.asarray(targets)), batch_size=batch_size)
        found.append({name: result[name] for name in metrics})
    assert repr(found[0]) == repr(found[1]) == repr(found[2])
    return found[0]


def counts(labels, predicted, average):
    scorers = {"precision": sk.precision_score, "recall": sk.recall_score, "iou": sk.jaccard_score, "dice": sk.f1_score}
    return {name: scorer(labels, predicted, average=average) for name, scorer in scorers.items()}


def of_yes_or_no(logits, labels):
    logits, average = logits.astype(np.float64), "binary" if labels.ndim == 1 else "macro"
    return counts(labels, logits > 0, average) | {
        "auc": sk.roc_auc_score(labels, logits),
        "average_precision": sk.average_precision_score(labels, logits),
        "perplexity": math.exp(sk.log_loss(labels.ravel(), expit(logits.ravel()))),
    }


def of_classes(logits, labels):
    probabilities = softmax(logits.astype(np.float64), 1)
    return counts(labels, logits.argmax(1), "macro") | {
        "auc": sk.roc_auc_score(labels, probabilities, multi_class="ovr"),
        "average_precision": sk.average_precision_score(labels, probabilities),
        "perplexity": math.exp(sk.log_loss(labels, probabilities)),
    }


def assert_equal(found, wanted):
    assert found.pop("perplexity") == pytest.approx(wanted.pop("perplexity"), rel=1e-6)  # from float32 logarithms
    assert found == pytest.approx(wanted, rel=1e-13)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def tied_logits(rng, *shape):
    return (rng.integers(-6, 7, shape) / 2).astype(np.float32)


def repeated_rows(rng, rows, classes):
    return rng.normal(size=(15, classes)).astype(np.float32)[rng.integers(0, 15, rows)]


@pytest.mark.parametrize("form", ["flat", "column", "two scores"])
def test_two_classes(form, rng):
    logits, labels, shift = tied_logits(rng, 80), rng.integers(0, 2, 80), tied_logits(rng, 80)
    outputs = {"flat": logits, "column": logits[:, None], "two scores": np.stack([shift, shift + logits], 1)}[form]
    assert_equal(scores(outputs, labels), of_yes_or_no(logits, labels))


def test_f1_stays_the_mean_over_both_classes(rng):
    logits, labels = tied_logits(rng, 80), rng.integers(0, 2, 80)
    assert scores(logits, labels, metrics=["f1"])["f1"] == pytest.approx(
        sk.f1_score(labels, logits > 0, average="macro")
    )


def test_a_final_sigmoid_keeps_tiny_probabilities_apart(rng):
    logits, labels = rng.uniform(-30, 3, 80).astype(np.float32), rng.integers(0, 2, 80)
    assert_equal(scores(logits, labels, last=nn.Sigmoid()), of_yes_or_no(logits, labels))


@pytest.mark.parametrize("last", [None, nn.Softmax(1), nn.LogSoftmax(1)])
@pytest.mark.parametrize("one_hot", [False, True])
def test_several_classes(last, one_hot, rng):
    logits, labels = repeated_rows(rng, 90, 4), rng.integers(0, 4, 90)
    logits[:, 3] -= 5  # this class is never predicted
    targets = np.eye(4, dtype=np.float32)[labels] if one_hot else labels
    assert_equal(scores(logits, targets, last=last), of_classes(logits, labels))


def test_confident_answers_do_not_tie(rng):
    labels = rng.integers(0, 3, 60)
    logits = (rng.normal(size=(60, 3)) + np.array([25, 0, 0])).astype(np.float32)
    assert scores(logits, labels)["auc"] == pytest.approx(of_classes(logits, labels)["auc"], rel=1e-13)


def test_several_labels(rng):
    logits, labels = tied_logits(rng, 70, 3), rng.integers(0, 2, (70, 3))
    found = scores(logits, labels.astype(np.float32), nn.BCEWithLogitsLoss())
    assert_equal(found, of_yes_or_no(logits, labels))


def test_several_labels_with_some_ignored(rng):
    logits, labels = tied_logits(rng, 70, 3), rng.integers(-1, 2, (70, 3))
    each = [of_yes_or_no(column[own >= 0], own[own >= 0]) for column, own in zip(logits.T, labels.T, strict=True)]
    wanted = {name: np.mean([item[name] for item in each]) for name in BUILT_IN[:-1]}
    assert scores(logits, labels, metrics=BUILT_IN[:-1]) == pytest.approx(wanted)


@pytest.mark.parametrize("ignored", [255, -100])
@pytest.mark.parametrize("classes_last", [False, True])
def test_pixels_with_ignored_labels(ignored, classes_last, rng):
    logits, labels = repeated_rows(rng, 9 * 4 * 5, 3), rng.choice([0, 1, 2, ignored], 9 * 4 * 5)
    labels[:20] = ignored  # the whole first sample
    outputs = logits.reshape(9, 4, 5, 3) if classes_last else np.moveaxis(logits.reshape(9, 4, 5, 3), -1, 1)
    found = scores(outputs, labels.reshape(9, 4, 5), nn.CrossEntropyLoss(ignore_index=ignored))
    assert_equal(found, of_classes(logits[labels != ignored], labels[labels != ignored]))


@pytest.mark.parametrize("channels", [1, 3])
def test_masks_of_yes_or_no(channels, rng):
    logits, masks = tied_logits(rng, 9, channels, 4, 5), rng.integers(0, 2, (9, channels, 4, 5))
    rows = [np.moveaxis(item, 1, -1).reshape(-1, channels).squeeze() for item in (logits, masks)]
    assert_equal(scores(logits, masks.astype(np.float32), nn.BCEWithLogitsLoss()), of_yes_or_no(*rows))


def test_the_padding_class_is_not_in_the_mean(rng):
    logits, labels = repeated_rows(rng, 90, 4), rng.integers(0, 4, 90)
    probabilities, real = softmax(logits.astype(np.float64), 1)[labels > 0], labels[labels > 0]
    wanted = np.mean([sk.roc_auc_score(real == number, probabilities[:, number]) for number in (1, 2, 3)])
    assert scores(logits, labels, nn.CrossEntropyLoss(ignore_index=0))["auc"] == pytest.approx(wanted)


@pytest.mark.filterwarnings("ignore:No positive class")
def test_a_label_that_never_applies_counts_as_zero(rng):
    logits, labels = tied_logits(rng, 40, 3), rng.integers(0, 2, (40, 3)) * [1, 1, 0]
    wanted = of_yes_or_no(logits, labels)
    assert math.isnan(wanted.pop("auc"))
    found = scores(logits, labels)
    assert math.isnan(found.pop("auc"))
    assert_equal(found, wanted)


@pytest.mark.parametrize(
    ("name", "outputs", "labels", "cause"),
    [
        ("auc", [1, 2], [1, 1], "every sample has class 1"),
        ("auc", [[1, 2, 3], [3, 1, 2]], [0, 1], "no sample has class 2"),
        ("average_precision", [1, 2], [0, 0], "no sample has class 1"),
        ("precision", [-1, -2], [0, 1], "nothing was predicted to be positive"),
        ("recall", [1, -2], [0, 0], "no label is positive"),
        ("iou", [-1, -2], [0, 0], "no label is positive, and nothing"),
        ("r2", [1, 2], [3.0, 3.0], "the targets do not vary"),
        *((name, [[1, 2], [2, 1]], [-1, -1], "all labels are ignored") for name in [*BUILT_IN, "accuracy", "f1"]),
    ],
)
def test_an_undefined_score_names_its_cause(name, outputs, labels, cause, capsys):
    score = scores(outputs, labels, metrics=[name])[name]
    assert type(score) is float and math.isnan(score)
    assert f"{name} is undefined (NaN), because {cause}" in capsys.readouterr().err


def test_outputs_that_are_not_numbers_have_no_ranking(capsys):
    class Log(nn.Module):
        def forward(self, x):
            return x.log()

    found = scores([[-1, 1, 2], [1, 2, 3], [3, 1, 2]], [0, 1, 2], last=Log())
    assert all(math.isnan(found[name]) for name in ("auc", "average_precision", "perplexity"))
    assert "auc is undefined (NaN), because the model's outputs are not all finite" in capsys.readouterr().err


def test_the_portable_exp_is_accurate(rng):
    x = np.concatenate([-rng.exponential(30, 2000), [0, -np.inf]])
    assert portable_math.exp_of_array(x) == pytest.approx(np.exp(x), rel=1e-15, abs=0)


def test_several_labels_that_a_step_returns(rng):
    def step(model, batch):
        output, target = batch[:, :3], batch[:, 3:]
        return {"loss": output.mean(), "output": output, "target": target}

    logits, labels = tied_logits(rng, 33, 3), rng.integers(0, 2, (33, 3))
    labels[-1] = 0, 1, 0  # alone in the last batch, it looks like a one-hot row
    found = tk.Trainer(nn.Identity(), step=step, metrics=BUILT_IN).evaluate(np.hstack([logits, labels], dtype="f"), 16)
    assert_equal({name: found[name] for name in BUILT_IN}, of_yes_or_no(logits, labels))
