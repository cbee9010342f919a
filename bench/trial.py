"""One timed run of a peer, in a worker process so that a time limit can end it."""

import faulthandler
import functools
import multiprocessing
import os
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from bench import peers, problems
from bench.measure import PAUSE, best_time


class Trial(NamedTuple):
    peer: str
    tol: float
    seconds: float
    objective: float | None  # None: stopped at the time limit


_load = functools.lru_cache(maxsize=1)(problems.load)


@functools.cache
def _worker() -> ProcessPoolExecutor:
    # Not fork: OpenMP hangs in a forked child.
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _run_here(
    name: str, seed: int, peer: str, tol: float, limit: float, repeat_under: float
) -> Trial:
    warnings.simplefilter("ignore")  # convergence is judged by the objective
    case = _load(name, seed)
    fits = [peers.prepare(peer, problem, tol) for problem in case]
    threadpool_limits(peers.blas_threads(peer), "blas")
    with open(os.devnull, "w") as nowhere:
        # This watchdog is a C thread, so it also ends a peer that holds the GIL.
        faulthandler.dump_traceback_later(limit + PAUSE, exit=True, file=nowhere)
        try:
            seconds, weights = best_time(lambda: [fit() for fit in fits], spend=0, least=1)
        finally:
            faulthandler.cancel_dump_traceback_later()
    if seconds < repeat_under:
        seconds = min(seconds, best_time(lambda: [fit() for fit in fits], 0.2, least=1)[0])
    return Trial(peer, tol, seconds, problems.objective(case, weights))


def run(name: str, seed: int, peer: str, tol: float, limit: float, repeat_under: float) -> Trial:
    """Time a peer on a case; more than once if it needs under `repeat_under` seconds."""
    start = time.perf_counter()
    try:
        return _worker().submit(_run_here, name, seed, peer, tol, limit, repeat_under).result()
    except BrokenProcessPool:
        _worker.cache_clear()
        if time.perf_counter() - start < limit:
            raise  # a crash, not the watchdog
        return Trial(peer, tol, limit, None)
