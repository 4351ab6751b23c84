"""The memory and cores that this process may use: the container's share, not the node's."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

PROGRAM_BYTES = 500 << 20
"""What the interpreter, the libraries' code, a source's buffers and the window of event ids take."""
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


def memory_limit(root: Path = Path("/")) -> int:
    """Bytes: the tightest cgroup limit, else the machine's memory."""
    machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limits = [*_cgroup_numbers(root, "", "memory.max"), *_cgroup_numbers(root, "memory", "memory.limit_in_bytes")]
    return min([machine, *(limit for (limit,) in limits)])


def model_memory(megabytes: float | None) -> int:
    """Gives the bytes that a model and its snapshots may use: those asked for, or all that the program leaves."""
    return max(0, memory_limit() - PROGRAM_BYTES) if megabytes is None else int(megabytes * 2**20)


def cpu_limit(root: Path = Path("/")) -> int:
    """Whole cores, at least one: the tightest cgroup quota, else those that the process may run on."""
    machine = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [
        *_cgroup_numbers(root, "", "cpu.max"),
        *_cgroup_numbers(root, "cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    return min([machine, *(math.ceil(quota / period) for quota, period in quotas)])


def fit_thread_pools() -> None:
    """Call before numpy is imported: its pools, FAISS's and Arrow's would otherwise count the node's cores."""
    cores = str(cpu_limit())
    for variable in _THREAD_VARIABLES:
        os.environ.setdefault(variable, cores)
    # A spinning thread burns the quota.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


def _cgroup_numbers(root: Path, controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in `files` for each group of this process that sets a limit. Version 2's controller is ''."""
    for folder in _cgroup_folders(root, controller):
        with suppress(OSError):
            words = [word for file in files for word in (folder / file).read_text().split()]
            if all(word.isdigit() for word in words):  # "max" and "-1" mean no limit
                yield [int(word) for word in words]


def _cgroup_folders(root: Path, controller: str) -> Iterator[Path]:
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                group = Path(path.lstrip("/"))
                yield from (root / "sys/fs/cgroup" / controller / level for level in (group, *group.parents))
