"""Other libraries, each set up to minimise the same objective.

A peer converts its input before the clock starts, and returns the call to be timed.
"""

import functools
import os
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from bench.data import Array, Matrix
from bench.measure import CORES
from bench.problems import Problem, Weights

Fit: TypeAlias = Callable[[], Weights]

MAX_ITER = 100_000  # only the tolerance and the time limit may stop a peer


def arrange(X: Matrix, dtype: str, layout: Any) -> Matrix:
    if layout == "csr":
        return sparse.csr_matrix(X, dtype=dtype)
    if layout == "csc":
        return sparse.csc_matrix(X, dtype=dtype)
    if layout == "split":  # glum's own: dense and sparse columns apart
        import tabmat

        return tabmat.from_csc(sparse.csc_matrix(X, dtype=dtype))
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=dtype, order=layout)


def _estimator_fit(make: Callable[[], Any], X: Matrix, labels: list[Array]) -> Fit:
    def fit() -> Weights:
        models = [make().fit(X, y) for y in labels]
        return np.vstack([m.coef_ for m in models]), np.hstack([m.intercept_ for m in models])

    return fit


def _binary_labels(problem: Problem, dtype: Any) -> list[Array]:
    return [column.astype(dtype) for column in problem.targets().T]


def _sklearn(problem: Problem, X: Matrix, solver: str, tol: float, intelex: bool = False) -> Fit:
    if intelex:
        os.environ["SKLEARNEX_PREVIEW"] = "1"  # or its newton-cg falls back to scikit-learn's
        from sklearnex.linear_model import LogisticRegression
    else:
        from sklearn.linear_model import LogisticRegression

    settings = {"C": problem.C, "solver": solver, "tol": tol, "max_iter": MAX_ITER}
    settings |= {"l1_ratio": problem.l1_ratio} if problem.l1_ratio else {}
    labels = [problem.y] if problem.is_softmax else _binary_labels(problem, np.int64)
    return _estimator_fit(lambda: LogisticRegression(**settings), X, labels)


def _glum(problem: Problem, X: Matrix, solver: str, tol: float) -> Fit:
    from glum import GeneralizedLinearRegressor

    make = functools.partial(
        GeneralizedLinearRegressor,
        family="binomial",
        alpha=1 / (problem.C * X.shape[0]),
        l1_ratio=problem.l1_ratio,
        solver=solver,
        gradient_tol=tol,
        max_iter=MAX_ITER,
    )
    return _estimator_fit(make, X, _binary_labels(problem, X.dtype))


def _liblinear(problem: Problem, X: Matrix, solver: str, tol: float) -> Fit:
    from liblinear import liblinearutil

    classes, y = np.unique(problem.y, return_inverse=True)
    packed = liblinearutil.problem(y, X)
    threads = CORES if X.nnz > 10_000 else 1
    # -R leaves the intercept unpenalised, so the optimum is the same as everyone else's.
    method = 6 if problem.l1_ratio else 0
    options = liblinearutil.parameter(
        f"-s {method} -c {problem.C} -e {tol} -B 1 -R -m {threads} -q"
    )

    def fit() -> Weights:
        model = liblinearutil.train(packed, options)
        order = model.get_labels()  # as first seen; a lone logit favours the first
        W = np.ctypeslib.as_array(model.w, (X.shape[1] + 1, len(order) if len(classes) > 2 else 1))
        W = W[:, np.argsort(order)] if len(classes) > 2 else W * (1 if order[0] else -1)
        return W[:-1].T, W[-1]

    return fit


def _skglm(problem: Problem, X: Matrix, solver: str, tol: float) -> Fit:
    from skglm import SparseLogisticRegression

    alpha = 1 / (problem.C * X.shape[0])
    make = functools.partial(SparseLogisticRegression, alpha, problem.l1_ratio, tol, max_iter=1000)
    make().fit(X[:50], np.arange(50) % 2)  # Numba compiles it before the clock starts
    return _estimator_fit(make, X, _binary_labels(problem, np.int64))


def _cyanure(problem: Problem, X: Matrix, solver: str, tol: float) -> Fit:
    from cyanure.estimators import Classifier

    def fit() -> Weights:
        model = Classifier(
            loss="multiclass-logistic",
            penalty="l1",
            lambda_1=1 / (problem.C * X.shape[0]),
            solver=solver,
            tol=tol,
            max_iter=MAX_ITER,
            verbose=False,
        ).fit(X, problem.y)
        return model.coef_.T, model.intercept_

    return fit


_LIBRARIES: dict[str, tuple[str, Callable[[Problem, Matrix, str, float], Fit]]] = {
    "sklearn": ("sklearn", _sklearn),
    "intelex": ("sklearnex", functools.partial(_sklearn, intelex=True)),
    "glum": ("glum", _glum),
    "liblinear": ("liblinear", _liblinear),
    "skglm": ("skglm", _skglm),
    "cyanure": ("cyanure", _cyanure),
}


def prepare(peer: str, problem: Problem, tol: float) -> Fit:
    """The fit of a peer that is named as "library solver, dtype, layout"."""
    library, solver, dtype, layout = peer.replace(",", "").split()
    return _LIBRARIES[library][1](problem, arrange(problem.X, dtype, layout), solver, tol)


def blas_threads(peer: str) -> int:
    """Spinning BLAS threads slow a peer that has a pool of its own, glum by up to five times."""
    return CORES if peer.startswith("sklearn") else 1


def loose_tolerance(peer: str) -> float:
    """Where a search starts. Intelex tests the gradient of the summed loss, not of the mean."""
    return 10.0 if peer.startswith("intelex") else 1e-3


def is_installed(peer: str) -> bool:
    return find_spec(_LIBRARIES[peer.split()[0]][0]) is not None


def candidates(problem: Problem) -> list[str]:
    """The installed peers that could win, the likeliest first."""
    X = problem.X
    cells = X.shape[0] * X.shape[1]
    mostly_zero = (X.nnz if sparse.issparse(X) else np.count_nonzero(X)) < 0.3 * cells
    dense = ["C"] if cells < 2e8 else []
    layouts = dense + ["csr"] * bool(mostly_zero)
    hessian_fits = X.shape[1] * (problem.targets().shape[1] if problem.is_softmax else 1) < 3000

    solvers = {"intelex lbfgs": dense, "sklearn newton-cg": layouts}
    if hessian_fits:
        solvers["sklearn newton-cholesky"] = layouts
        if not problem.is_softmax:
            solvers["glum irls-ls"] = ["split", "csr"] if mostly_zero else ["F"]
    solvers |= {"intelex newton-cg": dense, "sklearn lbfgs": layouts}
    if problem.l1_ratio and problem.is_softmax:
        solvers = {"cyanure auto": dense, "cyanure qning-ista": dense, "sklearn saga": layouts}
    elif problem.l1_ratio:
        solvers = {"glum irls-cd": solvers.get("glum irls-ls", [])}
        solvers["skglm prox-newton"] = ["csc" if mostly_zero else "F"]
    peers = (
        [] if problem.is_softmax or 0 < problem.l1_ratio < 1 else ["liblinear newton, float64, csr"]
    )
    for dtype in ("float32", "float64"):
        peers += [f"{name}, {dtype}, {layout}" for name in solvers for layout in solvers[name]]
    return [peer for peer in peers if is_installed(peer)]
