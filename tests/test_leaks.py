"""Many fits leave neither memory nor threads behind."""

import gc
import sys
import threading
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pytest
from reference import blobs
from scipy import sparse

import logitkit as lk


def held():
    """Resident kilobytes, the system's threads, and Python's blocks of memory."""
    gc.collect()
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return np.array(
        [int(status[key].split()[0]) for key in ("VmRSS", "Threads")] + [sys.getallocatedblocks()]
    )


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_ten_thousand_small_fits():
    X, y = blobs(60, 4, 3)
    fits = [
        (lk.LogisticRegression(), X, y),
        (lk.LogisticRegression(C=np.inf), X, y == 0),
        (lk.LogisticRegression(l1_ratio=1), X.astype(np.float32), y == 0),
        (lk.LogisticRegression(), sparse.csr_array(X), y == 0),
        (lk.FirthLogisticRegression(), X, y == 0),
        (lk.GradientDescentClassifier(epochs=5), X, y),
    ] * 8
    # The first goes through the general solver, and the second is large enough for threads.
    fits += [
        (lk.LogisticRegression(multiclass="ovo"), X, y),
        (lk.LogisticRegression(n_jobs=2), *blobs(6000, 40, 2)),
    ]

    def run(count):
        for model, X, y in islice(cycle(fits), count):
            model.fit(X, y).predict_proba(X)

    run(500)
    before, threads = held(), threading.active_count()
    run(10_000)
    assert (held() - before <= [1000, 0, 200]).all()
    assert threading.active_count() <= threads
