"""The trainer's public attributes reach the loop, and its private ones reach no other file."""

import ast
from pathlib import Path

import trainkit as tk
from tests.training.support import At, fit, make_trainer, sgd, small_model, weights
from trainkit import nn, optim

ROOT = Path(__file__).parents[2]


def private_uses(source):
    """Return the lines that take a private attribute of anything whose name ends in "trainer"."""
    return [
        node.lineno
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Attribute) and node.attr.startswith("_") and not node.attr.endswith("__")
        if ast.unparse(node.value).lower().endswith("trainer")
    ]


def test_no_other_file_touches_the_private_attributes_of_a_trainer():
    assert private_uses("trainer._a\nself._trainer._b = 1\nrun.trainer.model._c\ntrainer.__class__") == [1, 2]
    paths = [
        path for folder in ("trainkit", "tests", "benchmarks", "examples") for path in (ROOT / folder).rglob("*.py")
    ]
    paths.remove(ROOT / "trainkit/training/trainer.py")
    sources = {path: text for path in paths if "rainer._" in (text := path.read_text(encoding="utf-8"))}
    assert {path: lines for path, text in sources.items() if (lines := private_uses(text))} == {}


def test_an_optimizer_that_a_callback_assigns_takes_the_next_step():
    def hold_still(trainer):
        trainer.optimizer = optim.SGD(trainer.model.parameters(), lr=0.0)

    held = fit(make_trainer(callbacks=[At(2, hold_still)]), epochs=1)
    paused = fit(make_trainer(), stop_after=2)
    assert held.step == 5
    assert [item.tolist() for item in held.model.parameters()] == [item.tolist() for item in paused.model.parameters()]


def test_a_scaler_that_a_callback_assigns_counts_the_later_steps():
    scaler = tk.amp.GradientScaler(tk.amp.GradientScaling(initial_scale=2))
    fit(make_trainer(callbacks=[At(2, lambda trainer: setattr(trainer, "scaler", scaler))]), epochs=1)
    assert scaler.total_steps == 3


def test_attributes_that_are_assigned_between_calls_count_as_arguments_would(tmp_path):
    assigned = make_trainer()
    assigned.seed, assigned.out = 7, tmp_path
    assert weights(fit(assigned).model) == weights(fit(make_trainer(seed=7)).model)
    assert (tmp_path / "checkpoints/last.safetensors").exists()


def test_callbacks_get_the_users_own_subclass():
    class Own(tk.Trainer):
        def __init__(self, **options):
            self.model, self.seen = small_model(), []
            super().__init__(self.model, nn.CrossEntropyLoss(), sgd(self.model.parameters()), **options)

    trainer = fit(Own(callbacks=[At(1, lambda given: given.seen.append(given))], verbose=False), epochs=1)
    assert trainer.seen == [trainer]
