"""The machine: which kernels run, and on how many threads."""

import functools
import math
import os
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from logitkit import _core

Item = TypeVar("Item")
Result = TypeVar("Result")

_CGROUP = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
_ISA_RANKS = {"baseline": 0, "neon": 0, "avx2": 1, "avx512": 2}


def build_info() -> dict[str, Any]:
    """The instruction sets that are built, usable here and in use, and the default threads."""
    built, usable, in_use = _core.instruction_sets()
    return {"built": built, "usable": usable, "in_use": in_use, "threads": default_threads()}


def default_threads() -> int:
    """The cores that affinity, the cgroup's quota and OMP_NUM_THREADS all permit."""
    # joblib sets OMP_NUM_THREADS in its worker processes, which keeps them from oversubscribing.
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    cores = permitted_cores()
    return min(cores, int(requested) or cores) if requested.isdecimal() else cores


def permitted_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    return min(cores, cgroup_cores(_CGROUP) or cores)


@functools.cache
def cgroup_cores(root: Path) -> int | None:
    """The least CPU quota on the way from a container's root down to this process's group."""
    try:
        lines = _MEMBERSHIP.read_text().splitlines()
    except OSError:
        lines = []
    own = Path(next((line[4:] for line in lines if line.startswith("0::/")), ""))
    return min(filter(None, (_quota(root / group) for group in (own, *own.parents))), default=None)


def _quota(group: Path) -> int | None:
    """In cores, under version 2 or 1 of cgroups."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = " ".join((group / name).read_text() for name in names).split()
            return math.ceil(int(quota) / int(period)) if quota.isdecimal() else None
        except (OSError, ValueError, ZeroDivisionError):
            continue
    return None


class _SerialBlas:
    """Keeps BLAS on one thread while any call needs that.

    Our threads then share the work, BLAS's idle ones do not spin against them, and concurrent
    fits cannot change each other's bits by restoring the limit.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.holders: set[int] = set()
        self.controller: Any = None
        self.limit: Any = None

    def hold(self, holder: int) -> None:
        with self.lock:
            if self.controller is None:
                from threadpoolctl import ThreadpoolController

                self.controller = ThreadpoolController().select(user_api="blas")
            if not self.holders:
                self.limit = self.controller.limit(limits=1)
                self.give_up_control()
            self.holders.add(holder)

    def release(self, holder: int) -> None:
        with self.lock:
            self.holders.remove(holder)
            if not self.holders:
                self.limit.restore_original_limits()
                self.give_up_control()

    @staticmethod
    def give_up_control() -> None:
        """threadpoolctl would otherwise ignore the limits of every thread but this one."""
        from threadpoolctl import OpenBLASController

        OpenBLASController.clear_controlling_thread()

    def reset_in_child(self) -> None:
        self.lock.release()
        for holder in list(self.holders):
            self.release(holder)


_serial_blas = _SerialBlas()
if hasattr(os, "register_at_fork"):
    # A fork waits for the lock, so that no child inherits a limit that is half set.
    os.register_at_fork(
        before=_serial_blas.lock.acquire,
        after_in_parent=_serial_blas.lock.release,
        after_in_child=_serial_blas.reset_in_child,
    )


class Workers(_core.Workers):
    """The threads of one call. They start when a job is large enough, and end with the `with`."""

    def __init__(self, n_jobs: int | None = None) -> None:
        self.n_jobs = n_jobs

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        if id(self) in _serial_blas.holders:
            _serial_blas.release(id(self))

    def count_threads(self) -> int:
        if self.n_jobs is None or self.n_jobs < 0:
            return max(1, default_threads() + 1 + (self.n_jobs or -1))
        return min(self.n_jobs, permitted_cores())

    def limit_blas(self) -> None:
        _serial_blas.hold(id(self))

    def each(
        self, function: Callable[[Item], Result], items: Sequence[Item], cycles: float
    ) -> list[Result]:
        """`map` with NumPy's floating-point warnings off, as they are on the fit's own thread."""

        def quietly(item: Item) -> Result:
            with np.errstate(all="ignore"):
                return function(item)

        return self.map(quietly, items, cycles)


def _apply_isa_limit(name: str) -> None:
    if name not in _ISA_RANKS:
        raise ImportError(f"LOGITKIT_ISA is {name!r}, but must be one of {', '.join(_ISA_RANKS)}")
    usable = _core.instruction_sets()[1]
    _core.use_instruction_set(usable[min(_ISA_RANKS[name], len(usable) - 1)])


_apply_isa_limit(os.environ.get("LOGITKIT_ISA", "").strip().lower() or "avx512")
