"""Finding out which way each of a run's scores should go, for those who watch one."""

from trainkit.run.record import Run, named
from trainkit.tasks.metrics import Directions

_MODES = {True: "max", False: "min", None: None}


def directions_of(run: Run) -> Directions:
    """Collect what the run's metrics say of themselves, under the names that the history gives their scores."""
    stated: dict[str, str | None] = {}
    for owner, objective in run.objectives.items():
        for head in objective.heads:
            for metric in head.metrics:
                name = named(owner, head.score_name(metric.name))
                stated[name] = stated[f"val_{name}"] = _MODES[metric.larger_is_better]
    return Directions(stated)


def tell_watchers(run: Run) -> None:
    """Give the callbacks and the schedules the directions of the run's scores."""
    directions = directions_of(run)
    run.callbacks.share_directions(directions)
    for update in run.updates:
        update.schedule._check_mode(directions)
