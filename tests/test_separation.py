"""The verdict on separation, against a linear program."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import blobs, small_problem
from scipy import sparse
from scipy.optimize import linprog

import logitkit as lk


def leads(X, y):
    """For each row and other class, how the own class's lead changes with the coefficients."""
    cells, classes = np.c_[X, np.ones(len(X))], np.eye(y.max() + 1)[:, 1:]
    pairs = [
        (row, other) for row in range(len(X)) for other in range(len(classes)) if other != y[row]
    ]
    return np.array([np.kron(classes[y[row]] - classes[other], cells[row]) for row, other in pairs])


def perfect_pairs(A):
    """Maximises the sum of min(lead, 1) while no lead is negative."""
    m, k = A.shape
    constraints = sparse.hstack([-sparse.csr_array(A), sparse.eye(m)])
    bounds = [(None, None)] * k + [(0, 1)] * m
    return (
        linprog(np.r_[np.zeros(k), -np.ones(m)], constraints, np.zeros(m), bounds=bounds).x[k:]
        > 0.5
    )


def blamed(X, y, **options):
    """The fit, and the columns that it names; None without a warning."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", lk.SeparationWarning)
        warnings.simplefilter("ignore", lk.CollinearityWarning)
        model = lk.LogisticRegression(C=np.inf, **options).fit(X, y)
    assert np.isnan(model.optimality_gap_) == bool(caught)
    if not caught:
        return model, None
    return model, re.findall(r"[\w=]+", re.search(r"\[(.*)\]", str(caught[0].message))[1])


def check_against_the_linear_program(seed):
    X, y, given = small_problem(seed)
    if y.max() == 0:
        return False
    A = leads(X, y)
    perfect = perfect_pairs(A)
    model, columns = blamed(given, y)
    assert (columns is not None) == perfect.any(), seed
    if columns:
        assert perfect_pairs(leads(X[:, list(map(int, columns))], y)).any(), seed
    if y.max() == 1 and np.linalg.matrix_rank(A) == A.shape[1]:
        # A coefficient can be estimated if the other rows tell it from the rest.
        rank = np.linalg.matrix_rank(np.r_[A[~perfect], 0 * A[:1]])
        known = [
            np.linalg.matrix_rank(np.r_[A[~perfect], [unit]]) == rank for unit in np.eye(A.shape[1])
        ]
        assert np.isfinite(model.summary(given, y).coef[1:]).tolist() == known[:-1], seed
    return perfect.any()


def test_hundreds_of_small_problems():
    separated = sum(check_against_the_linear_program(seed) for seed in range(500))
    assert 200 < separated < 300


def test_most_rows_at_the_centre():
    x, y = np.r_[np.zeros(9), np.ones(12)][:, None], np.r_[[0, 1, 2] * 3, [0, 1] * 6]
    assert blamed(x, y)[1] == ["0"]


def test_only_the_culprits_are_named():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(3000, 8)), columns=list("abcdefgh"))
    assert blamed(frame, frame["c"] > 0.3)[1] == ["c"]
    assert blamed(frame, frame["c"] - frame["f"] > 0.3)[1] == ["c", "f"]
    y, group = random.random(3000) < 0.4, random.choice(list("xyz"), 3000)
    assert blamed(frame.assign(group=group), y & (group != "y"))[1] == ["group=y"]
    dummies = pd.get_dummies(frame.assign(group=group), prefix_sep="=")
    assert blamed(dummies, y & (group != "y"))[1] == ["group=y"]


def test_a_large_coefficient_raises_no_alarm():
    x = np.r_[np.linspace(-1, 1, 200), 1e-4, -1e-4]
    model, columns = blamed(x[:, None], np.r_[x[:200] > 0, False, True])
    assert columns is None
    assert model.coef_[0, 0] > 500


def test_a_column_that_only_certain_rows_have_raises_no_alarm():
    X, y = blobs(300, 1, 2)
    X, y = np.r_[np.c_[X, np.zeros(300)], [[200, 1], [-200, 1]]], np.r_[y, 0, 0]
    y[-2:] = lk.LogisticRegression().fit(X[:-2], y[:-2]).predict(X[-2:])
    assert blamed(X, y)[1] is None


def test_rare_events_raise_no_alarm():
    random = np.random.default_rng(0)
    X = random.normal(size=(100_000, 30)).astype(np.float32)
    assert blamed(X, np.arange(100_000) < 12)[1] is None


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("signs", [[1], [-3, -1], [1, -1]])
def test_a_level_that_a_class_lacks_among_many_rows(classes, signs):
    X, y = blobs(60_000, 8, classes)
    X[:, 2] = np.resize(signs, 60_000) * (y != 1) * (np.arange(60_000) < 300)
    model, columns = blamed(X, y)
    nearly = lk.LogisticRegression(C=1e9).fit(X, y)
    assert columns == (None if signs == [1, -1] else ["2"])
    assert_allclose(model.predict_proba(X), nearly.predict_proba(X), atol=1e-3)
    assert model.n_iter_[0] < 15


@pytest.mark.parametrize("tol", [1e-2, 1e-7])
@pytest.mark.parametrize("weight", [1, 1e-3])
def test_a_few_rows_among_many(tol, weight):
    d, y = np.arange(30_000) % 3 == 0, np.arange(30_000) % 2
    X, weights = np.c_[d, d].astype(float), np.ones(30_000)
    X[[1, 5], 1], weights[[1, 5]] = 1, weight
    with pytest.warns(lk.SeparationWarning, match=r"\[0, 1\]"):
        model = lk.LogisticRegression(C=np.inf, tol=tol).fit(X, y, weights)
    status = model.summary(X, y, weights, weights="sampling").status
    assert status.tolist() == ["", "separated", "separated"]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("weighted", [False, True])
def test_two_separations_among_many_rows(classes, weighted):
    """Column 2 separates alone, and 3 and 4 by their difference. Column 5 is only rare."""
    X, y = blobs(60_000, 8, classes)
    weights = 1 + np.arange(60_000) % 3 if weighted else None
    X[:, 2:6] = 0
    ones = np.flatnonzero(y == 1)
    X[ones[:30], 2] = X[1000:1200, 3:5] = X[ones[-3:], 4] = X[2000:2060, 5] = 1
    with pytest.warns(lk.SeparationWarning, match=r"\[2, 3, 4\]"):
        model = lk.LogisticRegression(C=np.inf).fit(X, y, weights)
    options = {"weights": "counts"} if weighted else {}
    summary = model.summary(X, y, weights, **options)
    rest, columns = (X[:, 2] == 0) & (X[:, 3] == X[:, 4]), [0, 1, 3, 5, 6, 7]
    data = X[rest][:, columns], y[rest], weights[rest] if weighted else None
    expected = lk.LogisticRegression(C=np.inf).fit(*data).summary(*data, **options)
    found = summary.std_error[..., [0, 1, 2, 6, 7, 8]]
    assert_allclose(found, expected.std_error[..., [0, 1, 2, 4, 5, 6]], rtol=1e-6)
    assert_allclose(summary.log_likelihood, expected.log_likelihood)


def test_a_softmax_too_large_to_judge_whole():
    X, y = blobs(3000, 110, 40, spread=0.02)
    X[:, 7] = (y != 3) & (np.arange(3000) % 2)
    assert "7" in blamed(X, y)[1]


def test_the_rest_is_estimated_from_the_other_rows():
    X, y = blobs(400, 3, 2, spread=0.5)
    X[:, 1] = y * (np.arange(400) < 40)
    summary, rest = blamed(X, y)[0].summary(X, y), X[:, 1] == 0
    X_rest = X[rest][:, [0, 2]]
    expected = blamed(X_rest, y[rest])[0].summary(X_rest, y[rest])
    assert summary.status.tolist() == ["", "", "separated", ""]
    assert np.isnan([summary.coef[2], summary.std_error[2], summary.p_value[2]]).all()
    assert_allclose(np.delete(summary.conf_int, 2, axis=0), expected.conf_int, rtol=1e-6)
    assert_allclose(summary.log_likelihood, expected.log_likelihood)
    assert np.isnan(summary.risk(X).lower).tolist() == (~rest).tolist()
    assert "separated:" in str(summary)
