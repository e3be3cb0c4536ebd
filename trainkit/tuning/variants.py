"""`RecipeVariants` builds the runs of a group from one reading of the recipe, whatever happens to its file later."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from trainkit.recipe.experiment import Experiment, assemble
from trainkit.recipe.text.document import Document
from trainkit.run.directions import directions_of
from trainkit.run.settings import watched_score
from trainkit.training.trainer import record_of


@dataclass(frozen=True)
class RecipeVariants:
    """This holds a recipe's text, its path, and the overrides that all runs share."""

    text: str
    path: Path
    overrides: tuple[str, ...]

    @classmethod
    def read(cls, path: Path, overrides: Sequence[str]) -> "RecipeVariants":
        """Read the recipe's file."""
        return cls(Document.read(path).text, path, tuple(overrides))

    def document(self, own_overrides: Sequence[str] = ()) -> Document:
        """Return the recipe with the shared overrides, and those of one run on top."""
        return Document(self.text, str(self.path), self.path.parent, [*self.overrides, *own_overrides])

    def experiment(self, own_overrides: Sequence[str], out: Path | None) -> Experiment:
        """Build one run, which goes on from the checkpoint in `out` if there is one."""
        return assemble(self.document(own_overrides), out, resume=out is not None)


def monitor_of(experiment: Experiment) -> tuple[str, str]:
    """Return the name of the score that picks the run's best epoch, and "min" or "max" for the way it should go."""
    run, settings = record_of(experiment.trainer), experiment.settings.checkpoint
    monitor = settings.monitor or watched_score("", None, run.score_names(validated="val" in experiment.data.sources))
    return monitor, settings.mode or directions_of(run).mode(monitor, "checkpoint.monitor")
