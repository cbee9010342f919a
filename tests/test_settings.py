"""What each setting of LogisticRegression means, and which values the estimators refuse."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import Ridge, blobs
from scipy import sparse

import logitkit as lk

SHAPES = [(90, 5, 2), (90, 5, 4), (30, 80, 3), (8000, 120, 2), (8000, 30, 4)]


@pytest.fixture(params=SHAPES, ids=str)
def data(request):
    """X, y and weights, with columns of unequal means and spreads."""
    X, y = blobs(*request.param, density=0.6)
    random = np.random.default_rng(1)
    X[:, 1] += 50
    return X * 10 ** random.uniform(-1, 1, X.shape[1]), y, random.uniform(0.1, 3, len(y))


def assert_optimal(exact, X, y, options, **arguments):
    best = exact.solve()[1]
    for storage in (np.array, sparse.csr_array):
        model = lk.LogisticRegression(**options).fit(storage(X), y, **arguments)
        value = exact.evaluate(exact.pack(model.coef_, model.intercept_))[0]
        assert value == pytest.approx(best, rel=1e-7)
        assert exact.intercept or not model.intercept_.any()


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("rescale", [None, 1 / 255, "std"])
def test_rescale(data, rescale, intercept):
    X, y, weights = data
    X[:, 2] = 3
    variance = np.cov(X.T, aweights=weights, ddof=0).diagonal().copy()
    variance[2] = 1
    factors = variance if rescale == "std" else (rescale or 1) ** -2
    exact = Ridge(X, y, 0.1, weights, factors=factors, intercept=intercept)
    options = {"C": 0.1, "rescale": rescale, "fit_intercept": intercept}
    assert_optimal(exact, X, y, options, sample_weight=weights)


def test_penalty_factor(data):
    X, y, _ = data
    factors = np.resize([100, 1, 0.01], X.shape[1])
    factors[3] = 0
    assert_optimal(Ridge(X, y, 0.01, factors=factors), X, y, {"C": 0.01, "penalty_factor": factors})


@pytest.mark.parametrize(
    "options",
    [{"fit_intercept": False}, {"rescale": "std"}, {"rescale": 0.5}, {"penalty_factor": [1, 0, 2]}],
)
def test_settings_without_a_penalty(options):
    X, y = blobs(90, 3, 3)
    exact = Ridge(X, y, np.inf, intercept=options.get("fit_intercept", True))
    assert_optimal(exact, X, y, {"C": np.inf, **options})


def test_offset(data):
    X, y, weights = data
    weights[:5] = 0
    offset = 20 + np.random.default_rng(2).normal(size=(len(y), 1 if y.max() == 1 else y.max() + 1))
    exact = Ridge(X, y, 1, weights, offset)
    assert_optimal(exact, X, y, {}, sample_weight=weights, offset=offset)


@pytest.mark.parametrize("balanced", [True, False])
def test_class_weight(data, balanced):
    X, y, weights = data
    weights[y == 0] *= 5
    totals = np.bincount(y, weights)
    by_class = totals.mean() / totals if balanced else np.where(np.arange(len(totals)) == 1, 9, 1)
    options = {"class_weight": "balanced" if balanced else {1: 9}}
    assert_optimal(Ridge(X, y, 1, weights * by_class[y]), X, y, options, sample_weight=weights)


@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-11, 0])
def test_tol(data, tol):
    X, y, _ = data
    model = lk.LogisticRegression(tol=tol).fit(X, y)
    assert Ridge(X, y, 1).gap(model.coef_, model.intercept_, from_zero=False) < max(tol, 1e-12)
    assert 0 <= model.optimality_gap_ < max(tol, 1e-12)


@pytest.mark.parametrize("scheme", ["softmax", "ovo"])
def test_a_warm_start_saves_steps_and_changes_no_answer(data, scheme):
    X, y, _ = data
    model = lk.LogisticRegression(warm_start=True, multiclass=scheme).fit(X, y)
    steps, coef = model.n_iter_.sum(), model.coef_
    kept = coef.copy()
    assert model.fit(X, y).n_iter_.sum() < steps
    for X_next, y_next in [(X, y), (-100 * X, y), (X[:, :3], y), (X, y == 0)]:
        model.set_params(C=1e-3).fit(X_next, y_next)
        cold = lk.LogisticRegression(C=1e-3, multiclass=scheme).fit(X_next, y_next)
        assert_allclose(model.predict_proba(X_next), cold.predict_proba(X_next), atol=2e-3)
    assert_array_equal(coef, kept)


def test_a_warm_start_can_lose_its_intercept(data):
    X, y, _ = data
    model = lk.LogisticRegression(warm_start=True).fit(X, y)
    model.set_params(fit_intercept=False).fit(X, y)
    assert not model.intercept_.any()
    assert Ridge(X, y, 1, intercept=False).gap(model.coef_, model.intercept_) < 1e-7


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"penalty": None, "C": 0.1}, {"C": np.inf}),
        ({"penalty": "none"}, {"C": np.inf}),
        ({"penalty": "l2", "l1_ratio": None}, {}),
        ({"penalty": "elasticnet", "l1_ratio": 0}, {}),
        ({"penalty": "l2", "l1_ratio": 0.5}, {}),
        ({"penalty": "l1", "solver": "liblinear"}, {"l1_ratio": 1}),
        ({"penalty": "elasticnet", "l1_ratio": 0.5}, {"l1_ratio": 0.5}),
        ({"penalty": None, "l1_ratio": 1}, {"C": np.inf}),
        ({"C": np.int64(2), "n_jobs": -1}, {"C": 2.0}),
        *(
            ({"solver": solver}, {})
            for solver in ("lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")
        ),
    ],
    ids=str,
)
def test_scikit_learns_settings_are_translated(given, meant):
    X, y = blobs(90, 5, 3)
    assert_array_equal(*(lk.LogisticRegression(**s).fit(X, y).coef_ for s in (given, meant)))


@pytest.mark.parametrize(
    "estimator", [lk.MSEClassifier, lk.GradientDescentClassifier, lk.LogisticRegression]
)
def test_verbose_shows_progress_and_leaves_no_thread(estimator, capsys):
    X, y = blobs(90, 5, 3)
    threads = set(threading.enumerate())
    quiet = estimator().fit(X, y)
    assert capsys.readouterr() == ("", "")
    assert_allclose(estimator(verbose=1).fit(X, y).coef_, quiet.coef_, atol=1e-8)
    out, err = capsys.readouterr()
    assert not out
    assert ("gap" if estimator is lk.LogisticRegression else "100%") in err
    assert set(threading.enumerate()) <= threads


BAD_SETTINGS = {
    "C": [0, -1, np.nan, "1", None, 1e-320],
    "l1_ratio": [-1, 2, "0"],
    "Cs": [0, 2.5, [], [1, 0], [1, np.inf], "a", [[1]], 10**9],
    "l1_ratios": [0.5, [], [2], ["a"]],
    "cv": [1, 2.5, "a", int, [1, 2], 11, [], [([0, 1], [99])], [([0, 1, 2], [])]],
    "scoring": ["best", 3],
    "selection": ["1se"],
    "penalty": ["l3"],
    "solver": ["adam"],
    "fit_intercept": ["no", None],
    "warm_start": ["no"],
    "class_weight": ["auto", {"0": 2}, {0: -1}, {0: np.nan}, [1, 2, 3]],
    "multiclass": ["auto", None, np.eye(2), 2 * np.eye(3), [[1, -1], [1], [-1, 1]]],
    "rescale": [0, -1, "minmax", np.inf, [1, 2], 1e-200, 1e200],
    "penalty_factor": [[1], [1, -1], [1, np.nan], "a"],
    "tol": [-1, np.nan],
    "max_iter": [0, 2.5, None],
    "n_jobs": [0, 1.5],
    "learning_rate": [0, np.inf, "auto"],
    "l2": [-1, None],
    "batch_size": [0, 0.5],
    "epochs": [0, 1.5],
    "shuffle": ["no"],
}


@pytest.mark.parametrize(
    ("estimator", "name", "value"),
    [
        (estimator, name, value)
        for estimator in (
            lk.MSEClassifier,
            lk.GradientDescentClassifier,
            lk.LogisticRegression,
            lk.LogisticRegressionCV,
        )
        for name in estimator().get_params()
        for value in BAD_SETTINGS.get(name, [])
    ],
)
def test_bad_settings_are_named(estimator, name, value):
    with pytest.raises(ValueError, match=rf"\b{name}\b"):
        estimator(**{name: value}).fit(*blobs(30, 2, 3))
