"""These functions share out a list of jobs between ranks, and put the results back in order."""

from typing import Any

from trainkit.distributed import world


def own_turns(jobs: list[Any]) -> list[Any]:
    """Return this rank's jobs. The ranks take them in turns."""
    return jobs[world().rank :: world().size]


def in_turns(by_rank: list[list[Any]]) -> list[Any]:
    """Merge each rank's results for its `own_turns` into one list, in the jobs' order."""
    return [results[turn] for turn in range(len(by_rank[0])) for results in by_rank if turn < len(results)]
