"""Linux's control groups hold the limits that a container or a cluster's scheduler sets on CPU time and memory."""

import math
from collections.abc import Iterator
from pathlib import Path

_MEMBERSHIPS, _MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def cpu_quota() -> int | None:
    """Return how many cores' worth of time this process may use, rounded up, or None if there is no limit."""
    quotas = []
    for group in _groups("cpu"):
        times = _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if len(times) == 2:
            allowed, period = times
            quotas.append(math.ceil(allowed / period))
    return min(quotas, default=None)


def memory_quota() -> int | None:
    """Return how many bytes this process may use, or None if there is no limit."""
    files = [group / name for group in _groups("memory") for name in ("memory.max", "memory.limit_in_bytes")]
    return min(_numbers(*files), default=None)


def _groups(controller: str) -> Iterator[Path]:
    """Yield the folder of this process's group and of each group around it, since all their limits apply."""
    for line in _text(_MEMBERSHIPS).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # version 2 names none, and has one tree for all
            group = Path(path.lstrip("/"))
            yield from (_MOUNT / controllers / folder for folder in (group, *group.parents))


def _numbers(*files: Path) -> list[int]:
    """Return the files' positive numbers. The words "max" and "-1" mean no limit, and are left out."""
    return [int(word) for file in files for word in _text(file).split() if word.isdecimal() and int(word)]


def _text(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:  # another system, or a group that the container cannot see
        return ""
