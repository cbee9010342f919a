"""The `schemes` group: accuracy and time of each multi-class scheme on MNIST."""

import warnings
from functools import partial
from typing import Any

import numpy as np

import logitkit as lk
from bench import data
from bench.measure import best_time
from bench.report import Case, Options, Row, start_row


def _wrapper(scheme: str, classifiers: int) -> Any:
    from sklearn.linear_model import LogisticRegression
    from sklearn.multiclass import OneVsOneClassifier, OutputCodeClassifier

    if scheme == "ovo":
        return OneVsOneClassifier(LogisticRegression())
    # It rounds code_size x classes down.
    size = (classifiers + 0.5) / 10
    return OutputCodeClassifier(LogisticRegression(), code_size=size, random_state=0)


def race(scheme: str, options: Options) -> Row:
    (X, y), (X_test, y_test) = data.mnist(), data.mnist("t10k")
    has_peer = scheme in ("ovo", "ecoc")
    fit = partial(lk.LogisticRegression(multiclass=scheme, rescale=1 / 255).fit, X, y)
    row, model = start_row(fit, X, must=5 if has_peer else 0)
    accuracy, classifiers = model.score(X_test, y_test), len(model.coef_)
    row.error, row.note = 1 - accuracy, f"accuracy {accuracy:.4f}, {classifiers} logits"
    if options.peers and has_peer:
        peer = _wrapper(scheme, classifiers)
        with warnings.catch_warnings(action="ignore"):  # its defaults stop before convergence
            row.peer_seconds, _ = best_time(partial(peer.fit, X / np.float32(255), y))
        peer_accuracy = peer.score(X_test / np.float32(255), y_test)
        row.peer = f"scikit-learn {type(peer).__name__}, float32"
        row.note += f"; peer's accuracy {peer_accuracy:.4f}"
        row.correct = accuracy >= peer_accuracy
    return row


CASES: dict[str, Case] = {
    f"scheme-{scheme}": partial(race, scheme) for scheme in ("softmax", "ovr", "ovo", "ecoc")
}
