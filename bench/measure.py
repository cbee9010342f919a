"""Time and memory of one call."""

import math
import os
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
SLOW = 5.0  # seconds; a slower call runs once
PAUSE = 0.2  # idle BLAS and OpenMP threads spin about this long, against the next contestant


def best_time(
    call: Callable[[], Result], spend: float = 0.5, least: int = 2
) -> tuple[float, Result]:
    """The best of `least` or more runs that fill `spend` seconds, and the last result."""
    time.sleep(PAUSE)
    best, runs, deadline = math.inf, 0, time.perf_counter() + spend
    while True:
        start = time.perf_counter()
        result = call()
        end = time.perf_counter()
        best, runs = min(best, end - start), runs + 1
        if best > SLOW or (runs >= least and end > deadline):
            return best, result


def run_python(*arguments: object) -> bytes:
    """What a new process prints."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True).stdout


def extra_memory(call: Callable[[], object]) -> int:
    """Peak bytes allocated through Python and NumPy. Tracing is slow, so this run is not timed."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
