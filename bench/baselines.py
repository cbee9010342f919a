"""Gradient descent as a careful NumPy user would write it."""

from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np

from bench.data import Array, Matrix

Order = Literal["C", "F"]
ORDERS: tuple[Order, ...] = ("C", "F")


def multiply(A: Matrix, B: Array, order: Order) -> Array:
    if isinstance(A, np.ndarray):
        return np.matmul(A, B, order=order)
    return np.asarray(A @ B, order=order)


def _batches(
    X: Matrix, T: Array, size: int | None, rng: np.random.Generator | None
) -> Iterator[tuple[Matrix, Array]]:
    if size is None:
        yield X, T
        return
    shuffled = None if rng is None else rng.permutation(len(T))
    if shuffled is not None and not isinstance(X, np.ndarray):
        # Slicing a sparse matrix is much cheaper than picking rows from it.
        X, T, shuffled = X[shuffled], T[shuffled], None
    for start in range(0, len(T), size):
        rows = slice(start, start + size) if shuffled is None else shuffled[start : start + size]
        yield X[rows], T[rows]


def _activate(Z: Array, softmax: bool) -> Array:
    """In place. np.exp is vectorised, which makes this faster than scipy.special.expit."""
    if softmax:
        Z -= Z.max(axis=1, keepdims=True)
        np.exp(Z, out=Z)
        Z /= Z.sum(axis=1, keepdims=True)
        return Z
    np.exp(np.negative(Z, out=Z), out=Z)
    Z += 1
    return np.reciprocal(Z, out=Z)


def descend(
    X: Matrix,
    targets: Array,
    order: Order,
    *,
    epochs: int,
    learning_rate: float,
    l2: float = 0.0,
    batch_size: int | None = None,
    shuffle: bool = False,
    multiclass: str = "ovr",
    losses: list[Array] | None = None,
    product: Callable[[Matrix, Array, Order], Array] = multiply,
) -> tuple[Array, Array]:
    """GradientDescentClassifier's coef_ and intercept_, computed in X's dtype.

    `order` is that of the rows x classes arrays; which is faster depends on the shape.
    `losses` receives the loss of each epoch's last batch.
    """
    softmax = multiclass == "softmax"
    T = np.asarray(targets, X.dtype, order=order)
    W, b = np.zeros((X.shape[1], T.shape[1]), X.dtype, order=order), np.zeros(T.shape[1], X.dtype)
    rng = np.random.default_rng(0) if shuffle else None
    last = (len(T) - 1) // (batch_size or len(T))
    for _ in range(epochs):
        for number, (Xb, Tb) in enumerate(_batches(X, T, batch_size, rng)):
            D = product(Xb, W, order)
            D += b
            D = _activate(D, softmax)
            if losses is not None and number == last:
                right = np.einsum("ij,ij->i", D, Tb) if softmax else np.abs(D + Tb - 1)
                penalty = l2 / 2 * (W * W).sum(axis=None if softmax else 0) if l2 else 0
                losses.append(penalty - np.log(right).mean(axis=0))
            D -= Tb
            D *= learning_rate / len(D)
            if l2:
                W *= 1 - learning_rate * l2
            W -= product(Xb.T, D, order)
            b -= D.sum(axis=0)
    return W.T, b


def tutorial(X: Array, Y: Array, steps: int) -> Array:
    """The weights from the tutorial's loop, which works out the cost at every step."""
    w, b, costs = np.zeros((len(X), 1)), 0.0, []
    for _ in range(steps):
        A = 1 / (1 + np.exp(-(w.T @ X + b)))
        costs.append(-np.mean(Y * np.log(A) + (1 - Y) * np.log(1 - A)))
        w -= 0.5 * (X @ (A - Y).T) / Y.size
        b -= 0.5 * np.mean(A - Y)
    return w


def iris_recipe(X: Array, y: Array) -> Array:
    """The weights from mini-batch descent on the squared error of sigmoid outputs."""
    rng = np.random.RandomState(0)
    train = rng.permutation(150)[:120]
    W, b, losses = 0.01 * rng.rand(4, 3), np.zeros(3), []
    batches = list(zip(np.split(X[train], 12), np.split(np.eye(3)[y[train]], 12), strict=True))
    for _ in range(1000):
        for number, (Xb, T) in enumerate(batches):
            Y = 1 / (1 + np.exp(-(Xb @ W + b)))
            E = Y - T
            if number == 11:
                losses.append(np.sum(E * E) / 20 + 0.001 * np.sum(W * W) / 2)
            D = E * Y * (1 - Y) / 10
            W -= 0.1 * (Xb.T @ D + 0.001 * W)
            b -= 0.1 * D.sum(axis=0)
    return W
