"""Metrics over a whole data set. Each batch gives a tally, the tallies are added, and the score comes from their sum.

Scores reach the weights through early stopping and schedules, so they follow the rules for the same bits.
"""

from trainkit.tasks.metrics.catalogue import METRICS, find_metric, find_metrics
from trainkit.tasks.metrics.class_scores import scores_and_labels
from trainkit.tasks.metrics.directions import Directions, default_mode, improves
from trainkit.tasks.metrics.metric import Metric, explain_undefined, ratio
from trainkit.tasks.metrics.totals import Totals

__all__ = [
    "METRICS",
    "Directions",
    "Metric",
    "Totals",
    "default_mode",
    "explain_undefined",
    "find_metric",
    "find_metrics",
    "improves",
    "ratio",
    "scores_and_labels",
]
