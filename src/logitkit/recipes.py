"""Two classic training runs, reproduced step for step, and the tutorials' `model` function."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from logitkit import datasets
from logitkit._estimators.descent import GradientDescentClassifier, MSEClassifier
from logitkit._files import PathLike

__all__ = ["Result", "iris", "mnist", "model"]


@dataclass(frozen=True, eq=False)
class Result:
    """A fitted model, its accuracies, and the rows that it was tested on."""

    model: Any
    train_accuracy: float
    test_accuracy: float
    X_test: NDArray[Any] = field(repr=False)
    y_test: NDArray[Any] = field(repr=False)


def iris() -> Result:
    """Train sigmoid outputs on 120 irises, with squared error and mini-batches; test on 30."""
    X, y = datasets.load_iris()
    random = np.random.RandomState(0)
    train, test = np.split(random.permutation(len(X)), [120])
    start = 0.01 * random.rand(4, 3)
    classifier = MSEClassifier(
        learning_rate=0.1, l2=1e-3, batch_size=10, epochs=1000, shuffle=False, rescale=None
    )
    classifier.fit(X[train], y[train], coef_init=start.T)
    return evaluate(classifier, X[train], y[train], X[test], y[test])


def mnist(path: PathLike | None = None, *, verbose: int = 0) -> Result:
    """Train ten one-vs-rest classifiers on MNIST by 2,000 steps of gradient descent.

    `path` is as for `datasets.load_mnist`, and `verbose=1` shows a progress bar.
    """
    X_train, y_train, X_test, y_test = datasets.load_mnist(path)
    classifier = full_batch_descent(rescale=1 / 255, verbose=verbose).fit(X_train, y_train)
    return evaluate(classifier, X_train, y_train, X_test, y_test)


def model(
    X_train: ArrayLike,
    Y_train: ArrayLike,
    X_test: ArrayLike,
    Y_test: ArrayLike,
    num_iterations: int = 2000,
    learning_rate: float = 0.5,
    print_cost: bool = False,
) -> dict[str, Any]:
    """Train one binary classifier, with the arguments and result of the well-known tutorial.

    X is features x samples, and Y is 1 x samples of 0 and 1. The result holds `costs` (before
    steps 0, 100, ...), `Y_hat_train` and `Y_hat_test` (probabilities, 1 x samples),
    `Y_prediction_train` and `Y_prediction_test` (1 where those exceed 0.5), `w` (features x 1),
    `b`, `learning_rate` and `num_iterations`.
    """
    train_rows, labels = _one_sample_a_row(X_train, Y_train, "train")
    test_rows, _ = _one_sample_a_row(X_test, Y_test, "test")
    if train_rows.shape[1] != test_rows.shape[1]:
        raise ValueError(
            f"X_train has {train_rows.shape[1]} features, but X_test has {test_rows.shape[1]}"
        )
    classifier = full_batch_descent(learning_rate=learning_rate, steps=num_iterations)
    classifier.fit(train_rows, labels)
    costs = classifier.loss_curve_[::100].tolist()
    if print_cost:
        for index, cost in enumerate(costs):
            print(f"Cost after iteration {100 * index}: {cost:f}")
    Y_hat_train = classifier.predict_proba(train_rows).T[1:]
    Y_hat_test = classifier.predict_proba(test_rows).T[1:]
    return {
        "costs": costs,
        "Y_prediction_test": (Y_hat_test > 0.5).astype(np.float64),
        "Y_prediction_train": (Y_hat_train > 0.5).astype(np.float64),
        "Y_hat_test": Y_hat_test,
        "Y_hat_train": Y_hat_train,
        "w": classifier.coef_.T,
        "b": float(classifier.intercept_[0]),
        "learning_rate": learning_rate,
        "num_iterations": num_iterations,
    }


def full_batch_descent(
    *,
    learning_rate: float = 0.5,
    steps: int = 2000,
    multiclass: str = "ovr",
    rescale: float | None = None,
    verbose: int = 0,
) -> GradientDescentClassifier:
    """Return the MNIST recipe's estimator: no penalty, and every row in every step."""
    return GradientDescentClassifier(
        learning_rate=learning_rate,
        l2=0.0,
        batch_size=None,
        epochs=steps,
        shuffle=False,
        multiclass=multiclass,
        rescale=rescale,
        random_state=0,
        verbose=verbose,
    )


def evaluate(
    fitted: Any,
    X_train: NDArray[Any],
    y_train: NDArray[Any],
    X_test: NDArray[Any],
    y_test: NDArray[Any],
) -> Result:
    """Score a fitted model on its training rows and its test rows."""
    return Result(
        fitted, fitted.score(X_train, y_train), fitted.score(X_test, y_test), X_test, y_test
    )


def _one_sample_a_row(X: ArrayLike, Y: ArrayLike, part: str) -> tuple[NDArray[Any], NDArray[Any]]:
    columns, labels = np.asarray(X), np.atleast_2d(Y)
    if columns.ndim != 2 or labels.shape != (1, columns.shape[1]):
        raise ValueError(
            f"X_{part} must be features x samples and Y_{part} 1 x samples, "
            f"but their shapes are {columns.shape} and {np.shape(Y)}"
        )
    if not np.isin(labels, (0, 1)).all():
        raise ValueError(f"Y_{part} must hold only 0 and 1; for one digit, pass Y_{part} == digit")
    return columns.T, labels[0]
