"""Plain NumPy answers that share no code with the package."""

import numpy as np
from scipy import sparse
from scipy.special import expit, log_softmax, softmax


def dense(X):
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=float)


def losses_and_residuals(Z, y, code, squared=False):
    """Rows x columns each. `code` is classes x columns, or None for softmax."""
    if code is None:
        own = np.eye(Z.shape[1])[y]
        return -own * log_softmax(Z, axis=1), softmax(Z, axis=1) - own
    signs = np.asarray(code, dtype=float)[y]
    wrong = expit(-signs * Z) * abs(signs)
    if squared:
        return wrong**2 / 2, -signs * wrong**2 * (1 - wrong)
    return np.logaddexp(0, -signs * Z) * abs(signs), -signs * wrong


def descend(X, y, code, columns, *, rate, l2, batch, orders, squared=False):
    """The weights, intercepts and loss curve of descent from zero."""
    W, b, curve = np.zeros((X.shape[1], columns)), np.zeros(columns), []
    for order in orders:
        for first in range(0, len(y), batch):
            rows = order[first : first + batch]
            losses, R = losses_and_residuals(X[rows] @ W + b, y[rows], code, squared)
            seen = len(rows) if code is None else np.maximum(abs(code)[y[rows]].sum(0), 1)
            last = losses.sum(0) / seen + l2 / 2 * (W**2).sum(0)
            W = W - rate * (X[rows].T @ R / seen + l2 * W)
            b = b - rate * R.sum(0) / seen
        curve.append(last)
    return W, b, np.array(curve)


def blobs(rows, features, classes, seed=0, density=1.0, spread=1.0):
    """Overlapping classes, each of which occurs."""
    random = np.random.default_rng(seed)
    y = random.permutation(np.arange(rows) % classes)
    centers = spread * random.normal(size=(classes, features)) / np.sqrt(features * density)
    X = centers[y] + random.normal(size=(rows, features))
    return X * (random.random(X.shape) < density), y
