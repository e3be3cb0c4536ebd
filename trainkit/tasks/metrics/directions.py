"""Whether a score is best at its "min" or its "max"."""

import math
import re
from collections.abc import Mapping

from trainkit.support.notices import notify

MODES_BY_ENDING = {
    **dict.fromkeys(("accuracy", "top5_accuracy", "balanced_accuracy", "f1", "r2"), "max"),
    **dict.fromkeys(("mae", "rmse"), "min"),
}
_WORDS_FOR_LOWER = {"loss", "error", "err", "distance", "cost", "gap", "inaccuracy", "mae", "mse", "rmse"}
_WORDS_FOR_HIGHER = {
    *("dice", "dsc", "iou", "miou", "jaccard", "auc", "auroc", "auprc", "ap", "map", "precision", "recall"),
    *("sensitivity", "specificity", "f1", "f2", "fbeta", "fscore", "r2", "kappa", "mcc", "psnr", "ssim", "bleu"),
    *(
        "rouge",
        "ndcg",
        "mrr",
        "correlation",
        "corr",
        "pearson",
        "spearman",
        "reward",
        "dicecoef",
        "corrcoef",
        "matthews",
    ),
    *("similarity", "snr", "tpr", "tnr", "ppv", "npv", "hit", "hits"),
}
_NEGATIONS = {"neg", "minus"}


def default_mode(name: str) -> str:
    """Guess from its name alone whether a score such as "val_dice" or "size_mae" is best at its min or its max."""
    for ending, mode in MODES_BY_ENDING.items():
        if f"_{name}".endswith(f"_{ending}"):
            return mode
    with_capitals_split = re.sub(r"(?=[A-Z][a-z]{2})|(?<=[a-z]{3})(?=[A-Z])", "_", name)  # MeanIoU, F1Score
    words = {word for spelling in (name, with_capitals_split) for word in re.split(r"[^a-z0-9]+", spelling.lower())}
    words |= {word.rstrip("0123456789") for word in words}  # mAP50, dice1
    if words & (_WORDS_FOR_LOWER | _NEGATIONS) or name.endswith("loss"):
        return "min"
    return "max" if words & _WORDS_FOR_HIGHER or "acc" in name.lower() else "min"


class Directions:
    """Tells the mode of a run's scores. `stated` has each metric's, or None, by the full name of its score."""

    def __init__(self, stated: Mapping[str, str | None] | None = None) -> None:
        self._stated = dict(stated or {})
        self._announced: set[str] = set()

    def known_mode(self, name: str) -> str | None:
        """Return the mode of a loss, or of a metric that states its own. For any other score, return None."""
        return self._stated.get(name, "min" if f"_{name}".endswith("_loss") else None)

    def mode(self, name: str, watcher: str) -> str:
        """Return the score's mode. If it has to be guessed, tell the user which one `watcher` takes."""
        if mode := self.known_mode(name):
            return mode
        guess = default_mode(name)
        self.announce(name, watcher, guess)
        return guess

    def announce(self, name: str, watcher: str, mode: str) -> None:
        """Say, once, which mode `watcher` takes for a score that states none."""
        better, other = ("higher", "min") if mode == "max" else ("lower", "max")
        message = (
            f"{watcher} takes a {better} {name} to be better (mode {mode!r}), as nothing says which way it goes. "
            f"If that is wrong, give it the mode {other!r}. A metric of your own can say so with `higher_is_better`."
        )
        if message not in self._announced:
            self._announced.add(message)
            notify(message)


def improves(score: float | None, best: float | None, mode: str, margin: float = 0.0) -> bool:
    """Say whether a score beats the best so far by more than `margin`."""
    if score is None or math.isnan(score):
        return False
    return best is None or (score < best - margin if mode == "min" else score > best + margin)
