"""What a model's outputs stand for. Each task has a file, and `infer_task` is the one place that chooses among them."""

from trainkit.errors import InputError, brief
from trainkit.support.registry import classes_of
from trainkit.tasks.base import Evidence, Task
from trainkit.tasks.classification import Classification
from trainkit.tasks.multilabel import Multilabel
from trainkit.tasks.regression import Regression
from trainkit.tasks.segmentation import Segmentation

__all__ = ["Classification", "Evidence", "Multilabel", "Regression", "Segmentation", "Task", "infer_task"]

# Each of these is asked only once the narrower ones before it have declined, and any other task is asked before them.
_BROAD_TASKS: list[type[Task]] = [Multilabel, Segmentation, Classification, Regression]


def infer_task(evidence: Evidence) -> Task:
    """Return the first task that recognises the evidence."""
    others: list[type[Task]] = [cls for cls in classes_of("task") if cls not in _BROAD_TASKS]
    if evidence.stated not in (None, *(cls.name for cls in (*others, *_BROAD_TASKS))):
        raise InputError(f"the task {brief(evidence.stated)} is unknown to this trainkit; upgrade it")
    found = [cls for cls in others if cls.name == evidence.stated or cls.recognises(evidence)]
    chosen = found[0] if found else next(cls for cls in _BROAD_TASKS if cls.recognises(evidence))
    return chosen(evidence)
