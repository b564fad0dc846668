"""The memory and the processors that this process may use, in a container too."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from tensorcalc.forks import LOADING


@cache
def total_memory() -> int:
    """The bytes of the machine, or of its container if those are fewer."""
    with LOADING:
        import psutil

    return int(min([psutil.virtual_memory().total, *memory_limits(Path("/"))]))


@cache
def cores() -> int:
    """The processors of the machine, or as many as its container's quota can keep busy."""
    return min([os.cpu_count() or 1, *[math.ceil(quota) for quota in processor_quotas(Path("/"))]])


@cache
def own_cache_bytes() -> int:
    """Of the second cache, for each processor that shares it. Where the system does not say, a usual size."""
    folder = Path("/sys/devices/system/cpu/cpu0/cache/index2")
    with suppress(OSError, ValueError):
        sharers = int((folder / "shared_cpu_map").read_text().replace(",", ""), 16).bit_count()
        return int((folder / "size").read_text().strip().removesuffix("K")) * 2**10 // max(1, sharers)
    return 2**19


def memory_limits(root: Path) -> Iterator[int]:
    for folder in _control_groups(root, "memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):
                yield int((folder / name).read_text())


def processor_quotas(root: Path) -> Iterator[float]:
    for folder in _control_groups(root, "cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):
                time, period = map(int, " ".join([(folder / name).read_text() for name in names]).split())
                if time > 0:
                    yield time / period


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of those above it, in either version of Linux's."""
    groups = []
    with suppress(OSError):
        groups = [line.split(":", 2)[1:] for line in (root / "proc/self/cgroup").read_text().splitlines()]
    for controllers, group in groups:
        if not controllers or controller in controllers.split(","):
            for level in (Path(group), *Path(group).parents):
                yield root / "sys/fs/cgroup" / (controllers and controller) / level.relative_to("/")
