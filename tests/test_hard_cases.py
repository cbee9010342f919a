"""Columns and classes that keep other solvers from the optimum, with default settings."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import Ridge, blobs, losses_and_residuals
from scipy import sparse

import logitkit as lk

TINY, TALL, LARGE = (120, 6, 3), (20_000, 20, 3), (12_000, 200, 2)
each_shape = pytest.mark.parametrize("shape", [(120, 6, 2), TINY, TALL, LARGE], ids=str)
each_storage = pytest.mark.parametrize("storage", [np.array, sparse.csr_array])


def spoil(X, kind):
    if kind == "unix time":
        X[:, 0] = 1.7e9 + 3600 * X[:, 0]
    elif kind == "float32 year":
        X[:, 0] = np.rint(2015 + 3 * X[:, 0])
        X = X.astype(np.float32)
    elif kind == "scales":
        X *= np.geomspace(1e-6, 1e9, X.shape[1])
    elif kind == "huge cell":
        X[17, 2] = 1e12
    elif kind == "outlying rows":
        X[[3, 50, 99]] *= 1e5
    elif kind == "redundant":
        X[:, :3] = np.eye(3)[np.arange(len(X)) % 3]
        X = np.c_[X, np.full(len(X), 7.0), np.zeros(len(X)), X[:, -1]]
    return X


KINDS = ["unix time", "float32 year", "scales", "huge cell", "outlying rows", "redundant"]


@each_shape
@pytest.mark.parametrize("kind", KINDS)
def test_awkward_columns_reach_the_optimum(shape, kind):
    X, y = blobs(*shape)
    X = spoil(X, kind)
    exact = Ridge(X, y, 1)
    best = exact.solve()[1]
    for storage in (np.array, sparse.csr_array):
        model = lk.LogisticRegression().fit(storage(X), y)
        assert exact.evaluate(exact.pack(model.coef_, model.intercept_))[0] / best - 1 < 1e-7
        assert model.optimality_gap_ < 1e-7


@pytest.mark.parametrize("kind", KINDS)
def test_awkward_columns_of_wide_sparse_data(kind):
    X, y = blobs(300, 900, 2, density=0.02)
    X = spoil(X, kind)
    model = lk.LogisticRegression().fit(sparse.csr_array(X), y)
    assert Ridge(X, y, 1).gap(model.coef_, model.intercept_, from_zero=False) < 1e-7


@pytest.mark.parametrize("classes", [2, 5])
def test_very_wide_sparse_data_is_stationary(classes):
    random = np.random.default_rng(0)
    rows, columns = np.arange(4000).repeat(30), (60_000 ** random.random(120_000)).astype(int)
    X = sparse.csr_array((np.full(120_000, 0.3), (rows, columns)), (4000, 60_000))
    y = (X @ random.normal(size=(60_000, classes))).argmax(axis=1)
    model = lk.LogisticRegression().fit(X, y)
    losses, R = losses_and_residuals(X @ model.coef_.T + model.intercept_, y, model.code_)
    value = losses.sum() + np.square(model.coef_).sum() / 2
    # The penalty's curvature of 1 bounds the gap by the gradient, if loosely.
    assert np.square(X.T @ R + model.coef_.T).sum() / 2 < 1e-5 * value
    assert abs(R.sum(axis=0)).max() < 0.1


@pytest.mark.parametrize("estimator", [lk.MSEClassifier, lk.GradientDescentClassifier])
@each_storage
# Outliers in every column inflate each deviation, and no fixed number of steps makes up for that.
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "outlying rows"])
def test_descent_on_awkward_sorted_rows(estimator, storage, kind):
    X, y = blobs(300, 12, 3, spread=3)
    X, y = spoil(X[y.argsort()], kind), np.sort(y)
    exact = Ridge(X, y, 1)
    best = (exact.evaluate(exact.solve()[0])[2].argmax(axis=1) == y).mean()
    assert estimator().fit(storage(X), y).score(storage(X), y) > best - 0.08


@pytest.mark.parametrize("estimator", [lk.MSEClassifier, lk.GradientDescentClassifier])
@pytest.mark.parametrize("options", [{"learning_rate": 1e4, "l2": 0}, {"l2": 1e3}])
def test_a_diverging_step_says_what_to_change(estimator, options):
    with pytest.raises(ValueError, match=r"diverged.*learning_rate"):
        estimator(**options).fit(*blobs(200, 5, 2, spread=0.3))


@pytest.mark.parametrize(("rows", "features"), [(10_000, 3), (100_000, 10), (30_000, 100)])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_one_positive_in_ten_thousand(rows, features, dtype):
    X = np.random.default_rng(0).normal(size=(rows, features)).astype(dtype)
    y = (np.arange(rows) % 10_000 == 5).astype(int)
    exact, model = Ridge(X, y, 1), lk.LogisticRegression().fit(X, y)
    coef, intercept = exact.unpack(exact.solve()[0])
    assert_allclose(model.coef_, coef, atol=1e-4, rtol=0)
    assert_allclose(model.intercept_, intercept, atol=1e-4, rtol=0)


@each_shape
@each_storage
@pytest.mark.parametrize("options", [{}, {"rescale": "std", "class_weight": "balanced"}])
def test_weights_repeat_and_drop_rows(shape, storage, options):
    X, y = blobs(*shape, density=0.5)
    weights = np.random.default_rng(1).integers(3, size=len(y))
    X[weights.argmin()] = 1e200
    rows = np.arange(len(y)).repeat(weights)
    weighted = lk.LogisticRegression(**options).fit(storage(X), y, weights)
    repeated = lk.LogisticRegression(**options).fit(storage(X[rows]), y[rows])
    assert_allclose(weighted.coef_, repeated.coef_, atol=1e-8 if len(y) < 1000 else 1e-3)


def test_a_class_without_weight_is_dropped():
    X, y = blobs(*TINY)
    model = lk.LogisticRegression().fit(X, y, y != 1)
    assert_array_equal(model.classes_, [0, 2])
    assert_allclose(model.coef_, lk.LogisticRegression().fit(X[y != 1], y[y != 1]).coef_)


@each_shape
def test_max_iter_warns_with_the_gap_left(shape):
    X, y = blobs(*shape, spread=3)
    with pytest.warns(lk.ConvergenceWarning, match="max_iter") as caught:
        model = lk.LogisticRegression(max_iter=1).fit(X, y)
    assert f"{model.optimality_gap_:.1e}" in str(caught[0].message)
    assert model.n_iter_.tolist() == [1]
    assert 0.03 < model.optimality_gap_ / Ridge(X, y, 1).gap(model.coef_, model.intercept_) < 30


def unpenalised(**options):
    return lk.LogisticRegression(C=np.inf, **options)


@each_shape
@each_storage
def test_dependent_columns_are_named(shape, storage):
    X, y = blobs(*shape)
    X, last = spoil(X, "redundant"), X.shape[1] - 1
    with pytest.warns(lk.CollinearityWarning) as caught:
        model = unpenalised().fit(storage(X), y)
    assert str([0, 1, 2, *range(last, last + 4)]) in str(caught[0].message)
    exact = Ridge(X[:, 1:-3], y, np.inf)
    losses = losses_and_residuals(X @ model.coef_.T + model.intercept_, y, model.code_)[0]
    assert losses.sum() == pytest.approx(exact.solve()[1], rel=1e-7)
    assert abs(model.coef_).max() < 100


def test_dependent_columns_of_a_frame_are_named():
    X, y = blobs(100, 3, 2)
    frame = pd.DataFrame(X, columns=["net", "age", "tax"]).eval("gross = net + tax")
    with pytest.warns(lk.CollinearityWarning, match=r"\['net', 'tax', 'gross'\]"):
        unpenalised().fit(frame, y)


@each_shape
@each_storage
@pytest.mark.parametrize("complete", [True, False])
def test_separation_ends_promptly_with_a_warning(shape, storage, complete):
    X, y = blobs(*shape)
    if complete:
        y = X[:, : shape[2]].argmax(axis=1)
    else:
        X[:, 0] = (y == 1) & (np.arange(len(y)) < 30)
    with pytest.warns(lk.SeparationWarning, match="finite C, or Firth"):
        model = unpenalised().fit(storage(X), y)
    assert np.isnan(model.optimality_gap_)
    assert np.isfinite(model.coef_).all()
    assert model.n_iter_.max() < 300


@pytest.mark.parametrize("scheme", ["softmax", "ovr", "ovo", "ecoc"])
def test_one_separated_class(scheme):
    with pytest.warns(lk.SeparationWarning):
        model = unpenalised(multiclass=scheme).fit(*lk.datasets.load_iris())
    assert np.isnan(model.optimality_gap_)


def test_separation_by_an_unpenalised_column():
    X, y = blobs(200, 3, 2)
    X[:, 0] = y * (np.arange(200) < 30)
    with pytest.warns(lk.SeparationWarning):
        lk.LogisticRegression(penalty_factor=[0, 1, 1]).fit(X, y)
    assert lk.LogisticRegression(penalty_factor=[1, 0, 0]).fit(X, y).optimality_gap_ < 1e-7


@pytest.mark.parametrize("odds", [1e3, 1e6])
@pytest.mark.parametrize("unit", [1, 1e-6])
def test_large_odds_raise_no_alarm(odds, unit):
    model = unpenalised().fit(unit * np.c_[[0, 0, 1, 1]], [0, 1, 0, 1], [odds, 1, 1, odds])
    assert model.coef_[0, 0] == pytest.approx(2 * np.log(odds) / unit, rel=1e-7)


@pytest.mark.parametrize(("rows", "features", "slope"), [(400, 2, 30), (20_000, 50, 100)])
def test_a_steep_boundary_raises_no_alarm(rows, features, slope):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, features))
    y = (slope * X[:, 0] + random.logistic(size=rows) > 0).astype(int)
    model = unpenalised().fit(X, y)
    assert model.coef_[0, 0] > slope / 2
    assert Ridge(X, y, np.inf).gap(model.coef_, model.intercept_) < 1e-7
