"""The built-in metrics by name, and the way from whatever the user gives to a `Metric`."""

from collections.abc import Iterable
from typing import Any

from trainkit.core.determinism import name_of
from trainkit.errors import InputError, brief, suggestion
from trainkit.support.other_names import our_name_for
from trainkit.tasks.metrics.counting import COUNTING_METRICS
from trainkit.tasks.metrics.metric import Metric
from trainkit.tasks.metrics.own import function_metric, is_metric_object, object_metric
from trainkit.tasks.metrics.perplexity import PERPLEXITY
from trainkit.tasks.metrics.quantities import QUANTITY_METRICS
from trainkit.tasks.metrics.ranking import RANKING_METRICS

METRICS = {metric.name: metric for metric in (*COUNTING_METRICS, *RANKING_METRICS, PERPLEXITY, *QUANTITY_METRICS)}


def find_metric(given: Any, function_name: str | None = None) -> Metric:
    """Return the metric of that name, or make one of the user's object or function. A recipe names its functions."""
    if isinstance(given, Metric):
        return given
    if is_metric_object(given):
        return object_metric(given)
    if callable(given):
        return function_metric(given, function_name or name_of(given))
    if not isinstance(given, str) or given.lower() not in METRICS:
        hint = suggestion(our_name_for(str(given), METRICS) or given, METRICS)
        raise InputError(f"there is no metric named {brief(given)}. {hint}")
    return METRICS[given.lower()]


def find_metrics(given: Any) -> list[Metric]:
    """Return the metrics for a name, a function or an object, or for a list of them, and refuse names that clash."""
    is_list = isinstance(given, Iterable) and not isinstance(given, str | Metric)
    metrics = [find_metric(item) for item in (given if is_list else [given] if given else [])]
    names = ["epoch", "step", "loss", "lr", *(metric.name for metric in metrics)]
    if len(set(names)) < len(names):
        raise InputError(f"each metric needs a name of its own, got {names[4:]}")
    return metrics
