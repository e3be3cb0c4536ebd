"""These functions give a first recipe a model for a column of text. Writing that recipe downloads nothing."""

import math

from trainkit.data.kinds.tables.text import published, vocabulary
from trainkit.data.sources import Source
from trainkit.recipe.starter.draft import Draft

_WEIGHTS = "hf:sentence-transformers/all-MiniLM-L6-v2"
_TEXTS_TO_FINE_TUNE_ON = 14_000


def add_text_model(draft: Draft, source: Source, pretrained: bool) -> None:
    """Write a `WordBag`, or with `pretrained` a `Bert` that starts from MiniLM."""
    texts = len(source)
    if isinstance(draft.val, float) and texts >= 1000:  # every further text brings new words
        draft.val = 0.1
    if source.labels_are_names:  # the loss rises from overconfidence while the accuracy still improves
        draft.monitor = "val_balanced_accuracy" if "balanced_accuracy" in draft.metrics else "val_accuracy"
    draft.dropout_setting = "dropout"
    if pretrained:
        _add_minilm(draft, texts)
    else:
        _add_word_bag(draft, texts, len(source.classes or ()) if source.labels_are_names else 0)


def _add_word_bag(draft: Draft, texts: int, classes: int) -> None:
    draft.data.append(f"max_length: {vocabulary.USUAL_LIMIT}  # longer texts are cut to this many words")
    draft.model = ["type: WordBag", "dropout: 0.1"]
    draft.model_comment = "a learned vector for each word and pair of words in the training rows"
    # Two classes need only the sign of a score, and longer training fits rare words. Other targets need its size.
    steps, draft.rate = (200, 0.003) if classes == 2 and texts >= 1000 else (500, 0.01)
    draft.batch_size, draft.weight_decay = 16 if texts < 1000 else 128 if texts < 50_000 else 256, 0.1
    draft.epochs = min(max(round(steps / math.ceil(texts / draft.batch_size)), 4), 50)
    draft.about.append("For English text, --pretrained takes longer and usually scores better.")


def _add_minilm(draft: Draft, texts: int) -> None:
    draft.data += [
        f'tokenizer: {_WEIGHTS}  # needs `pip install "tokenizers<1"`',
        f"max_length: {published.USUAL_LIMIT}  # longer texts are cut to this many tokens; the model takes up to 512",
    ]
    draft.model = [
        "type: Bert",
        f"weights: {_WEIGHTS}  # downloaded once; needs `pip install huggingface_hub`",
        "pooling: mean",
        "dropout: 0.1",
    ]
    draft.model_comment = "MiniLM, which was trained on English"
    draft.batch_size = 16 if texts < 1000 else 32
    draft.epochs = min(max(round(_TEXTS_TO_FINE_TUNE_ON / texts), 1 if texts > 50_000 else 2), 10)
    draft.rate, draft.weight_decay = 1e-4, 0.01
    draft.schedule = "{type: OneCycleLR, pct_start: 0.1, cycle_momentum: false}"
