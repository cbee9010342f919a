"""Finds each case's fastest peer and its loosest sufficient tolerance, and keeps them on file."""

import json
import math
import sys
import time
from pathlib import Path
from typing import TypedDict

from bench import peers, problems, trial
from bench.data import cached
from bench.measure import SLOW
from bench.trial import Trial

GAP = 1e-6  # how far above the optimum, relatively, a contestant may end
LIMIT = 90.0  # seconds for one trial
TOLERANCES = [float(f"{digit}e{power}") for power in range(3, -15, -1) for digit in (5, 2, 1)]
RECORDS = Path(__file__).with_name("peers.json")


class Record(TypedDict):
    peer: str
    tol: float
    optimum: float  # with seed 0


def records() -> dict[str, Record]:
    return json.loads(RECORDS.read_text()) if RECORDS.exists() else {}


@cached
def _solved(name: str, seed: int) -> float:
    from bench.optimum import minimum

    return sum(minimum(problem) for problem in problems.load(name, seed))


def known_optimum(name: str, seed: int) -> float:
    record = records().get(name)
    return record["optimum"] if record and seed == 0 else _solved(name, seed)


def gap(objective: float | None, optimum: float) -> float:
    if objective is None or math.isnan(objective):
        return math.inf
    return max(objective / optimum - 1, 0.0)


def _tune(
    name: str, seed: int, peer: str, tol: float, optimum: float, rival: float
) -> Trial | None:
    """The peer's fastest trial within GAP, unless it cannot beat `rival` seconds."""
    best = None
    misses: list[tuple[int, float]] = []
    loose, tight = -1, len(TOLERANCES)  # the answer lies between these indices
    index = start = TOLERANCES.index(float(f"{tol:.0e}"))
    limit = min(LIMIT, max(1.2 * rival, 2.0))  # a restarted worker costs more than a short wait
    while loose + 1 < tight:
        result = trial.run(name, seed, peer, TOLERANCES[index], limit, repeat_under=0.3)
        reached = gap(result.objective, optimum)
        note = f"{peer}, tol {result.tol:g}: {result.seconds:.3g} s, gap {reached:.1e}"
        print(f"  {name}: {note}", file=sys.stderr, flush=True)
        if reached <= GAP:
            best, tight = result, index
            if result.seconds > 3 * rival and reached > GAP / 10:
                break  # too little slack left to catch up
        elif result.objective is None:
            if rival < math.inf:
                break
            tight = index
        else:
            stalled = any(index - i >= 6 and reached > before / 2 for i, before in misses)
            if result.seconds > rival or (stalled and (reached < 1e-3 or result.tol < 1e-6)):
                break
            misses.append((index, reached))
            loose = index
        # The gap shrinks about as the square of the tolerance, which has three steps a decade.
        jump = 1.5 * math.log10(min(max(reached, 1e-10), 1e-2) / GAP)
        if result.objective is None or (loose < 0 and reached <= GAP and index < start):
            jump = -3  # still no sign of the loose end
        index += round(jump)
        index = min(max(index, loose + 1), tight - 1)
    return best


def search(name: str, seed: int, budget: float) -> Record:
    """Race the candidates, starting from the last winner. Only seed 0 is written to the file."""
    optimum = known_optimum(name, seed)
    first = problems.SPECS[name].first_peer
    record = records().get(
        name, Record(peer=first, tol=peers.loose_tolerance(first) / 100, optimum=optimum)
    )
    entrants = dict.fromkeys(
        [record["peer"], first, *peers.candidates(problems.load(name, seed)[0])]
    )
    fastest, deadline = math.inf, time.perf_counter() + budget
    for peer in filter(peers.is_installed, entrants):
        if time.perf_counter() > deadline:
            print(f"  {name}: no time left for {peer}", file=sys.stderr)
            continue
        # A rival starts loose: if it is too slow even there, one trial rules it out.
        tol = record["tol"] if peer == record["peer"] else peers.loose_tolerance(peer)
        try:
            result = _tune(name, seed, peer, tol, optimum, fastest)
        except Exception as error:  # such as a singular Hessian in float32
            print(f"  {name}: {peer} failed: {error!r}", file=sys.stderr)
            continue
        if result and result.objective and result.seconds < fastest:
            fastest, optimum = result.seconds, min(optimum, result.objective)
            record = Record(peer=peer, tol=result.tol, optimum=optimum)
    if seed == 0:
        RECORDS.write_text(json.dumps(records() | {name: record}, indent=1, sort_keys=True) + "\n")
    return record


def retime(name: str, seed: int, record: Record, optimum: float) -> Trial:
    """Time the recorded peer, tightening its tolerance until it ends within GAP."""
    start = TOLERANCES.index(record["tol"])
    for step in (0, 1, 2, 3, 6, 9):
        tol = TOLERANCES[min(start + step, len(TOLERANCES) - 1)]
        result = trial.run(name, seed, record["peer"], tol, LIMIT, repeat_under=SLOW)
        if result.objective is None or gap(result.objective, optimum) <= GAP:
            break
    return result
