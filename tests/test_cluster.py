"""Fits on worker processes, which listen on the loopback interface alone."""

import os
import signal

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, wait
from reference import Ridge, blobs
from scipy import sparse

import logitkit as lk
from logitkit._chunks import cluster


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with pytest.MonkeyPatch.context() as patch:
        # The cluster changes the environment of this process too.
        patch.setattr(os, "environ", os.environ.copy())
        with (
            LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
            Client(local) as c,
        ):
            yield c


def sorted_rows(storage=np.asarray):
    X, y = blobs(90_000, 30, 3, density=0.2)
    X, y = X[y.argsort()], np.sort(y)
    lazy = da.from_array(X, ((20_000, 0, 5_000, *[6_500] * 10), -1)).map_blocks(storage)
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):
        wait(lazy := lazy.persist())
    return X, y, lazy


def assert_optimal(model, X, y):
    assert Ridge(X, y, 1).gap(model.coef_, model.intercept_, from_zero=False) < 1e-7


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_the_rows_stay_on_their_workers(client, storage):
    X, y, lazy = sorted_rows(storage)

    def sent():
        return sum(
            client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values()
        )

    before = sent()
    model = lk.LogisticRegression().fit(lazy, y)
    assert_optimal(model, X, y)
    assert sent() - before < 0.15 * X.nbytes
    np.testing.assert_allclose(model.predict_proba(lazy).compute(), model.predict_proba(X))


def test_a_large_model_and_a_deep_tree(client, monkeypatch):
    monkeypatch.setattr(cluster, "_LARGEST_INLINE", 0)
    monkeypatch.setattr(cluster, "_FAN_IN", 2)
    monkeypatch.setattr(cluster._OnCluster, "_count_groups", lambda _, chunks, __: len(chunks))
    X, y, lazy = sorted_rows()
    assert_optimal(lk.LogisticRegression().fit(lazy, da.from_array(y, 7000)), X, y)


def test_a_worker_is_killed_in_mid_fit(client, monkeypatch):
    X, y, lazy = sorted_rows()
    victim, rounds, get = min(client.run(os.getpid).values()), [], client.get

    def get_and_kill(*arguments, **options):
        rounds.append(None)
        if len(rounds) == 4:
            os.kill(victim, signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
        return get(*arguments, **options)

    monkeypatch.setattr(Client, "get", lambda _, *a, **k: get_and_kill(*a, **k))
    assert_optimal(lk.LogisticRegression().fit(lazy, y), X, y)
    assert len(rounds) > 4
    assert victim not in client.run(os.getpid).values()
